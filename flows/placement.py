"""Decides where a run's tasks go, and gives them somewhere to write."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from saiten.flows.planning import Run
from saiten.flows.startup import is_built_in
from saiten.infra.errors import InputError, RunError, SaitenError
from saiten.infra.executor import Executor
from saiten.infra.executors.in_process import InProcessExecutor
from saiten.infra.gpus import usable_gpus, visible_gpus
from saiten.infra.storage.filesystems import absolute
from saiten.infra.storage.folder import Folder
from saiten.infra.threads import usable_cores
from saiten.tasks.aggregate.measure import check_devices
from saiten.tasks.plan.plan import Plan, extras
from saiten.tasks.settings.executing import Executing

log = logging.getLogger("saiten")
_MARKER = "started"
_BACKLOG = 64


@contextmanager
def executor_for(run: Run, settings: Executing) -> Iterator[Executor]:
    """The named scheduler; else local processes, if asked for or needed; else this process."""
    if hasattr(
        signal, "siginterrupt"
    ):  # Polars's own handler restarts a wait that Ctrl-C should end
        signal.siginterrupt(signal.SIGINT, True)
    store = run.destination.store if run.destination else None
    under_out = store.scratch(run.run_id) if store else None
    with ExitStack() as stack:
        scratch = stack.enter_context(_scratch(run.run_id, under_out, settings))
        cache = store.cache(run.run_id) if store and settings.cache else None
        if settings.scheduler is None and not (workers := _local_workers(run, settings.workers)):
            yield InProcessExecutor(scratch, cache, threads_for(run.plan))
            return
        from saiten.flows import readiness
        from saiten.infra.executors.clusters import existing_cluster, local_cluster
        from saiten.infra.executors.dask_executor import DaskExecutor

        if settings.scheduler is None:
            client = stack.enter_context(local_cluster(workers, preload="saiten.flows.preload"))
            yield DaskExecutor(client, scratch, cache)
            return
        given = getattr(settings.scheduler, "client", None)
        client = stack.enter_context(existing_cluster(settings.scheduler, given))
        executor = DaskExecutor(client, scratch, cache, _BACKLOG)
        check_devices(run.plan, executor)
        readiness.check_installs(client, run.plan)
        for folder in {scratch, under_out or scratch}:
            if readiness.workers_see(client, folder, _MARKER):
                continue
            if store or settings.scratch:
                raise InputError(
                    f"Some workers cannot see {folder.url}. --out and --scratch must be URLs "
                    "that they can reach, or folders that they all share."
                )
            driver = InProcessExecutor(scratch, threads=usable_cores())
            executor = replace(executor, scratch=readiness.NoScratch(), driver=driver)
        yield executor


def threads_for(plan: Plan) -> int:
    """How many of the plan's tasks this process may run at once."""
    return 1 if _needs_processes(plan) else usable_cores()


def _needs_processes(plan: Plan) -> bool:
    """A plugin may not be thread-safe. Optional libraries and slow rows hold the GIL."""
    authors = [*plan.metrics.values(), *(statistic.author() for statistic in plan.statistics)]
    parallel = [statistic for statistic in plan.statistics if not statistic.placement().serial]
    slow = any(statistic.partition_rows or extras(statistic) for statistic in parallel)
    return slow or not all(map(is_built_in, authors))


def _local_workers(run: Run, asked: int | None) -> list[str | None]:
    """Each worker process's GPU, or None for a CPU worker. No workers if this process will do."""
    on_gpu = [s.author() for s in run.plan.statistics if s.placement().gpu != "no"]
    gpus = visible_gpus() if on_gpu else []
    heavy = _needs_processes(run.plan) and not run.dataset.is_light(run.plan)
    if not (asked or heavy or len(gpus) > 1):
        return []
    if gpus and any(map(is_built_in, on_gpu)):  # a plugin need not use torch
        gpus = usable_gpus()
    cores = asked or (usable_cores() if heavy else 1 if gpus else 0)
    return [*[None] * cores, *gpus]


@contextmanager
def _scratch(run_id: str, under_out: Folder | None, settings: Executing) -> Iterator[Folder]:
    """Writing the marker also shows, before any work, that the output can be written."""
    with ExitStack() as stack:
        if under_out:
            stack.enter_context(_temporary(under_out))
        if settings.scratch:
            yield stack.enter_context(_temporary(Folder(absolute(settings.scratch)) / run_id))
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
        except SaitenError as error:
            log.warning("Temporary files are left. %s", error)
