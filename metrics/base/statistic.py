"""A statistic maps rows to columns that add up."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.metrics.base.batch import Batch
from saiten.metrics.base.corpus_pass import CorpusPass
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.step import Step
from saiten.metrics.base.sums import Sums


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


class Statistic(Step):
    """Equal statistics run once, however many metrics use them."""

    partition_rows: ClassVar[int | None] = None
    """A slow statistic asks for partitions no larger than this, unless the user sets a size."""
    resampling: ClassVar[str] = "bucket bootstrap"
    """What results call the method of their intervals."""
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
