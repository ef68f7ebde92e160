"""Deals entries into ranges of about equal size, so that every range is below the next."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from saiten.metrics.buffers import Array
from saiten.metrics.contract.cluster import Cluster, Store
from saiten.metrics.jit import inlined, kernel
from saiten.metrics.order.entries import Entries
from saiten.metrics.order.records import tasks_for
from saiten.metrics.sums.exchange import Scattered, Segment, gather, scatter, segments

Source: TypeAlias = Callable[[], Entries]

_SAMPLES_PER_RANGE = 256


def split(sources: Sequence[Source], size: int, name: str, cluster: Cluster) -> list[Source]:
    """The ranges of `size` entries in all, in order. They are stored under `name`."""
    if (ranges := tasks_for(size)) == 1:
        return [partial(_joined, sources)]
    numbered = list(enumerate(sources))
    rate = min(1.0, _SAMPLES_PER_RANGE * ranges / size)
    samples = cluster.map("Sampling", partial(_sample, rate), numbered)
    sample = Entries.from_table(pa.concat_tables(samples)).sorted()
    splitters = sample.take(len(sample) * np.arange(1, ranges) // ranges)
    deal = partial(_deal, splitters, cluster.scratch, name)
    dealt = segments(cluster.map("Splitting", deal, numbered))
    return [partial(_gathered, cluster.scratch, pieces) for pieces in dealt if pieces]


def _joined(sources: Sequence[Source]) -> Entries:
    if len(sources) == 1:
        return sources[0]()
    return Entries.from_table(pa.concat_tables(source().to_table() for source in sources))


def _gathered(store: Store, pieces: Sequence[Segment]) -> Entries:
    return Entries.from_table(gather(store, pieces))


def _sample(rate: float, numbered: tuple[int, Source]) -> pa.Table:
    entries, random = numbered[1](), np.random.default_rng(numbered[0])
    chosen = random.choice(len(entries), int(np.ceil(rate * len(entries))), replace=False)
    return entries.take(chosen).to_table()


def _deal(splitters: Entries, store: Store, name: str, numbered: tuple[int, Source]) -> Scattered:
    number, entries = numbered[0], numbered[1]()
    ranges = _ranges(entries.series, entries.scores, splitters.series, splitters.scores, number)
    return scatter(store, f"{name}/{number}", entries.to_table(), ranges, len(splitters) + 1)


@kernel
def _ranges(series: Array, scores: Array, at_series: Array, at_scores: Array, turn: int) -> Array:
    """An entry that equals some splitters fits on either side of each. Such entries take turns
    among those ranges, so that no tie is too large for one."""
    ranges = np.empty(len(scores), np.int32)
    for entry in range(len(scores)):
        own, score = series[entry], scores[entry]
        place = _splitters_below(own, score, at_series, at_scores)
        if place < len(at_scores) and at_series[place] == own and at_scores[place] == score:
            beyond = _splitters_below(own, np.nextafter(score, np.inf), at_series, at_scores)
            turn = (turn * 48_271 + 11) % 2_147_483_647
            place += turn % (beyond - place + 1)
        ranges[entry] = place
    return ranges


@inlined
def _splitters_below(own: int, score: float, at_series: Array, at_scores: Array) -> int:
    """A binary search without a branch to mispredict."""
    low, span = 0, len(at_scores) + 1
    while span > 1:
        half = span // 2
        series, at = at_series[low + half - 1], at_scores[low + half - 1]
        low += half * ((series < own) | ((series == own) & (at < score)))
        span -= half
    return low
