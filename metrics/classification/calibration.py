"""Whether things happen as often as their predicted probabilities say."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.base.sums import constant
from saiten.metrics.base.uncertainty import CalibrationBins, Uncertainty
from saiten.metrics.classification.kinds import places_in
from saiten.metrics.classification.probabilities import ProbabilityMetric, ProbabilityStatistic


class SquaredDistance(ProbabilityStatistic):
    def measure(self, batch: Batch) -> Rows:
        scores, truth = batch.corpus_pass(self.classes).one_vs_rest(batch)
        return Rows({"loss": ((scores - truth) ** 2).sum(axis=1)}, facts=self.facts(batch))


class Brier(ProbabilityMetric):
    """Brier score: the mean of (the positive class's probability − whether the row has it)².

    With more than two classes and no `positive=`, it is the sum of that over the classes.
    """

    name = "brier"
    equals = "scikit-learn's brier_score_loss"
    higher_is_better = False

    def statistic(self) -> Statistic:
        return SquaredDistance(classes=self.classes())

    def value(self, totals: Totals) -> Array:
        return totals.mean("loss")


class Reliability(ProbabilityStatistic):
    """For each `bin` of probability: its rows, their probabilities, and how many came true."""

    bins: int = 10

    def measure(self, batch: Batch) -> Rows:
        classes, keys = batch.corpus_pass(self.classes), {}
        if classes.positive is None:
            scores = classes.scores(batch)
            confidence = scores.max(axis=1)
            observed = scores.argmax(axis=1) == places_in(classes.labels, batch["reference"])
        else:
            confidence, observed = (column[:, 0] for column in classes.one_vs_rest(batch))
            keys["positive"] = constant(pa.array([classes.positive], pa.large_string()), len(batch))
        # Multiplying instead would put 0.57 below the edge 57 / 100.
        edges = np.arange(1, self.bins) / self.bins
        keys["bin"] = pa.array(np.searchsorted(edges, confidence, "right"))
        columns = {"count": np.ones(len(batch), bool), "confidence": confidence}
        return Rows({**columns, "observed": observed}, keys, facts=self.facts(batch))


class ExpectedCalibrationError(ProbabilityMetric, Uncertainty):
    """Expected calibration error: the mean, by rows, of each bin's |mean probability − outcome|.

    Bins have equal widths and are closed below. The probability is the positive class's or, with
    more than two classes and no `positive=`, the top class's (Guo et al., 2017). Chance alone
    makes it larger than 0, the more so the fewer rows a bin has.
    """

    name = "ece"
    equals = "its definition"
    is_fraction = True
    higher_is_better = False

    bins: int = Field(10, ge=1, le=1000, description="How many bins lie between 0 and 1.")

    def statistic(self) -> Statistic:
        return Reliability(classes=self.classes(), bins=self.bins)

    def value(self, totals: Totals) -> Array:
        return np.abs(totals["confidence"] - totals["observed"]).sum(axis=-1) / totals.rows

    def structure(self, totals: Totals) -> CalibrationBins:
        return CalibrationBins(totals["count"], totals["confidence"], totals["observed"])

    def details(self, totals: Totals) -> Mapping[str, Any]:
        def by_bin(name: str) -> Array:
            return np.bincount(to_numpy(totals.keys["bin"]), totals[name], self.bins)

        rows = by_bin("count").astype(totals["count"].dtype)
        means = {name: by_bin(name) / rows for name in ("confidence", "observed")}
        return {**_positive(totals), "reliability": {**means, "rows": rows}}


class Calibration(ProbabilityMetric):
    """The mean probability of the positive class / the share of rows that have it. Best at 1.

    With more than two classes and no `positive=`, it is the top class's mean probability / the
    share of rows in which that class is right.
    """

    name = "calibration"
    equals = "its definition"
    is_fraction = False
    best_value = 1.0

    def statistic(self) -> Statistic:
        return Reliability(classes=self.classes())

    def value(self, totals: Totals) -> Array:
        return totals["confidence"].sum(axis=-1) / totals["observed"].sum(axis=-1)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        means = {name: totals[name].sum() / totals.rows for name in ("confidence", "observed")}
        return {**_positive(totals), **means}

    def why_undefined(self, totals: Totals) -> str:
        positive = _positive(totals).get("positive")
        return f"no row has the label {positive!r}" if positive else "the top class is never right"


def _positive(totals: Totals) -> dict[str, str]:
    return {"positive": totals.keys["positive"][0].as_py()} if "positive" in totals.keys else {}
