"""Kendall's tau: how many more pairs of rows are in the same order on both sides than are not.

The rows are walked in the order of one side, while a tree counts those already passed by
their rank on the other. That takes n log n steps, and gives each row's own
count of pairs, which is its influence on the value. All the rows of a slice meet in one task.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, TypeAlias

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
from saiten.metrics.base.sums import Sums
from saiten.metrics.ranks.influence import by_bucket, estimate, pseudo_values
from saiten.metrics.ranks.spearman import Ranks

Variant: TypeAlias = Literal["b", "c"]
MAX_ROWS = 10_000_000
"""Of one system or slice. Its task then takes about a gigabyte."""
_BLOCK = 1024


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
    scores, truth, weights = (
        rows.columns["score"],
        rows.columns["truth"],
        rows.columns.get("weight"),
    )
    found = _correlate(ScoreTable(groups, scores, truth, buckets, weights), variant)
    return found.taus, by_bucket(found.entries, 1, {"tau": found.influence})


@dataclass(frozen=True)
class _Correlated:
    taus: Array
    """Of each series."""
    entries: ScoreTable
    influence: Array
    """Of each entry, up to a constant in its series."""


def _correlate(entries: ScoreTable, variant: Variant) -> _Correlated:
    entries = entries.sorted()
    bounds = entries.bounds()
    ranks = _dense_ranks(entries.scores, bounds)
    entries = replace(entries, scores=entries.truth, truth=ranks).sorted()
    weights = (
        np.ones(len(entries))
        if entries.weights is None
        else entries.weights / entries.weights.max()
    )
    found = _taus(entries.scores, entries.truth, weights, bounds, variant == "c")
    return _Correlated(found[0], entries, found[1])


@kernel
def _dense_ranks(scores: Array, bounds: Array) -> Array:
    """Of sorted scores. Each series counts from 0, and a tie takes one number."""
    ranks = np.zeros(len(scores), np.int32)
    for series in range(len(bounds) - 1):
        for entry in range(bounds[series] + 1, bounds[series + 1]):
            ranks[entry] = ranks[entry - 1] + (scores[entry] != scores[entry - 1])
    return ranks


@kernel
def _taus(
    scores: Array, ranks: Array, weights: Array, bounds: Array, stuart: bool
) -> tuple[Array, Array]:
    """The tau of each series, and the influence of each entry. They are sorted by `scores`."""
    taus, influence = np.full(len(bounds) - 1, np.nan), np.zeros(len(scores))
    for series in range(len(taus)):
        own = slice(bounds[series], bounds[series + 1])
        weight, rank, rows = weights[own], ranks[own], weights[own].sum()
        other_rank = _dense_ranks(scores[own], np.array([0, len(rank)]))
        sizes, other_sizes = _sizes(rank, weight), _sizes(other_rank, weight)
        values = min(len(sizes), len(other_sizes))
        if values < 2:
            continue
        agreement = influence[own]
        surplus = _agreement(other_rank, rank, weight, agreement)
        pairs, other_pairs = _untied_pairs(sizes), _untied_pairs(other_sizes)
        scale = rows**2 * (values - 1) / values if stuart else np.sqrt(pairs * other_pairs)
        taus[series] = tau = min(max(surplus / scale, -1), 1)
        for row in range(len(rank)):
            # A row that ties with many others leaves tau-b fewer pairs to divide by.
            ties = sizes[rank[row]] / pairs + other_sizes[other_rank[row]] / other_pairs
            agreement[row] = rows * (2 * agreement[row] / scale + (0 if stuart else tau * ties))
    return taus, influence


@inlined
def _sizes(ranks: Array, weights: Array) -> Array:
    """The weight of the rows at each rank."""
    sizes = np.zeros(ranks.max() + 1)
    for row in range(len(ranks)):
        sizes[np.uint32(ranks[row])] += weights[row]
    return sizes


@inlined
def _untied_pairs(sizes: Array) -> float:
    """Each pair counts in both orders, here and in `_agreement`."""
    return (sizes * (sizes.sum() - sizes)).sum()


@kernel
def _agreement(xs: Array, ys: Array, weights: Array, agreement: Array) -> float:
    """Adds to `agreement` each row's concordant less its discordant rows. Gives their weighted sum.

    A tree over millions of ranks would miss the cache at every row. So the ranks of y are cut into
    blocks, and pairs are counted between the blocks first, and then within each.
    """
    if ys.max() < _BLOCK:
        return _count_pairs(xs, ys, weights, agreement)
    blocks = (ys // _BLOCK).astype(np.int32)
    surplus = _count_pairs(xs, blocks, weights, agreement)
    ends = np.cumsum(np.bincount(blocks))
    free, within = ends.copy(), np.zeros(len(xs))
    block_xs, block_ys, block_weights = np.empty_like(xs), np.empty_like(ys), np.empty_like(weights)
    for row in range(len(xs) - 1, -1, -1):  # a counting sort, which keeps the order of x
        to = free[blocks[row]] = free[blocks[row]] - 1
        block_xs[to], block_ys[to], block_weights[to] = xs[row], ys[row] % _BLOCK, weights[row]
    for block in range(len(ends)):
        own = slice(free[block], ends[block])
        surplus += _count_pairs(block_xs[own], block_ys[own], block_weights[own], within[own])
    for row, block in enumerate(blocks):
        agreement[row] += within[free[block]]
        free[block] += 1
    return surplus


@kernel
def _count_pairs(xs: Array, ys: Array, weights: Array, agreement: Array) -> float:
    """As `_agreement`, for few ranks.

    Let a row's lead over some rows be those with a lower y, less those with a higher. Its
    agreement is its lead over the rows with a lower x, less that over those with a higher. The
    second is its lead over all rows, less that over the rows up to the end of its tie in x.
    """
    levels = _level_starts(ys.max() + 1)
    tree, start, surplus = np.zeros(levels[-1]), 0, 0.0
    while start < len(xs):
        end, lead = start, 0.0
        while end < len(xs) and xs[end] == xs[start]:
            lead = _lead(tree, levels, ys[end])
            agreement[end] += lead
            surplus += 2 * weights[end] * lead
            end += 1
        for row in range(start, end):
            _add(tree, levels, ys[row], weights[row])
        for row in range(start, end):
            agreement[row] += _lead(tree, levels, ys[row]) if end - start > 1 else lead
        start = end
    leads = np.array([_lead(tree, levels, rank) for rank in range(ys.max() + 1)])
    for row in range(len(ys)):
        agreement[row] -= leads[ys[row]]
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
