"""The interval of the expected calibration error, which noise in any bin can only raise.

The bootstrap fails for a sum of absolute gaps where a true gap is near 0 (Fang and Santos, 2019).
So each bound is found at the true gaps that are least favourable to it.
"""

from functools import lru_cache

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.uncertainty import CalibrationBins
from saiten.tasks.significance.resampling import REPLICATES
from saiten.tasks.significance.small_classes import ENOUGH_OUTCOMES
from saiten.tasks.significance.student import Z_95


def calibration_reach(
    by_unit: CalibrationBins, effective_rows: float, seed: int
) -> tuple[float, float]:
    """How far the 95% interval reaches below and above the score."""
    total = by_unit.rows.sum()
    gaps, noise = _gaps_and_noise(by_unit, total / effective_rows, seed)
    # Noise adds most where the true gaps are smallest, so each is taken at the end of its own
    # interval that is nearer to 0 (as in Romano, Shaikh and Wolf, 2014).
    least = np.sign(gaps) * np.maximum(0, np.abs(gaps) - Z_95 * noise.std(axis=0))
    added = (np.abs(least + noise) - np.abs(least)).sum(axis=1)
    # It takes away most where no gap changes its sign, and the score is a plain sum.
    error = max((noise @ np.sign(gaps)).std(), np.sqrt(noise.var(axis=0).sum()))
    return float(np.quantile(added, 0.975) / total), float(Z_95 * error / total)


def _gaps_and_noise(by_unit: CalibrationBins, row_weight: float, seed: int) -> tuple[Array, Array]:
    """Each bin's gap, and draws of its error by the Gaussian multiplier bootstrap."""
    parts = by_unit.expected - by_unit.observed
    gaps, sizes = parts.sum(axis=0), by_unit.rows.sum(axis=1)
    residuals = parts - np.outer(sizes / sizes.sum(), gaps)
    # A bin whose rows nearly all went one way shows too little spread, so it is given at least
    # that of a calibrated one.
    rows, expected = by_unit.rows.sum(axis=0), by_unit.expected.sum(axis=0)
    observed = by_unit.observed.sum(axis=0)
    one_sided = np.minimum(observed, rows - observed) < ENOUGH_OUTCOMES * row_weight
    calibrated = one_sided * row_weight * expected * (1 - expected / np.where(rows > 0, rows, 1))
    unseen = np.sqrt(np.maximum(0, calibrated - np.square(residuals).sum(axis=0)))
    draws = _normal_draws(len(sizes) + len(gaps), seed)
    return gaps, draws[: len(sizes)].T @ residuals + draws[len(sizes) :].T * unseen


def _normal_draws(count: int, seed: int) -> Array:
    """Rounding the count up lets slices of different sizes share the draws."""
    return _cached_draws(1 << (count - 1).bit_length(), seed)[:count]


@lru_cache(maxsize=4)
def _cached_draws(count: int, seed: int) -> Array:
    return np.random.default_rng([seed, 1]).standard_normal((count, REPLICATES))
