"""The cut points that turn continuous predictions into the best ratings."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.kinds import NUMBER, Kind
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.ordered import OrderStatistic, Records, Reduced, ScoredRows
from saiten.metrics.base.statistic import Batch, CorpusPass, Rows, Statistic
from saiten.metrics.base.sums import Sums
from saiten.metrics.classification.agreement import RatingAgreement, kappa_terms, quadratic_kappa
from saiten.metrics.classification.options import slashed
from saiten.metrics.classification.ratings import Rating, Scale, numbers_of
from saiten.metrics.ranks.applying import Tuned
from saiten.metrics.ranks.hulls import FOLDS, Hull, tune


class BestQuadraticKappa(RatingAgreement, Tuned):
    """The highest qwk that any cut points give to continuous predictions: a global optimum.

    `details` has the `cuts`, for `qwk:cuts=`. The tuned score flatters, so they also have a
    `cross_validated` one, for which each fifth of the rows is cut as the others suggest.
    """

    name = "best_qwk"
    equals = "an exhaustive search"
    is_fraction = True

    def statistic(self) -> Statistic:
        return TunedRatings(scale=Scale(listed=self._listed))

    def details(self, totals: Totals) -> Mapping[str, Any]:
        cuts = totals.facts["cuts"]
        apply = f"qwk:cuts={slashed(cuts)}" if cuts else "qwk:round=true"
        return {**totals.facts, "apply": apply, **super().details(totals)}


def best_cuts(scale: Array, hull: Hull, squares: float) -> list[float]:
    """Dinkelbach's iteration (1967) on κ = 2·Σ(t − μ)·r / Σ(var t + (r − μ)²).

    Some ratings r beat a given κ exactly if they make numerator − κ·denominator positive. Lifting
    a row over the cut between two ratings adds to that in proportion to t − μ − κ·(their middle −
    μ), so each cut has its own best place, and for κ ≥ 0 those places are in order.
    `squares` is Σt².
    """
    mean = hull.truth[0] / hull.rows[0]
    steps, middles = np.diff(scale), (scale[1:] + scale[:-1]) / 2 - mean
    block_means = np.diff(hull.truth) / np.diff(hull.rows) - mean
    at_lowest = squares - mean * hull.truth[0] + hull.rows[0] * (scale[0] - mean) ** 2
    kappa, best = 0.0, np.where(middles > 0, len(block_means), 0)  # one rating for all
    while True:
        cuts = np.searchsorted(block_means, kappa * middles)
        covariance = steps @ (hull.truth[cuts] - mean * hull.rows[cuts])
        chance = at_lowest + 2 * (steps * middles) @ hull.rows[cuts]
        if not 2 * covariance > (kappa + 1e-14) * chance or len(block_means) == 1:
            return [hull.threshold(cut) for cut in best]
        kappa, best = 2 * covariance / chance, cuts


class TunedRatings(OrderStatistic):
    """Reduces to what `Ratings` gives at the best cuts."""

    resampling = "bucket bootstrap at the tuned cuts"
    needs_ids = True

    scale: Scale

    def inputs(self) -> Mapping[str, Kind]:
        return {"reference": Rating(self.scale.listed), "prediction": NUMBER}

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        return [self.scale]

    def measure(self, batch: Batch) -> Rows:
        above_lowest = batch.numbers("reference") - batch.corpus_pass(self.scale)[0]
        scores = batch.numbers("prediction")
        return Rows({"score": scores[:, None], "truth": above_lowest.astype(np.float64)[:, None]})

    def reduce(self, records: Records) -> Reduced:
        scale = records.corpus_passes[self.scale]
        squares = _squares(records)

        def best(fit: int, group: int, hull: Hull) -> list[float]:
            return best_cuts(scale - scale[0], hull, squares[fit, group])

        with records.sorted(1, FOLDS) as order:
            cuts = tune(order, best, len(scale) - 1)
        tuned, held_out = (
            records.add_up(1, partial(_rate, scale, fits)) for fits in (cuts[FOLDS:], cuts[:FOLDS])
        )
        validated = np.where(np.isnan(cuts).any(axis=(0, 2)), np.nan, _kappas(held_out, scale[0]))
        listed = self.scale.listed or ()
        names = dict(zip(numbers_of(listed).tolist(), listed, strict=True))
        ratings = [names.get(number, str(number)) for number in scale.tolist()]
        facts = [
            {"cuts": tuned_cuts.tolist(), "scale": ratings, "cross_validated": float(score)}
            for tuned_cuts, score in zip(cuts[FOLDS], validated, strict=True)
        ]
        return Reduced(tuned, facts)


def _squares(records: Records) -> Array:
    """Σ truth² for each fit and group."""
    sums = records.add_up(1, _square)
    by_fold = np.zeros((FOLDS + 1, len(records.sizes)))
    by_fold[to_numpy(sums.keys["fold"]), to_numpy(sums.keys["group"])] = sums.columns["squares"]
    return by_fold.sum(axis=0) - by_fold


def _square(rows: ScoredRows) -> Sums:
    keys = {"group": pa.array(rows.groups), "fold": pa.array(rows.buckets % FOLDS)}
    return Sums(keys, {"squares": np.square(rows.truth[:, 0]) * rows.amounts})


def _rate(scale: Array, cuts: Array, rows: ScoredRows) -> Sums:
    """Each row takes the cuts of its group, and of its fold if there are several fits."""
    fits, grades = rows.buckets % len(cuts), np.zeros(len(rows.groups), np.int64)
    for step in 1 << np.arange(cuts.shape[-1].bit_length())[::-1]:  # a binary search for each row
        higher = np.minimum(grades + step, cuts.shape[-1])
        grades = np.where(rows.scores[:, 0] >= cuts[fits, rows.groups, higher - 1], higher, grades)
    truth = rows.truth[:, 0].astype(np.int64) + scale[0]
    keys = {
        "group": rows.groups,
        "bucket": rows.buckets,
        "truth": truth,
        "predicted": scale[grades],
    }
    return Sums({name: pa.array(key) for name, key in keys.items()}, {"count": rows.amounts})


def _kappas(sums: Sums, lowest: int) -> Array:
    groups, truth, predicted = (to_numpy(sums.keys[k]) for k in ("group", "truth", "predicted"))
    terms = kappa_terms(truth - lowest, predicted - lowest).T * sums.columns["count"]
    with np.errstate(all="ignore"):
        return quadratic_kappa(np.transpose([np.bincount(groups, term) for term in terms]))
