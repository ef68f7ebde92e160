"""Decides where a run's tasks go, and gives them somewhere to write."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from saiten.infra.errors import InfraError
from saiten.infra.filesystems import absolute
from saiten.infra.folder import Folder
from saiten.metrics.contract.cluster import Cluster, Progress
from saiten.metrics.devices import visible_gpus
from saiten.metrics.engine.in_process import InProcess
from saiten.metrics.engine.measure import check_devices
from saiten.metrics.engine.plan import Plan
from saiten.metrics.errors import InputError, RunError
from saiten.tasks.planning import Run

log = logging.getLogger("saiten")
_MARKER = "started"


@contextmanager
def cluster_for(run: Run, progress: Progress) -> Iterator[Cluster]:
    """The named scheduler; else a local cluster; else, for little work, this process."""
    settings = run.settings
    with ExitStack() as stack:
        scratch = stack.enter_context(_scratch(run))
        cache = run.results.cache(run.run_id) if run.results and settings.cache else None
        if not (settings.scheduler or settings.workers) and run.dataset.is_light(run.plan):
            yield InProcess(scratch, cache, progress)
            return
        from saiten.infra.clusters import existing_cluster, local_cluster
        from saiten.tasks import readiness
        from saiten.tasks.fan_out import DaskCluster

        if settings.scheduler is None:
            workers = _local_workers(run.plan, settings.workers)
            client = stack.enter_context(local_cluster(workers, preload="saiten.tasks.preload"))
            yield DaskCluster(client, scratch, cache, progress)
            return
        client = stack.enter_context(existing_cluster(settings.scheduler))
        cluster = DaskCluster(client, scratch, cache, progress)
        check_devices(run.plan, cluster)
        readiness.check_installs(client, run.plan)
        for folder in {scratch, run.results.scratch(run.run_id) if run.results else scratch}:
            if readiness.workers_see(client, folder, _MARKER):
                continue
            if settings.out or settings.scratch:
                raise InputError(
                    f"Some workers cannot see {folder.url}. --out and --scratch must be s3:// "
                    "URLs on the workers' endpoint, or folders that they all share."
                )
            cluster = replace(cluster, scratch=readiness.NoScratch())
        yield cluster


def _local_workers(plan: Plan, count: int | None) -> list[str | None]:
    from saiten.infra.workers import usable_cores

    wanted = any(statistic.placement().gpu != "no" for statistic in plan.statistics)
    return [*[None] * (count or usable_cores()), *(visible_gpus() if wanted else [])]


@contextmanager
def _scratch(run: Run) -> Iterator[Folder]:
    """Writing the marker also shows, before any work, that the output can be written."""
    settings = run.settings
    with ExitStack() as stack:
        under_out = run.results and stack.enter_context(_temporary(run.results.scratch(run.run_id)))
        if settings.scratch:
            yield stack.enter_context(_temporary(Folder(absolute(settings.scratch)) / run.run_id))
        elif under_out and (under_out.is_local or settings.scheduler):
            yield under_out
        else:
            yield stack.enter_context(_temporary(Folder(tempfile.mkdtemp(prefix="saiten-"))))


@contextmanager
def _temporary(folder: Folder) -> Iterator[Folder]:
    folder.write(_MARKER, b"")
    try:
        yield folder
    except FileNotFoundError as error:
        if folder.exists(_MARKER):
            raise
        raise RunError(f"{folder.url} was removed during the run. Run again.") from error
    finally:
        try:
            folder.delete("")
        except InfraError as error:
            log.warning("Temporary files are left. %s", error)
