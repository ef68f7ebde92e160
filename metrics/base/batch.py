"""The rows that a statistic is asked to measure."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.executor import Store
from saiten.metrics.base.facts import Fact

if TYPE_CHECKING:
    from saiten.metrics.base.corpus_pass import CorpusPass

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class Batch:
    """The valid rows of one partition, one or more, with each input in the form of its kind."""

    columns: Mapping[str, pa.Array]
    systems: pa.DictionaryArray
    """Each row's system. The dictionary holds a null for rows that name none."""
    ids: Array | None = None
    """A hash of each row's id, if the run resamples or pairs rows."""
    partition: int = 0
    """The partition's place in the run, for naming what a task stores."""
    per_row: bool = False
    """Whether `Rows.details` will be kept."""
    cache: Store | None = None
    """Outlives the run, for results that are costly to compute."""
    corpus_passes: Mapping["CorpusPass[Any]", Any] = field(default_factory=dict)
    positions: Array | None = None
    """Each row's place in the partition, or None if no row was left out."""
    facts: Mapping[Fact, int] = field(default_factory=dict)
    """What the kinds counted as they read the inputs."""
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.systems)

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    def numbers(self, name: str) -> Array:
        return to_numpy(self.columns[name])

    def corpus_pass(self, corpus_pass: "CorpusPass[Value]") -> Value:
        """What a corpus pass that the statistic declared has found."""
        return self.corpus_passes[corpus_pass]

    def shared(self, compute: Callable[..., Value], *arguments: Hashable) -> Value:
        """`compute(batch, *arguments)`, worked out once for all statistics with these inputs."""
        key = (compute, arguments)
        if key not in self._shared:
            self._shared[key] = compute(self, *arguments)
        return self._shared[key]

    def knowing(self, outcomes: Mapping["CorpusPass[Any]", Any]) -> "Batch":
        """The same rows, with what they share, for a statistic that has these corpus passes."""
        batch = replace(self, corpus_passes=outcomes)
        object.__setattr__(batch, "_shared", self._shared)
        return batch

    def filter(self, keep: Array) -> "Batch":
        return replace(
            self,
            columns={name: column.filter(keep) for name, column in self.columns.items()},
            systems=self.systems.filter(keep),
            positions=np.flatnonzero(keep) if self.positions is None else self.positions[keep],
            ids=None if self.ids is None else self.ids[keep],
        )
