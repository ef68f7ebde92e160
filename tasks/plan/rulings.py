"""What the rules have decided about the rows: how each metric's inputs are to be read."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa


@dataclass(frozen=True)
class Rewrite(ABC):
    """Changes an input's values before the metric reads them. Checkpoints depend on its fields."""

    name: ClassVar[str]
    """What the signature's field `read` shows."""

    @abstractmethod
    def apply(self, values: pa.Array) -> pa.Array:
        """Takes and gives plain values, as a `Kind` reads them: one for each row."""

    def type_after(self, dtype: pa.DataType) -> pa.DataType:
        return dtype


@dataclass(frozen=True)
class Ruling:
    """What a rule has decided. One that has only a note changes no value."""

    note: str | None = None
    """One line for the result's warnings, which says what was done."""
    metrics: Sequence[str] | None = None
    """The labels of the metrics that it holds for. None stands for all that asked for the rule."""
    rewrites: Mapping[str, Rewrite] = field(default_factory=dict)
    """By the name of the input, such as `prediction`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Values for options of the metrics. An option that the user has set keeps its value."""
    language: str | None = None
    """Stands in for `--language`."""
