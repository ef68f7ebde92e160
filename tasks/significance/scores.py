"""Applies each metric's formula to each group."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from saiten.infra.executor import with_progress
from saiten.metrics.base.metric import Metric
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.result import Score
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.estimates import Estimate, estimate, method_name
from saiten.tasks.significance.proportions import kish_size
from saiten.tasks.slices import SliceKey

Estimates: TypeAlias = Mapping[SliceKey, Mapping[str, Estimate]]
"""By group, in the order of results, and then by metric label."""

_BIN = re.compile(r"(?P<below><)?(?:>=|\[)?(?P<edge>[^,]+)(?:,[^,]+\))?")
_FEW_EFFECTIVE_ROWS = 100


def estimate_groups(
    metrics: Mapping[str, Metric], measured: Measurements, settings: Deciding
) -> Estimates:
    sliced = {label: measured.sums[label].by_slice() for label in metrics}
    groups = {group for by_group in sliced.values() for group in by_group}

    def of(label: str, group: SliceKey) -> Estimate:
        found = estimate(metrics[label], sliced[label][group], settings)
        return found if settings.pairs_rows else replace(found, resamples=None)

    return {
        group: {label: of(label, group) for label in sliced if group in sliced[label]}
        for group in with_progress("Scoring", in_order(groups, measured.systems))
    }


def in_order(groups: Iterable[SliceKey], systems: Sequence[str | None]) -> list[SliceKey]:
    """By system as they appear; then the corpus, and slices in natural order with null last."""
    places = {system: place for place, system in enumerate(systems)}

    def order(group: SliceKey) -> tuple[Any, ...]:
        columns = [column for column, _ in group.slice]
        return places[group.system], len(columns), columns, [_rank(v) for _, v in group.slice]

    return sorted(groups, key=order)


def _rank(value: str | None) -> tuple[Any, ...]:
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
        _score(group, label, signatures[label], found, settings)
        for group, by_label in estimates.items()
        for label, found in by_label.items()
    ]


def _score(
    group: SliceKey, label: str, signature: str, found: Estimate, settings: Deciding
) -> Score:
    details, interval = _as_json(found.details), found.interval if settings.ci else None
    if settings.ci and found.why_no_interval:
        details["no_interval"] = found.why_no_interval
    if interval and interval.empty:
        details["no_interval"], interval = "every resample has the same score", None
    return Score(
        system=group.system,
        slice=dict(group.slice),
        metric=label,
        value=None if math.isnan(found.value) else found.value,
        ci_low=found.value - interval.below if interval else None,
        ci_high=found.value + interval.above if interval else None,
        ci_method=method_name(interval, settings.cluster_by) if interval else None,
        rows=found.sums.rows,
        skipped=found.sums.skipped,
        signature=signature,
        details=details,
    )


def score_warnings(scores: Sequence[Score], estimates: Estimates) -> Iterator[str]:
    """About rows that were left out, and uneven weights."""
    for label in dict.fromkeys(score.metric for score in scores):
        own = [score for score in scores if score.metric == label]
        if skipped := sum(score.skipped for score in own if not score.slice):
            yield f"Rows left out of {label}: {skipped:,}."
        corpora = [found[label].sums for group, found in estimates.items() if not group.slice]
        sums = min(corpora, key=kish_size)
        if 0 < (size := kish_size(sums)) < min(_FEW_EFFECTIVE_ROWS, sums.rows / 2):
            yield (
                f"The weights are so uneven that {sums.rows:,} rows have an effective sample size "
                f"of {size:.3g} (Kish), so the scores and their intervals rest on a few rows. "
                "Cap the largest weights, or score more rows."
            )


def _as_json(value: Any) -> Any:
    """Plain data, in which what is not a finite number is null."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _as_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [item if type(item) in (str, int) else _as_json(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
