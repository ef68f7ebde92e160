"""Tunes thresholds for F1, and counts what they predict."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.ordered import Records, Reduced, ScoredRows, named
from saiten.metrics.base.sums import Sums, constant
from saiten.metrics.classification.classes import Classes
from saiten.metrics.classification.counts import ClassCounts
from saiten.metrics.classification.decisions import winners
from saiten.metrics.classification.options import rounded_to
from saiten.metrics.ranks.areas import curve_points
from saiten.metrics.ranks.hulls import FOLDS, Hull, tune
from saiten.metrics.ranks.margins import sample_rows, tune_margins
from saiten.metrics.ranks.one_vs_rest import (
    OneVsRest,
    by_series,
    class_sizes,
    compact,
)

Facts = list[dict[str, Any]]


class TunedDecisions(OneVsRest):
    """Reduces to the `hits`, `actual` and `claimed` of each label at the best thresholds."""

    resampling = "bucket bootstrap at the tuned thresholds"
    needs_ids = True

    def reduce(self, records: Records) -> Reduced:
        classes: Classes = records.corpus_passes[self.classes]
        trial = _Trial(records, classes, over_all=self.classes.listed is not None)
        thresholds, facts = _search_locally(trial) if trial.exclusive else _search_exactly(trial)
        if records.detailed:
            validated = trial.scores(thresholds[:FOLDS])
            validated[np.isnan(thresholds).any(axis=(0, 2))] = np.nan
            sizes = class_sizes(records, None, trial.width)
            for group_facts, tuned, score, size in zip(
                facts, thresholds[FOLDS], validated, sizes, strict=True
            ):
                group_facts.update(labels=classes.scored_labels, thresholds=tuned.tolist())
                group_facts.update(cross_validated=float(score), class_sizes=size.tolist())
                if classes.positive is not None:
                    group_facts.update(classes=list(classes.labels))
        sums = named(trial.counts(thresholds[FOLDS:]), label=classes.scored_labels)
        if classes.positive is not None:
            positive = constant(pa.array([classes.positive], pa.large_string()), len(sums))
            sums = Sums({**sums.keys, "positive": positive}, sums.columns)
        return Reduced(sums, facts)


@dataclass(frozen=True)
class _Trial:
    """Applies thresholds, whose axes are fit, group and label, to all the rows."""

    records: Records
    classes: Classes
    over_all: bool

    @property
    def width(self) -> int:
        return len(self.classes.scored_labels)

    @property
    def exclusive(self) -> bool:
        return self.width > 1 and not self.classes.multilabel

    def counts(self, thresholds: Array) -> Sums:
        count = partial(_count, thresholds, self.exclusive)
        return self.records.add_up(self.width, count)

    def scores(self, thresholds: Array) -> Array:
        """The macro F1 of each group."""
        sums = self.counts(thresholds)
        cells = to_numpy(sums.keys["group"]) * self.width + to_numpy(sums.keys["label"])
        size = len(self.records.sizes) * self.width
        by_cell = (np.bincount(cells, column, size) for column in sums.columns.values())
        counts = ClassCounts(*(column.reshape(-1, self.width) for column in by_cell))
        with np.errstate(all="ignore"):
            return counts.macro(counts.f1(), over_all=self.over_all and self.width > 1)


def _search_exactly(trial: _Trial) -> tuple[Array, Facts]:
    facts: Facts = [{"search": "exact"} for _ in trial.records.sizes]
    plotted = trial.width == 1 and trial.records.detailed
    with trial.records.sorted(trial.width, FOLDS) as order:
        thresholds = tune(order, lambda fit, series, hull: [_best_threshold(hull)], cuts=1)
        curves = by_series(order.map("Plotting", curve_points), len(facts)) if plotted else []
    for group_facts, curve, positives in zip(
        facts, curves, order.totals[1].sum(axis=0), strict=False
    ):
        scores, claimed, hits = curve[:, ::-1]
        f1 = compact(2 * hits / (claimed + positives))
        group_facts["curve"] = {"threshold": scores.tolist(), "f1": f1}
    return thresholds.reshape(FOLDS + 1, -1, trial.width), facts


def _best_threshold(hull: Hull) -> float:
    """The highest of those that are best. Without a positive row, it is above all scores."""
    f1 = 2 * hull.truth / np.maximum(hull.rows + hull.truth[0], 1e-300)
    cut = len(f1) - 1 - int(np.argmax(f1[::-1]))
    threshold = hull.threshold(cut)
    # On a float32 column the threshold will be rounded, and must still leave out the score below.
    if 0 < cut < len(hull.lows) and rounded_to("float32", [threshold]) == (hull.highs[cut - 1],):
        return float(hull.lows[cut])
    return threshold


def _search_locally(trial: _Trial) -> tuple[Array, Facts]:
    thresholds = tune_margins(trial.records, trial.width, trial.over_all)
    argmax = trial.scores(np.zeros_like(thresholds[FOLDS:]))
    thresholds[FOLDS, trial.scores(thresholds[FOLDS:]) <= argmax] = 0  # a sample can mislead
    limit = sample_rows(trial.width)
    return thresholds, [
        {"search": "local" if rows <= limit else f"local, on about {limit:,} rows", "argmax": plain}
        for rows, plain in zip(trial.records.sizes, argmax.tolist(), strict=True)
    ]


def _count(thresholds: Array, exclusive: bool, rows: ScoredRows) -> Sums:
    """Each row takes the thresholds of its group, and of its fold if there are several fits."""
    of_rows, actual = thresholds[rows.buckets % len(thresholds), rows.groups], rows.truth > 0
    if exclusive:
        claimed = winners(rows.scores, of_rows)[:, None] == np.arange(of_rows.shape[1])
    else:
        claimed = rows.scores >= of_rows
    owners, labels = cells = np.nonzero(actual | claimed)
    keys = {"group": rows.groups[owners], "bucket": rows.buckets[owners], "label": labels}
    actual, claimed = actual[cells], claimed[cells]
    flags = {"hits": actual & claimed, "actual": actual, "claimed": claimed}
    columns = {name: flag * rows.amounts[owners] for name, flag in flags.items()}
    return Sums({name: pa.array(key) for name, key in keys.items()}, columns)
