"""Corpus passes: what must be known about all rows before any row is measured."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

from saiten.metrics.contract.batch import Batch
from saiten.metrics.contract.cluster import Cluster
from saiten.metrics.contract.step import Step

Finding = TypeVar("Finding")
Part = TypeVar("Part")


class Corpus(Protocol):
    """All the rows of a run, as a survey sees them."""

    @property
    def cluster(self) -> Cluster: ...

    def reduce(
        self, collect: Callable[[Batch], Part], merge: Callable[[list[Part]], Part]
    ) -> Part | None:
        """Collect from each partition on the workers, and merge. None if no row is valid."""


class Survey(Step, Generic[Finding]):
    """A pass over the whole corpus, such as its label set. Equal surveys run once."""

    @abstractmethod
    def run(self, corpus: Corpus) -> Finding:
        """Runs on the driver. The finding goes to every task, so bulk belongs in scratch."""

    def fingerprint(self, finding: Finding) -> str | None:
        """Text that changes whenever the finding does. Checkpoints that used it depend on this.

        With None they depend on all of the input.
        """
        return None
