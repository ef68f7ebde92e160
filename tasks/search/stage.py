"""The search stage: finds the slices where a score is worst or, with a baseline, fell most.

It lays a grid of slices over the columns, sums each metric over all of them, and tests each.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, with_progress
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums
from saiten.tasks.aggregate.passes import Passes
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Finding, Result
from saiten.tasks.search.grid import MIN_ROWS
from saiten.tasks.search.sums import REST, SliceSearch
from saiten.tasks.search.testing import SliceScores, SliceTests
from saiten.tasks.shape.indexing import IndexedTable
from saiten.tasks.significance.baselines import (
    Baseline,
    StoredBaseline,
    StoredRun,
    match_run,
)
from saiten.tasks.significance.scores import undirected_metrics
from saiten.tasks.slices import SliceKey

MAX_FINDINGS = 10
"""For each system and metric."""


def find_slices(
    plan: Plan,
    table: IndexedTable,
    passes: Passes,
    measured: Measurements,
    baseline: Baseline,
    result: Result,
    executor: Executor,
) -> tuple[Measurements, Result]:
    """Adds the slices' sums to what is stored, and the findings to the result."""
    run = baseline.run if isinstance(baseline, StoredBaseline) else None
    stored, partners, edges = _stored_search(run, plan, measured)
    sums: dict[str, PartialSums] = {}
    searches: dict[str, SliceSearch] = {}
    for bound, rows in [(plan, table), (plan.long, table.long)]:
        if bound and rows and bound.bindings:
            search = SliceSearch(bound, rows, plan.searched, passes, edges, executor)
            edges = {name: each.edges for name, each in search.grid.levels.items() if each.edges}
            sums |= search.sums(measured)
            searches |= dict.fromkeys(bound.bindings, search)

    tests: list[tuple[str, SliceTests]] = []
    undirected, uncompared = undirected_metrics(plan, measured), []
    for label, metric in plan.metrics.items():
        if label in undirected or label not in sums or not sums[label].sums:
            continue
        ours = SliceScores(metric, sums[label])
        if isinstance(baseline, str):
            others = [system for system in measured.systems if system != baseline]
            tests += [(label, SliceTests(ours, system, ours, baseline)) for system in others]
        elif label in stored:
            theirs = SliceScores(metric, stored[label], stored=True)
            tests += [(label, SliceTests(ours, s, theirs, partners[s])) for s in partners]
        else:
            tests += [(label, SliceTests(ours, system)) for system in measured.systems]
            uncompared.append(label)
    warnings = list(_limits(searches))
    if run and uncompared:
        warnings.append(
            f"Run {run.run_id} has no slices of {', '.join(uncompared)} to compare with, so "
            "--find-slices shows where the score is worst, not where it fell. This run's are kept."
        )
    tried = sum(len(of_system.candidates()) for _, of_system in tests)
    findings = [
        finding
        for label, of_system in with_progress("Testing slices", tests)
        for finding in _findings(label, of_system, tried, searches[label])
    ]
    for folder in {search.grid.folder for search in searches.values()}:
        executor.scratch.delete(folder)
    return (
        replace(measured, searched=sums, edges=edges),
        replace(result, finding_list=findings, warnings=[*result.warnings, *warnings]),
    )


def _stored_search(
    run: StoredRun | None, plan: Plan, measured: Measurements
) -> tuple[dict[str, PartialSums], Mapping[str | None, str | None], Mapping[str, Sequence[float]]]:
    """A stored run's sums by this run's labels, each system's partner, and its bins' edges.

    All are empty if it did not search, or if the comparison with it has been refused.
    """
    if run is None or (searched := run.measured.searched) is None:
        return {}, {}, {}
    try:
        match = match_run(run, plan, measured)
    except InputError:
        return {}, {}, {}
    stored = {label: searched.get(theirs) for label, theirs in match.labels.items()}
    usable = {label: sums for label, sums in stored.items() if sums and sums.sums}
    return usable, match.partners, run.measured.edges


def _findings(label: str, tests: SliceTests, tried: int, search: SliceSearch) -> Iterator[Finding]:
    """The significant slices. Those that were tested on a sample are scored on all rows."""
    holds = partial(search.grid.holds, codes=search.sample)
    worst = dict(islice(tests.significant(tried, holds), MAX_FINDINGS))
    exact = tests.ours
    if worst and label in search.listed:
        exact = SliceScores(exact.metric, search.with_rests(label, list(worst)))
    for rank, (values, p_value) in enumerate(worst.items(), 1):
        group, delta = SliceKey(tests.system, values), None
        if exact is tests.ours:
            rest = exact.rest(group)
        else:
            rest = exact.values.get(SliceKey(tests.system, (*values, REST)), math.nan)
        if tests.theirs:
            ours, theirs = (
                (exact, exact) if tests.theirs is tests.ours else (tests.ours, tests.theirs)
            )
            delta = ours.values[group] - theirs.values[SliceKey(tests.partner, values)]
        yield Finding(
            system=tests.system,
            metric=label,
            slice=dict(values),
            rows=exact.rows[group],
            value=exact.values[group],
            rest=None if math.isnan(rest) else rest,
            delta=delta,
            p_adjusted=p_value,
            rank=rank,
        )


def _limits(searches: Mapping[str, SliceSearch]) -> Iterator[str]:
    """Notes on what the search could not look at."""
    unused: dict[str, None] = {}
    sampled = []
    for search in dict.fromkeys(searches.values()):
        used = {name for values in search.grid.slices for name, _ in values}
        unused |= {repr(name): None for name in search.grid.columns if name not in used}
        shares = search.listed.items()
        sampled += [f"{share:.1%} of the rows for {label}" for label, share in shares if share < 1]
    if unused:
        yield (
            f"--find-slices cannot search {', '.join(unused)}: a column needs several values, and "
            f"one with {MIN_ROWS} rows. Make a coarser column with --column."
        )
    if sampled:
        yield (
            f"--find-slices searched {' and '.join(sampled)}, and may have missed small slices. "
            "With fewer columns it searches more."
        )
