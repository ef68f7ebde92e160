"""`saiten.scorer`: a metric as a function of two arrays, for scikit-learn and LightGBM."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from saiten.flows.api.in_memory import score
from saiten.flows.api.scoring import MetricChoice
from saiten.flows.privacy import as_library_call
from saiten.metrics.base.metric import Context
from saiten.tasks.settings.run import Scoring

_NUMBERS = dict.fromkeys(["reference", "prediction"], pa.float64())
"""The types with which a metric is asked whether it can read a prediction."""


def scorer(metric: MetricChoice, **settings: Any) -> "Scorer":
    """A function of `(y_true, y_pred)` that gives the metric's value. Keywords follow the flags.

    >>> scorer("mae")([1, 2, 3], [1, 2, 6])
    1.0
    """
    return as_library_call(lambda: Scorer(metric, settings))


class Scorer:
    def __init__(self, metric: MetricChoice, settings: Mapping[str, Any]) -> None:
        chosen = Scoring.parse({**settings, "metrics": [metric]}).chosen_metrics
        [(self.__name__, self._metric)] = chosen.items()
        self._given, self._settings = metric, settings
        inputs = self._metric.settle(Context(types=_NUMBERS)).statistic().inputs()
        self._reads_only_scores = "score" in inputs and "prediction" not in inputs

    @property
    def higher_is_better(self) -> bool:
        """What `make_scorer` calls `greater_is_better`."""
        return self._metric.higher_wins()

    def __call__(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> float:
        """`y_pred` holds predictions or scores, as the metric needs. An undefined value is NaN."""
        columns, settings = {"reference": y_true, "prediction": y_pred}, {**self._settings}
        if _has_a_score_for_each_class(y_pred) or self._reads_only_scores:
            columns["score"] = columns.pop("prediction")
        if sample_weight is not None:
            columns["weight"], settings["weight"] = sample_weight, "weight"
        [only] = score(columns, [self._given], **{"ci": False, **settings}).score_list
        return float(only)

    def lightgbm(self, y_true: Any, y_pred: Any, weight: Any = None) -> tuple[str, float, bool]:
        """For the `eval_metric` of LightGBM's models, or the `feval` of `lightgbm.train`."""
        if hasattr(y_pred, "get_label"):  # `feval` is given the predictions, and then a Dataset
            y_true, y_pred, weight = y_pred.get_label(), y_true, y_pred.get_weight()
        value = self(y_true, y_pred, weight)
        if (best := self._metric.best_value) is not None:  # early stopping needs one direction
            return f"|{self.__name__}|", abs(value - best), False
        return self.__name__, value, self.higher_is_better


def _has_a_score_for_each_class(y_pred: Any) -> bool:
    return isinstance(y_pred, np.ndarray) and y_pred.ndim == 2 and y_pred.dtype.kind == "f"
