"""Finds the judged documents in each ranking: the one pass that every metric and K share."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from saiten.infra.buffers import Array, list_buffers, offsets_of, to_numpy
from saiten.infra.jit import inlined, kernel
from saiten.metrics.base.statistic import Batch

_FREE = -1


@dataclass(frozen=True)
class Ranked:
    """Documents with a grade above 0, by query and then by rank. The rest earn nothing."""

    queries: int
    query: Array
    rank: Array
    """Counted from 1."""
    grade: Array

    def top(self, k: int) -> "Ranked":
        return self._where(self.rank <= k)

    def at_least(self, grade: float) -> "Ranked":
        return self._where(self.grade >= grade)

    def count(self) -> Array:
        """How many documents each query has."""
        return np.bincount(self.query, minlength=self.queries)

    def sum(self, values: Array) -> Array:
        """For each query, the sum of its documents' values."""
        return np.bincount(self.query, values, self.queries)

    def ordinal(self) -> Array:
        """1 for the first of these documents in its query, 2 for the second, and so on."""
        return np.arange(1, len(self.query) + 1) - offsets_of(self.count())[self.query]

    def _where(self, keep: Array) -> "Ranked":
        if keep.all():
            return self
        return Ranked(self.queries, self.query[keep], self.rank[keep], self.grade[keep])


@dataclass(frozen=True)
class Queries:
    retrieved: Ranked
    """What the rankings hold. Only the first rank of a repeated id counts."""
    judged: Ranked
    """What there was to find, each id once, ranked in no meaningful order."""
    unjudged: Array
    contradictory: Array
    """A mask of the queries that give one id two grades."""

    @cached_property
    def ideal(self) -> Ranked:
        """The best ranking there could be."""
        judged = self.judged
        grade = judged.grade
        if len(grade) and grade.min() < grade.max():
            grade = grade[np.lexsort((-grade, judged.query))]
        return Ranked(judged.queries, judged.query, judged.rank, grade)


def match(batch: Batch) -> Queries:
    results, result_offsets = list_buffers(batch["prediction"])
    pairs, offsets = list_buffers(batch["reference"])
    ids, grades = map(to_numpy, pairs.flatten())
    sizes = np.diff(offsets)
    retrieved, judged = np.empty((2, 3, len(ids)), np.int64)
    contradictory = np.zeros(len(batch), np.bool_)
    slots = np.empty(8 * sizes.max() + 1, np.int64)
    counts = _match(
        to_numpy(results),
        result_offsets,
        ids,
        grades,
        offsets,
        slots,
        retrieved,
        judged,
        contradictory,
    )

    def ranked(table: Array, count: int) -> Ranked:
        query, rank, judgement = table[:, :count]
        return Ranked(len(batch), query, rank, grades[judgement])

    return Queries(
        ranked(retrieved, counts[0]), ranked(judged, counts[1]), sizes == 0, contradictory
    )


@kernel
def _match(
    results: Array,
    result_offsets: Array,
    ids: Array,
    grades: Array,
    offsets: Array,
    slots: Array,
    retrieved: Array,
    judged: Array,
    contradictory: Array,
) -> tuple[int, int]:
    """Fill `retrieved` and `judged` with (query, rank, judgement), and say how many each has."""
    unclaimed = grades > 0
    retrieved_count = judged_count = 0
    for query in range(len(offsets) - 1):
        # Most results are unjudged, and a table at most a quarter full refuses them in one probe.
        size = 1
        while size < 4 * (offsets[query + 1] - offsets[query]):
            size *= 2
        slots[:size] = _FREE
        before = judged_count
        for judgement in range(offsets[query], offsets[query + 1]):
            slot = _slot(ids[judgement], ids, slots, size)
            if slots[slot] != _FREE:
                contradictory[query] |= grades[slots[slot]] != grades[judgement]
                continue
            slots[slot] = judgement
            if unclaimed[judgement]:
                _put(judged, judged_count, query, judged_count - before + 1, judgement)
                judged_count += 1
        for result in range(result_offsets[query], result_offsets[query + 1]):
            judgement = slots[_slot(results[result], ids, slots, size)]
            if judgement != _FREE and unclaimed[judgement]:
                unclaimed[judgement] = False
                _put(
                    retrieved, retrieved_count, query, result - result_offsets[query] + 1, judgement
                )
                retrieved_count += 1
    return retrieved_count, judged_count


@inlined
def _slot(wanted: np.uint64, ids: Array, slots: Array, size: int) -> int:
    """Where the judgement of an id is, or would go."""
    slot = np.int64(wanted) & (size - 1)
    while slots[slot] != _FREE and ids[slots[slot]] != wanted:
        slot = (slot + 1) & (size - 1)
    return slot  # type: ignore[return-value]


@inlined
def _put(table: Array, column: int, query: int, rank: int, judgement: int) -> None:
    table[0, column], table[1, column], table[2, column] = query, rank, judgement
