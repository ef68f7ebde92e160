"""Scores the thousands of slices that a search has summed, and tests which are worse."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow.compute as pc

from saiten.infra.buffers import Array, offsets_of, plain, to_numpy
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.sums import Sums
from saiten.metrics.base.uncertainty import uncertainty_of
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.per_value import score_by_group
from saiten.tasks.search.dense import SEARCH_BUCKETS
from saiten.tasks.search.grid import MIN_ROWS
from saiten.tasks.significance.differences import direction
from saiten.tasks.significance.distributions import SIGNIFICANCE, two_tails
from saiten.tasks.significance.resampling import (
    MIN_BUCKETS,
    Sample,
    jackknife,
    resampling_sample,
    weight_by_bucket,
)
from saiten.tasks.slices import Slice, SliceKey

_PAIR_PENALTY = 6
"""In squared standard errors: a pair must fit this much better than one of its columns alone."""


class SliceScores:
    """One metric's scores on all the slices. Their influence values are found one at a time."""

    def __init__(self, metric: Metric, searched: PartialSums, *, stored: bool = False) -> None:
        assert searched.sums is not None
        self.metric, self._sums, self._stored = metric, searched, stored
        # Only the groups that have sums are numbered.
        encoded = plain(searched.sums.keys["group"]).dictionary_encode()
        self._names = encoded.dictionary.to_pylist()
        self._numbers = {SliceKey.parse(key): number for number, key in enumerate(self._names)}
        size, of_sums = len(self._names), to_numpy(encoded.indices)
        of_counts = pc.index_in(plain(searched.counts.keys["group"]), encoded.dictionary)
        of_counts = to_numpy(of_counts.fill_null(size))
        counts = searched.counts.columns
        rows, weights = (
            np.bincount(of_counts, amounts, size + 1)[:size]
            for amounts in (counts["rows"], counts.get("weight", counts["rows"]))
        )
        keys = {name: key for name, key in searched.sums.keys.items() if name != "bucket"}
        by_group = Sums({**keys, "group": encoded.indices}, searched.sums.columns).added_up()
        values = score_by_group(metric, weights, by_group)
        self.rows = dict(zip(self._numbers, rows.astype(int).tolist(), strict=True))
        self.values: dict[SliceKey, float] = {
            group: value
            for group, value in zip(self._numbers, values.tolist(), strict=True)
            if np.isfinite(value)
        }
        self._entries = [
            (np.argsort(numbers, kind="stable"), offsets_of(np.bincount(numbers, minlength=size)))
            for numbers in (of_counts, of_sums)
        ]

    def merit(self, group: SliceKey) -> float:
        return self.metric.merit(self.values[group])

    def influence(self, group: SliceKey) -> Array | None:
        """What each bucket adds to the group's merit, or None if it has too few rows to tell."""
        sums = self._of(group)
        buckets, _ = weight_by_bucket(sums)
        if len(buckets) < MIN_BUCKETS:
            return None
        totals = replace(Sample([sums], buckets).totals, facts=sums.slice_facts)
        if not self._stored and uncertainty_of(self.metric).why_no_interval(totals):
            return None
        influence = jackknife(self.metric, resampling_sample(self.metric, [sums], buckets))
        way = direction(self.metric, self.values[group])
        return np.bincount(buckets, way * influence, SEARCH_BUCKETS)

    def rest(self, group: SliceKey) -> float:
        """The value of the system's other rows, where sums can be subtracted."""
        corpus = self._of(SliceKey(group.system))
        return Sample([corpus, self._of(group)], weight_by_bucket(corpus)[0]).remainder(self.metric)

    def _of(self, group: SliceKey) -> PartialSums:
        searched, number = self._sums, self._numbers[group]
        counted, summed = (
            order[slice(*starts[number : number + 2])] for order, starts in self._entries
        )
        facts = {group.key: searched.facts.get(group.key, {})}
        return PartialSums(
            searched.counts.take(counted), searched.sums and searched.sums.take(summed), facts=facts
        )


@dataclass(frozen=True)
class SliceTests:
    """Tests whether a slice's score, or its change from a baseline, is worse than the corpus's."""

    ours: SliceScores
    system: str | None
    theirs: SliceScores | None = None
    partner: str | None = None

    def candidates(self) -> list[Slice]:
        """The slices that have enough rows and a score on both sides, if the corpus has one."""
        slices = (group.slice for group in self.ours.values if group.system == self.system)
        known = [
            v for v in slices if not self.theirs or SliceKey(self.partner, v) in self.theirs.values
        ]
        if () not in known:
            return []
        return [values for values in known if MIN_ROWS <= self._rows(values) < self._rows(())]

    def significant(
        self, tried: int, holds: Callable[[Slice], Array]
    ) -> Iterator[tuple[Slice, float]]:
        """The slices that are worse, from the worst, with p-values adjusted for `tried` tests.

        A gap is a slice's merit less the corpus's. `holds` marks a slice's rows in a sample, which
        shows how much of its gap is due to its overlap with slices that are already reported.
        """
        if not (slices := self.candidates()) or (corpus := self._influence(())) is None:
            return
        merit = self._merit(())
        gaps = {values: self._merit(values) - merit for values in slices}
        # The standard error that a slice would have if its rows were like the others.
        error = max(float(np.linalg.norm(corpus)), 1e-12 * abs(merit), 1e-150)
        usual = {v: error * math.sqrt(self._rows(()) / self._rows(v) - 1) for v in slices}
        worse = [
            v for v in slices if two_tails(min(0, gaps[v]) / usual[v]) / 2 * tried < SIGNIFICANCE
        ]
        worse.sort(
            key=lambda v: (_PAIR_PENALTY * len(v) - round((gaps[v] / usual[v]) ** 2, 6), str(v))
        )
        reported: list[tuple[Array, float]] = []
        for values in worse:
            inside, explained = holds(values), 0.0
            for other, gap in reported:
                overlap = np.count_nonzero(inside & other) / np.count_nonzero(inside)
                share = np.count_nonzero(other) / len(other)
                excess = max(0, overlap - share) / (1 - share)
                explained += gap * excess if excess < 0.5 else -math.inf
            if explained < gaps[values] / 2 or (influence := self._influence(values)) is None:
                continue
            p_value = _below_zero(
                gaps[values] - explained, influence - corpus, usual[values], influence
            )
            if self.theirs:  # a slice that gained less than the others has not fallen
                p_value = max(
                    p_value, _below_zero(self._merit(values), influence, usual[values], influence)
                )
            if p_value * tried < SIGNIFICANCE:
                reported.append((inside, gaps[values]))
                yield values, p_value * tried

    def _rows(self, values: Slice) -> int:
        return self.ours.rows[SliceKey(self.system, values)]

    def _merit(self, values: Slice) -> float:
        """The score on a scale where more is better or, with a baseline, the gain in that."""
        merit = self.ours.merit(SliceKey(self.system, values))
        return merit - self.theirs.merit(SliceKey(self.partner, values)) if self.theirs else merit

    def _influence(self, values: Slice) -> Array | None:
        """Buckets are independent of each other, so this holds for paired rows and for others."""
        ours = self.ours.influence(SliceKey(self.system, values))
        if ours is None or not self.theirs:
            return ours
        theirs = self.theirs.influence(SliceKey(self.partner, values))
        return None if theirs is None else ours - theirs


def _below_zero(value: float, influence: Array, least_error: float, of_slice: Array) -> float:
    """The one-sided p-value, with a degree of freedom for each bucket that the slice fills."""
    error = max(float(np.linalg.norm(influence)), least_error)
    freedom = (int(np.count_nonzero(of_slice)) or len(of_slice)) - 1
    return two_tails(value / error, max(freedom, 4)) / 2 if value < 0 else 1
