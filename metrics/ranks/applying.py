"""Gives new predictions the thresholds or the cuts that a score was tuned to.

Only the score's `details` are read, so that this also works on a stored result.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.classification.decisions import winners
from saiten.metrics.classification.names import WORDS, is_fraction, is_integer
from saiten.metrics.classification.options import rounded_to


class Tuned:
    """A second base class for a metric that finds thresholds or cuts."""

    @classmethod
    def apply(cls, details: Mapping[str, Any], predictions: ArrayLike) -> Array:
        """The label of each row, from its score or its row of scores.

        Lists of labels, and one class against several, give booleans.
        """
        scores = _as_scores(predictions)
        if details.get("threshold") is not None:
            return _at_threshold(details, scores)
        if _are_numbers(details.get("thresholds")):
            return _at_thresholds(details, scores)
        if _are_numbers(details.get("cuts")) and "scale" in details:
            _require_width(scores, 1)
            grades = np.searchsorted(_like(scores, details["cuts"]), scores[:, 0], "right")
            return _typed(details["scale"])[grades]
        raise InputError(
            "This score has no threshold or cuts to apply: none meets its bound, its rows define "
            "none, or it is a mean by per=. Tune on other rows, or without that option."
        )


def _at_threshold(details: Mapping[str, Any], scores: Array) -> Array:
    classes, positive = details.get("classes", ()), details["positive"]
    if scores.shape[1] > 1:
        _require_width(scores, len(classes) or 1)
        scores = scores[:, [classes.index(positive)]]
    selected = scores[:, 0] >= _like(scores, [details["threshold"]])
    if len(classes) != 2:
        return selected
    return _typed(classes)[np.where(selected, classes.index(positive), 1 - classes.index(positive))]


def _at_thresholds(details: Mapping[str, Any], scores: Array) -> Array:
    thresholds = _like(scores, details["thresholds"])
    _require_width(scores, len(thresholds))
    if details["search"] == "exact":  # each label was tuned by itself, as a row may have several
        return scores >= thresholds
    return _typed(details["labels"])[winners(scores, thresholds)]


def _as_scores(predictions: Any) -> Array:
    """A matrix with a row for each prediction. Narrow floats keep their type."""
    try:
        scores = np.asarray(predictions)
        scores = np.array(scores.tolist()) if scores.dtype == object else scores
        scores = scores if scores.dtype.kind == "f" else scores.astype(np.float64)
    except (ValueError, TypeError):
        scores = np.array(np.nan)
    if scores.ndim not in (1, 2) or not np.isfinite(scores).all():
        raise InputError("apply needs a finite number for each row, or an equally long list.")
    return scores[:, None] if scores.ndim == 1 else scores


def _require_width(scores: Array, width: int) -> None:
    if scores.shape[1] != width:
        raise InputError(f"apply needs {width} scores a row, and got {scores.shape[1]}.")


def _are_numbers(values: Sequence[float | None] | None) -> bool:
    return values is not None and None not in values


def _like(scores: Array, thresholds: Sequence[float]) -> Array:
    return np.array(rounded_to(scores.dtype.name, thresholds))


def _typed(labels: Sequence[str]) -> Array:
    """Results hold labels as text. These are numbers or booleans again, if all of them were."""
    if all(map(is_integer, labels)):
        return np.array(list(map(int, labels)))
    if all(is_integer(label) or is_fraction(label) for label in labels):
        return np.array(labels, float)
    return np.array(labels) == "true" if set(labels) <= set(WORDS) else np.array(labels)
