"""Which metrics have no better and worse, and what cannot be asked of those."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from saiten.infra.errors import InputError
from saiten.metrics.means.direction import ColumnSummary
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.per_value import PerValue
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Score

NO_DIRECTION = "no_direction"
"""The key in the `details` of such a metric's scores, by which readers of a result know it."""


def undirected_metrics(plan: Plan, measured: Measurements) -> list[str]:
    """The labels of the means and quantiles that lack `better=`, of columns that are not 0/1."""
    labels = []
    for label, bound in plan.metrics.items():
        metric, found = bound.metric if isinstance(bound, PerValue) else bound, measured.sums[label]
        if isinstance(metric, ColumnSummary) and not metric.has_direction(found.row_facts):
            labels.append(label)
    return labels


def mark_undirected(scores: Sequence[Score], undirected: Collection[str]) -> list[Score]:
    mark = {NO_DIRECTION: "better= is not given, and the column is not 0/1"}
    return [
        replace(score, details={**score.details, **mark}) if score.metric in undirected else score
        for score in scores
    ]


def require_directions(plan: Plan, undirected: Collection[str]) -> list[str]:
    """Refuses a gate, ranking or search that would have to guess. Returns a note about the
    metrics that are left out of a ranking or search which has others to go by."""
    for gate in plan.gates:
        if gate.needs_baseline and gate.metric in undirected:
            raise InputError(f"The gate {gate.text!r} {_needs_direction([gate.metric])}")
    asked = {"--rank": plan.settings.rank, "--find-slices": plan.searched}
    flags = [flag for flag, given in asked.items() if given]
    if not flags or not undirected:
        return []
    if len(undirected) == len(plan.metrics):
        raise InputError(f"{flags[0]} {_needs_direction(undirected)}")
    return [
        f"Left out of {' and '.join(flags)}, for want of better=higher or better=lower: "
        f"{', '.join(undirected)}."
    ]


def _needs_direction(labels: Collection[str]) -> str:
    return (
        f"needs to know whether more is better in {', '.join(labels)}, as it is for a rating and "
        "is not for a latency. Give the metric better=higher or better=lower."
    )
