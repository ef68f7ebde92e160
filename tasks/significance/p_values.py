"""The paired permutation test, and the correction for making many tests."""

import math
from collections.abc import Sequence

import numpy as np

from saiten.infra.buffers import Array

MIN_TESTED = 6
"""With fewer buckets, no outcome of a permutation test is significant."""
_EXACT, _LARGEST = 12, 8
_SIGNS = 1.0 - 2 * (np.arange(1 << _EXACT)[:, None] >> np.arange(_EXACT) & 1)


def sign_flip_test(effects: Array, observed: float, rounding: float = 0) -> float:
    """The chance that the effects, each given a random sign, add up to at least `observed` in size.

    All the signs of a few effects are tried, or of the largest among many. The sum of the others is
    taken as normal, with a continuity correction, which errs towards a large p-value.
    """
    sizes = np.sort(np.abs(effects))
    sizes = sizes[sizes > rounding]
    # Ties count as extreme, also those that rounding has split: identical systems get p = 1.
    observed = abs(observed) * (1 - 1e-9) - rounding
    if observed <= 0 or not len(sizes):
        return 1.0
    rest, largest = np.split(sizes, [0 if len(sizes) <= _EXACT else -_LARGEST])
    shortfalls = observed - _SIGNS[: 1 << len(largest), : len(largest)] @ largest
    if len(rest):
        spread = math.sqrt(2) * rest[-1] * np.linalg.norm(rest / rest[-1])
        chances = sum(map(math.erfc, ((shortfalls - rest[0]) / spread).tolist()))
    else:
        chances = 2 * int(np.count_nonzero(shortfalls <= 0))
    return min(1.0, max(float(chances) / len(shortfalls), least_p_value(len(sizes))))


def least_p_value(buckets: int) -> float:
    """What a permutation test gives when all of so many buckets favour the same side."""
    return 2.0 ** (1 - buckets)


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """P-values adjusted so that the chance of any false alarm among them is the level used."""
    ranked = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, (p, place) in enumerate(ranked):
        adjusted[place] = floor = min(1.0, max(floor, p * (len(ranked) - rank)))
    return adjusted
