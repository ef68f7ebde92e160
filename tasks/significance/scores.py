"""The scores of a result: each metric's formula on each system and slice, in order."""

import math
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from saiten.infra.errors import InputError
from saiten.infra.executor import with_progress
from saiten.metrics.base.metric import Metric
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.aggregate.per_value import SPREAD
from saiten.tasks.per_value import PerValue
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Comparison, GateResult, Score
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.intervals import Estimate, estimate, kish_size, method_name
from saiten.tasks.slices import SliceKey

Estimates: TypeAlias = Mapping[SliceKey, Mapping[str, Estimate]]
"""By group, in the order of results, and then by metric label."""
_BIN = re.compile(r"(?P<below><)?(?:>=|\[)?(?P<edge>[^,]+)(?:,[^,]+\))?")
_FEW_EFFECTIVE_ROWS = 100
_EMPTY_SAMPLE = "no row is in the sample"
NO_DIRECTION = "no_direction"
"""The key in a score's `details` that marks a metric which has no better and worse."""


def estimate_groups(
    metrics: Mapping[str, Metric], measured: Measurements, settings: Deciding
) -> Estimates:
    sliced = {label: measured.sums[label].by_slice() for label in metrics}
    groups = {group for by_group in sliced.values() for group in by_group}

    def of(label: str, group: SliceKey) -> Estimate:
        scored = estimate(metrics[label], sliced[label][group], settings)
        return scored if settings.pairs_rows else replace(scored, resamples=None)

    return {
        group: {label: of(label, group) for label in sliced if group in sliced[label]}
        for group in with_progress("Scoring", in_order(groups, measured.systems))
    }


def in_order(groups: Iterable[SliceKey], systems: Sequence[str | None]) -> list[SliceKey]:
    """By system as they appear; then the corpus, and slices in natural order with null last."""
    indices = {system: index for index, system in enumerate(systems)}

    def order(group: SliceKey) -> tuple[Any, ...]:
        columns = [column for column, _ in group.slice]
        return (
            indices[group.system],
            len(columns),
            columns,
            [_natural_order(v) for _, v in group.slice],
        )

    return sorted(groups, key=order)


def _natural_order(value: str | None) -> tuple[Any, ...]:
    """Numbers and bins of them by size, and then text, in which 2 comes before 10."""
    if value is None:
        return (2,)
    try:
        if (match := _BIN.fullmatch(value)) and not math.isnan(edge := float(match["edge"])):
            return 0, edge, not match["below"], value
    except ValueError:
        pass
    pieces = re.split(r"([0-9]+)", value)
    pieces[1::2] = [digits.zfill(40) for digits in pieces[1::2]]
    return 1, pieces, value


def as_scores(
    estimates: Estimates, signatures: Mapping[str, str], settings: Deciding
) -> list[Score]:
    return [
        _score(group, label, signatures[label], scored, settings)
        for group, by_label in estimates.items()
        for label, scored in by_label.items()
    ]


def _score(
    group: SliceKey, label: str, signature: str, scored: Estimate, settings: Deciding
) -> Score:
    details, interval = _as_json(scored.details), scored.interval if settings.ci else None
    if (spread := scored.sums.slice_facts.get(SPREAD)) is not None:
        details[SPREAD] = _as_json(spread)
    if not scored.sums.rows and not scored.sums.skipped:
        details["reason"] = _EMPTY_SAMPLE
    if settings.ci and scored.why_no_interval:
        details["no_interval"] = scored.why_no_interval
    if interval and interval.empty:
        details["no_interval"], interval = "every resample has the same score", None
    return Score(
        system=group.system,
        slice=dict(group.slice),
        metric=label,
        value=None if math.isnan(scored.value) else scored.value,
        ci_low=scored.value - interval.below if interval else None,
        ci_high=scored.value + interval.above if interval else None,
        ci_method=method_name(interval, settings.cluster_by) if interval else None,
        rows=scored.sums.rows,
        skipped=scored.sums.skipped,
        signature=signature,
        details=details,
    )


def score_warnings(scores: Sequence[Score], estimates: Estimates) -> Iterator[str]:
    """Notes on rows that were left out, and on uneven weights."""
    yield from _left_out([score for score in scores if score.skipped and not score.slice])
    for label in dict.fromkeys(score.metric for score in scores):
        of_metric = [score for score in scores if score.metric == label]
        if any(s.details.get("reason") == _EMPTY_SAMPLE for s in of_metric if not s.slice):
            yield f"{label} has no score, as {_EMPTY_SAMPLE}. Raise sample=, or leave it out."
        corpora = [by_label[label].sums for group, by_label in estimates.items() if not group.slice]
        sums = min(corpora, key=kish_size)
        if 0 < (size := kish_size(sums)) < min(_FEW_EFFECTIVE_ROWS, sums.rows / 2):
            yield (
                f"The weights are so uneven that {sums.rows:,} rows have an effective sample size "
                f"of {size:.3g} (Kish), so the scores and their intervals rest on a few rows. "
                "Cap the largest weights, or score more rows."
            )


def _left_out(corpora: Sequence[Score]) -> Iterator[str]:
    """Metrics that left out as many rows share a note, as they usually share the cause."""
    labels: dict[str, list[str]] = {}
    for label in dict.fromkeys(score.metric for score in corpora):
        counts = [score.skipped for score in corpora if score.metric == label]
        systems = f", over {len(counts):,} systems" if len(counts) > 1 else ""
        labels.setdefault(f"{sum(counts):,}{systems}", []).append(label)
    for count, alike in labels.items():
        yield f"Rows left out of {', '.join(alike)}: {count}."


def _as_json(value: Any) -> Any:
    """Plain data, in which what is not a finite number is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if _is_plain(item) else _as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _is_plain(value: object) -> bool:
    return type(value) in (str, int) or (type(value) is float and math.isfinite(value))


def group_of(row: Score | Comparison | GateResult) -> SliceKey:
    return SliceKey(row.system, tuple(row.slice.items()))


def undirected_metrics(plan: Plan, measured: Measurements) -> list[str]:
    """The labels of the metrics that need `better=` and lack it, such as the mean of a latency."""
    labels = []
    for label, bound in plan.metrics.items():
        metric = bound.metric if isinstance(bound, PerValue) else bound
        facts = measured.sums[label].row_facts
        if not metric.has_direction(facts):
            labels.append(label)
    return labels


def mark_undirected(scores: Sequence[Score], undirected: Collection[str]) -> list[Score]:
    mark = {NO_DIRECTION: "better= is not given, and nothing else says which way is better"}
    return [
        replace(score, details={**score.details, **mark}) if score.metric in undirected else score
        for score in scores
    ]


def require_directions(plan: Plan, undirected: Collection[str]) -> list[str]:
    """Refuses a gate, ranking or search that would have to guess which way is better.

    Returns a note on the metrics that a ranking or search leaves out, if it has others to go by.
    """
    for gate in plan.gates:
        if gate.needs_direction and gate.metric in undirected:
            raise InputError(f"The gate {gate.text!r} {_needs_direction([gate.metric])}")
    asked = {"--rank": plan.settings.rank, "--find-slices": plan.searched}
    flags = [flag for flag, given in asked.items() if given]
    if not flags or not undirected:
        return []
    if len(undirected) == len(plan.metrics):
        raise InputError(f"{flags[0]} {_needs_direction(undirected)}")
    return [
        f"Left out of {' and '.join(flags)}, for want of better=higher or better=lower: "
        f"{', '.join(undirected)}."
    ]


def _needs_direction(labels: Collection[str]) -> str:
    return (
        f"needs to know whether more is better in {', '.join(labels)}, as it is for a rating and "
        "is not for a latency. Give the metric better=higher or better=lower."
    )
