"""`--find-slices`: where the score is worst or, with a baseline, fell most."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

from saiten.infra.errors import InputError
from saiten.infra.executor import Executor
from saiten.infra.progress import with_progress
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.passes import Passes
from saiten.tasks.aggregate.slice_grid import MIN_ROWS
from saiten.tasks.aggregate.slice_search import REST, SearchedMeasurements, SliceSearch
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Finding, Result
from saiten.tasks.shape.indexing import PartitionIndex
from saiten.tasks.significance.baselines import Baseline, EarlierDays, StoredRun, match_systems
from saiten.tasks.significance.directions import undirected_metrics
from saiten.tasks.significance.slice_scores import SliceScores
from saiten.tasks.significance.slice_tests import SliceTests
from saiten.tasks.slices import SliceKey

MAX_FINDINGS = 10
"""For each system and metric."""


def find_slices(
    plan: Plan,
    index: PartitionIndex,
    passes: Passes,
    measured: Measurements,
    baseline: Baseline,
    result: Result,
    executor: Executor,
) -> tuple[Measurements, Result]:
    """Adds the slices' sums to what is stored, and the findings to the result."""
    run = baseline.latest if isinstance(baseline, EarlierDays) else baseline
    stored, edges = _stored_search(run, plan, measured) if isinstance(run, StoredRun) else ({}, {})
    tables = [(plan, index)]
    if plan.long and index.long:
        tables.append((replace(plan.long, searched=plan.searched), index.long))
    sums: dict[str, PartialSums] = {}
    searches: dict[str, SliceSearch] = {}
    for own_plan, own_index in (table for table in tables if table[0].bindings):
        search = SliceSearch(own_plan, own_index, passes, edges, executor)
        edges = {name: levels.edges for name, levels in search.grid.levels.items() if levels.edges}
        sums |= search.sums(measured)
        searches |= dict.fromkeys(own_plan.bindings, search)

    tests: list[tuple[str, SliceTests]] = []
    undirected, uncompared = undirected_metrics(plan, measured), []
    directed = [label for label in plan.metrics if label not in undirected]
    for label in (label for label in directed if label in sums and sums[label].sums):
        ours, systems = SliceScores(plan.metrics[label], sums[label]), measured.systems
        if isinstance(run, str):
            tests += [(label, SliceTests(ours, own, ours, run)) for own in systems if own != run]
        elif isinstance(run, StoredRun) and label in stored:
            theirs = SliceScores(plan.metrics[label], stored[label], stored=True)
            partners = match_systems(systems, run.measured.systems).items()
            tests += [(label, SliceTests(ours, own, theirs, other)) for own, other in partners]
        else:
            tests += [(label, SliceTests(ours, own)) for own in systems]
            uncompared.append(label)
    warnings = list(_limits(searches))
    if isinstance(run, StoredRun) and uncompared:
        warnings.append(
            f"Run {run.run_id} has no slices of {', '.join(uncompared)} to compare with, so "
            "--find-slices shows where the score is worst, not where it fell. This run's are kept."
        )
    tried = sum(len(own.candidates()) for _, own in tests)
    findings = [
        finding
        for label, own in with_progress("Testing slices", tests)
        for finding in _findings(label, own, tried, searches[label])
    ]
    for folder in {search.grid.folder for search in searches.values()}:
        executor.scratch.delete(folder)
    return (
        SearchedMeasurements(**vars(measured), searched=sums, edges=edges),
        replace(result, finding_list=findings, warnings=[*result.warnings, *warnings]),
    )


def _stored_search(
    run: StoredRun, plan: Plan, measured: Measurements
) -> tuple[Mapping[str, PartialSums], Mapping[str, Sequence[float]]]:
    """A stored run's sums by this run's labels, and the edges of its bins."""
    theirs = run.measured
    if not isinstance(theirs, SearchedMeasurements):
        return {}, {}
    try:
        labels = run.counterparts(plan, measured)
    except InputError:
        return {}, {}
    found = {own: theirs.searched.get(label) for own, label in labels.items()}
    return {label: sums for label, sums in found.items() if sums and sums.sums}, theirs.edges


def _findings(label: str, tests: SliceTests, tried: int, search: SliceSearch) -> Iterator[Finding]:
    holds = partial(search.grid.holds, codes=search.sample)
    found = dict(islice(tests.significant(tried, holds), MAX_FINDINGS))
    exact = tests.ours
    if found and label in search.listed:
        exact = SliceScores(exact.metric, search.with_rests(label, list(found)))
    for rank, (values, p_value) in enumerate(found.items(), 1):
        group, delta = SliceKey(tests.system, values), None
        if exact is tests.ours:
            rest = exact.rest(group)
        else:
            rest = exact.values.get(SliceKey(tests.system, (*values, REST)), math.nan)
        if tests.theirs:
            own, their = (
                (exact, exact) if tests.theirs is tests.ours else (tests.ours, tests.theirs)
            )
            delta = own.values[group] - their.values[SliceKey(tests.partner, values)]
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
