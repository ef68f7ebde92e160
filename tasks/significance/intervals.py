"""One slice's score, with the 95% interval that suits it.

That is the bootstrap's, except where the bootstrap is known to cover too little: shares of the rows
have Wilson's interval, means over small classes a score interval, and the calibration error one of
its own.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.ordered import OrderStatistic
from saiten.metrics.base.sums import find_cells
from saiten.metrics.base.uncertainty import CalibrationBins, ClassShares, uncertainty_of
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.settings.sections import Deciding
from saiten.tasks.significance.distributions import Z_95, critical_value
from saiten.tasks.significance.resampling import (
    MIN_BUCKETS,
    REPLICATES,
    Interval,
    Resamples,
    Sample,
    resampling_sample,
    weight_by_bucket,
)

_Z_CORRECTED = 1.8
"""The level of the corrected bound, at which the worst coverage of `wilson` is 93%."""
ENOUGH_OUTCOMES = 10
"""The textbook's least number of successes, and of failures, for a share to be nearly normal."""


@dataclass(frozen=True)
class Estimate:
    """A slice's score, with all that a comparison needs of it."""

    sums: PartialSums
    buckets: Array
    value: float = math.nan
    details: Mapping[str, Any] = field(default_factory=dict)
    doubt: str | None = None
    """The metric's reason why resampling these rows would mislead."""
    resamples: Resamples | None = None
    interval: Interval | None = None
    why_no_interval: str | None = None
    proportion: bool = False
    """Whether the value is a declared share, and every row's score is 0 or 1."""


def estimate(
    metric: Metric, sums: PartialSums, settings: Deciding, *, stored: bool = False
) -> Estimate:
    """Scores one slice's sums. Those of a `stored` run lack an order statistic's facts."""
    buckets, _ = weight_by_bucket(sums)
    if not len(buckets) or sums.sums is None:
        reason = "every row has weight 0" if sums.rows else "every row was skipped"
        return Estimate(sums, buckets, details={"reason": reason})
    sample, statistic = Sample([sums], buckets), metric.statistic()
    value, totals = sample.value(metric), replace(sample.totals, facts=sums.slice_facts)
    with np.errstate(all="ignore"):
        details = {} if stored else dict(metric.details(totals))
        if math.isnan(value) and not stored:
            details["reason"] = metric.why_undefined(totals)
    if math.isnan(value) or not settings.resamples:
        return Estimate(sums, buckets, value, details)
    has_facts = not (stored and isinstance(statistic, OrderStatistic))
    if has_facts and (doubt := uncertainty_of(metric).why_no_interval(totals)):
        return Estimate(sums, buckets, value, details, doubt, why_no_interval=doubt)
    if sample.wide:
        sample = resampling_sample(metric, [sums], buckets)
    resamples = Resamples.of(metric, sample, settings.seed)
    proportion = metric.share_column() in sums.binary
    scored = Estimate(sums, buckets, value, details, resamples=resamples, proportion=proportion)
    interval = _interval(metric, scored, totals, sample, settings)
    if isinstance(interval, str):
        return replace(scored, why_no_interval=interval)
    return replace(scored, interval=interval)


def _interval(
    metric: Metric, scored: Estimate, totals: Totals, sample: Sample, settings: Deciding
) -> Interval | str:
    """The interval, or why there is none."""
    assert scored.resamples is not None
    value, units, influence = scored.value, len(scored.buckets), scored.resamples.influence
    size = kish_size(scored.sums)
    # Many rows in few buckets show that rows share their ids.
    clustered = bool(settings.cluster_by) or units < min(size, 64) / 3
    independent = not clustered and "weight" not in scored.sums.counts.columns
    if independent and (exact := uncertainty_of(metric).own_interval(totals)):
        return Interval(value - exact[0], exact[1] - value, exact[2])
    if units < MIN_BUCKETS and not (scored.proportion and independent):
        unit, key = ("clusters", "values") if settings.cluster_by else ("rows", "ids")
        return f"too few {unit}: an interval needs about {MIN_BUCKETS} distinct {key}"
    if scored.proportion:
        rows = effective_rows(scored.sums, value, influence, clustered)
        return wilson(value, rows)
    structure = uncertainty_of(metric).structure(totals)
    if isinstance(structure, CalibrationBins):
        return _calibration_interval(metric, value, sample, size, settings.seed)
    limits = (-1, 0, 1) if metric.higher_wins() and metric.best_value is None else (0,)
    method = metric.statistic().resampling
    interval = scored.resamples.interval(method, limits, unbounded=metric.unbounded)
    if interval is None:
        return "too few rows: the score is undefined in many resamples"
    if metric.is_share and interval.empty and round(value, 12) in (0, 1):
        # Every row is right, or none is, and as many rows as this may yet turn out otherwise.
        rows = effective_rows(scored.sums, value, 0 * influence, clustered)
        interval = wilson(value, rarest_class(totals, rows))
    else:
        if rarer := rarer_sides(totals):
            # A ranking's errors come from a few rows. One more, at the wrong end, costs this much.
            interval = replace(interval, below=max(interval.below, value / min(rarer) / len(rarer)))
        if isinstance(structure, ClassShares):
            trials = structure.trials if independent else _effective_trials(metric, sample)
            if reach := small_class_reach(structure, trials, float(totals.rows) / size):
                interval = interval.widened(*reach, "with score bounds for small classes")
    return _allowing_for_tuning(interval, value, totals, lowest=0 if metric.is_share else -1)


def _allowing_for_tuning(
    interval: Interval, value: float, totals: Totals, lowest: float
) -> Interval:
    """Measures the lower bound of a tuned score from its `cross_validated` one.

    The population's best score lies between the two. On average the tuned score is above it, as a
    maximum over noisy scores, and the cross-validated one is below, as that of thresholds which
    are not the best. Stochastic programming brackets an optimum in the same way.
    """
    optimism = value - totals.facts.get("cross_validated", math.nan)
    if not optimism > 0:
        return interval
    return replace(interval, below=min(interval.below + optimism, value - lowest))


def method_name(interval: Interval, cluster_by: str | None) -> str:
    return f"{interval.method}, clustered by {cluster_by}" if cluster_by else interval.method


def wilson(share: float, rows: float) -> Interval:
    """Wilson's score interval (1927).

    Alone it covers 84% at worst, near 0 and 1 (Brown, Cai and DasGupta, 2001). So each side also
    reaches a bound with a continuity correction, at the level that raises the worst case to 93%.
    """

    def lower(share: float, z: float) -> float:
        pull = z * z / (2 * rows)
        return (share + pull - math.sqrt(2 * pull * share * (1 - share) + pull**2)) / (1 + 2 * pull)

    def reach(share: float) -> float:
        corrected = lower(max(0, share - 0.5 / rows), _Z_CORRECTED)
        if share == 1:
            corrected = 0.025 ** (1 / rows)  # the exact bound
        return share - max(0, min(lower(share, Z_95), corrected))

    share = min(max(share, 0), 1)
    return Interval(reach(share), reach(1 - share), "Wilson score")


def kish_size(sums: PartialSums) -> float:
    """How many rows of equal weight would be as precise (Kish, 1965)."""
    counts = sums.counts.columns
    if "weight" not in counts:
        return sums.rows
    root = math.sqrt(counts["squared_weight"].sum())
    return float(counts["weight"].sum() / root) ** 2 if root else 0


def effective_rows(sums: PartialSums, share: float, influence: Array, clustered: bool) -> float:
    """How many independent rows would make a share as precise (Korn and Graubard, 1998)."""
    rows, units = kish_size(sums), len(influence)
    variance = float(influence @ influence) * units / max(1, units - 1)
    if variance < 1e-24:  # nothing shows how alike the rows of a cluster are
        _, weights = weight_by_bucket(sums)
        return min(rows, weights.sum() ** 2 / (weights @ weights)) if clustered else rows
    measured = share * (1 - share) / variance
    if clustered or "weight" in sums.counts.columns:
        return min(rows, measured) * (Z_95 / critical_value(units - 1)) ** 2
    # Rows that share an id are clusters too, which only the buckets reveal.
    return measured if rows / measured > 1 + 5 * math.sqrt(2 / units) else rows


def rarer_sides(totals: Totals) -> list[float]:
    """For each label that an order of scores is judged on, its positives or, if fewer, the rest."""
    return [rarer for rarer in map(min, *totals.facts.get("class_sizes", [[], []])) if rarer > 0]


def rarest_class(totals: Totals, rows: float) -> float:
    """How many of so many effective rows the rarest class has, if the statistic has classes."""
    sizes = [float(totals.rows)]
    for key in totals.keys.values():
        cells = find_cells([key], len(key)).of_row
        sizes += [n for c in totals.columns.values() if c.ndim == 1 for n in np.bincount(cells, c)]
    return min([rows * min(filter(None, sizes)) / sizes[0], *rarer_sides(totals)])


def _effective_trials(metric: Metric, sample: Sample) -> Array:
    by_unit = uncertainty_of(metric).structure(sample.by_unit())
    assert isinstance(by_unit, ClassShares)
    return effective_trials(by_unit)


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


def small_class_reach(
    classes: ClassShares, trials: Array, row_weight: float
) -> tuple[float, float] | None:
    """How far the score interval of a mean over classes reaches, or None if no class is small.

    A class of eight rows without an error is the same in every resample, though its true recall may
    be 0.7. The score interval has every mean whose shares pass Pearson's chi-squared test against
    the counts (Martín Andrés, Álvarez Hernández and Herranz Tejedor, 2011). For one class it is
    Wilson's. `trials` are the effective ones, and `row_weight` is what one effective row weighs.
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
    lowest, highest = (
        _lowest_shares(shares, trials, slopes),
        1 - _lowest_shares(1 - shares, trials, slopes),
    )
    return scored(shares) - scored(lowest), scored(highest) - scored(shares)


def _lowest_shares(shares: Array, trials: Array, slopes: Array) -> Array:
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


def _calibration_interval(
    metric: Metric, value: float, sample: Sample, effective_rows: float, seed: int
) -> Interval:
    by_unit = uncertainty_of(metric).structure(sample.by_unit())
    assert isinstance(by_unit, CalibrationBins)
    below, above = calibration_reach(by_unit, effective_rows, seed)
    return Interval(min(below, value), min(above, 1 - value), "multiplier bootstrap of the bins")


def calibration_reach(
    by_unit: CalibrationBins, effective_rows: float, seed: int
) -> tuple[float, float]:
    """How far the interval of the expected calibration error reaches below and above the score.

    Noise in any bin can only raise it, and the bootstrap fails for a sum of absolute gaps where a
    true gap is near 0 (Fang and Santos, 2019). So each bound is found at the true gaps that are
    least favourable to it.
    """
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
