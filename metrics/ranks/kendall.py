"""Kendall's tau: how many more pairs of rows are in the same order on both sides than are not.

The rows are walked in the order of one side, while a tree counts those already passed by
their rank on the other. That takes n log n steps, and gives each row's own
count of pairs, which is its influence on the value. All the rows of a slice meet in one task.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike
from pydantic import Field

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.jit import inlined, kernel
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.ordered import Records, Reduced, ScoredRows, ScoreTable
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.sums import Sums, find_cells
from saiten.metrics.ranks.influence import by_bucket, estimate, pseudo_values
from saiten.metrics.ranks.spearman import Ranks

Variant: TypeAlias = Literal["b", "c"]
MAX_ROWS = 10_000_000
"""Of one system or slice. Its task then takes about a gigabyte."""
_FEW_CELLS = 200
"""In the table of one side's values by the other's. Two scales from 0 to 10 have 121."""
_BLOCK_BITS = 10


class Kendall(Metric):
    """Kendall's tau: concordant less discordant pairs of rows, as a share of all pairs.

    It takes up to ten million rows of a system. For more, use sample= or spearman.
    """

    name = "kendall"
    equals = "SciPy's kendalltau"
    is_fraction = True

    variant: Variant = Field(
        "b",
        description="b leaves out the pairs that tie on each side. c (Stuart's) suits two scales "
        "with different numbers of values.",
    )

    def statistic(self) -> Statistic:
        return Concordance(variant=self.variant)

    def value(self, totals: Totals) -> Array:
        return estimate(totals, "tau", lowest=-1)

    def why_undefined(self, totals: Totals) -> str:
        return "the reference or the prediction is constant"


def kendall_tau(
    x: ArrayLike, y: ArrayLike, weights: ArrayLike | None = None, variant: Variant = "b"
) -> float:
    """Of two arrays of finite numbers, or NaN if one is constant. A weight of 3 is three rows.

    >>> round(kendall_tau([12, 2, 1, 12, 2], [1, 4, 7, 1, 0]), 4)
    -0.4714
    """
    amounts = np.ones(np.shape(x)) if weights is None else np.asarray(weights, np.float64)
    kept = amounts > 0
    if not (size := np.count_nonzero(kept)):
        return np.nan
    scores, truth = (np.asarray(side, np.float64)[kept] for side in (x, y))
    series, buckets = np.zeros(size, np.int32), np.zeros(size, np.int16)
    entries = ScoreTable(series, scores, truth, buckets, None if weights is None else amounts[kept])
    return float(_correlate(entries, variant).taus[0])


class Concordance(Ranks):
    """Reads what Spearman's correlation reads, and reduces it to each bucket's influence on tau."""

    variant: Variant

    def reduce(self, records: Records) -> Reduced:
        if (rows := records.sizes.max()) > MAX_ROWS:
            raise InputError(
                f"kendall takes up to {MAX_ROWS:,} rows of a system, and here are {rows:,}. "
                "Score a share of them, as in kendall:sample=0.1, or use spearman."
            )
        shards = records.by_group(1, _as_sums, records.sizes, partial(_reduce, self.variant))
        taus, influences = zip(*shards, strict=True)
        return Reduced(pseudo_values(records, {"tau": np.concatenate(taus)}, influences))


def _as_sums(rows: ScoredRows) -> Sums:
    keys = {"group": pa.array(rows.groups), "bucket": pa.array(rows.buckets)}
    weights: Mapping[str, Array] = {} if rows.weights is None else {"weight": rows.weights}
    return Sums(keys, {"score": rows.scores[:, 0], "truth": rows.truth[:, 0], **weights})


def _reduce(variant: Variant, rows: Sums) -> tuple[Array, Sums]:
    """The tau of each of these groups, and the influence of each of their buckets."""
    groups, buckets = (to_numpy(rows.keys[name]) for name in ("group", "bucket"))
    scores, truth = rows.columns["score"], rows.columns["truth"]
    entries = ScoreTable(groups, scores, truth, buckets, rows.columns.get("weight"))
    found = _correlate(_merged(entries) if _are_coarse(entries) else entries, variant)
    return found.taus, by_bucket(found.entries, 1, {"tau": found.influence})


def _are_coarse(entries: ScoreTable) -> bool:
    """Whether both sides look like ratings, by a thousand entries. It decides only the speed."""
    some = entries.take(slice(None, None, 1 + len(entries) // 1000))
    return len(np.unique(some.scores)) * len(np.unique(some.truth)) <= _FEW_CELLS


def _merged(entries: ScoreTable) -> ScoreTable:
    """Equal entries as one that has their weight, which leaves few to sort."""
    keys = (entries.series, entries.buckets, entries.scores, entries.truth)
    cells = find_cells(list(map(pa.array, keys)), len(entries))
    weights = np.bincount(cells.of_row, entries.weights).astype(np.float64)
    return replace(entries.take(cells.first_rows), weights=weights)


@dataclass(frozen=True)
class _Correlated:
    taus: Array
    """Of each series."""
    entries: ScoreTable
    influence: Array
    """Of each entry, up to a constant in its series. It is 0 if they all share a bucket."""


class _Ranked(NamedTuple):
    """Rows in the order of x, with their dense ranks on both sides."""

    xs: Array
    ys: Array
    weights: Array
    agreement: Array
    """Each row's concordant less its discordant rows, once they are counted."""


def _correlate(entries: ScoreTable, variant: Variant) -> _Correlated:
    """The arrays are made here, as NumPy gets fresh memory much faster than a kernel does."""
    entries, size = entries.sorted(), len(entries)
    bounds = entries.bounds()
    ys = _dense_ranks(entries.scores, bounds, np.zeros(size, np.int32))
    entries = replace(entries, scores=entries.truth, truth=ys).sorted()
    xs = _dense_ranks(entries.scores, bounds, np.zeros(size, np.int32))
    given = entries.weights
    weights = np.ones(size) if given is None else given / given.max()
    rows = _Ranked(xs, entries.truth.copy(), weights, np.zeros(size))
    spare = _Ranked(*(np.zeros(size, column.dtype) for column in rows))
    taus = _taus(rows, spare, bounds, variant == "c", entries.bucketed)
    return _Correlated(taus, entries, rows.agreement)


@kernel
def _dense_ranks(scores: Array, bounds: Array, ranks: Array) -> Array:
    """Of sorted scores. Each series counts from 0, and a tie takes one number."""
    for series in range(len(bounds) - 1):
        for entry in range(bounds[series] + 1, bounds[series + 1]):
            ranks[entry] = ranks[entry - 1] + (scores[entry] != scores[entry - 1])
    return ranks


@kernel
def _taus(everyone: _Ranked, spare: _Ranked, bounds: Array, stuart: bool, by_row: bool) -> Array:
    """The tau of each series. With `by_row`, each row's `agreement` is left as its influence."""
    taus = np.full(len(bounds) - 1, np.nan)
    for series in range(len(taus)):
        rows, work = (
            _part(everyone, bounds[series], bounds[series + 1]),
            _part(spare, bounds[series], bounds[series + 1]),
        )
        values = min(rows.xs[-1], rows.ys.max()) + 1
        if values < 2:
            continue
        surplus, total = _count_in_blocks(rows, work, by_row), rows.weights.sum()
        x_sizes, y_sizes = work.weights, work.agreement
        x_pairs = _untied_pairs(rows.xs, rows.weights, x_sizes)
        y_pairs = _untied_pairs(rows.ys, rows.weights, y_sizes)
        scale = total**2 * (values - 1) / values if stuart else np.sqrt(x_pairs * y_pairs)
        taus[series] = min(max(surplus / scale, -1), 1)
        # A row that ties with many others leaves tau-b fewer pairs to divide by.
        pull = 0 if stuart else total * taus[series]
        for row in range(len(rows.xs) if by_row else 0):
            ties = x_sizes[rows.xs[row]] / x_pairs + y_sizes[rows.ys[row]] / y_pairs
            rows.agreement[row] = 2 * total / scale * rows.agreement[row] + pull * ties
    return taus


@inlined
def _part(rows: _Ranked, start: int, end: int) -> _Ranked:
    xs, ys, weights, agreement = rows
    return _Ranked(xs[start:end], ys[start:end], weights[start:end], agreement[start:end])


@kernel
def _untied_pairs(ranks: Array, weights: Array, sizes: Array) -> float:
    """Each pair counts in both orders. `sizes` gets the weight of the rows at each rank."""
    sizes[:] = 0
    for row in range(len(ranks)):
        sizes[np.uint32(ranks[row])] += weights[row]
    pairs = below = 0.0
    for size in sizes:
        pairs, below = pairs + 2 * size * below, below + size
    return pairs


@kernel
def _count_in_blocks(rows: _Ranked, work: _Ranked, by_row: bool) -> float:
    """As `_count`, of whole ranks. A tree over millions of them would miss the cache at every row,
    so they are cut into blocks, and pairs are counted between the blocks and then within each."""
    if rows.ys.max() < 1 << _BLOCK_BITS:
        return _count(rows, 0, by_row)
    surplus = _count(rows, _BLOCK_BITS, by_row)
    ends = np.zeros((rows.ys.max() >> _BLOCK_BITS) + 1, np.int64)
    for y in rows.ys:
        ends[y >> _BLOCK_BITS] += 1
    ends = np.cumsum(ends)
    free = ends.copy()
    for row in range(len(rows.xs) - 1, -1, -1):  # a counting sort, which keeps the order of x
        block = rows.ys[row] >> _BLOCK_BITS
        to = free[block] = free[block] - 1
        work.xs[to], work.weights[to] = rows.xs[row], rows.weights[row]
        work.ys[to] = rows.ys[row] - (block << _BLOCK_BITS)
    for block in range(len(ends)):
        surplus += _count(_part(work, free[block], ends[block]), 0, by_row)
    if not by_row:
        return surplus
    for row, y in enumerate(rows.ys):
        rows.agreement[row] += work.agreement[free[y >> _BLOCK_BITS]]
        free[y >> _BLOCK_BITS] += 1
    return surplus


@kernel
def _count(rows: _Ranked, shift: int, by_row: bool) -> float:
    """The concordant less the discordant pairs, by y without its last `shift` bits. With `by_row`,
    each row's own are added to its `agreement`.

    Let a row's lead over some rows be those with a lower y, less those with a higher. Its
    agreement is its lead over the rows with a lower x, less that over those with a higher. The
    second is its lead over all rows, less that over the rows up to the end of its tie in x.
    """
    xs, ys, weights, agreement = rows
    ranks = (ys.max() >> shift) + 1
    levels = _level_starts(ranks)
    tree, start, surplus = np.zeros(levels[-1]), 0, 0.0
    while start < len(xs):
        end = start
        while end < len(xs) and xs[end] == xs[start]:
            lead = _lead(tree, levels, ys[end] >> shift)
            if by_row:
                agreement[end] += lead
            surplus += 2 * weights[end] * lead
            end += 1
        for row in range(start, end):
            _add(tree, levels, ys[row] >> shift, weights[row])
        for row in range(start, end if by_row else start):
            agreement[row] += _lead(tree, levels, ys[row] >> shift)
        start = end
    if not by_row:
        return surplus
    leads = np.array([_lead(tree, levels, rank) for rank in range(ranks)])
    for row in range(len(ys)):
        agreement[row] -= leads[ys[row] >> shift]
    return surplus


# The tree has a level for each base-4 digit of a rank. A node holds the weight under its lower
# siblings less that under its higher ones, so a rank's lead is the sum of its ancestors. Unlike in
# a Fenwick tree, no branch depends on the rank.
_DIGIT_BITS, _SIBLINGS = np.uint64(2), np.uint64(4)
_SIGNS = np.sign(np.arange(4.0) - np.arange(4)[:, None])


@inlined
def _level_starts(ranks: int) -> Array:
    """Where each level starts, from the leaves up, and where the last ends."""
    starts = [0]
    while ranks > 1:
        ranks = -(-ranks // len(_SIGNS))
        starts.append(starts[-1] + ranks * len(_SIGNS))
    return np.array(starts, np.uint64)


@inlined
def _lead(tree: Array, levels: Array, rank: int) -> float:
    lead, node = 0.0, np.uint64(rank)
    for level in range(len(levels) - 1):
        lead += tree[levels[level] + node]
        node >>= _DIGIT_BITS
    return lead


@inlined
def _add(tree: Array, levels: Array, rank: int, weight: float) -> None:
    node = np.uint64(rank)
    for level in range(len(levels) - 1):
        digit = node % _SIBLINGS
        for sibling in range(_SIBLINGS):
            tree[levels[level] + node - digit + sibling] += weight * _SIGNS[digit, sibling]
        node >>= _DIGIT_BITS
