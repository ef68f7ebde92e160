"""The correlation of ranks.

Rows are sorted by one side while they carry the other. A flip then swaps the two, and replaces
the side that was sorted by its rank, so that after the second sort a task sees both ranks.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.kinds import NUMBER, Kind
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.ordered import OrderStatistic, Records, Reduced, ScoreTable, SortedRange
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.sums import Sums
from saiten.metrics.ranks.influence import by_bucket, estimate, pseudo_values


class Spearman(Metric):
    """Spearman's correlation: Pearson's, of the ranks. Ties share their mean rank."""

    name = "spearman"
    equals = "SciPy's spearmanr"
    is_fraction = True

    def statistic(self) -> Statistic:
        return Ranks()

    def value(self, totals: Totals) -> Array:
        return estimate(totals, "correlation", lowest=-1)

    def why_undefined(self, totals: Totals) -> str:
        return f"the {totals.facts['flatter']} is constant"


class Ranks(OrderStatistic):
    def inputs(self) -> Mapping[str, Kind]:
        return {"reference": NUMBER, "prediction": NUMBER}

    def measure(self, batch: Batch) -> Rows:
        truth, scores = (batch.numbers(name)[:, None] for name in self.inputs())
        return Rows({"score": scores, "truth": truth})

    def reduce(self, records: Records) -> Reduced:
        with (
            np.errstate(all="ignore"),
            records.sorted(1) as unranked,
            unranked.resorted(_flip) as by_reference,
        ):
            sums, _ = by_reference.add_up(by_reference.map("Ranking", _products))
            moments = sums / by_reference.totals[0, 0]
            parts = []
            if by_reference.bucketed:
                parts += by_reference.map("Weighing", _influence, by_reference.by_range(moments))
                with by_reference.resorted(_flip) as by_prediction:
                    mirrored = by_prediction.by_range(moments[[0, 2, 1]])
                    parts += by_prediction.map("Weighing", _influence, mirrored)
            correlation = moments[0] / np.sqrt(moments[1] * moments[2])
        flatter = np.where(moments[1] <= moments[2], "reference", "prediction").tolist()
        facts = [{"flatter": side} for side in flatter] if records.detailed else []
        return Reduced(pseudo_values(records, {"correlation": correlation}, parts), facts)


def _flip(runs: SortedRange) -> ScoreTable:
    entries = runs.entries
    return replace(entries, scores=entries.truth, truth=runs.at_entries(_ranks(runs)))


def _ranks(runs: SortedRange) -> Array:
    """Each run's mean rank, on a scale from -1/2 to 1/2."""
    size = runs.totals[0, 0, runs.series]
    return (size + runs.pooled[0] - 2 * runs.reached[0]) / (2 * size)


def _products(runs: SortedRange) -> Array:
    """Σ rank·carried, Σ rank² and Σ carried², of the ranks in each series."""
    rank, (rows, carried), entries = _ranks(runs), runs.pooled, runs.entries
    squares = np.bincount(
        entries.series - entries.series[0], entries.weighted(np.square(entries.truth))
    )
    return np.array([runs.add_up(rank * carried), runs.add_up(rank * rank * rows), squares])


def _influence(runs: SortedRange, moments: Array) -> Sums:
    """One side's half of each row's influence: by its own rank, and by lifting those above it."""
    covariance, variance, other_variance = moments[:, runs.series]
    (rows, carried), (rows_above, carried_above) = runs.pooled, runs.reached
    size, rank = runs.totals[0, 0, runs.series], _ranks(runs)
    wide, narrow = rows_above / size, (rows_above - rows) / size
    on_variance = rank * rank + (wide * (1 - wide) + narrow * (1 - narrow)) / 2
    on_covariance = (carried_above - carried / 2) / size
    spread = np.sqrt(variance * other_variance)
    shared = (on_covariance - covariance * on_variance / (2 * variance)) / spread
    influence = runs.at_entries(shared) + runs.at_entries(rank / (2 * spread)) * runs.entries.truth
    return by_bucket(runs.entries, 1, {"correlation": influence})
