"""Cuts scores into ranges of about equal size, so that every range is below the next."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.infra.executor import Executor
from saiten.infra.jit import kernel
from saiten.metrics.base.ordered import ScoreTable
from saiten.tasks.regroup import Routed, Shard, regroup

Source: TypeAlias = Callable[[], ScoreTable]

TASK_ENTRIES = 1 << 20
"""About how many scores one task holds."""
_SAMPLES_PER_RANGE = 256
_FEW_SPLITTERS, _BLOCK = 16, 1024


def tasks_for(entries: int) -> int:
    return -(-entries // TASK_ENTRIES)


def split_into_ranges(
    sources: Sequence[Source], size: int, name: str, executor: Executor
) -> list[Source]:
    """The ranges of `size` entries in all, in order. They are stored under `name`."""
    if (ranges := tasks_for(size)) == 1:
        return [partial(_joined, sources)]
    numbered = list(enumerate(sources))
    rate = min(1.0, _SAMPLES_PER_RANGE * ranges / size)
    samples = executor.map("Sampling", partial(_sample, rate), numbered)
    sample = ScoreTable.from_tables(samples).sorted()
    splitters = sample.take(len(sample) * np.arange(1, ranges) // ranges)
    shards, _ = regroup("Splitting", partial(_route, splitters), numbered, ranges, name, executor)
    return [partial(_gathered, shard) for shard in shards if shard]


def _joined(sources: Sequence[Source]) -> ScoreTable:
    if len(sources) == 1:
        return sources[0]()
    return ScoreTable.from_tables(source().to_table() for source in sources)


def _gathered(shard: Shard) -> ScoreTable:
    return ScoreTable.from_tables(shard.tables())


def _sample(rate: float, numbered: tuple[int, Source]) -> pa.Table:
    entries, random = numbered[1](), np.random.default_rng(numbered[0])
    chosen = random.choice(len(entries), int(np.ceil(rate * len(entries))), replace=False)
    return entries.take(chosen).to_table()


def _route(splitters: ScoreTable, numbered: tuple[int, Source]) -> Routed:
    number, entries = numbered[0], numbered[1]()
    keys = (entries.series, entries.scores, splitters.series, splitters.scores)
    few = len(splitters) <= _FEW_SPLITTERS
    ranges, tied = _compare_with_each(*keys) if few else (_splitters_below(*keys), True)
    if tied:
        _spread_ties(ranges, *keys, number)
    return Routed(entries.to_table(), ranges)


@kernel
def _compare_with_each(
    series: Array, scores: Array, at_series: Array, at_scores: Array
) -> tuple[Array, bool]:
    """As `_splitters_below`, by vector instructions, and whether many entries equal one."""
    below, ties = np.zeros(len(scores), np.uint32), 0
    for start in range(0, len(scores), _BLOCK):
        for at in range(len(at_scores)):
            own, score = at_series[at], at_scores[at]
            for entry in range(np.uint64(start), np.uint64(min(start + _BLOCK, len(scores)))):
                same = series[entry] == own
                below[entry] += (series[entry] > own) | (same & (scores[entry] > score))
                ties += same & (scores[entry] == score)
    return below, ties > len(at_scores)


@kernel
def _splitters_below(series: Array, scores: Array, at_series: Array, at_scores: Array) -> Array:
    """All the binary searches take each step together, with no branch to mispredict."""
    below, span = np.zeros(len(scores), np.uint32), len(at_scores) + 1
    while span > 1:
        half = span // 2
        middle_series, middle_scores = at_series[half - 1 :], at_scores[half - 1 :]
        steps = np.array([0, half], np.uint32)
        for entry in range(len(scores)):
            low, own = below[entry], series[entry]
            lower_score = (middle_series[low] == own) & (middle_scores[low] < scores[entry])
            below[entry] += steps[np.uint8((middle_series[low] < own) | lower_score)]
        span -= half
    return below


@kernel
def _spread_ties(
    ranges: Array, series: Array, scores: Array, at_series: Array, at_scores: Array, draw: int
) -> None:
    """An entry that equals some splitters fits on either side of each. It goes to one of those
    ranges at random, so that no tie is too large for one."""
    equals = np.ones(len(at_scores), np.int64)
    for at in range(len(equals) - 2, -1, -1):
        if at_series[at] == at_series[at + 1] and at_scores[at] == at_scores[at + 1]:
            equals[at] += equals[at + 1]
    for entry in range(len(scores)):
        at = min(ranges[entry], len(equals) - 1)
        if at_scores[at] == scores[entry] and at_series[at] == series[entry]:
            draw = (draw * 48_271 + 11) % 2_147_483_647
            ranges[entry] += draw % (equals[at] + 1)
