"""PPI++: a mean of many cheap ratings, corrected by people's labels on a random part of the rows.

The estimate is  mean(label − λ·rating) over the labelled rows + λ·mean(rating) over the others.
Whatever bias the ratings have cancels, and λ is chosen to make the variance least. From
Angelopoulos, Duchi and Zrnic (2023), with the conventions of their package ppi_py.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Totals


def label_columns(ratings: Array, labels: Array) -> dict[str, Array]:
    """What each row adds to the sums, beside its rating as `score`. NaN is no label."""
    labelled = ~np.isnan(labels)
    label, rating = np.where(labelled, labels, 0), np.where(labelled, ratings, 0)
    return {
        "score_squared": ratings**2,
        "labelled": labelled,
        "label": label,
        "label_squared": label**2,
        "labelled_score": rating,
        "labelled_score_squared": rating**2,
        "label_times_score": label * rating,
        "agreed": labels == ratings,
    }


@dataclass(frozen=True)
class PredictionPowered:
    """The estimate and its parts, from sums of `label_columns`."""

    totals: Totals

    @cached_property
    def estimate(self) -> Array:
        correction = self._unlabelled_mean("score") - self._mean("labelled_score")
        return self.label_mean + self.power * correction

    @cached_property
    def standard_error(self) -> Array:
        power = self.power
        residual = self.label_variance - 2 * power * self._covariance + power**2 * self._variance
        spread = _centred(self._unlabelled_mean("score_squared"), self._unlabelled_mean("score"))
        return np.sqrt(
            np.maximum(residual, 0) / self.totals["labelled"]
            + _ratio(power**2 * spread, self._unlabelled)
        )

    @cached_property
    def power(self) -> Array:
        """λ, from 0 (the ratings tell nothing, so the labels stand alone) to 1."""
        rows = self.totals.rows
        spread = _centred(self.totals.mean("score_squared"), self.totals.mean("score"))
        # Bessel's correction has no meaning for weights that add up to less than two rows.
        spread = spread * np.where(rows >= 2, _ratio(rows, rows - 1), 1)
        return np.clip(_ratio(self._covariance * self._unlabelled / rows, spread), 0, 1)

    @cached_property
    def label_mean(self) -> Array:
        return self._mean("label")

    @cached_property
    def label_variance(self) -> Array:
        return _centred(self._mean("label_squared"), self.label_mean)

    def agreement(self) -> dict[str, Array]:
        """How the ratings of the labelled rows compare with their labels."""
        spreads = np.sqrt(self.label_variance * self._variance)
        return {
            "agreement": self._mean("agreed"),
            "correlation": np.where(
                spreads > 0, np.clip(self._covariance / spreads, -1, 1), np.nan
            ),
            "bias": self._mean("labelled_score") - self.label_mean,
        }

    @cached_property
    def _variance(self) -> Array:
        return _centred(self._mean("labelled_score_squared"), self._mean("labelled_score"))

    @cached_property
    def _covariance(self) -> Array:
        return self._mean("label_times_score") - self.label_mean * self._mean("labelled_score")

    @cached_property
    def _unlabelled(self) -> Array:
        return _unless_rounding(self.totals.rows - self.totals["labelled"], self.totals.rows)

    def _mean(self, name: str) -> Array:
        return self.totals[name] / self.totals["labelled"]

    def _unlabelled_mean(self, name: str) -> Array:
        return _ratio(self.totals[name] - self.totals[f"labelled_{name}"], self._unlabelled)


def _centred(mean_square: Array, mean: Array) -> Array:
    return _unless_rounding(mean_square - mean**2, mean_square)


def _unless_rounding(difference: Array, scale: Array) -> Array:
    return np.where(difference > 1e-12 * scale, difference, 0.0)


def _ratio(numerator: Array, denominator: Array) -> Array:
    """0 where the denominator is."""
    return np.where(denominator > 0, numerator / np.where(denominator > 0, denominator, 1), 0.0)
