"""The best precision or recall of any threshold that keeps another rate within a bound."""

from collections.abc import Mapping
from functools import partial
from typing import Any, ClassVar, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.ordered import Ordering, Records, Reduced, ScoredRows, SortedRange
from saiten.metrics.base.statistic import Batch, Rows
from saiten.metrics.base.sums import Sums
from saiten.metrics.base.uncertainty import Uncertainty
from saiten.metrics.classification.scored import ScoreMetric
from saiten.metrics.ranks import grid
from saiten.metrics.ranks.applying import Tuned
from saiten.metrics.ranks.one_vs_rest import OneVsRest, class_sizes, too_rare

Rate = Literal["recall", "precision", "fpr"]
_ROUNDING = 1e-12


class OperatingPoint(ScoreMetric, Uncertainty, Tuned):
    bounded: ClassVar[Rate]
    is_share = is_fraction = True

    def statistic(self) -> "Thresholds":
        return Thresholds(
            classes=self.classes(), bounded=self.bounded, bound=getattr(self, f"at_{self.bounded}")
        )

    def value(self, totals: Totals) -> Array:
        claimed, hits = (np.cumsum(totals[name], axis=-1) for name in ("rows", "positives"))
        rows, positives = claimed[..., -1:], hits[..., -1:]
        best = self.statistic().objective(claimed, hits, rows, positives).max(axis=-1, initial=0)
        defined = (positives > 0) & ((rows > positives) | (self.bounded != "fpr"))
        return np.where(defined[..., 0], best, np.nan)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {name: fact for name, fact in totals.facts.items() if name != "sizes"}

    def why_no_interval(self, totals: Totals) -> str | None:
        return too_rare(totals.facts["sizes"]) if totals.facts else None

    def why_undefined(self, totals: Totals) -> str:
        which = "every" if totals["positives"].any() else "no"
        return f"{which} row has the label {totals.facts['positive']!r}"


class PrecisionAtRecall(OperatingPoint):
    """The highest precision of any threshold whose recall is at least `at_recall`.

    It scores the second of two classes, or `positive=`. `details` has the threshold.
    """

    name = "precision:at_recall"
    equals = "the best point of scikit-learn's precision_recall_curve"
    bounded = "recall"

    at_recall: float = Field(gt=0, le=1, description="The least recall.")


class RecallAtPrecision(OperatingPoint):
    """The highest recall of any threshold whose precision is at least `at_precision`, else 0.

    It scores the second of two classes, or `positive=`. `details` has the threshold.
    """

    name = "recall:at_precision"
    equals = "the best point of scikit-learn's precision_recall_curve"
    bounded = "precision"

    at_precision: float = Field(gt=0, le=1, description="The least precision.")


class RecallAtFalsePositiveRate(OperatingPoint):
    """The highest recall of any threshold that passes at most `at_fpr` of the negative rows.

    It scores the second of two classes, or `positive=`. `details` has the threshold.
    """

    name = "recall:at_fpr"
    equals = "the best point of scikit-learn's roc_curve"
    bounded = "fpr"

    at_fpr: float = Field(ge=0, le=1, description="The highest false positive rate.")


class Thresholds(OneVsRest):
    """Reduces to the `rows` and `positives` in each cell of a grid of thresholds.

    A cell's key is the share of the rows that its threshold passes, so that two systems can be
    compared whatever the scales of their scores.
    """

    resampling = "bucket bootstrap"

    bounded: Rate
    bound: float

    def objective(self, claimed: Array, hits: Array, rows: Array, positives: Array) -> Array:
        """What is maximised at thresholds that claim so many rows; -1 outside the bound."""
        precision, recall = hits / claimed, hits / positives
        if self.bounded == "fpr":
            met = (claimed - hits) / (rows - positives) <= self.bound + _ROUNDING
        else:
            met = (recall if self.bounded == "recall" else precision) >= self.bound - _ROUNDING
        best = precision if self.bounded == "recall" else recall
        return np.where(met & np.isfinite(best), best, -1)

    def measure(self, batch: Batch) -> Rows:
        if len(batch.corpus_pass(self.classes).scored_labels) > 1:
            raise InputError(
                f"at_{self.bounded}= sets a threshold for one class. Name it with positive=."
            )
        return super().measure(batch)

    def reduce(self, records: Records) -> Reduced:
        with records.sorted(1) as order, np.errstate(all="ignore"):
            value, threshold, claimed, hits = self._best(order)
            rows, positives = order.totals[:, 0]
            rates = {"precision": hits / claimed, "recall": hits / positives}
            rates["fpr"] = (claimed - hits) / (rows - positives)
            sizes = class_sizes(records, order, 1) if records.detailed else np.empty((0, 2, 1))
            points = [threshold[:, None]]
            if order.bucketed:
                for among, rate, size in (
                    (grid.POSITIVES, "recall", sizes[:, 0, 0]),
                    (grid.NEGATIVES, "fpr", sizes[:, 1, 0]),
                ):
                    shares = grid.shares_around(np.nan_to_num(1 - rates[rate]).clip(0, 1), size)
                    points.append(grid.scores_at(order, among, shares))
        classes = records.corpus_passes[self.classes]
        about = {"positive": classes.scored_labels[0], "classes": list(classes.labels)}
        facts = [
            {**about, "sizes": size.tolist(), "threshold": None}
            | (
                {"threshold": threshold[n], **{k: r[n] for k, r in rates.items()}}
                if value[n] >= 0
                else {}
            )
            for n, size in enumerate(sizes)
        ]
        thresholds = np.sort(np.hstack(points), axis=1)
        return Reduced(_keyed_by_share(records.add_up(1, partial(_count, thresholds))), facts)

    def _best(self, order: Ordering) -> Array:
        """For each series: the best value, its highest threshold, rows claimed and hits."""
        best = np.full((4, order.totals.shape[-1]), -np.inf)
        indices = order.by_range(np.arange(best.shape[1]))
        for series, in_range in zip(indices, order.map("Tuning", self._best_in_range), strict=True):
            best[:, series] = np.where(
                in_range[0] >= best[0, series] - _ROUNDING, in_range, best[:, series]
            )
        return best

    def _best_in_range(self, runs: SortedRange) -> Array:
        claimed, hits = runs.reached
        values = self.objective(claimed, hits, *runs.totals[:, 0, runs.series])
        highest = np.maximum.reduceat(values, runs.bounds[:-1])[runs.series]
        indices = np.where(values >= highest - _ROUNDING, np.arange(len(values)), 0)
        last = np.maximum.reduceat(indices, runs.bounds[:-1])
        return np.stack([values, runs.at_runs(runs.entries.scores) + 0.0, claimed, hits])[:, last]


def _count(thresholds: Array, rows: ScoredRows) -> Sums:
    passed = grid.count_below(thresholds, rows.groups, rows.scores[:, 0], True)
    keys = {"group": rows.groups, "bucket": rows.buckets, "cell": thresholds.shape[1] - passed}
    columns = {"rows": rows.amounts, "positives": rows.amounts * (rows.truth[:, 0] > 0)}
    return Sums({name: pa.array(key) for name, key in keys.items()}, columns)


def _keyed_by_share(sums: Sums) -> Sums:
    groups, cells = (to_numpy(sums.keys[name]) for name in ("group", "cell"))
    rows = np.zeros((groups.max() + 1, cells.max() + 1))
    np.add.at(rows, (groups, cells), sums.columns["rows"])
    shares = rows.cumsum(axis=1) / rows.sum(axis=1, keepdims=True)
    keys = {name: sums.keys[name] for name in ("group", "bucket")}
    return Sums({**keys, "share": pa.array(shares[groups, cells])}, sums.columns).added_up()
