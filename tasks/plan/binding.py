"""Makes the plan from the settings, binds its metrics to the table, and refuses mistakes."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.parsing import TextType
from saiten.metrics.base.kinds import NUMBER, TEXT, Kind, Text, Texts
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
from saiten.tasks.read.dataset import Dataset
from saiten.tasks.settings.choices import Choice
from saiten.tasks.settings.run import Scoring
from saiten.tasks.settings.sections import Columns
from saiten.tasks.table import ROLES, UNLABELLED, ColumnIndex, Table, describe


def make_plan(settings: Scoring, schema: pa.Schema, source: str, *, stored: bool = False) -> Plan:
    """Finds the columns that the settings name, in a `schema` that the heads of the files show.

    Each metric is tried on them, which says what must be read, and refuses most mistakes before
    any row is. `source` names the data in messages. A `stored` run may become a baseline.
    """
    index = ColumnIndex(schema, source)
    derivation, roles, slicings = derive_columns(settings, index, None)
    gathering = _find_gathering(settings, index)
    context = Context(settings.language, _labels(settings), as_is=frozenset(settings.as_is))
    metrics, bindings = {}, {}
    for label, choice in settings.choices.items():
        bound = _bind_metric(label, choice, settings.weight, roles, index, gathering, context, ())
        metrics[label], bindings[label] = bound
    paired = stored or settings.pairs_rows
    statistics = [binding.statistic for binding in bindings.values()]
    needs_ids = any(isinstance(step, OrderStatistic) and step.needs_ids for step in statistics)
    needs_ids |= any(binding.sample < 1 for binding in bindings.values())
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
        tidy_names="names" not in settings.as_is,
    )
    plan = Plan(settings, index, roles, context, metrics, bindings, layout, derivation)
    plan = replace(plan, row_ids=layout.ids)
    if gathering:
        plan = _with_groups(plan, gathering)
    return replace(
        plan,
        fingerprints=_fingerprints(plan) if paired else None,
        gates=tuple(parse_gate(gate, metrics, settings) for gate in settings.gate),
        searched={name: index.key(name, "--find-slices") for name in settings.find_slices or ()},
        agreement=_agreement_column(settings, index),
    )


def _agreement_column(settings: Scoring, index: ColumnIndex) -> str | None:
    if not settings.agreement:
        return None
    column = index.require(settings.agreement, "--agreement")
    _check_input(index, "--agreement", "agreement", NUMBER, [column])
    return column


def _fingerprints(plan: Plan) -> Binding:
    """A group's references are left out, as they depend on what its system ranked or sampled."""
    columns = None if plan.gathering else plan.layout.inputs.get("reference")
    references = {"reference": columns} if columns else {}
    kinds = [kind for b in plan.bindings.values() for c, kind in b.kinds() if c in (columns or ())]
    by_value = not any(isinstance(kind, Text | Texts) for kind in kinds)
    step = RowFingerprints(with_references=bool(references), by_value=by_value)
    # A row without its label is still one of those that a baseline must have.
    return replace(Binding.of(step, references), reads_unlabelled=True)


def bind(plan: Plan, table: Table, dataset: Dataset) -> Plan:
    """Settles each metric for the table's final types, or refuses a column that it cannot read."""
    plan = replace(plan, input_columns=frozenset(dataset.sides[0].schema.names))
    index = plan.index.with_types(table.schema)
    _agreement_column(plan.settings, index)
    context = replace(plan.context, untyped=table.untyped, qrels=table.qrels)

    def for_table(plan: Plan) -> Plan:
        layout = replace(plan.layout, unlabelled=UNLABELLED in table.schema.names)
        long = plan.long and for_table(plan.long)
        return replace(plan, index=index, context=context, layout=layout, long=long)

    return _settle_metrics(for_table(plan), plan.metrics)


def with_rulings(plan: Plan, rulings: Sequence[Ruling]) -> Plan:
    """Adjusts the metrics that these rulings are about. The rest of the plan stays as it is."""
    labels = {label: None for ruling in rulings for label in ruling.metrics or ()}
    return _settle_metrics(replace(plan, rulings=(*plan.rulings, *rulings)), labels)


def _settle_metrics(plan: Plan, labels: Iterable[str]) -> Plan:
    """Fills in these metrics' defaults. The columns that they read do not change."""
    settings, metrics, bindings = plan.settings, dict(plan.metrics), {}
    for label in labels:
        rulings = [ruling for ruling in plan.rulings if label in (ruling.metrics or ())]
        columns = settings.weight, plan.roles, plan.index, plan.gathering
        metrics[label], binding = _bind_metric(
            label, settings.choices[label], *columns, plan.context, rulings
        )
        reads_unlabelled = plan.layout.unlabelled and not plan.reads_truth(binding)
        bindings[label] = replace(binding, reads_unlabelled=reads_unlabelled)

    def updated(plan: Plan) -> Plan:
        kept = {label: bindings.get(label, binding) for label, binding in plan.bindings.items()}
        return replace(plan, metrics=metrics, bindings=kept, long=plan.long and updated(plan.long))

    return updated(plan)


def derive_columns(
    settings: Scoring, index: ColumnIndex, text_types: Mapping[str, TextType] | None
) -> tuple[Derivation, Inputs, tuple[Mapping[str, str], ...]]:
    """How new columns are made, which are added to `index`, and then the roles and the slicings."""
    derivation, text_types = derive(settings, index, text_types)
    derivation, roles = _find_roles(settings, derivation, index)
    derivation, slicings = _find_slicings(settings, derivation, index, text_types)
    return derivation, roles, slicings


def _find_roles(
    settings: Scoring, derivation: Derivation, index: ColumnIndex
) -> tuple[Derivation, Inputs]:
    roles = _named_roles(index, settings)
    if derivation.systems:
        if settings.prediction or settings.score:
            raise InputError(
                "Each column of --system-per-column is its system's prediction or score, so "
                "--prediction and --score cannot go with it."
            )
        roles |= dict.fromkeys(["prediction", "score"], (derivation.systems.name,))
    if settings.extract is not None:
        whole = roles.get("prediction", ())
        _check_input(index, "--extract", "prediction", TEXT, whole)
        extraction = Extraction.parse(settings.extract, whole[0], settings.as_is)
        index.add(extraction.name, pa.large_string(), listed=False)
        derivation, roles["prediction"] = (
            replace(derivation, extraction=extraction),
            (extraction.name,),
        )
    return derivation, roles


def _find_slicings(
    settings: Scoring,
    derivation: Derivation,
    index: ColumnIndex,
    text_types: Mapping[str, TextType],
) -> tuple[Derivation, tuple[Mapping[str, str], ...]]:
    made: dict[str, SliceColumn] = {}
    slicings: dict[frozenset[str], Mapping[str, str]] = {}
    columns: dict[str, str] = {}
    for names in filter(None, settings.slice):
        slicing = {}
        for typed in names:
            if binned := SliceColumn.parse(typed, index, settings.timezone, text_types):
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


def _labels(settings: Scoring) -> tuple[str, ...] | None:
    """`--labels`, in the Unicode form that the rows will be given."""
    if not settings.labels:
        return settings.labels
    return tuple(normalized(pa.array(settings.labels), settings.unicode_form).to_pylist())


def _find_gathering(settings: Scoring, index: ColumnIndex) -> Gathering | None:
    if not settings.group:
        return None
    item = index.key(settings.item, "--item") if settings.item else None
    return Gathering(index.key(settings.group, "--group"), item, settings.missing == "empty")


def _with_groups(plan: Plan, gathering: Gathering) -> Plan:
    """A plan for the table of groups, which holds the one for the rows as they were read."""
    for name in gathering.made:
        plan.index.add(name, pa.large_list(pa.null()), listed=False)
    of_groups = {
        label: binding
        for label, binding in plan.bindings.items()
        if binding.statistic.ranking_depth() or binding.statistic.reads_samples
    }
    of_rows = {label: binding for label, binding in plan.bindings.items() if label not in of_groups}
    settings = plan.settings.model_copy(update={"per_row": False})
    long = replace(plan, settings=settings, bindings=of_rows, layout=replace(plan.layout, ids=()))
    inputs = {name: columns for binding in of_groups.values() for name, columns in binding.columns}
    layout = replace(plan.layout, ids=(gathering.group,), inputs=inputs)
    return replace(
        plan, bindings=of_groups, layout=layout, gathering=gathering, long=long, row_ids=()
    )


def _bind_metric(
    label: str,
    choice: Choice,
    weight: str | None,
    roles: Inputs,
    index: ColumnIndex,
    gathering: Gathering | None,
    context: Context,
    rulings: Sequence[Ruling],
) -> tuple[Metric, Binding]:
    """One metric with its defaults filled in, and the columns that its statistic reads."""
    roles = _roles_of_metric(label, choice, roles, index)
    metric = _with_defaults(choice.metric, roles, index, context, rulings)
    statistic = metric.statistic()
    per = index.key(choice.per, f"per= of {label}") if choice.per else None
    if gathered := gathering and _gather(gathering, label, statistic, roles, index):
        read, inputs = gathered
    elif statistic.ranking_depth() and "score" in roles and "prediction" not in roles:
        raise InputError(
            f"{label} needs a ranking in a column 'prediction', and {index.source} has scores "
            "instead. Name the ranking with --prediction or, if there is a row for each query "
            "and item, pass --group and --item."
        )
    else:
        read = inputs = _find_inputs(label, statistic, roles, index)
    _refuse_unused_roles(label, choice, read)
    by_rows = choice.per_weight == "rows"
    if per:
        metric = PerValue(metric=metric, column=per, by_rows=by_rows)
    elif gathering and not gathered:
        per = gathering.group
        metric = PerValue(metric=metric, column=per, by_rows=by_rows, of_groups=True)
    elif by_rows:
        raise InputError(f"In {label!r}, per_weight= needs per=, the column to average over.")
    binding = Binding.of(statistic, inputs, _weight_column(label, choice, weight, index), per)
    rewrites = tuple(pair for ruling in rulings for pair in ruling.rewrites.items())
    return metric, replace(binding, rewrites=rewrites, sample=choice.sample)


def _roles_of_metric(label: str, choice: Choice, roles: Inputs, index: ColumnIndex) -> Inputs:
    """The run's roles, with the metric's own columns in their place."""
    roles = dict(roles)
    typed = [getattr(choice.metric, option) for option in choice.metric.model_fields_set]
    for role in ROLES:
        if name := getattr(choice, role):
            roles[role] = (index.require(name, f"{role}= of {label}"),)
        elif role in typed and (column := index.find(role)):
            roles[role] = (column,)  # as in mean:of=score, where the column itself is meant
    return roles


def _with_defaults(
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
        types |= {
            name: rewrite.type_after(types[name]) for name, rewrite in ruling.rewrites.items()
        }
    return metric.settle(replace(context, types=types, untyped=frozenset(untyped)))


def _find_inputs(
    label: str, step: Step, roles: Inputs, index: ColumnIndex, check: bool = True
) -> Inputs:
    """The columns of each input. Those that are missing or of the wrong type are refused."""
    inputs = {}
    for name, kind in (pair for s in steps(step) for pair in s.inputs().items()):
        columns = roles.get(name, ()) if name in ROLES else [index.find(name)]
        inputs[name] = tuple(filter(None, columns))
        takes_scores = "score" in roles and "threshold" in type(step).model_fields
        if name == "prediction" and not inputs[name] and takes_scores:
            raise InputError(
                f"{label} needs predicted labels, and {index.source} has scores instead. Make "
                "labels from them with the option threshold=, as in f1:threshold=0.5, or name a "
                "column of labels with --prediction."
            )
        if check or not inputs[name]:
            _check_input(index, label, name, kind, inputs[name])
    return inputs


def _weight_column(
    label: str, choice: Choice, default: str | None, index: ColumnIndex
) -> str | None:
    option = choice.weight
    if not (name := default if option is None else option):
        return None
    column = index.require(name, "--weight" if option is None else f"weight= of {label}")
    _check_input(index, "A weight", "weight", NUMBER, [column])
    return column


def _refuse_unused_roles(label: str, choice: Choice, inputs: Inputs) -> None:
    """A column that was named and is not read would leave the user believing that it is."""
    for role in ROLES:
        if getattr(choice, role) and role not in inputs:
            raise InputError(
                f"{label} reads no {role}, so {role}= would change nothing. "
                f"It reads {' and '.join(inputs)}."
            )


def _gather(
    gathering: Gathering, label: str, statistic: Statistic, roles: Inputs, index: ColumnIndex
) -> tuple[Inputs, Inputs] | None:
    """Adds to `gathering` what a metric reads of each group, or gives None if it reads rows.

    Returns the metric's inputs in the table as it was read, and in the table of groups.
    """
    if depth := statistic.ranking_depth():
        score = roles.get("score") or roles.get("prediction", ())
        grade = roles.get("reference", ())
        _check_input(index, f"With --group, {label}", "score", NUMBER, score)
        _check_input(index, f"With --group, {label}", "reference", NUMBER, grade)
        ranking = RankedList(score[0], grade[0])
        gathering.rankings[ranking] = max(depth, gathering.rankings.get(ranking, 0))
        return {
            "score" if "score" in roles else "prediction": score,
            "reference": grade,
        }, ranking.inputs
    if not statistic.reads_samples:
        return None
    inputs = _find_inputs(label, statistic, roles, index, check=False)
    lists = {
        name: f"{index.key(columns[0], label)} of each sample" for name, columns in inputs.items()
    }
    gathering.samples |= {lists[name]: columns[0] for name, columns in inputs.items()}
    return inputs, {name: (made,) for name, made in lists.items()}


def _named_roles(index: ColumnIndex, settings: Columns) -> dict[str, tuple[str, ...]]:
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


def _check_input(
    index: ColumnIndex, metric: str, name: str, kind: Kind, columns: Sequence[str]
) -> None:
    """Refuse an input that the schema shows to be missing or of the wrong type."""
    if not columns:
        *others, last = map(repr, ROLES.get(name, (name,)))
        wanted = f"{', '.join(others)} or {last}" if others else last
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
