"""What must be known of all rows before any is measured: the outcomes of the corpus passes, and
how many requests a judge would send.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

import numpy as np

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Job
from saiten.infra.hashing import digest
from saiten.infra.row_cache import RowCache
from saiten.metrics.base.statistic import Batch, CorpusPass, RequestingStatistic
from saiten.tasks.plan.plan import Binding, Layout, Plan
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import LoadedPartition

Piece = TypeVar("Piece")
_NO_REQUESTS = np.empty(0, np.uint64)


@dataclass(frozen=True)
class PassResult:
    outcome: Any
    fingerprint: str
    """Changes whenever the outcome may have. It is part of the checkpoints' keys."""


Passes: TypeAlias = Mapping[Binding, PassResult]


def run_corpus_passes(plan: Plan, table: IndexedTable, executor: Executor) -> Passes:
    """Also refuses a run that would send more requests than its `max_requests=` allow."""
    passes = _run_passes(plan, table, executor, plan.measured)
    if plan.long and table.long:
        passes |= run_corpus_passes(plan.long, table.long, executor)
    for label, binding in plan.bindings.items():
        if isinstance(binding.step, RequestingStatistic) and binding.step.max_requests is not None:
            _allowed_requests(label, plan, table, passes, executor)
    return passes


def planned_requests(plan: Plan, table: IndexedTable, executor: Executor) -> dict[str, int]:
    """By label, how many requests each metric would add to those of the metrics before it.

    It refuses what `max_requests=` would. The executor then keeps nothing.
    """
    executor.keeps_nothing = True
    senders = {
        label: binding
        for label, binding in plan.bindings.items()
        if isinstance(binding.step, RequestingStatistic)
    }
    passes = _run_passes(plan, table, executor, list(senders.values()))
    counts, earlier = {}, _NO_REQUESTS
    for label in senders:
        so_far = np.union1d(earlier, _allowed_requests(label, plan, table, passes, executor))
        counts[label], earlier = len(so_far) - len(earlier), so_far
    if plan.long and table.long:
        counts |= planned_requests(plan.long, table.long, executor)
    return counts


def keep_cached_rows(plan: Plan, executor: Executor) -> None:
    """Once all rows are measured, merges those that were new into the row cache's packs."""
    if any(statistic.caches_rows for statistic in plan.statistics):
        RowCache.of(executor).seal()


def _run_passes(
    plan: Plan, table: IndexedTable, executor: Executor, statistics: Sequence[Binding]
) -> dict[Binding, PassResult]:
    results = {}
    for binding in dict.fromkeys(needed for b in statistics for needed in b.corpus_passes):
        step = binding.step
        assert isinstance(step, CorpusPass)
        outcome = step.run(_Corpus(binding, plan.layout, table.parts, executor))
        basis = step.fingerprint(outcome) or [part.partition.key for part in table.parts]
        fingerprint = digest(step.identity(), binding.columns, binding.rewrites, basis)
        results[binding] = PassResult(outcome, fingerprint)
    return results


def _allowed_requests(
    label: str, plan: Plan, table: IndexedTable, passes: Passes, executor: Executor
) -> Array:
    """A hash of each of a metric's requests that is not cached. Too many are refused."""
    binding, cache = plan.bindings[label], RowCache.of(executor)
    assert isinstance(binding.step, RequestingStatistic)
    task = partial(_unsent, binding, plan.layout, outcomes_for(binding, passes), cache)
    [hashes] = executor.run(Job("Counting requests", task, table.parts, _distinct))
    count, limit = len(hashes), binding.step.max_requests
    if limit is not None and count > limit:
        raise InputError(
            f"{label} would send {count:,} request{'s' * (count > 1)}, and max_requests allows "
            f"{limit:,}. None was sent. Raise the limit, or score fewer rows with sample= or "
            "--where."
        )
    return hashes


def _unsent(
    binding: Binding,
    layout: Layout,
    outcomes: Mapping[Any, Any],
    cache: RowCache,
    part: IndexedPartition,
) -> Array:
    assert isinstance(binding.step, RequestingStatistic)
    columns = [column for column, _ in binding.kinds()]
    batch = LoadedPartition(part, layout, columns, cache=cache).select(binding, outcomes)
    return np.unique(binding.step.unsent(batch)) if len(batch) else _NO_REQUESTS


def _distinct(hashes: list[Array]) -> Array:
    return np.unique(np.concatenate(hashes))


def outcomes_for(binding: Binding, passes: Passes) -> dict[Any, Any]:
    """What a statistic's corpus passes found, as `Batch.corpus_passes` holds it."""
    return {needed.step: passes[needed].outcome for needed in binding.corpus_passes}


@dataclass(frozen=True)
class _Corpus:
    """Implements `Corpus`."""

    binding: Binding
    layout: Layout
    parts: Sequence[IndexedPartition]
    executor: Executor

    def reduce(
        self, collect: Callable[[Batch], Piece], merge: Callable[[list[Piece]], Piece]
    ) -> Piece | None:
        task = partial(_collect, self.binding, self.layout, collect)
        job = Job(
            "Scanning", task, self.parts, partial(_merge, merge), self.binding.step.placement()
        )
        return self.executor.run(job)[0]


def _collect(
    binding: Binding, layout: Layout, collect: Callable[[Batch], Piece], part: IndexedPartition
) -> Piece | None:
    columns = [column for column, _ in binding.kinds()]
    ungrouped = replace(layout, slicings=(), bucketed=False)
    partition = LoadedPartition(part, ungrouped, columns)
    batch = partition.select(binding)
    if binding.weight and (zero := partition.weights(binding.weight) == 0).any():
        batch = replace(
            batch, weightless=zero if batch.positions is None else zero[batch.positions]
        )
    return collect(batch) if len(batch) else None


def _merge(merge: Callable[[list[Piece]], Piece], pieces: list[Piece | None]) -> Piece | None:
    present = [piece for piece in pieces if piece is not None]
    return merge(present) if present else None
