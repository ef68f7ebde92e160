"""Settles the metrics, columns and gates of a run, and refuses what cannot work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.metrics.base.kinds import TEXT
from saiten.metrics.base.metric import Context
from saiten.metrics.base.ordered import OrderStatistic
from saiten.tasks.plan.binding import Binding, Inputs
from saiten.tasks.plan.binding_metrics import bind_metrics
from saiten.tasks.plan.derivation import SYSTEM, Derivation, derive
from saiten.tasks.plan.extraction import Extraction
from saiten.tasks.plan.fingerprints import RowFingerprints
from saiten.tasks.plan.gates import parse_gate
from saiten.tasks.plan.gathering import Gathering
from saiten.tasks.plan.layout import ROLES, UNLABELLED, ColumnIndex, Layout
from saiten.tasks.plan.plan import Plan
from saiten.tasks.plan.rulings import Ruling
from saiten.tasks.plan.slice_columns import SliceColumn, slice_name
from saiten.tasks.plan.text_types import TextType
from saiten.tasks.settings.scoring import Scoring


def make_plan(
    settings: Scoring,
    schema: pa.Schema,
    source: str,
    *,
    stored: bool = False,
    untyped: frozenset[str] = frozenset(),
    readings: Mapping[str, Sequence[TextType]] | None = None,
    qrels: bool = False,
    rulings: Sequence[Ruling] = (),
) -> Plan:
    """`source` names the data in messages. A `stored` run may become a later run's baseline.

    What only reading shows comes in `untyped`, as `Split.untyped`, and `readings`, as for `derive`.
    """
    index = ColumnIndex(schema, source)
    derivation = derive(settings, index, readings)
    derivation, roles = _find_roles(settings, derivation, index)
    derivation, slicings = _find_slicings(settings, derivation, index)
    if derivation.systems and untyped.issuperset(derivation.systems.columns.values()):
        untyped |= {derivation.systems.name}
    gathering = None
    if settings.group:
        item = index.key(settings.item, "--item") if settings.item else None
        gathering = Gathering(
            index.key(settings.group, "--group"), item, settings.missing == "empty"
        )
    context = Context(untyped=untyped, qrels=qrels)
    metrics, bindings, of_groups = bind_metrics(settings, roles, index, gathering, context, rulings)
    paired = stored or settings.pairs_rows
    statistics = [metric.statistic() for metric in metrics.values()]
    needs_ids = any(isinstance(step, OrderStatistic) and step.needs_ids for step in statistics)
    used = {pair for binding in bindings.values() for pair in binding.columns}
    layout = Layout(
        inputs={name: c for name, c in sorted(used) if name not in ROLES}
        | {role: c for role, c in roles.items() if (role, c) in used},
        source=next(iter(roles.get("source", ())), None) if settings.per_row else None,
        system=_system_column(settings, index),
        ids=tuple(index.key(n, "--id") for n in settings.id or filter(None, [index.find("id")])),
        cluster_by=settings.cluster_by and index.key(settings.cluster_by, "--cluster-by"),
        slicings=slicings,
        bucketed=paired or settings.resamples or needs_ids,
        normalize=settings.unicode_form,
        skip_invalid=settings.on_invalid == "skip",
        unlabelled=UNLABELLED in schema.names,
        tidy_names="names" not in settings.as_is,
    )
    plan = Plan(
        settings, schema, source, metrics, bindings, layout, derivation, None, types=index.types
    )
    plan = replace(plan, row_ids=layout.ids)
    if gathering:
        plan = _with_groups(plan, gathering, of_groups)
    gates = tuple(parse_gate(gate, metrics, settings) for gate in settings.gate)
    references = {"reference": r} if (r := plan.layout.inputs.get("reference")) else {}
    fingerprints = Binding.of(RowFingerprints(with_references=bool(references)), references)
    searched = {name: index.key(name, "--find-slices") for name in settings.find_slices or ()}
    return replace(
        plan,
        fingerprints=fingerprints if paired else None,
        gates=gates,
        searched=searched,
        untyped=untyped,
        readings=readings or {},
        qrels=qrels,
        rulings=tuple(rulings),
    )


def with_rulings(plan: Plan, rulings: Sequence[Ruling]) -> Plan:
    """The plan made again, so that its metrics read the rows as these further rulings say."""
    return make_plan(
        plan.settings,
        plan.schema,
        plan.source,
        stored=bool(plan.fingerprints),
        untyped=plan.untyped,
        readings=plan.readings,
        qrels=plan.qrels,
        rulings=[*plan.rulings, *rulings],
    )


def _find_roles(
    settings: Scoring, derivation: Derivation, index: ColumnIndex
) -> tuple[Derivation, Inputs]:
    roles = index.roles(settings)
    if derivation.systems:
        if settings.prediction or settings.score:
            raise InputError(
                "Each column of --system-per-column is its system's prediction or score, so "
                "--prediction and --score cannot go with it."
            )
        roles |= dict.fromkeys(["prediction", "score"], (derivation.systems.name,))
    if settings.extract is not None:
        whole = roles.get("prediction", ())
        index.check("--extract", "prediction", TEXT, whole)
        extraction = Extraction.parse(settings.extract, whole[0], "reasoning" in settings.as_is)
        index.add(extraction.name, pa.large_string(), listed=False)
        derivation, roles["prediction"] = (
            replace(derivation, extraction=extraction),
            (extraction.name,),
        )
    return derivation, roles


def _find_slicings(
    settings: Scoring, derivation: Derivation, index: ColumnIndex
) -> tuple[Derivation, tuple[Mapping[str, str], ...]]:
    made: dict[str, SliceColumn] = {}
    slicings: dict[frozenset[str], Mapping[str, str]] = {}
    columns: dict[str, str] = {}
    for names in filter(None, settings.slice):
        slicing = {}
        for typed in names:
            if binned := SliceColumn.parse(typed, index, settings.timezone):
                name, column, made[typed] = slice_name(typed), typed, binned
            else:
                name, column = typed, index.key(typed, "--slice", lists=True)
            if columns.setdefault(name, column) != column:
                raise InputError(
                    f"--slice cuts {name!r} in two ways, whose slices would have one name. "
                    f"Copy it with --column 'other={name}', and slice the copy."
                )
            slicing[name] = column
        slicings[frozenset(slicing)] = slicing
    return replace(derivation, slices=tuple(made.values())), tuple(slicings.values())


def _system_column(settings: Scoring, index: ColumnIndex) -> str | None:
    name = index.find("system") if settings.system is None else settings.system
    if settings.system_per_column and name:
        raise InputError(
            f"--system-per-column names the systems, and so does the column {name!r}. "
            "Use one of the two, or pass --system '' to ignore the column."
        )
    return SYSTEM if settings.system_per_column else index.key(name, "--system") if name else None


def _with_groups(plan: Plan, gathering: Gathering, of_groups: set[str]) -> Plan:
    """A plan for the table of groups, which holds the one for the long table."""
    made = dict.fromkeys(gathering.made, pa.large_list(pa.null()))
    own = {label: binding for label, binding in plan.bindings.items() if label in of_groups}
    others = {label: binding for label, binding in plan.bindings.items() if label not in own}
    unlisted = plan.settings.model_copy(update={"per_row": False})
    long = replace(plan, settings=unlisted, bindings=others, layout=replace(plan.layout, ids=()))
    inputs = {name: columns for binding in own.values() for name, columns in binding.columns}
    layout = replace(plan.layout, ids=(gathering.group,), inputs=inputs)
    return replace(
        plan,
        types={**plan.types, **made},
        bindings=own,
        layout=layout,
        gathering=gathering,
        long=long,
        row_ids=(),
    )
