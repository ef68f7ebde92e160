"""The score interval of a mean over classes, which holds also where a class has few rows.

A class of eight rows without an error is the same in every resample, though its true recall may
be 0.7. The score interval has every mean whose shares pass Pearson's chi-squared test against the
counts (Martín Andrés, Álvarez Hernández and Herranz Tejedor, 2011). For one class it is Wilson's.
"""

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.uncertainty import ClassShares
from saiten.tasks.significance.resampling import MIN_BUCKETS
from saiten.tasks.significance.student import Z_95

ENOUGH_OUTCOMES = 10
"""The textbook's least number of successes, and of failures, for a share to be nearly normal."""


def effective_trials(by_unit: ClassShares) -> Array:
    """How many independent trials would make each share as precise, under weights or clusters.

    That is Korn and Graubard's size (1998), or Kish's where too little shows the variance.
    """
    trials = by_unit.trials.sum(axis=0)
    with np.errstate(all="ignore"):
        parts, hits = by_unit.trials / trials, by_unit.hits / trials
        shares = hits.sum(axis=0)
        variances = np.square(hits - shares * parts).sum(axis=0)
        measured = (np.count_nonzero(by_unit.trials, axis=0) >= MIN_BUCKETS) & (variances > 1e-24)
        kish = 1 / np.square(parts).sum(axis=0)
        return np.nan_to_num(np.where(measured, shares * (1 - shares) / variances, kish))


def score_reach(
    classes: ClassShares, trials: Array, row_weight: float
) -> tuple[float, float] | None:
    """How far the interval reaches below and above, or None if no class is small.

    `trials` are the effective ones, and `row_weight` is what one effective row weighs.
    """
    shares = np.clip(classes.hits / np.where(trials > 0, classes.trials, np.inf), 0, 1)
    # A rare class that happens to have no trial scores 0, which says no more than one failure.
    trials = np.where((trials == 0) & (classes.support < ENOUGH_OUTCOMES * row_weight), 1, trials)
    shares, trials, count = shares[trials > 0], trials[trials > 0], len(trials)
    if not (np.minimum(shares, 1 - shares) * trials < ENOUGH_OUTCOMES).any():
        return None
    if classes.shared_errors:
        # An error also moves the class of some other row, by less the larger that class is.
        trials = trials / (1 + np.minimum(1, trials * trials.sum() / (trials @ trials)))

    def scored(shares: Array) -> float:
        return float(np.sum(2 * shares / (1 + shares) if classes.dice else shares)) / count

    slopes = 2 / (1 + shares) ** 2 if classes.dice else np.ones(len(shares))
    lowest, highest = _lowest(shares, trials, slopes), 1 - _lowest(1 - shares, trials, slopes)
    return scored(shares) - scored(lowest), scored(highest) - scored(shares)


def _lowest(shares: Array, trials: Array, slopes: Array) -> Array:
    """Of the shares that just pass the test, those with the least sum of slope × share.

    For a Lagrange multiplier m, each is the root p of trials × (share − p) = m × slope × p(1 − p).
    Chi-squared is then m × Σ slope × (share − p), which rises with m.
    """

    def moved(multipliers: Array) -> Array:
        pull = multipliers[..., None] * slopes / trials
        return 2 * shares / (1 + pull + np.sqrt((1 - pull) ** 2 + 4 * pull * (1 - shares)))

    if not shares.any():
        return shares
    # No root is above 1 / pull, so one class alone fails the test at this multiplier.
    low, high = 0.0, np.min((Z_95**2 + trials)[shares > 0] / (slopes * shares)[shares > 0])
    for _ in range(5):
        multipliers = np.linspace(low, high, 17)
        chi_squared = multipliers * ((shares - moved(multipliers)) @ slopes)
        passing = np.count_nonzero(chi_squared[1:-1] < Z_95**2)
        low, high = multipliers[passing : passing + 2]
    return moved(np.asarray(high))
