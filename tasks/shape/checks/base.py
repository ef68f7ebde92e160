"""The contract of a check, and its commonest form: counting suspect values."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Annotated, ClassVar, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from saiten.metrics.base.step import Options
from saiten.tasks.shape.loaded import LoadedPartition

Names: TypeAlias = Annotated[tuple[str, ...], Field(exclude=True)]
"""The metrics that a warning names. No fact depends on them."""

_EXAMPLE_LENGTH = 60
_TEXT = pa.large_string()


class InputCheck(Options):
    """Runs in the tasks that measure, so that no partition is read for it alone.

    Its facts are checkpointed under its fields, which must hold all that `collect` depends on.
    """

    @abstractmethod
    def columns(self) -> Iterable[str]:
        """Those that `collect` reads, all of which the plan must read too."""

    @abstractmethod
    def collect(self, partition: LoadedPartition) -> pa.Table:
        """One partition's facts, in a table whose size does not grow with the rows."""

    @abstractmethod
    def merge(self, facts: pa.Table) -> pa.Table:
        """The concatenated facts of several partitions, as if they had been one."""

    @abstractmethod
    def warnings(self, facts: pa.Table) -> Iterable[str]:
        """From the facts of the whole corpus."""


class SuspectCount(InputCheck):
    """Counts suspect values. The example is the one that sorts first, wherever it lies."""

    above: ClassVar[float] = 0.0
    """It warns only when they are more than this share of the rows."""

    @abstractmethod
    def suspects(self, partition: LoadedPartition) -> pa.Array:
        """As text."""

    @abstractmethod
    def message(self, count: int, example: str) -> str: ...

    def collect(self, partition: LoadedPartition) -> pa.Table:
        suspects = self.suspects(partition)
        return _counted(partition.size, len(suspects), suspects)

    def merge(self, facts: pa.Table) -> pa.Table:
        return _counted(total(facts, "rows"), total(facts, "suspects"), facts["example"])

    def warnings(self, facts: pa.Table) -> Iterable[str]:
        if (count := total(facts, "suspects")) > self.above * total(facts, "rows"):
            yield self.message(count, facts["example"][0].as_py())


def total(facts: pa.Table, name: str) -> int:
    return sum(facts[name].to_pylist())


def shortened(text: str) -> str:
    return text if len(text) <= _EXAMPLE_LENGTH else f"{text[:_EXAMPLE_LENGTH]}..."


def quoted(columns: Sequence[str]) -> str:
    return " + ".join(map(repr, columns))


def _counted(rows: int, suspects: int, examples: pa.Array | pa.ChunkedArray) -> pa.Table:
    example = pc.min(examples).as_py() if suspects else None
    counts = pa.array([rows, suspects], pa.int64())
    kept = pa.array([shortened(example)], _TEXT) if example is not None else pa.nulls(1, _TEXT)
    return pa.table([counts[:1], counts[1:], kept], ["rows", "suspects", "example"])
