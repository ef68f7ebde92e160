"""Tests one system's slices for a score that is worse than elsewhere, or that fell further."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from saiten.infra.buffers import Array
from saiten.tasks.aggregate.slice_grid import MIN_ROWS
from saiten.tasks.significance.resampling import SIGNIFICANCE
from saiten.tasks.significance.slice_scores import SliceScores
from saiten.tasks.significance.student import two_tails
from saiten.tasks.slices import Slice, SliceKey

_PAIR_PENALTY = 6
"""In squared standard errors: a pair must fit this much better than one of its columns alone."""


@dataclass(frozen=True)
class SliceTests:
    """A level is a merit or, with a baseline, a gain. A gap is a level less that of the corpus."""

    ours: SliceScores
    system: str | None
    theirs: SliceScores | None = None
    partner: str | None = None

    def candidates(self) -> list[Slice]:
        """The slices that have a level and enough rows, if the corpus has a level."""
        own = (group.slice for group in self.ours.values if group.system == self.system)
        known = [
            v for v in own if not self.theirs or SliceKey(self.partner, v) in self.theirs.values
        ]
        if () not in known:
            return []
        return [values for values in known if MIN_ROWS <= self._rows(values) < self._rows(())]

    def significant(
        self, tried: int, holds: Callable[[Slice], Array]
    ) -> Iterator[tuple[Slice, float]]:
        """The worst first, with p-values that are adjusted for `tried` tests.

        `holds` marks a slice's rows in a sample. It shows how much of a gap is due to worse slices.
        """
        if not (slices := self.candidates()) or (whole := self._influence(())) is None:
            return
        level = self._level(())
        gaps = {values: self._level(values) - level for values in slices}
        # The standard error that a slice would have if its rows were like the others.
        error = max(float(np.linalg.norm(whole)), 1e-12 * abs(level), 1e-150)
        usual = {v: error * math.sqrt(self._rows(()) / self._rows(v) - 1) for v in slices}
        worse = [
            v for v in slices if two_tails(min(0, gaps[v]) / usual[v]) / 2 * tried < SIGNIFICANCE
        ]
        worse.sort(
            key=lambda v: (_PAIR_PENALTY * len(v) - round((gaps[v] / usual[v]) ** 2, 6), str(v))
        )
        found: list[tuple[Array, float]] = []
        for values in worse:
            inside, explained = holds(values), 0.0
            for other, gap in found:
                overlap = np.count_nonzero(inside & other) / np.count_nonzero(inside)
                share = np.count_nonzero(other) / len(other)
                excess = max(0, overlap - share) / (1 - share)
                explained += gap * excess if excess < 0.5 else -math.inf
            if explained < gaps[values] / 2 or (own := self._influence(values)) is None:
                continue
            p_value = _below_zero(gaps[values] - explained, own - whole, usual[values], own)
            if self.theirs:  # a slice that gained less than the others has not fallen
                p_value = max(p_value, _below_zero(self._level(values), own, usual[values], own))
            if p_value * tried < SIGNIFICANCE:
                found.append((inside, gaps[values]))
                yield values, p_value * tried

    def _rows(self, values: Slice) -> int:
        return self.ours.rows[SliceKey(self.system, values)]

    def _level(self, values: Slice) -> float:
        merit = self.ours.merit(SliceKey(self.system, values))
        return merit - self.theirs.merit(SliceKey(self.partner, values)) if self.theirs else merit

    def _influence(self, values: Slice) -> Array | None:
        """Buckets are independent of each other, so this holds for paired rows and for others."""
        own = self.ours.influence(SliceKey(self.system, values))
        if own is None or not self.theirs:
            return own
        their = self.theirs.influence(SliceKey(self.partner, values))
        return None if their is None else own - their


def _below_zero(value: float, influence: Array, least_error: float, own: Array) -> float:
    """The one-sided p-value, with a degree of freedom for each bucket that the slice fills."""
    error = max(float(np.linalg.norm(influence)), least_error)
    freedom = (int(np.count_nonzero(own)) or len(own)) - 1
    return two_tails(value / error, max(freedom, 4)) / 2 if value < 0 else 1
