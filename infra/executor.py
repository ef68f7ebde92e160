"""What the stages need from the world: partitions, somewhere to run tasks, storage, and a way
to report their progress.
"""

import secrets
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any, Generic, Literal, Protocol, TypeVar

import pyarrow as pa

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


class Partition(Protocol):
    """A small, picklable handle on some consecutive rows. `str()` names it for people."""

    @property
    def rows(self) -> int: ...

    @property
    def key(self) -> str:
        """Equal in two runs only if the rows are: checkpoints are stored under it."""

    def read(self, columns: Sequence[str]) -> pa.Table: ...

    def locate(self, row: int) -> str:
        """Where the user finds this row, such as "in.jsonl, line 7"."""


class Store(Protocol):
    """Named blobs that every worker can reach. Names may contain slashes."""

    def write(self, name: str, data: bytes | memoryview) -> None:
        """Readers see all of `data` or none of it."""

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        """Raises FileNotFoundError if there is no such blob."""

    def delete(self, name: str) -> None:
        """Remove a blob, or a folder of them, if it is there."""


class Checkpoints(Protocol):
    """Keeps what a partition gave, under a key made of everything that it depends on."""

    def save(self, key: str, blobs: Sequence[bytes | memoryview]) -> None: ...

    def load(self, key: str) -> list[bytes] | None:
        """The blobs, or None if they are absent or damaged."""


@dataclass(frozen=True)
class Placement:
    """Where and how the tasks of a job may run."""

    gpu: Literal["no", "preferred", "required"] = "no"
    serial: bool = False
    """One task at a time in the whole run, so that a limit kept by a task holds for the run."""
    overlap: bool = False
    """Its tasks are thread-safe, and take turns at a model. A process runs `OVERLAPPING` of them
    at once, so that the next partitions are read and tokenised while one has the model."""


ANYWHERE = Placement()
OVERLAPPING = 3
FAN_IN = 8
"""How many outcomes one merge takes."""


@dataclass(frozen=True)
class Job(Generic[Item, Outcome]):
    """A task for each of one or more items, and how to merge the outcomes.

    `merge` gets neighbouring outcomes in the items' order, in a tree of any shape.
    Tasks may run twice, so what they write must not depend on the attempt.
    """

    label: str
    task: Callable[[Item], Outcome]
    items: Sequence[Item]
    merge: Callable[[list[Outcome]], Outcome]
    placement: Placement = ANYWHERE


class Executor(ABC):
    """Runs jobs, in this process or on workers."""

    scratch: Store
    """Holds what tasks pass to each other, until the run ends."""
    kept: Store | None
    """Outlives the run, if the run has somewhere to keep things."""
    keeps_nothing: bool = False
    """Whether `kept` is only read, as in a dry run."""

    @cached_property
    def token(self) -> str:
        """Tells what this run writes from what others do."""
        return secrets.token_hex(8)

    @abstractmethod
    def has_gpu(self) -> bool: ...

    @abstractmethod
    def run(self, *jobs: Job[Any, Any]) -> list[Any]:
        """Run the jobs side by side, and return the merged outcome of each."""

    def with_scratch(self) -> "Executor":
        """Where to run jobs that pass data to each other and return only a small outcome."""
        return self

    def map(
        self, label: str, task: Callable[[Item], Outcome], items: Sequence[Item]
    ) -> list[Outcome]:
        """Every item's outcome, in order. They come to the driver, so keep them small."""
        if not items:
            return []
        return self.run(Job(label, partial(_in_a_list, task), items, concatenate))[0]


def concatenate(lists: list[list[Outcome]]) -> list[Outcome]:
    return list(chain.from_iterable(lists))


def _in_a_list(task: Callable[[Item], Outcome], item: Item) -> list[Outcome]:
    return [task(item)]


Watcher = Callable[[str, int, int], None]
"""Is called with a label, the number of items that are done, and their total."""

_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=None)


def report_progress(label: str, done: int, total: int) -> None:
    """Tell the watcher, if any. It is cheap, and only the pipeline's own thread is heard."""
    if watcher := _watcher.get():
        watcher(label, done, total)


def with_progress(label: str, items: Collection[Item]) -> Iterator[Item]:
    """The items, each of which counts as done when the next is asked for."""
    for done, item in enumerate(items):
        report_progress(label, done, len(items))
        yield item
    report_progress(label, len(items), len(items))


@contextmanager
def watching_progress(watcher: Watcher) -> Iterator[None]:
    """Send the reports of progress that are made within the block to `watcher`."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)
