"""Each label against the rest, ranked by its score."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.ordered import Ordering, OrderStatistic, Records, ScoredRows
from saiten.metrics.base.statistic import Batch, Rows
from saiten.metrics.base.sums import Sums
from saiten.metrics.classification.scored import ScoreStatistic

_ENOUGH_ROWS = 20


class OneVsRest(ScoreStatistic, OrderStatistic):
    def measure(self, batch: Batch) -> Rows:
        classes = batch.corpus_pass(self.classes)
        scores, truth = classes.one_vs_rest(batch)
        columns = {"score": scores, "truth": truth.view(np.int8)}
        if self.needs_ids and batch.ids is not None and scores.shape[1] > 1:
            columns["id"] = batch.ids
        return Rows(columns)


def class_sizes(records: Records, order: Ordering | None, width: int) -> Array:
    """For each group, how many positive rows each label has, and then how many negative ones.

    With weights these are Kish's effective sizes, as intervals are no better than that.
    """
    if order is not None and np.array_equal(records.weights, records.sizes):
        rows, positives = order.totals.sum(axis=1).reshape(2, -1, width)
        return np.stack([positives, rows - positives], axis=1)
    sums = records.add_up(width, _weights_by_class)
    weights, squares = (
        sums.columns[n][np.argsort(to_numpy(sums.keys["group"]))] for n in ("w", "w2")
    )
    return weights**2 / np.where(squares > 0, squares, 1)


def _weights_by_class(rows: ScoredRows) -> Sums:
    weights = np.stack([rows.truth > 0, rows.truth == 0], axis=1) * rows.amounts[:, None, None]
    return Sums({"group": pa.array(rows.groups)}, {"w": weights, "w2": weights * weights})


def too_rare(sizes: Sequence[Sequence[float]]) -> str | None:
    """Why labels with these `class_sizes` give no honest interval, if they do not.

    A label with m rows on its rarer side adds 1/m to the variance of the mean, in m parts. What
    counts is the effective number of all those parts, which for a single label is m.
    """
    positives, negatives = np.array(sizes, np.float64)
    rarer = np.minimum(positives, negatives)[positives > 0]
    if len(rarer) and rarer.all():
        effective = np.sum(1 / rarer) ** 2 / np.sum(1 / rarer**3)
        if round(effective) >= _ENOUGH_ROWS:
            return None
    return f"too few rows of the rarer class: an interval needs {_ENOUGH_ROWS}"


def by_series(parts: Sequence[Array], series: int) -> list[Array]:
    """The thresholds, rows claimed and hits of each series' landmarks, from the top score down."""
    points = np.hstack(parts)
    pieces = np.split(points[1:], np.searchsorted(points[0], np.arange(1, series)), axis=1)
    return [piece[:, ::-1] for piece in pieces]


def compact(coordinates: Array) -> list[float]:
    return np.round(coordinates, 6).tolist()
