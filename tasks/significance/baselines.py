"""What `--baseline` stands for, and how a stored run's metrics and systems meet this run's.

tasks/store/baselines.py chooses the runs. Comparisons, earlier days and the slice search all match
them through `Match`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import polars as pl

from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Facts
from saiten.tasks.aggregate.partial_sums import Measurements
from saiten.tasks.plan.gates import Gate
from saiten.tasks.plan.plan import Plan
from saiten.tasks.significance.signatures import Signature, SignedMetric, match_metrics
from saiten.tasks.slices import SliceKey

START_AFRESH = "To store a new baseline, run once with --baseline ''."
DRIFT_DAYS = 30
"""How many earlier days are searched for a drift."""
StoredSettings: TypeAlias = Mapping[str, Mapping[str, Any]]
"""What runs were told, by run id."""
Classes: TypeAlias = Mapping[str, frozenset[str]]
"""By label, the classes that each macro average of a stored series has had."""


@dataclass(frozen=True)
class StoredRun:
    """An earlier run's sums."""

    run_id: str
    measured: Measurements
    signatures: Mapping[str, Signature]
    cluster_by: str | None


@dataclass(frozen=True)
class StoredBaseline:
    """What the store holds for a baseline that is a run's id, `last` or `last:N`."""

    run: StoredRun | None = None
    """The run to compare with. For `last:N` it is the latest day's, and only a search needs it."""
    history: pl.DataFrame | None = field(default=None, repr=False)
    """The scores of the earlier days that passed, oldest first, up to N or `DRIFT_DAYS` days.
    `last:N` compares with them, and a gated `last` looks for a drift in them."""
    settings: StoredSettings = field(default_factory=dict, repr=False)
    superseded: Mapping[str, int] = field(default_factory=dict)
    """The runs of `history` that came before the current level, each with the number of its own.
    They lend their spread, but this run need not have their systems or signatures, and no drift
    starts there."""
    classes: Classes = field(default_factory=dict)
    starts_level: bool = False
    """Whether this is the first day of a level that was accepted, which nothing can judge."""
    read_run: Callable[[str], StoredRun] | None = field(default=None, repr=False)
    """Reads the sums of a run of `history`."""


Baseline: TypeAlias = str | StoredBaseline | None
"""Text is the name of a system in the data."""


def stored_labels(baseline: Baseline) -> Classes:
    return baseline.classes if isinstance(baseline, StoredBaseline) else {}


@dataclass(frozen=True)
class Match:
    """Which of a stored run's metrics and systems are the counterparts of this run's."""

    run_id: str
    labels: Mapping[str, str]
    """By this run's label, the stored label of each metric that was measured alike."""
    changed: Mapping[str, Signature]
    """By this run's label, the stored signature of each that was measured in another way."""
    partners: Mapping[str | None, str | None]
    """Each system's partner: the stored one of the same name, or the only one."""
    lost_systems: Sequence[str]
    """The quoted names of the stored systems that are nobody's partner."""

    @staticmethod
    def of(
        metrics: Collection[SignedMetric],
        systems: Sequence[str | None],
        run_id: str,
        stored_signatures: Mapping[str, Signature],
        stored_systems: Sequence[str | None],
    ) -> Match:
        if len(stored_systems) == 1:
            partners = dict.fromkeys(systems, stored_systems[0])
        else:
            partners = {system: system for system in systems if system in stored_systems}
        lost = [repr(system) for system in stored_systems if system not in partners.values()]
        labels, changed = match_metrics(metrics, stored_signatures)
        return Match(run_id, labels, changed, partners, lost)

    def refuse_lost_systems(self) -> None:
        """No gate can fail for a system that is not there."""
        if self.lost_systems:
            raise InputError(
                f"This run lacks systems that its baseline, run {self.run_id}, has: "
                f"{', '.join(self.lost_systems)}. Its gates would pass without them, so score "
                f"every system. {START_AFRESH}"
            )


def match_run(run: StoredRun, plan: Plan, measured: Measurements) -> Match:
    """Refuses a run whose sums cannot be set against this run's."""
    if plan.settings.pairs_rows and run.cluster_by != plan.settings.cluster_by:
        raise InputError(
            f"Run {run.run_id} has --cluster-by {run.cluster_by or 'unset'} and this run "
            f"{plan.settings.cluster_by or 'has not'}, so their rows cannot be paired. "
            f"Compare them with --unpaired. {START_AFRESH}"
        )
    metrics = signed_metrics(plan, measured)
    match = Match.of(metrics, measured.systems, run.run_id, run.signatures, run.measured.systems)
    refuse_changed_metrics(metrics, match.changed, f"run {run.run_id}")
    if not match.labels:
        raise InputError(f"Run {run.run_id} has none of these metrics. {START_AFRESH}")
    return match


def refuse_lost_slices(
    gate: Gate, ours: Collection[SliceKey], theirs: Collection[SliceKey], baseline: str
) -> None:
    """Refuses a run in which a system has none of its baseline's slices of a gated column.

    The gate could fail for none of the new ones. `theirs` are named by this run's systems.
    """
    if not gate.needs_baseline:
        return
    # A slice that the gate names by its value fails it by having no rows.
    by_column = replace(gate, slices=tuple(s for s in gate.slices if not isinstance(s, Mapping)))
    kept: dict[tuple[str | None, str], bool] = defaultdict(bool)
    for group in theirs:
        if group.slice and by_column.covers(values := dict(group.slice)):
            kept[group.system, ",".join(values)] |= group in ours
    if lost := [columns for (_, columns), any_kept in kept.items() if not any_kept]:
        raise InputError(
            f"This run has none of the slices of {lost[0]} that its baseline, {baseline}, has, so "
            f"the gate {gate.text!r} cannot compare them. Give the slices their earlier values. "
            f"{START_AFRESH}"
        )


def signed_metrics(plan: Plan, measured: Measurements) -> list[SignedMetric]:
    signed, settings = [], plan.settings.model_dump(include={"as_is", "normalize"})
    for label, metric in plan.metrics.items():
        sums = measured.sums[label]
        signature = Signature(plan.signature(label, sums.conventions), settings)
        extracted = ["match_in_reasoning", "later_group"] if plan.reads_extracted(label) else []
        shaping = Facts({fact: measured.shaping_facts[fact] for fact in ["copies", *extracted]})
        facts = Facts.merge([sums.row_facts, shaping])
        signed.append(SignedMetric(label, metric, signature, sums.conventions, facts))
    return signed


def refuse_changed_metrics(
    metrics: Collection[SignedMetric], changed: Mapping[str, Signature], baseline: str
) -> None:
    """`changed` has the stored signature of each metric that was measured in another way."""
    causes, settings = [], []
    for metric in metrics:
        if metric.label not in changed:
            continue
        theirs = changed[metric.label]
        if metric.signs_like(theirs):
            cause = f"only this run {' and '.join(metric.readings_not_open_to(theirs).values())}"
        else:
            cause = f"the signatures differ: {metric.signature.text} here and {theirs.text} there"
        causes.append(f"{metric.label} cannot be compared with {baseline}, because {cause}.")
        settings += metric.settings_for(theirs)
    if settings:
        causes.append(f"To continue the series, use {' and '.join(dict.fromkeys(settings))}.")
    if causes:
        raise InputError(" ".join([*causes, START_AFRESH]))
