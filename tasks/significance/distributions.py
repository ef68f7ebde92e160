"""Where p-values come from: Student's t, the paired permutation test, and Holm's correction.

Student's t goes through its normalising transformation (Hill, 1970). From four degrees of freedom,
tail areas are within 2% of their exact value down to 1e-6.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np

from saiten.infra.buffers import Array

SIGNIFICANCE = 0.05
Z_95 = NormalDist().inv_cdf(0.975)
MIN_TESTED = 6
"""With fewer buckets, no outcome of a permutation test is significant."""
_EXACT, _LARGEST = 12, 8
"""All signs are tried for up to 12 effects, and for the largest 8 of any more."""
_SIGNS = 1.0 - 2 * (np.arange(1 << _EXACT)[:, None] >> np.arange(_EXACT) & 1)


def two_tails(t: float, freedom: float = math.inf) -> float:
    """The chance of a value at least this far from zero."""
    z = abs(t)
    if math.isfinite(freedom * z):
        w = math.sqrt((freedom - 0.5) * math.log1p(t * t / freedom))
        z = w + _correction(w, freedom)
    return math.erfc(z / math.sqrt(2))


def critical_value(freedom: float) -> float:
    """The t for which `two_tails` is 5%."""
    w = Z_95
    for _ in range(4):
        w = Z_95 - _correction(w, freedom)
    return math.sqrt(freedom * math.expm1(w * w / (freedom - 0.5)))


def _correction(w: float, freedom: float) -> float:
    b = 48 * (freedom - 0.5) ** 2
    later = (4 * w**7 + 33 * w**5 + 240 * w**3 + 855 * w) / (10 * (b + 0.8 * w**4 + 100))
    return (w**3 + 3 * w - later) / b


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
    """Holm's adjusted p-values, which limit the chance of any false alarm among the tests."""
    ranked = sorted((p, index) for index, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    floor = 0.0
    for rank, (p, index) in enumerate(ranked):
        adjusted[index] = floor = min(1.0, max(floor, p * (len(ranked) - rank)))
    return adjusted
