"""Runs the corpus passes that the statistics ask for."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from saiten.metrics.contract.batch import Batch
from saiten.metrics.contract.cluster import Cluster, Job, Partition
from saiten.metrics.contract.survey import Survey
from saiten.metrics.engine.census import Census, Part, take_census
from saiten.metrics.engine.checkpoints import digest
from saiten.metrics.engine.duplicates import require_unique_ids
from saiten.metrics.engine.layout import Layout
from saiten.metrics.engine.plan import Plan
from saiten.metrics.engine.sheet import Sheet

Piece = TypeVar("Piece")


@dataclass(frozen=True)
class Surveyed:
    census: Census
    findings: Mapping[Survey[Any], Any]
    fingerprints: Mapping[Survey[Any], str]


def survey(plan: Plan, partitions: Sequence[Partition], cluster: Cluster) -> Surveyed:
    census = take_census(plan.layout, partitions, cluster)
    if plan.settings.baseline is not None:
        require_unique_ids(plan.layout, census, cluster)
    findings, fingerprints = {}, {}
    for step in dict.fromkeys(s for statistic in plan.statistics for s in statistic.surveys()):
        findings[step] = step.run(_Corpus(step, plan.layout, census, cluster))
        fingerprint = step.fingerprint(findings[step]) or [part.key for part in partitions]
        columns = [plan.layout.inputs[name] for name in step.inputs()]
        fingerprints[step] = digest(step.identity(), columns, fingerprint)
    return Surveyed(census, findings, fingerprints)


@dataclass(frozen=True)
class _Corpus:
    survey: Survey[Any]
    layout: Layout
    census: Census
    cluster: Cluster

    def reduce(
        self, collect: Callable[[Batch], Piece], merge: Callable[[list[Piece]], Piece]
    ) -> Piece | None:
        task = partial(_collect, self.survey, self.layout, collect)
        job = Job(
            "Surveying", task, self.census.parts, partial(_merge, merge), self.survey.placement()
        )
        return self.cluster.run(job)[0]


def _collect(
    step: Survey[Any], layout: Layout, collect: Callable[[Batch], Piece], part: Part
) -> Piece | None:
    columns = [column for name in step.inputs() for column in layout.inputs[name]]
    ungrouped = replace(layout, slicings=(), bucketed=False)
    batch = Sheet(part, ungrouped, columns).select(step).batch
    return collect(batch) if len(batch) else None


def _merge(merge: Callable[[list[Piece]], Piece], pieces: list[Piece | None]) -> Piece | None:
    present = [piece for piece in pieces if piece is not None]
    return merge(present) if present else None
