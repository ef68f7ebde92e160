"""Settles each metric against the columns that it will read."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Context, Metric
from saiten.metrics.base.per_value import PerValue
from saiten.metrics.base.unicode_forms import normalized
from saiten.tasks.plan.binding import (
    Binding,
    Inputs,
    find_inputs,
    own_roles,
    per_column,
    refuse_unused_roles,
    settled,
    weight_column,
)
from saiten.tasks.plan.gathering import Gathering
from saiten.tasks.plan.layout import ColumnIndex
from saiten.tasks.plan.rulings import Ruling
from saiten.tasks.settings.scoring import Scoring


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
        if gathered := gathering and gathering.add(label, statistic, own, index):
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
