"""Binds the metrics to columns, and refuses what cannot work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.metrics.base.kinds import NUMBER, TEXT, Kind
from saiten.metrics.base.metric import Context, Metric
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.statistic import Statistic, Step
from saiten.metrics.text.unicode import normalized
from saiten.tasks.per_value import PerValue
from saiten.tasks.plan.derivation import SYSTEM, Derivation, derive
from saiten.tasks.plan.extraction import Extraction
from saiten.tasks.plan.gates import parse_gate
from saiten.tasks.plan.plan import (
    Binding,
    Gathering,
    Inputs,
    Layout,
    Plan,
    RankedList,
    RowFingerprints,
    Ruling,
    steps,
)
from saiten.tasks.plan.slice_columns import SliceColumn, slice_name
from saiten.tasks.read.text_types import TextType
from saiten.tasks.settings.choices import Choice
from saiten.tasks.settings.run import Scoring
from saiten.tasks.settings.sections import Columns
from saiten.tasks.table import ROLES, UNLABELLED, ColumnIndex, describe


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
    roles = find_roles(index, settings)
    if derivation.systems:
        if settings.prediction or settings.score:
            raise InputError(
                "Each column of --system-per-column is its system's prediction or score, so "
                "--prediction and --score cannot go with it."
            )
        roles |= dict.fromkeys(["prediction", "score"], (derivation.systems.name,))
    if settings.extract is not None:
        whole = roles.get("prediction", ())
        check_input(index, "--extract", "prediction", TEXT, whole)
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


def bind_metrics(
    settings: Scoring,
    roles: Inputs,
    index: ColumnIndex,
    gathering: Gathering | None,
    context: Context,
    rulings: Sequence[Ruling],
) -> tuple[dict[str, Metric], dict[str, Binding], set[str]]:
    """The metrics and their bindings by label, and the labels of those that read whole groups."""
    labels = settings.labels
    if labels:
        labels = tuple(normalized(pa.array(labels), settings.unicode_form).to_pylist())
    context = replace(context, language=settings.language, labels=labels)
    metrics, bindings, of_groups = {}, {}, set()
    for label, choice in settings.choices.items():
        own = own_roles(label, choice, roles, index)
        ruled = [ruling for ruling in rulings if label in (ruling.metrics or ())]
        metric = settled(choice.metric, own, index, context, ruled)
        statistic, per = metric.statistic(), per_column(label, choice, index)
        if gathered := gathering and gather(gathering, label, statistic, own, index):
            read, inputs = gathered
            of_groups.add(label)
        elif statistic.ranking_depth() and "score" in own and "prediction" not in own:
            raise InputError(
                f"{label} needs a ranking in a column 'prediction', and {index.source} has scores "
                "instead. Name the ranking with --prediction or, if there is a row for each query "
                "and item, pass --group and --item."
            )
        else:
            read = inputs = find_inputs(label, statistic, own, index)
        refuse_unused_roles(label, choice, read)
        by_rows = choice.options.per_weight == "rows"
        if per:
            metric = PerValue(metric=metric, column=per, by_rows=by_rows)
        elif gathering and not gathered:
            per = gathering.group
            metric = PerValue(metric=metric, column=per, by_rows=by_rows, of_groups=True)
        elif by_rows:
            raise InputError(f"In {label!r}, per_weight= needs per=, the column to average over.")
        weight = weight_column(label, choice, settings.weight, index)
        rewrites = tuple(pair for ruling in ruled for pair in ruling.rewrites.items())
        metrics[label] = metric
        bindings[label] = replace(Binding.of(statistic, inputs, weight, per), rewrites=rewrites)
    return metrics, bindings, of_groups


def own_roles(label: str, choice: Choice, roles: Inputs, index: ColumnIndex) -> Inputs:
    """The run's roles, with the metric's own columns in their place."""
    own = dict(roles)
    typed = [getattr(choice.metric, option) for option in choice.metric.model_fields_set]
    for role in ROLES:
        if name := getattr(choice.options, role):
            own[role] = (index.require(name, f"{role}= of {label}"),)
        elif role in typed and (column := index.find(role)):
            own[role] = (column,)  # as in mean:of=score, where the column itself is meant
    return own


def settled(
    metric: Metric, roles: Inputs, index: ColumnIndex, context: Context, rulings: Sequence[Ruling]
) -> Metric:
    """The metric with its defaults filled in: first by the rulings about it, then by itself."""
    types = {name: dtype for name, dtype in index.types.items() if name not in ROLES}
    types |= {role: index.type_of(columns) for role, columns in roles.items()}
    untyped = {role for role, columns in roles.items() if context.untyped.issuperset(columns)}
    untyped |= context.untyped - ROLES.keys()
    for ruling in rulings:
        metric = metric.defaulting(**ruling.options)
        context = replace(context, language=context.language or ruling.language)
        types |= {name: own.type_after(types[name]) for name, own in ruling.rewrites.items()}
    return metric.settle(replace(context, types=types, untyped=frozenset(untyped)))


def find_inputs(
    label: str, step: Step, roles: Inputs, index: ColumnIndex, check: bool = True
) -> Inputs:
    """The columns of each input. Those that are missing or of the wrong type are refused."""
    inputs = {}
    for name, kind in (pair for s in steps(step) for pair in s.inputs().items()):
        found = roles.get(name, ()) if name in ROLES else [index.find(name)]
        inputs[name] = tuple(filter(None, found))
        if check or not inputs[name]:
            check_input(index, label, name, kind, inputs[name])
    return inputs


def weight_column(
    label: str, choice: Choice, default: str | None, index: ColumnIndex
) -> str | None:
    own = choice.options.weight
    if not (name := default if own is None else own):
        return None
    column = index.require(name, "--weight" if own is None else f"weight= of {label}")
    check_input(index, "A weight", "weight", NUMBER, [column])
    return column


def per_column(label: str, choice: Choice, index: ColumnIndex) -> str | None:
    return index.key(choice.options.per, f"per= of {label}") if choice.options.per else None


def refuse_unused_roles(label: str, choice: Choice, inputs: Inputs) -> None:
    """A column that was named and is not read would leave the user believing that it is."""
    for role in ROLES:
        if getattr(choice.options, role) and role not in inputs:
            raise InputError(
                f"{label} reads no {role}, so {role}= would change nothing. "
                f"It reads {' and '.join(inputs)}."
            )


def gather(
    gathering: Gathering, label: str, statistic: Statistic, roles: Inputs, index: ColumnIndex
) -> tuple[Inputs, Inputs] | None:
    """The inputs in the long table and in the table of groups; None if it reads single rows."""
    if depth := statistic.ranking_depth():
        score = roles.get("score") or roles.get("prediction", ())
        grade = roles.get("reference", ())
        check_input(index, f"With --group, {label}", "score", NUMBER, score)
        check_input(index, f"With --group, {label}", "reference", NUMBER, grade)
        ranking = RankedList(score[0], grade[0])
        gathering.rankings[ranking] = max(depth, gathering.rankings.get(ranking, 0))
        return {
            "score" if "score" in roles else "prediction": score,
            "reference": grade,
        }, ranking.inputs
    if not statistic.reads_samples:
        return None
    inputs = find_inputs(label, statistic, roles, index, check=False)
    lists = {
        name: f"{index.key(columns[0], label)} of each sample" for name, columns in inputs.items()
    }
    gathering.samples |= {lists[name]: columns[0] for name, columns in inputs.items()}
    return inputs, {name: (made,) for name, made in lists.items()}


def find_roles(index: ColumnIndex, settings: Columns) -> dict[str, tuple[str, ...]]:
    """The columns of each role that the dataset fills."""
    roles = {}
    for role, usual in ROLES.items():
        named = getattr(settings, role)
        if named:
            named = [named] if isinstance(named, str) else named
            roles[role] = tuple(index.require(name, f"--{role}") for name in named)
        elif column := next(filter(None, map(index.find, usual)), None):
            roles[role] = (column,)
    return roles


def check_input(
    index: ColumnIndex, metric: str, name: str, kind: Kind, columns: Sequence[str]
) -> None:
    """Refuse an input that the schema shows to be missing or of the wrong type."""
    if not columns:
        wanted = " or ".join(map(repr, ROLES.get(name, (name,))))
        remedy = f" Name the right one with --{name}." if name in ROLES else ""
        raise InputError(
            f"{metric} needs a column {wanted}, and {index.source} has none. "
            f"{index.listing()}{remedy}"
        )
    if len(columns) > 1 and not kind.plural:
        raise InputError(f"{metric} needs {kind.description}. Give --{name} once.")
    if not kind.takes(dtype := index.type_of(columns)):
        flag = f", name another with --{name}" if name in ROLES else ""
        raise InputError(
            f"{metric} needs {kind.description}, but column {columns[0]!r} of {index.source} "
            f"holds {describe(dtype)}. Convert the column{flag} or choose another metric."
        )
