"""What skewed and heavy-tailed influence values do to an interval."""

import math

import numpy as np

from saiten.infra.buffers import Array
from saiten.tasks.significance.student import Z_95, critical_value

_MAX_SHAPE = 0.8
"""Some limit is needed: at a shape of 1 the mean is infinite, and so is any bound (Bahadur and
Savage, 1956). The variance is infinite from 1/2, and squared t(3) errors have 2/3."""
_SHAPES = _MAX_SHAPE * (np.arange(8)[:, None] + 0.5) / 8
_LOG_MEANS = np.linspace(-1, 3, 50)
"""The grid of the posterior, on which the prior is flat. Means are relative to the observed one."""
_USUAL_SKEWNESS = math.sqrt(8)
"""That of squared normal errors. Up to it, the widened bootstrap covers without a fitted tail."""


class Skew:
    """The standard error and the higher moments of a sum of influence values."""

    def __init__(self, influence: Array) -> None:
        self.units, largest = len(influence), np.abs(influence).max() or 1
        self.error = float(largest * np.linalg.norm(influence / largest))
        self._scaled = influence / (self.error or 1)
        shares = self._scaled * self._scaled
        self.skewness = float(shares @ self._scaled)
        self.concentration = float(shares @ shares)
        """One over the effective number of units that the variance comes from."""

    def percentile(self, side: int) -> float:
        """How many standard errors the percentile interval reaches (Cornish and Fisher)."""
        return Z_95 + side * (Z_95**2 - 1) * self.skewness / 6

    def widening(self, side: int) -> float:
        """How much further a score interval reaches.

        Like Wilson's, that takes the variance at its bound, u standard errors away, where skewness
        has changed it by the factor 1 + skewness × u. The variance is itself an estimate, with
        Satterthwaite's degrees of freedom.
        """
        t = critical_value(min(self.units - 1, 2 / max(self.concentration - 1 / self.units, 1e-9)))
        shift = side * t * Z_95 * self.skewness / 2
        reach = (shift + math.hypot(t, shift)) * math.sqrt(self.units / (self.units - 1))
        return max(1, reach / self.percentile(side))


def pareto_reach(influence: Array) -> float:
    """How far above the score its 95% interval must reach, or 0 if the upper tail is light.

    A resample holds nothing larger than the sample's largest value, so under a heavy tail the
    bootstrap's bound falls short. Here the largest influence values are taken to follow a
    generalised Pareto distribution, as in the peaks-over-threshold method, and the bound comes
    from the posterior of its mean.
    """
    units, scale = len(influence), np.abs(influence).max()
    # The tail is as long as in Pareto smoothed importance sampling (Vehtari and others, 2024).
    count = int(min(units / 5, 3 * math.sqrt(units)))
    if count < 2 or Skew(influence).skewness * math.sqrt(units) <= _USUAL_SKEWNESS:
        return 0
    values = np.sort(influence / scale)
    threshold = values[-count - 1]
    excesses = values[-count:] - threshold
    mean = excesses.mean()
    if mean < 1e-9:
        return 0
    of_tail = count * mean * max(0, _upper_mean(excesses / mean) - 1)
    # The rest of the error comes from the other values, and from how many lie in the tail.
    values[-count:] = threshold + mean
    return float(scale * math.hypot(of_tail, Z_95 * math.sqrt(units) * values.std()))


def _upper_mean(excesses: Array) -> float:
    """The posterior's 97.5th percentile of the mean excess. The observed mean must be 1."""
    scales = np.exp(_LOG_MEANS) * (1 - _SHAPES)
    logs = np.log1p((_SHAPES / scales)[..., None] * excesses).sum(axis=-1)
    log_likelihood = -len(excesses) * np.log(scales) - (1 + 1 / _SHAPES) * logs
    posterior = np.exp(log_likelihood - log_likelihood.max()).sum(axis=0)
    below = (np.cumsum(posterior) - posterior / 2) / posterior.sum()
    return math.exp(np.interp(0.975, below, _LOG_MEANS))
