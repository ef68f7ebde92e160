"""Compares systems with a baseline, row for row."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from saiten.metrics.buffers import Array, to_numpy
from saiten.metrics.engine.census import BUCKETS
from saiten.metrics.engine.groups import Group, name_slice
from saiten.metrics.engine.measure import Measurements
from saiten.metrics.engine.plan import Plan
from saiten.metrics.errors import InputError, suggest
from saiten.metrics.inference.resampling import Interval, holm, interval, swap_test
from saiten.metrics.inference.sample import ByGroup, GroupSums, Sample
from saiten.metrics.inference.scores import in_order
from saiten.metrics.result import Comparison

_START_AFRESH = "Run once without --baseline to store a new one."


@dataclass(frozen=True)
class StoredRun:
    """An earlier run's sums, to be compared with."""

    run_id: str
    measured: Measurements
    signatures: Mapping[str, str]
    cluster_by: str | None

    def counterparts(self, plan: Plan) -> dict[str, str]:
        """This run's label for each metric of `plan` that it has. Near misses are refused."""
        if self.cluster_by != plan.settings.cluster_by:
            raise InputError(
                f"Run {self.run_id} has --cluster-by {self.cluster_by or 'unset'} and this run "
                f"{plan.settings.cluster_by or 'has not'}, so their rows cannot be paired. "
                f"{_START_AFRESH}"
            )
        labels = {signature: label for label, signature in self.signatures.items()}
        found = {own: labels[s] for own in plan.metrics if (s := plan.signature(own)) in labels}
        spare = {
            s.partition("|")[0]: s for s, label in labels.items() if label not in found.values()
        }
        for label, metric in plan.metrics.items():
            if label not in found and (
                theirs := self.signatures.get(label, spare.get(metric.name))
            ):
                raise InputError(
                    f"{label} cannot be compared with run {self.run_id}, because the signatures "
                    f"differ: {plan.signature(label)} here and {theirs} there. {_START_AFRESH}"
                )
        if not found:
            raise InputError(f"Run {self.run_id} has none of these metrics. {_START_AFRESH}")
        return found


def require_system(baseline: str, systems: Sequence[str | None]) -> None:
    names = [system for system in systems if system is not None]
    if baseline not in names:
        listing = f" The systems are {', '.join(map(repr, names[:20]))}." if names else ""
        raise InputError(
            f"--baseline {baseline!r} is neither a system in the data nor a run stored under "
            f"--out.{suggest(baseline, names)}{listing}"
        )
    if len(systems) == 1:
        raise InputError(f"--baseline {baseline!r} is the only system. Add another to compare.")


def compare(
    plan: Plan, measured: Measurements, baseline: str | StoredRun
) -> tuple[list[Comparison], list[str]]:
    """The comparisons, and warnings about what could not be compared or has changed."""
    partners: dict[str | None, str | None]
    if isinstance(baseline, str):
        name, theirs, labels = baseline, measured, {label: label for label in plan.metrics}
        partners = {system: baseline for system in measured.systems if system != baseline}
    else:
        name, theirs, labels = baseline.run_id, baseline.measured, baseline.counterparts(plan)
        partners = _partners(measured.systems, baseline)
    warnings = [f"Run {name} has no {label}." for label in plan.metrics if label not in labels]
    pairs = list(_pair(measured, theirs, partners, name, warnings))
    tallies = {
        label: (ByGroup(measured.tallies[label]), ByGroup(theirs.tallies[their_label]))
        for label, their_label in labels.items()
    }
    tests = len(pairs) * len(labels)
    comparisons = [
        _compare(plan, label, name, group, *_alike(ours[group], others[partner]), tests)
        for group, partner in pairs
        for label, (ours, others) in tallies.items()
    ]
    adjusted = holm([comparison.p_value for comparison in comparisons])
    return [replace(c, p_adjusted=p) for c, p in zip(comparisons, adjusted, strict=True)], warnings


def _partners(systems: Sequence[str | None], run: StoredRun) -> dict[str | None, str | None]:
    """Systems meet their namesakes in a stored run, or its only system."""
    stored = run.measured.systems
    if len(stored) == 1:
        return dict.fromkeys(systems, stored[0])
    if not (shared := {system: system for system in systems if system in stored}):
        raise InputError(f"Run {run.run_id} has none of these systems. {_START_AFRESH}")
    return shared


def _pair(
    ours: Measurements,
    theirs: Measurements,
    partners: Mapping[str | None, str | None],
    name: str,
    warnings: list[str],
) -> Iterator[tuple[Group, Group]]:
    """The groups that have the same ids as their partner in the baseline."""
    assert ours.roster is not None and theirs.roster is not None
    own_rosters, their_rosters = ByGroup(ours.roster), ByGroup(theirs.roster)
    unpaired = []
    for group in in_order(own_rosters, ours.systems):
        who = "this run" if group.system is None else f"system {group.system!r}"
        if group.system not in partners:
            if not group.slice and theirs is not ours:
                warnings.append(f"Run {name} has no {who}.")
            continue
        partner = replace(group, system=partners[group.system])
        own, their = own_rosters[group], their_rosters.get(partner)
        if their is not None and _agree(own, their, "ids"):
            if not group.slice and not _agree(own, their, "references"):
                warnings.append(
                    f"Under the same ids, {who} has other references than the baseline {name}: "
                    "the difference is not due to the predictions alone."
                )
            yield group, partner
        elif group.slice or their is None:
            unpaired.append(name_slice(dict(group.slice)))
        else:
            raise InputError(
                f"The ids of {who} ({own.rows:,} rows) are not those of the baseline {name} "
                f"({their.rows:,} rows), and a comparison pairs rows by id. Score both on the "
                "same rows, or leave out --baseline."
            )
    if unpaired := list(dict.fromkeys(unpaired)):
        warnings.append(
            f"Slices that are not compared, because the baseline {name} lacks them or has other "
            f"rows in them: {'; '.join(unpaired[:5])}{'; ...' if len(unpaired) > 5 else '.'}"
        )


def _alike(one: GroupSums, other: GroupSums) -> tuple[GroupSums, GroupSums]:
    """With the same buckets, which a stored run with more or fewer slices need not have."""
    span = min(one.span, other.span)
    return one.folded(span), other.folded(span)


def _agree(one: GroupSums, other: GroupSums, column: str) -> bool:
    def fingerprint(group: GroupSums) -> Array | None:
        if group.sums is None or column not in group.sums.columns:
            return None
        by_bucket = np.zeros(BUCKETS, np.int64)
        by_bucket[to_numpy(group.sums.keys["bucket"])] = group.sums.columns[column]
        return by_bucket

    ours, theirs = map(fingerprint, _alike(one, other))
    return ours is None or theirs is None or (one.rows == other.rows and (ours == theirs).all())


def _compare(
    plan: Plan, label: str, name: str, group: Group, own: GroupSums, their: GroupSums, tests: int
) -> Comparison:
    metric, settings = plan.metrics[label], plan.settings
    delta, bounds, p_value = math.nan, Interval(), None
    if own.rows and their.rows:
        buckets = np.union1d(own.buckets, their.buckets)
        sample, base = Sample([own], buckets), Sample([their], buckets)
        delta = sample.value(metric) - base.value(metric)
        if not math.isnan(delta):
            p_value = swap_test(metric, Sample([own, their], buckets), settings.seed, tests)
            if settings.ci:
                bounds = interval(metric, sample, base, settings.seed, settings.cluster_by)
    return Comparison(
        system=group.system,
        baseline=name,
        slice=dict(group.slice),
        metric=label,
        delta=None if math.isnan(delta) else delta,
        ci_low=bounds.low,
        ci_high=bounds.high,
        ci_method=bounds.method,
        p_value=p_value,
    )
