"""What earlier runs offer to be compared with."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from saiten.metrics.base import lazy_polars as pl
from saiten.metrics.base.errors import InputError
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.plan.plan import Plan
from saiten.tasks.significance.signatures import comparable

START_AFRESH = "To store a new baseline, run once with --baseline ''."
DRIFT_DAYS = 30
"""How many earlier days are searched for a drift."""


@dataclass(frozen=True)
class StoredRun:
    """An earlier run's sums."""

    run_id: str
    measured: Measurements
    signatures: Mapping[str, str]
    cluster_by: str | None
    earlier: pl.DataFrame | None = field(default=None, repr=False)
    """As `EarlierDays.scores`, if this run is the baseline because it is the last that passed."""

    @property
    def all_signatures(self) -> list[str]:
        return list(self.signatures.values())

    def counterparts(self, plan: Plan, measured: Measurements | None = None) -> dict[str, str]:
        """This run's label for each metric of `plan` that it has. Near misses are refused."""
        if plan.settings.pairs_rows and self.cluster_by != plan.settings.cluster_by:
            raise InputError(
                f"Run {self.run_id} has --cluster-by {self.cluster_by or 'unset'} and this run "
                f"{plan.settings.cluster_by or 'has not'}, so their rows cannot be paired. "
                f"Compare them with --unpaired. {START_AFRESH}"
            )
        found: dict[str, str] = {}
        signatures = {}
        for own, metric in plan.metrics.items():
            shown = measured.sums[own].conventions if measured else None
            signatures[own] = plan.signature(own, shown)
            for label in sorted(self.signatures, key=own.__ne__):
                if comparable(metric, signatures[own], self.signatures[label], shown):
                    found.setdefault(own, label)
        unused = (s for label, s in self.signatures.items() if label not in found.values())
        spare = {signature.partition("|")[0]: signature for signature in unused}
        for label, metric in plan.metrics.items():
            theirs = self.signatures.get(label, spare.get(metric.name))
            if theirs and label not in found:
                raise InputError(
                    f"{label} cannot be compared with run {self.run_id}, because the signatures "
                    f"differ: {signatures[label]} here and {theirs} there. {START_AFRESH}"
                )
        if not found:
            raise InputError(f"Run {self.run_id} has none of these metrics. {START_AFRESH}")
        return found


@dataclass(frozen=True)
class EarlierDays:
    """The baseline `last:N`."""

    scores: pl.DataFrame = field(repr=False)
    """The history, with slices, of the latest days before this run's that have a run that passed:
    one run a day, oldest first, for N or `DRIFT_DAYS` days, whichever is more. It may be empty."""
    latest: StoredRun | None = None
    """The last of those runs, against which `--find-slices` looks for a fall."""

    @property
    def all_signatures(self) -> list[str]:
        return self.scores["signature"].unique().to_list()


Baseline: TypeAlias = str | StoredRun | EarlierDays | None
"""Text is the name of a system in the data."""
