"""Corpus passes: what must be known about all rows before any row is measured."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from saiten.infra.executor import Executor
from saiten.metrics.base.batch import Batch
from saiten.metrics.base.step import Step

Outcome = TypeVar("Outcome")
Part = TypeVar("Part")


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

    @abstractmethod
    def run(self, corpus: Corpus) -> Outcome:
        """Runs on the driver. The outcome goes to every task, so bulk belongs in scratch."""

    def fingerprint(self, outcome: Outcome) -> str | None:
        """Text that changes whenever the outcome does. Checkpoints that used it depend on this.

        With None they depend on all of the input.
        """
        return None
