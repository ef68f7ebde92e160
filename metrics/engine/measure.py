"""Fans the statistics out over the partitions, and merges what comes back."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from saiten.metrics.contract.cluster import Cluster, Job, Placement
from saiten.metrics.contract.findings import Note
from saiten.metrics.contract.ordered import OrderStatistic, Records
from saiten.metrics.contract.statistic import Statistic
from saiten.metrics.engine.plan import Plan
from saiten.metrics.engine.surveys import Surveyed
from saiten.metrics.engine.tally import Tally
from saiten.metrics.engine.task import Measured, MeasureTask
from saiten.metrics.errors import InputError, RunError
from saiten.metrics.sums.table import Sums


@dataclass(frozen=True)
class Measurements:
    """All that scoring needs, and all that is stored for a later comparison."""

    tallies: Mapping[str, Tally]
    """By metric label."""
    roster: Tally | None
    systems: Sequence[str | None]
    warnings: Sequence[str] = ()
    row_scores: Sequence[str] = ()
    """The keys under which scratch holds the per-row scores."""
    work: Mapping[str, int] = field(default_factory=dict)


def measure(plan: Plan, surveyed: Surveyed, cluster: Cluster) -> Measurements:
    placed, warnings = _place(plan, cluster)
    parts = surveyed.census.parts
    jobs = [
        Job("Measuring", _task(plan, statistics, surveyed, cluster), parts, Measured.merge, where)
        for where, statistics in placed.items()
    ]
    outcomes: list[Measured] = cluster.run(*jobs)
    tallies = {
        statistic: _reduced(statistic, tally, surveyed, cluster)
        for statistics, outcome in zip(placed.values(), outcomes, strict=True)
        for statistic, tally in zip(statistics, outcome.tallies, strict=True)
    }
    reused = sum(outcome.reused for outcome in outcomes)
    computed = len(parts) * len(tallies) - reused
    return Measurements(
        tallies={label: tallies[metric.statistic()] for label, metric in plan.metrics.items()},
        roster=tallies[plan.roster] if plan.roster else None,
        systems=list(surveyed.census.rows),
        warnings=[*warnings, *_notes(tallies.values(), sum(surveyed.census.rows.values()))],
        row_scores=[key for outcome in outcomes for key in outcome.row_scores],
        work={"partitions": len(parts), "computed": computed, "reused": reused},
    )


def check_devices(plan: Plan, cluster: Cluster) -> list[str]:
    """Refuse a metric that needs a GPU that is not there, and warn of one that would like it."""
    wishes = {label: metric.statistic().placement().gpu for label, metric in plan.metrics.items()}
    wishes = {label: wish for label, wish in wishes.items() if wish != "no"}
    if not wishes or cluster.has_gpu():
        return []
    for label, wish in wishes.items():
        if wish == "required":
            raise InputError(
                f"{label} needs a GPU, and no worker has one. Start one with "
                "`saiten worker ADDRESS --gpu`, or let the metric use the CPU with device=auto."
            )
    return [f"No worker has a GPU, so {label} runs on the CPU." for label in wishes]


def _place(plan: Plan, cluster: Cluster) -> tuple[dict[Placement, list[Statistic]], list[str]]:
    """Statistics that run in the same place share a task, and so a read of the partition."""
    warnings = check_devices(plan, cluster)
    placed: dict[Placement, list[Statistic]] = {}
    for statistic in plan.statistics:
        placed.setdefault(statistic.placement(), []).append(statistic)
    return placed, warnings


def _task(
    plan: Plan, statistics: Sequence[Statistic], surveyed: Surveyed, cluster: Cluster
) -> MeasureTask:
    findings = {step: surveyed.findings[step] for s in statistics for step in s.surveys()}
    return MeasureTask(
        plan, statistics, findings, surveyed.fingerprints, cluster.scratch, cluster.cache
    )


def _reduced(statistic: Statistic, tally: Tally, surveyed: Surveyed, cluster: Cluster) -> Tally:
    if not isinstance(statistic, OrderStatistic) or not tally.records:
        return tally
    sizes = Sums({"group": tally.counts.keys["group"]}, tally.counts.columns).added_up()
    rows = zip(sizes.keys["group"].to_pylist(), sizes.columns["rows"].tolist(), strict=True)
    groups = {key: size for key, size in rows if size}
    records = Records(cluster.scratch, tally.records, groups, surveyed.findings)
    reduced = statistic.reduce(records, cluster)
    return replace(tally, sums=reduced.sums, records=(), facts=reduced.facts)


def _notes(tallies: Iterable[Tally], rows: int) -> list[str]:
    # Statistics that read the same column make the same note.
    notes: Counter[Note] = Counter()
    for tally in tallies:
        notes |= tally.notes
    messages = []
    for note, count in notes.items():
        if count > note.above * rows:
            messages.append(note.message.replace("{count}", f"{count:,}"))
            if note.fatal:
                raise RunError(messages[-1])
    return messages
