"""What earlier runs offer to be compared with."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import polars as pl

from saiten.infra.errors import InputError
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.plan.plan import Plan
from saiten.tasks.significance.signatures import Signature, SignedMetric, match_metrics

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
    earlier: EarlierDays | None = None
    """The runs in which a drift is sought, if this run is the baseline of a gated one because it
    is the last that passed."""
    classes: Classes = field(default_factory=dict)

    def counterparts(self, plan: Plan, measured: Measurements) -> dict[str, str]:
        """This run's label for each metric of `plan` that it has. Near misses are refused."""
        if plan.settings.pairs_rows and self.cluster_by != plan.settings.cluster_by:
            raise InputError(
                f"Run {self.run_id} has --cluster-by {self.cluster_by or 'unset'} and this run "
                f"{plan.settings.cluster_by or 'has not'}, so their rows cannot be paired. "
                f"Compare them with --unpaired. {START_AFRESH}"
            )
        ours = signed_metrics(plan, measured)
        matched, changed = match_metrics(ours, self.signatures)
        refuse_changed_metrics(ours, changed, f"run {self.run_id}")
        if not matched:
            raise InputError(f"Run {self.run_id} has none of these metrics. {START_AFRESH}")
        return matched


@dataclass(frozen=True)
class EarlierDays:
    """The baseline `last:N`, or the runs that led to the baseline `last`."""

    scores: pl.DataFrame = field(repr=False)
    """The history, with slices, of the latest days before this run's that have a run that passed:
    one run a day, oldest first, for N or `DRIFT_DAYS` days, whichever is more. It may be empty."""
    settings: StoredSettings = field(default_factory=dict, repr=False)
    latest: StoredRun | None = None
    """The last of those runs, against which `--find-slices` looks for a fall."""
    superseded: frozenset[str] = frozenset()
    """Those of the runs that came before the latest one with `--baseline ''`. They lend their
    scores, but this run need not have their systems or signatures, and no drift starts there."""
    classes: Classes = field(default_factory=dict)


Baseline: TypeAlias = str | StoredRun | EarlierDays | None
"""Text is the name of a system in the data."""


def stored_labels(baseline: Baseline) -> Classes:
    return baseline.classes if isinstance(baseline, StoredRun | EarlierDays) else {}


def signed_metrics(plan: Plan, measured: Measurements) -> list[SignedMetric]:
    signed, settings = [], plan.settings.model_dump(include={"as_is", "normalize"})
    for label, metric in plan.metrics.items():
        found = measured.sums[label]
        signature = Signature(plan.signature(label, found.conventions), settings)
        signed.append(SignedMetric(label, metric, signature, found.conventions, found.row_facts))
    return signed


def refuse_changed_metrics(
    ours: Collection[SignedMetric], changed: Mapping[str, Signature], baseline: str
) -> None:
    """`changed` has the stored signature of each metric that was measured in another way."""
    causes, settings = [], []
    for own in (own for own in ours if own.label in changed):
        theirs = changed[own.label]
        causes.append(
            f"{own.label} cannot be compared with {baseline}, because the signatures differ: "
            f"{own.signature.text} here and {theirs.text} there."
        )
        settings += own.settings_for(theirs)
    if settings:
        causes.append(f"To continue the series, use {' and '.join(dict.fromkeys(settings))}.")
    if causes:
        raise InputError(" ".join([*causes, START_AFRESH]))


def match_systems(
    systems: Sequence[str | None], stored: Sequence[str | None]
) -> dict[str | None, str | None]:
    """Each system's partner in a stored run: the one of the same name, or the only one."""
    if len(stored) == 1:
        return dict.fromkeys(systems, stored[0])
    return {system: system for system in systems if system in stored}


def lost_systems(systems: Sequence[str | None], stored: Sequence[str | None]) -> list[str]:
    """The names of the stored systems that no system of this run meets, for a message."""
    met = match_systems(systems, stored).values()
    return [repr(system) for system in stored if system not in met]


def refuse_lost_systems(
    systems: Sequence[str | None], stored: Sequence[str | None], run_id: str
) -> None:
    """No gate can fail for a system that is not there."""
    if lost := lost_systems(systems, stored):
        raise InputError(
            f"This run lacks systems that its baseline, run {run_id}, has: {', '.join(lost)}. "
            f"Its gates would pass without them, so score every system. {START_AFRESH}"
        )
