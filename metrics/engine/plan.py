"""Settles the metrics, columns and gates of a run, and refuses what cannot work."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from saiten.metrics import registry
from saiten.metrics.contract.kinds import Kind
from saiten.metrics.contract.metric import Context, Metric
from saiten.metrics.contract.ordered import OrderStatistic
from saiten.metrics.contract.statistic import Statistic
from saiten.metrics.contract.step import Extra, Step
from saiten.metrics.contract.unicode_forms import normalized
from saiten.metrics.engine.layout import ROLES, Catalogue, Layout
from saiten.metrics.engine.roster import Roster
from saiten.metrics.errors import InputError
from saiten.metrics.inference.gates import Gate, parse_gate
from saiten.metrics.settings import Scoring


@dataclass(frozen=True)
class Plan:
    settings: Scoring
    metrics: Mapping[str, Metric]
    """By the text that the user typed."""
    layout: Layout
    roster: Roster | None
    """Present if the run may be paired with another, now or later."""
    gates: tuple[Gate, ...]

    @property
    def statistics(self) -> list[Statistic]:
        own = [metric.statistic() for metric in self.metrics.values()]
        return list(dict.fromkeys([*own, *filter(None, [self.roster])]))

    @property
    def partition_rows(self) -> int | None:
        """The partition size that the user or a statistic asked for."""
        sizes = filter(None, (statistic.partition_rows for statistic in self.statistics))
        return self.settings.partition_rows or min(sizes, default=None)

    def columns(self) -> dict[str, set[Kind]]:
        """Every column that the run reads, and the kinds that metrics read it as."""
        layout = self.layout
        keys = [*layout.group_columns, *layout.bucket_columns]
        if self.settings.per_row:
            keys += [*layout.ids, *(name for names in layout.inputs.values() for name in names)]
        columns: dict[str, set[Kind]] = {column: set() for column in keys}
        for statistic in self.statistics:
            for step in steps(statistic):
                for name, kind in step.inputs().items():
                    for column in layout.inputs[name]:
                        columns.setdefault(column, set()).add(kind)
        return columns

    def signature(self, label: str) -> str:
        metric = self.metrics[label]
        conventions = dict(metric.conventions())
        if self.layout.normalize:
            conventions["normalize"] = self.layout.normalize
        conventions["version"] = metric.version + metric.statistic().version - 1
        return "|".join([metric.name, *spelled(conventions)])

    def require_extras(self) -> None:
        """Refuse to run here if an optional install is missing."""
        for label, metric in self.metrics.items():
            for extra in extras(metric.statistic()):
                if not extra.installed():
                    raise InputError(f"{label} needs the {extra.name!r} extra. {extra.remedy}")


def steps(statistic: Statistic) -> list[Step]:
    return [*statistic.surveys(), statistic]


def extras(statistic: Statistic) -> list[Extra]:
    return [extra for step in steps(statistic) for extra in step.extras()]


def spelled(options: Mapping[str, object]) -> list[str]:
    """Options as users type them."""

    def spell(value: object) -> str:
        if isinstance(value, list | tuple):
            return "/".join(map(spell, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return [f"{option}={spell(value)}" for option, value in options.items()]


def choose_metrics(chosen: Iterable[str | Metric]) -> dict[str, Metric]:
    """The metrics by label. This needs no data, so it can come before any is opened."""
    metrics: dict[str, Metric] = {}
    for choice in chosen:
        if isinstance(choice, str):
            metrics[choice] = registry.parse(choice)
        else:
            options = ",".join(spelled(choice.model_dump(mode="json", exclude_unset=True)))
            metrics[f"{choice.name}:{options}".removesuffix(":")] = choice
    return metrics


def make_plan(settings: Scoring, schema: pa.Schema, source: str, *, stored: bool = False) -> Plan:
    """`source` names the data in messages. A `stored` run may become a later run's baseline."""
    catalogue = Catalogue(schema, source)
    roles = catalogue.roles(settings)
    types = {name: dtype for name, dtype in catalogue.types.items() if name not in ROLES}
    types |= {role: catalogue.type_of(columns) for role, columns in roles.items()}
    labels = settings.labels
    if labels:
        labels = tuple(normalized(pa.array(labels), settings.normalize).to_pylist())
    context = Context(settings.language, labels, types)
    metrics = {
        label: metric.settle(context)
        for label, metric in choose_metrics(settings.all_metrics()).items()
    }
    inputs = {}
    for label, metric in metrics.items():
        for step in steps(metric.statistic()):
            for name, kind in step.inputs().items():
                found = roles.get(name, ()) if name in ROLES else [catalogue.find(name)]
                inputs[name] = tuple(filter(None, found))
                catalogue.check(label, name, kind, inputs[name])
    paired = stored or settings.baseline is not None
    statistics = [metric.statistic() for metric in metrics.values()]
    folded = any(isinstance(step, OrderStatistic) and step.needs_ids for step in statistics)
    layout = _lay_out(settings, catalogue, inputs, bucketed=paired or settings.ci or folded)
    roster = Roster(with_references="reference" in inputs) if paired else None
    gates = tuple(parse_gate(gate, metrics, settings) for gate in settings.gate)
    return Plan(settings, metrics, layout, roster, gates)


def _lay_out(
    settings: Scoring, catalogue: Catalogue, inputs: Mapping[str, tuple[str, ...]], bucketed: bool
) -> Layout:
    system = catalogue.find("system") if settings.system is None else settings.system
    ids = settings.id or tuple(filter(None, [catalogue.find("id")]))
    slicings = {frozenset(names): names for names in settings.slice if names}.values()
    return Layout(
        inputs=inputs,
        system=catalogue.key(system, "--system") if system else None,
        ids=tuple(catalogue.key(name, "--id") for name in ids),
        cluster_by=settings.cluster_by and catalogue.key(settings.cluster_by, "--cluster-by"),
        slicings=tuple({name: catalogue.key(name, "--slice") for name in s} for s in slicings),
        bucketed=bucketed,
        normalize=settings.normalize,
        skip_invalid=settings.on_invalid == "skip",
    )
