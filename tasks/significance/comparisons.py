"""Compares systems with a baseline: another system, or a stored run."""

from collections.abc import Mapping
from dataclasses import replace

from saiten.infra.errors import InputError
from saiten.infra.executor import with_progress
from saiten.tasks.significance.baselines import (
    START_AFRESH,
    StoredRun,
    lost_systems,
    match_systems,
    refuse_lost_systems,
)
from saiten.tasks.significance.comparer import Compared, Comparer, Side
from saiten.tasks.significance.estimates import Estimate, estimate
from saiten.tasks.slices import SliceKey


def against_system(comparer: Comparer, system: str) -> list[Compared]:
    partners = {other: system for other in comparer.ours.systems if other != system}
    return _against(comparer, comparer.ours, partners, system)


def against_run(comparer: Comparer, run: StoredRun, labels: Mapping[str, str]) -> list[Compared]:
    """`labels` are the stored run's for this run's metrics."""
    name, ours, stored = run.run_id, comparer.ours.systems, run.measured.systems
    if not (partners := match_systems(ours, stored)):
        raise InputError(f"Run {name} has none of these systems. {START_AFRESH}")
    if comparer.settings.gate:
        refuse_lost_systems(ours, stored, name)
    new_metrics = [label for label in comparer.metrics if label not in labels]
    new_systems = [f"system {system!r}" for system in ours if system not in partners]
    comparer.note_missing([*new_metrics, *new_systems], lost_systems(ours, stored))
    wanted = {
        SliceKey(partners.get(group.system), group.slice) for group in comparer.ours.estimates
    }
    estimates: dict[SliceKey, dict[str, Estimate]] = {}
    for label, their_label in labels.items():
        metric, sliced = comparer.metrics[label], run.measured.sums[their_label].by_slice()
        for group in with_progress("Scoring the baseline", wanted & sliced.keys()):
            found = estimate(metric, sliced[group], comparer.settings, stored=True)
            estimates.setdefault(group, {})[label] = found
    return _against(comparer, Side(estimates, run.measured, comparer.settings), partners, name)


def _against(
    comparer: Comparer, theirs: Side, partners: Mapping[str | None, str | None], name: str
) -> list[Compared]:
    compared = []
    for group in with_progress("Comparing", comparer.ours.estimates):
        if group.system in partners:
            partner = replace(group, system=partners[group.system])
            compared += comparer.compare(group, theirs, partner, name)
    return compared
