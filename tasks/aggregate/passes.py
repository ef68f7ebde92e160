"""Runs the corpus passes: what statistics must know of all rows before they measure any."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias, TypeVar

from saiten.infra.executor import Executor, Job
from saiten.infra.hashing import digest
from saiten.metrics.base.statistic import Batch, CorpusPass
from saiten.tasks.plan.plan import Binding, Layout, Plan
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import LoadedPartition

Piece = TypeVar("Piece")


@dataclass(frozen=True)
class PassResult:
    outcome: Any
    fingerprint: str
    """Changes whenever the outcome may have. It is part of the checkpoints' keys."""


Passes: TypeAlias = Mapping[Binding, PassResult]


def run_corpus_passes(plan: Plan, table: IndexedTable, executor: Executor) -> Passes:
    results = {}
    if plan.long and table.long:
        results = dict(run_corpus_passes(plan.long, table.long, executor))
    for binding in dict.fromkeys(needed for b in plan.measured for needed in b.corpus_passes):
        step = binding.step
        assert isinstance(step, CorpusPass)
        outcome = step.run(_Corpus(binding, plan.layout, table.parts, executor))
        basis = step.fingerprint(outcome) or [part.partition.key for part in table.parts]
        fingerprint = digest(step.identity(), binding.columns, binding.rewrites, basis)
        results[binding] = PassResult(outcome, fingerprint)
    return results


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
