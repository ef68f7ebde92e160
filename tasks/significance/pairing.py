"""Whether two groups have scored the same rows, as far as their sums can tell."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.plan.plan import HASH_BITS
from saiten.tasks.shape.indexing import BUCKETS

MAX_UNPAIRED = 0.01
"""The share of the rows that may be skipped on one side, or have other references. A few are
corrections or accidents. More may be the hard rows, or another test set."""
_CHANGE_SQUARED = 2 * 4**HASH_BITS / 12
"""The mean square of the difference between two rows' hashes, which are uniform."""


@dataclass(frozen=True)
class Fingerprint:
    """A group's rows, and the sums of the hashes of their `ids` and `references` by bucket."""

    rows: int
    span: int
    hashes: Mapping[str, Array]

    @staticmethod
    def of(found: PartialSums) -> "Fingerprint":
        sums = found.sums
        hashes = (
            {name: _by_bucket(sums, name)[: found.span] for name in sums.columns} if sums else {}
        )
        return Fingerprint(found.rows, found.span, hashes)

    def has_ids_of(self, other: "Fingerprint") -> bool:
        differences = self._differences(other, "ids")
        return differences is None or (self.rows == other.rows and not differences.any())

    def changed_references(self, other: "Fingerprint") -> int:
        """A cautious estimate of the rows that have another reference under the same id.

        Each bucket whose sum differs holds at least one. Where buckets hold many, the squares of
        the differences add up to their number (Alon, Matias and Szegedy, 1996), and two standard
        errors are taken off that. Few buckets say less, but no sum strays beyond three
        standard deviations, so a ninth of the estimate is safe.
        """
        if (differences := self._differences(other, "references")) is None:
            return 0
        guesses = differences.astype(np.float64) ** 2 / _CHANGE_SQUARED
        likely = max(guesses.sum() - 2 * guesses.std() * math.sqrt(len(guesses)), guesses.sum() / 9)
        return int(max(np.count_nonzero(differences), min(likely, self.rows)))

    def _differences(self, other: "Fingerprint", column: str) -> Array | None:
        """By bucket. None if either side lacks the column."""
        if column not in self.hashes or column not in other.hashes:
            return None
        span = min(self.span, other.span)
        ours, theirs = (side.hashes[column].reshape(-1, span).sum(axis=0) for side in (self, other))
        return ours - theirs


def skipped_apart(own: PartialSums, their: PartialSums) -> tuple[bool, str | None]:
    """Whether the two skipped different rows, and why they cannot be compared if `own` lost many.

    Within a bucket, the baseline's own skips hide the rows that only the system skipped. But each
    id has a random sign, so the square of `signs` estimates how many rows just one side skipped
    (Alon, Matias and Szegedy, 1996). Three standard errors are taken off that estimate.
    """
    if not own.skipped and not their.skipped:
        return False, None
    surplus, signs = (
        _by_bucket(own.counts, column) - _by_bucket(their.counts, column)
        for column in ("skipped", "skipped_signs")
    )
    guesses = (signs**2 + surplus) / 2
    likely = guesses.sum() - 3 * guesses.std() * math.sqrt(len(guesses))
    lost = int(max(surplus[surplus > 0].sum(), min(likely, own.skipped)))
    why = f"at least {lost:,} rows that the baseline scored were skipped"
    return bool(surplus.any() or signs.any()), why if lost > MAX_UNPAIRED * their.rows else None


def _by_bucket(sums: Sums, column: str) -> Array:
    """One group's counts, with zeros for its empty buckets, and for a column that it lacks."""
    counts = np.zeros(BUCKETS, np.int64)
    counts[to_numpy(sums.keys["bucket"])] = sums.columns.get(column, 0)
    return counts
