"""Decides where a run's tasks go, checks that they can run there, and gives them scratch space."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from saiten.flows.pipeline import Run
from saiten.infra.briefing import MARKER
from saiten.infra.errors import RunError, SaitenError
from saiten.infra.executor import Executor
from saiten.infra.gpus import usable_gpus, visible_gpus
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import absolute, is_local
from saiten.infra.threads import InProcessExecutor, usable_cores
from saiten.metrics.structured.timed import TimedStatistic
from saiten.tasks.aggregate.measure import check_devices
from saiten.tasks.plan.plan import Plan, extras
from saiten.tasks.read.stage import is_light
from saiten.tasks.settings.sections import Executing

log = logging.getLogger("saiten")
_SMALL_FRAME_BYTES = 16 << 20


@contextmanager
def executor_for(run: Run, settings: Executing) -> Iterator[Executor]:
    """The named scheduler; else local processes, if asked for or needed; else this process."""
    # Polars's own signal handler would restart a wait that Ctrl-C should end.
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)
    store = run.destination.store if run.destination else None
    under_out = store.scratch(run.run_id) if store else None
    workers = [] if settings.scheduler else _local_workers(run, settings.workers)
    if not (store or settings.scratch or settings.scheduler or workers) and _is_small_frame(run):
        yield InProcessExecutor(threads=_threads_for(run))
        return
    with ExitStack() as stack:
        scratch = stack.enter_context(_scratch(run.run_id, under_out, settings))
        cache = store.cache(run.run_id) if store and settings.cache else None
        if not (settings.scheduler or workers):
            yield InProcessExecutor(scratch, cache, _threads_for(run))
            return
        # A run on threads must not wait for Dask to load.
        from saiten.flows.vetting import vetted_executor
        from saiten.infra.cluster import existing_cluster, local_cluster
        from saiten.infra.dask import DaskExecutor

        if settings.scheduler is None:
            cluster = stack.enter_context(local_cluster(workers, preload="saiten.flows.preload"))
            yield DaskExecutor(cluster, scratch, cache)
            return
        given = getattr(settings.scheduler, "client", None)
        cluster = stack.enter_context(existing_cluster(settings.scheduler, given))
        named = [*filter(None, {scratch if settings.scratch else None, under_out})]
        yield stack.enter_context(vetted_executor(cluster, run, scratch, cache, named))


@contextmanager
def executor_in_memory(run: Run) -> Iterator[Executor]:
    """This process, whatever the metrics are, with its scratch files in memory."""
    yield InProcessExecutor(threads=_threads_for(run))


def check_this_machine(plan: Plan) -> None:
    """Refuses a plan that needs an install or a GPU that is not here."""
    plan.require_extras()
    check_devices(plan, InProcessExecutor())


def _is_small_frame(run: Run) -> bool:
    """Its scratch files fit in memory, and a folder for them would take a fifth of the run."""
    rows, wanted = run.dataset.rows, run.plan.request().wanted
    return not run.dataset.listings and rows.estimated_bytes(wanted) <= _SMALL_FRAME_BYTES


def _threads_for(run: Run) -> int:
    """How many tasks this process may run at once. Those that read from a store mostly wait."""
    if _needs_processes(run.plan):
        return 1
    waits = not all(is_local(member.source.file.url) for member in run.dataset.sides[0].members)
    return usable_cores() * (2 if waits else 1)


def _needs_processes(plan: Plan) -> bool:
    """A plugin may not be thread-safe. Optional libraries and slow rows hold the GIL, unless they
    run in a child process, as those of a timed statistic do."""
    parallel = [statistic for statistic in plan.statistics if not statistic.placement().serial]
    in_process = [statistic for statistic in parallel if not isinstance(statistic, TimedStatistic)]
    slow = any(statistic.partition_rows or extras(statistic) for statistic in in_process)
    return slow or bool(plan.plugins())


def _local_workers(run: Run, asked: int | None) -> list[str | None]:
    """Each worker process's GPU, or None for a CPU worker. No workers if this process will do."""
    on_gpu = [s.author() for s in run.plan.statistics if s.placement().gpu != "no"]
    gpus = visible_gpus() if on_gpu else []
    heavy = _needs_processes(run.plan) and not is_light(run.dataset, run.plan.request())
    if not (asked or heavy or len(gpus) > 1):
        return []
    uses_torch = any(author not in run.plan.plugins() for author in on_gpu)  # a plugin need not
    if gpus and uses_torch:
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
    folder.write(MARKER, b"")
    try:
        yield folder
    except FileNotFoundError as error:
        if folder.exists(MARKER):
            raise
        raise RunError(f"{folder.url} was removed during the run. Run again.") from error
    finally:
        try:
            folder.delete("")
        except SaitenError as error:
            log.warning("Temporary files are left. %s", error)
