"""What the metrics of labels have in common: `--labels`, and how their options are typed."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field, FiniteFloat

from saiten.infra.buffers import is_list
from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Context, Metric
from saiten.metrics.classification.names import among, canonical, listing
from saiten.metrics.classification.vocabulary import no_positive_class

_SIGNED_IN_FULL = 20


def _slashed(value: Any) -> Any:
    if isinstance(value, str):
        return value.split("/")
    return [value] if isinstance(value, int | float) else value


Numbers = Annotated[tuple[FiniteFloat, ...], BeforeValidator(_slashed), Field(min_length=1)]
LabelName = Annotated[str, BeforeValidator(canonical), Field(min_length=1)]


def slashed(numbers: list[float]) -> str:
    """As an option takes them, to the last bit."""
    return "/".join(map(repr, numbers))


def float_type(dtype: pa.DataType | None) -> str:
    """NumPy's name for the floats that a column of numbers, or of lists of them, was stored as."""
    if dtype is not None and is_list(dtype):
        return float_type(dtype.value_type)
    return {pa.float16(): "float16", pa.float32(): "float32"}.get(dtype, "float64")


def threshold_type(context: Context, role: str) -> str:
    """The floats to which a threshold on this input is rounded."""
    return "float64" if "thresholds" in context.as_is else float_type(context.types.get(role))


def rounded_to(dtype: str, thresholds: Sequence[float]) -> tuple[float, ...]:
    """Thresholds as a column of narrow floats would hold them, so that its 0.7 reaches 0.7.

    A tuner's threshold that no score reaches is the next float64 above the highest, and stays so.
    """
    exact = np.array(thresholds, np.float64)
    with np.errstate(over="ignore"):
        rounded = exact.astype(dtype).astype(np.float64)
    kept = np.isinf(rounded) | (np.nextafter(rounded, np.inf) == exact)
    return tuple(np.where(kept, exact, rounded).tolist())


def listed_positive(positive: str | None, listed: tuple[str, ...], needed_by: str) -> str:
    """The positive class among `--labels`: the one that is named, or else the second of two."""
    if positive is None and len(listed) != 2:
        raise no_positive_class(listed, needed_by)
    if (positive := among(positive or listed[1], listed)) not in listed:
        raise InputError(f"positive={positive} is not in --labels ({listing(listed)}).")
    return positive


def positive_option() -> Any:
    return Field(None, description="The positive class. Unless it is given, its name must show it.")


class LabelMetric(Metric):
    _listed: tuple[str, ...] | None = None
    """The canonical names of `--labels`."""

    def defaulting(self, **options: Any) -> Self:
        """A name with a leading underscore is no option, but what a rule found in the rows."""
        found = {name: options.pop(name) for name in list(options) if name.startswith("_")}
        metric = super().defaulting(**options)
        for name, value in found.items():
            setattr(metric, name, value)
        return metric

    def settle(self, context: Context) -> Self:
        settled = self.model_copy()
        if context.labels is not None:
            settled._listed = tuple(map(canonical, context.labels))
            if len({*settled._listed, ""}) <= len(settled._listed):
                raise InputError("--labels has an empty label or the same one twice. Remove it.")
        return settled

    def assumes_positive(self) -> bool:
        """Whether it singles out the second of two classes, as the user named none."""
        return False

    def is_symmetric(self) -> bool:
        """Whether, given a score for each of two classes, either may be the positive one."""
        return False

    def conventions(self) -> Mapping[str, Any]:
        conventions = dict(super().conventions())
        if labels := self._listed:
            digest = hashlib.blake2b(repr(labels).encode(), digest_size=6).hexdigest()
            brief = len(labels) <= _SIGNED_IN_FULL
            conventions["labels"] = labels if brief else f"{len(labels)}#{digest}"
        return conventions
