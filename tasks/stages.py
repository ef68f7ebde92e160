"""The stages after planning. Each takes the run and what the stage before it gave."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from saiten.metrics.contract.cluster import Cluster, Partition
from saiten.metrics.engine import measure as measuring
from saiten.metrics.engine import surveys
from saiten.metrics.engine.measure import Measurements
from saiten.metrics.engine.plan import make_plan
from saiten.metrics.engine.surveys import Surveyed
from saiten.metrics.inference.comparisons import require_system
from saiten.metrics.inference.conclude import conclude
from saiten.metrics.result import Result
from saiten.tasks import webhook
from saiten.tasks.planning import Run
from saiten.tasks.reading import dataset
from saiten.tasks.results import publishing

log = logging.getLogger("saiten")


def split(run: Run, cluster: Cluster) -> tuple[Run, Sequence[Partition]]:
    """The run is planned again, because a column's type may have widened far into a file."""
    parts = dataset.split(run.dataset, run.plan, cluster)
    plan = make_plan(run.plan.settings, parts.schema, run.dataset.name, stored=bool(run.results))
    return replace(run, plan=plan, warnings=(*parts.warnings, *run.warnings)), parts.partitions


def survey(run: Run, partitions: Sequence[Partition], cluster: Cluster) -> Surveyed:
    surveyed = surveys.survey(run.plan, partitions, cluster)
    if isinstance(run.baseline, str):
        require_system(run.baseline, list(surveyed.census.rows))
    return surveyed


def measure(run: Run, surveyed: Surveyed, cluster: Cluster) -> Measurements:
    measured = measuring.measure(run.plan, surveyed, cluster)
    late = dataset.look_again(run.dataset, run.settings)
    if reused := measured.work["reused"]:
        total = reused + measured.work["computed"]
        log.info("Reused %s of %s partial statistics from checkpoints.", reused, total)
    return replace(measured, warnings=[*measured.warnings, *late])


def score(run: Run, measured: Measurements) -> Result:
    result = conclude(run.run_id, run.plan, measured, run.baseline)
    return replace(result, warnings=[*run.warnings, *result.warnings])


def publish(run: Run, measured: Measurements, result: Result, cluster: Cluster) -> None:
    if run.results:
        publishing.publish(run.results, run, measured, result, cluster)
        log.info("Published run %s under %s.", run.run_id, run.results.root.url)


def notify(run: Run, result: Result) -> None:
    if run.settings.webhook:
        webhook.notify(run.settings.webhook, run.settings, result)
