"""Ranks systems from a test of each pair, with ranges and clusters as WMT reports them."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import combinations

from saiten.infra.errors import InputError
from saiten.infra.executor import with_progress
from saiten.tasks.result import SystemRank
from saiten.tasks.significance.comparisons import Comparer
from saiten.tasks.significance.distributions import SIGNIFICANCE
from saiten.tasks.slices import Slice, SliceKey

MAX_TESTS = 100_000


def rank_systems(comparer: Comparer, labels: Collection[str]) -> list[SystemRank]:
    """Ranks the systems in each slice, by each of the metrics that have these labels."""
    estimates = comparer.ours.estimates
    rivals: dict[Slice, list[SliceKey]] = defaultdict(list)
    for group in estimates:
        rivals[group.slice].append(group)
    tests = len(labels) * sum(math.comb(len(groups), 2) for groups in rivals.values())
    if tests > MAX_TESTS:
        raise InputError(
            f"--rank would need {tests:,} tests, one for each pair of systems, slice and metric, "
            f"and the limit is {MAX_TESTS:,}. Rank fewer systems (--where), slices or metrics."
        )
    wins: dict[tuple[Slice, str], set[tuple[SliceKey, SliceKey]]] = defaultdict(set)
    pairs = [pair for groups in rivals.values() for pair in combinations(groups, 2)]
    for one, other in with_progress("Ranking", pairs):
        for compared in comparer.compare(other, comparer.ours, one, str(one.system), labels):
            gain = compared.gain
            if gain and gain.p_value is not None and gain.p_value < SIGNIFICANCE:
                won = (other, one) if gain.delta > 0 else (one, other)
                wins[one.slice, compared.comparison.metric].add(won)
    ranking: list[SystemRank] = []
    for values, groups in rivals.items():
        for label in labels:
            metric = comparer.metrics[label]
            scores = {group: estimates[group].get(label) for group in groups}
            merits = {
                g: metric.merit(s.value) for g, s in scores.items() if s and not math.isnan(s.value)
            }
            ranking += _ranks(label, merits, wins[values, label])
    return ranking


def _ranks(
    label: str, merits: Mapping[SliceKey, float], wins: Collection[tuple[SliceKey, SliceKey]]
) -> Iterator[SystemRank]:
    """Systems with equal scores share a rank. `wins` holds each winner with its loser."""
    order = sorted(merits, key=lambda group: -merits[group])
    rank = cluster = 1
    reach = 0  # the last index that some system so far fails to beat
    for index, group in enumerate(order):
        if index and not math.isclose(merits[group], merits[order[index - 1]], rel_tol=1e-12):
            rank = index + 1
        cluster += index > reach
        beaten = [(group, other) in wins for other in order]
        reach = max(reach, *(other for other, won in enumerate(beaten) if not won))
        yield SystemRank(
            system=group.system,
            slice=dict(group.slice),
            metric=label,
            rank=rank,
            rank_low=1 + sum((other, group) in wins for other in order),
            rank_high=len(order) - sum(beaten),
            cluster=cluster,
        )
