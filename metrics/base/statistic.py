"""A statistic maps a batch of rows to columns that add up.

It reads a `Batch` and returns `Rows`. If it must first know something about all rows, such as
their labels, it asks for a `CorpusPass`. Both kinds of `Step` run on the workers.
"""

from abc import abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.executor import ANYWHERE, Executor, Placement
from saiten.infra.platforms import Extra
from saiten.infra.row_cache import RowCache
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.sums import Sums

Value = TypeVar("Value")
Outcome = TypeVar("Outcome")
Part = TypeVar("Part")


@dataclass(frozen=True, eq=False)
class Batch:
    """The valid rows of one partition, one or more, with each input in the form of its kind."""

    columns: Mapping[str, pa.Array]
    systems: pa.DictionaryArray
    """Each row's system. The dictionary holds a null for rows that name none."""
    ids: Array | None = None
    """A hash of each row's id, if the run resamples or pairs rows."""
    partition: int = 0
    """The partition's index in the run, for naming what a task stores."""
    per_row: bool = False
    """Whether `Rows.details` will be kept."""
    cache: RowCache | None = None
    """For results that are costly to compute. `caching.cached` is the way to use it."""
    corpus_passes: Mapping["CorpusPass[Any]", Any] = field(default_factory=dict)
    positions: Array | None = None
    """Each row's index in the partition, or None if no row was left out."""
    facts: Mapping[Fact, int] = field(default_factory=dict)
    """What the kinds counted as they read the inputs."""
    weightless: Array | None = None
    """For a corpus pass, a mask of the rows of weight 0, or None if there are none."""
    locator: Callable[[int], str] = "Row {} of a partition".format
    """As `Partition.locate`."""
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.systems)

    def __getitem__(self, name: str) -> pa.Array:
        return self.columns[name]

    def numbers(self, name: str) -> Array:
        return to_numpy(self.columns[name])

    def locate(self, row: int) -> str:
        """Where the user finds one of these rows, such as "in.jsonl, line 7"."""
        return self.locator(row if self.positions is None else int(self.positions[row]))

    def corpus_pass(self, corpus_pass: "CorpusPass[Value]") -> Value:
        """What a corpus pass that the statistic declared has found."""
        return self.corpus_passes[corpus_pass]

    def shared(self, compute: Callable[..., Value], *arguments: Hashable) -> Value:
        """`compute(batch, *arguments)`, worked out once for all statistics with these inputs."""
        key = (compute, arguments)
        if key not in self._shared:
            self._shared[key] = compute(self, *arguments)
        return self._shared[key]

    def with_corpus_passes(self, outcomes: Mapping["CorpusPass[Any]", Any]) -> "Batch":
        """The same rows with these outcomes of corpus passes. The results of `shared` are kept."""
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
            weightless=None if self.weightless is None else self.weightless[keep],
        )


class Options(BaseModel):
    """A frozen, comparable value whose fields are its options.

    A field declared with `Field(exclude=True)` cannot change a score (a batch size, a device),
    so it stays out of signatures and checkpoint keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    version: ClassVar[int] = 1
    """Raise it with any change to what is measured, so that nothing stored before is reused."""


class Step(Options):
    """What statistics and corpus passes have in common: they read columns, on a worker."""

    @abstractmethod
    def inputs(self) -> Mapping[str, Kind]:
        """The columns read: `prediction`, `reference` and `score`, or any other by its name."""

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        """Rows that have the right kinds of value and still cannot be scored."""
        return ()

    def placement(self) -> Placement:
        """Whether its tasks need a GPU, or must run one at a time."""
        return ANYWHERE

    def extras(self) -> Iterable[Extra]:
        """The optional installs that workers need."""
        return ()

    def author(self) -> Options:
        """The object whose code and options decide what this step computes."""
        return self

    def identity(self) -> str:
        """The same in every process and run for steps that compute the same thing."""
        kind, options = type(self.author()), self.author().model_dump_json(serialize_as_any=True)
        return f"{kind.__module__}.{kind.__qualname__}/{kind.version}.{self.version}{options}"


class Corpus(Protocol):
    """All the rows of a run, as a corpus pass sees them."""

    @property
    def executor(self) -> Executor: ...

    def reduce(
        self, collect: Callable[[Batch], Part], merge: Callable[[list[Part]], Part]
    ) -> Part | None:
        """Collect from each partition on the workers, and merge. None if no row is valid."""


class CorpusPass(Step, Generic[Outcome]):
    """A pass over the whole corpus, such as its label set. Equal passes run once."""

    weighs_rows: ClassVar[bool] = False
    """Whether a row's score depends on the other rows through it, as with IDF. The sums of two
    corpora then do not add up to those of both."""

    @abstractmethod
    def run(self, corpus: Corpus) -> Outcome:
        """Runs on the driver. The outcome goes to every task, so bulk belongs in scratch."""

    def fingerprint(self, outcome: Outcome) -> str | None:
        """Text that changes whenever the outcome does. Checkpoints that used it depend on this.

        With None they depend on all of the input.
        """
        return None


@dataclass(frozen=True)
class Rows:
    """What each row of a batch adds to the totals."""

    columns: Mapping[str, Array]
    """The first axis runs over entries: one a row, unless `owners` says otherwise.
    Integers and booleans are summed as int64, the rest as float64."""
    keys: Mapping[str, pa.Array] = field(default_factory=dict)
    """Entries are summed apart for each combination of these, as in a confusion matrix."""
    owners: Array | None = None
    """The row of each entry, where a row may have none or several."""
    moments: tuple[Array, ...] = ()
    """Variables whose centred products the formula needs. Not for use with `keys`."""
    skipped: Array | None = None
    """A mask of rows that turned out to have no score. They are counted and add nothing."""
    provisional: bool = False
    """Another attempt might skip fewer rows, so these are not kept as a checkpoint."""
    facts: Mapping[Fact, int] = field(default_factory=dict)
    """Counts of rows, for the table of rules."""
    details: Mapping[str, pa.Array] = field(default_factory=dict)
    """Anything else about each row that is worth keeping with `--per-row`."""
    unweighted: frozenset[str] = frozenset()
    """Columns that count rows, and so are summed without the rows' weights."""
    conventions: Mapping[str, str] = field(default_factory=dict)
    """What only measuring shows, such as the number of references, for the signature. Where
    partitions disagree, the signature says `var`."""
    reused: int = 0
    """How many of the rows were found in the row cache, and so met no model or judge."""


class Statistic(Step):
    """Equal statistics run once, however many metrics use them."""

    partition_rows: ClassVar[int | None] = None
    """A slow statistic asks for partitions no larger than this, unless the user sets a size."""
    resampling: ClassVar[str] = "bucket bootstrap"
    """What results call the method of their intervals."""
    caches_rows: ClassVar[bool] = False
    """Whether it keeps each row's result in the row cache. A run's `work` counts such rows."""
    reads_samples: ClassVar[bool] = False
    """Whether `--group` should give it each input as the list of a group's values."""

    def corpus_passes(self) -> Iterable[CorpusPass[Any]]:
        """The corpus passes whose outcomes `measure` and `invalid` read from the batch."""
        return ()

    def ranking_depth(self) -> int | None:
        """How many top results it reads, if its prediction is a ranking and its reference grades.

        `--group` then builds both from the rows of each group.
        """
        return None

    def condensed(self, sums: Sums) -> Sums:
        """The same sums under fewer keys, which give the same value and are faster to resample.

        Keys that are not the statistic's own, such as the bucket, are passed on.
        """
        return sums

    @abstractmethod
    def measure(self, batch: Batch) -> Rows:
        """A row's entries must not depend on which other rows share its batch."""


class RequestingStatistic(Statistic):
    """Sends requests that cost money, so a run can count them before it sends any."""

    max_requests: int | None = Field(None, exclude=True)

    caches_rows = True

    @abstractmethod
    def unsent(self, batch: Batch) -> Array:
        """A uint64 hash of each request that `measure` would send, as the row cache lacks it."""
