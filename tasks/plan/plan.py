"""What a run will read, measure and check."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.registry import format_options
from saiten.tasks.digest import digest
from saiten.tasks.plan.binding import Binding, Inputs, steps
from saiten.tasks.plan.derivation import Derivation
from saiten.tasks.plan.gates import Gate
from saiten.tasks.plan.gathering import Gathering
from saiten.tasks.plan.layout import Layout
from saiten.tasks.plan.pruning import RowFilter
from saiten.tasks.plan.rulings import Ruling
from saiten.tasks.plan.text_types import TextType
from saiten.tasks.settings.scoring import Scoring


@dataclass(frozen=True)
class Plan:
    settings: Scoring
    schema: pa.Schema
    source: str
    """What messages call the data."""
    metrics: Mapping[str, Metric]
    """By label: the text that the user typed, or the name that `as=` gave."""
    bindings: Mapping[str, Binding]
    """By label, for the metrics that are measured on this plan's table."""
    layout: Layout
    derivation: Derivation
    fingerprints: Binding | None
    """Present if the run may be paired with another, now or later."""
    gates: tuple[Gate, ...] = ()
    types: Mapping[str, pa.DataType] = field(default_factory=dict)
    """The plain type of every column, also of those that the run makes."""
    searched: Mapping[str, str] = field(default_factory=dict)
    """The columns of `--find-slices`, by the names that were typed."""
    gathering: Gathering | None = None
    """With `--group`, how the rows of a group become one row of this plan's table."""
    long: "Plan | None" = None
    """With `--group`, the plan for the table as it was read, and the metrics of single rows."""
    untyped: frozenset[str] = frozenset()
    """The columns whose text came from a format without types, such as CSV."""
    readings: Mapping[str, Sequence[TextType]] = field(default_factory=dict)
    """The ways in which SQL can read each text column."""
    qrels: bool = False
    """Whether the references come from a file of judgements in TREC's or BEIR's format."""
    rulings: Sequence[Ruling] = ()
    row_ids: tuple[str, ...] = ()
    """The id columns of the rows as they were read. A table of groups has none."""

    @property
    def notes(self) -> list[str]:
        """What the rulings have done, a line for each."""
        return [ruling.note for ruling in self.rulings if ruling.note]

    @property
    def measured(self) -> list[Binding]:
        """Each statistic that is measured on this plan's table, with its columns."""
        return list(dict.fromkeys([*self.bindings.values(), *filter(None, [self.fingerprints])]))

    @property
    def statistics(self) -> list[Statistic]:
        return list(dict.fromkeys(metric.statistic() for metric in self.metrics.values()))

    @property
    def partition_rows(self) -> int | None:
        """The partition size that the user or a statistic asked for."""
        sizes = filter(None, (statistic.partition_rows for statistic in self.statistics))
        return self.settings.partition_rows or min(sizes, default=None)

    @property
    def row_filter(self) -> RowFilter | None:
        return self.derivation.row_filter

    def binding(self, label: str) -> Binding:
        return (
            self.bindings[label]
            if label in self.bindings or not self.long
            else self.long.bindings[label]
        )

    def inputs(self, label: str) -> Inputs:
        """The columns behind each input of a metric."""
        return self.binding(label).inputs

    def own_columns(self) -> dict[str, set[Kind]]:
        """Every column of this plan's table that is read, and the kinds that it is read as."""
        layout = self.layout
        keys = [*layout.group_columns, *layout.bucket_columns, *self.searched.values()]
        keys += [name for name in self.row_ids if self.types[name] != pa.null()]  # to find repeats
        if self.settings.per_row:
            keys += [*layout.ids, *filter(None, [layout.source])]
            keys += self.derivation.extraction.needs if self.derivation.extraction else ()
        columns: dict[str, set[Kind]] = {column: set() for column in keys}
        for column, kind in (pair for binding in self.measured for pair in binding.kinds()):
            columns.setdefault(column, set()).update(filter(None, [kind]))
        return columns

    def columns(self) -> dict[str, set[Kind]]:
        """Every column of the data that the run reads, and the kinds that it is read as."""
        columns = self.own_columns()
        if self.gathering and self.long:
            columns = {
                name: kinds for name, kinds in columns.items() if name not in self.gathering.made
            }
            columns.setdefault(self.gathering.group, set())
            for more in (self.gathering.sources(), self.long.own_columns()):
                columns |= {name: kinds | columns.get(name, set()) for name, kinds in more.items()}
        return self.derivation.sources(columns)

    def required_columns(self) -> list[tuple[str, ...]]:
        """For each input of a metric, the columns of which every file must have one."""
        bindings = map(self.binding, self.metrics)
        return [*dict.fromkeys(columns for binding in bindings for _, columns in binding.columns)]

    def signature(self, label: str, found: Mapping[str, str] | None = None) -> str:
        """`found` are the conventions that measuring has shown."""
        metric, binding = self.metrics[label], self.binding(label)
        conventions = {**metric.conventions(), **(found or {})}
        extraction = self.derivation.extraction
        extracted = extraction and (extraction.name,) in binding.inputs.values()
        of_the_run = {
            "normalize": self.layout.normalize,
            "read": "+".join(dict.fromkeys(rewrite.name for _, rewrite in binding.rewrites)),
            "weight": binding.weight,
            "group": self.gathering and self.gathering.group,
            "item": self.gathering and binding.statistic.ranking_depth() and self.gathering.item,
            "extract": extraction and extracted and f"#{digest(extraction.pattern)[:12]}",
        }
        for name, value in of_the_run.items():
            if value:  # a metric may have an option of the same name
                conventions[f"--{name}" if name in conventions else name] = value
        conventions["version"] = metric.version + metric.statistic().version - 1
        return "|".join([metric.name, *format_options(conventions)])

    def require_extras(self) -> None:
        """Refuse to run here if an optional install is missing."""
        for label, metric in self.metrics.items():
            for extra in extras(metric.statistic()):
                if not extra.installed():
                    raise InputError(f"{label} needs the {extra.name!r} extra. {extra.remedy}")


def extras(statistic: Statistic) -> list[Extra]:
    return [extra for step in steps(statistic) for extra in step.extras()]
