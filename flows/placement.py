"""Decides where a run's tasks go, checks that they can run there, and gives them scratch space."""

import logging
import signal
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from saiten.flows.pipeline import Run
from saiten.infra.errors import InputError, RunError, SaitenError
from saiten.infra.executor import Executor
from saiten.infra.gpus import usable_gpus, visible_gpus
from saiten.infra.platforms import version
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import absolute
from saiten.infra.threads import InProcessExecutor, usable_cores
from saiten.tasks.aggregate.measure import check_devices
from saiten.tasks.plan.plan import Plan, extras
from saiten.tasks.read.stage import is_light
from saiten.tasks.settings.sections import Executing

if TYPE_CHECKING:  # a run on threads must not wait for Dask to load
    from distributed import Client

log = logging.getLogger("saiten")
_MARKER = "started"
"""A file in each scratch folder, by which a worker shows that it can see the folder."""
_BACKLOG = 64
"""Tasks that may wait on an existing cluster, so that an adaptive one sees a reason to grow."""


@contextmanager
def executor_for(run: Run, settings: Executing) -> Iterator[Executor]:
    """The named scheduler; else local processes, if asked for or needed; else this process."""
    # Polars's own signal handler would restart a wait that Ctrl-C should end.
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)
    store = run.destination.store if run.destination else None
    under_out = store.scratch(run.run_id) if store else None
    with ExitStack() as stack:
        scratch = stack.enter_context(_scratch(run.run_id, under_out, settings))
        cache = store.cache(run.run_id) if store and settings.cache else None
        if settings.scheduler is None and not (workers := _local_workers(run, settings.workers)):
            yield InProcessExecutor(scratch, cache, _threads_for(run.plan))
            return
        from saiten.infra.dask import DaskExecutor, existing_cluster, local_cluster

        if settings.scheduler is None:
            client = stack.enter_context(local_cluster(workers, preload="saiten.flows.preload"))
            yield DaskExecutor(client, scratch, cache)
            return
        given = getattr(settings.scheduler, "client", None)
        client = stack.enter_context(existing_cluster(settings.scheduler, given))
        executor = DaskExecutor(client, scratch, cache, _BACKLOG)
        check_devices(run.plan, executor)
        _check_installs(client, run.plan)
        for folder in {scratch, under_out or scratch}:
            if workers_see(client, folder, _MARKER):
                continue
            if store or settings.scratch:
                raise InputError(
                    f"Some workers cannot see {folder.url}. --out and --scratch must be URLs "
                    "that they can reach, or folders that they all share."
                )
            driver = InProcessExecutor(scratch, threads=usable_cores())
            executor = replace(executor, scratch=_NoScratch(), driver=driver)
        yield executor


@contextmanager
def executor_in_memory(run: Run) -> Iterator[Executor]:
    """This process, whatever the metrics are, with its scratch files in memory."""
    yield InProcessExecutor(threads=_threads_for(run.plan))


def check_this_machine(plan: Plan) -> None:
    """Refuses a plan that needs an install or a GPU that is not here."""
    plan.require_extras()
    check_devices(plan, InProcessExecutor())


def _threads_for(plan: Plan) -> int:
    """How many of the plan's tasks this process may run at once."""
    return 1 if _needs_processes(plan) else usable_cores()


def _needs_processes(plan: Plan) -> bool:
    """A plugin may not be thread-safe. Optional libraries and slow rows hold the GIL."""
    authors = [*plan.metrics.values(), *(statistic.author() for statistic in plan.statistics)]
    parallel = [statistic for statistic in plan.statistics if not statistic.placement().serial]
    slow = any(statistic.partition_rows or extras(statistic) for statistic in parallel)
    return slow or not all(map(_is_built_in, authors))


def _is_built_in(author: object) -> bool:
    return type(author).__module__.startswith("saiten.")


def _local_workers(run: Run, asked: int | None) -> list[str | None]:
    """Each worker process's GPU, or None for a CPU worker. No workers if this process will do."""
    on_gpu = [s.author() for s in run.plan.statistics if s.placement().gpu != "no"]
    gpus = visible_gpus() if on_gpu else []
    heavy = _needs_processes(run.plan) and not is_light(run.dataset, run.plan.request())
    if not (asked or heavy or len(gpus) > 1):
        return []
    if gpus and any(map(_is_built_in, on_gpu)):  # a plugin need not use torch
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


# What is asked of a cluster that somebody else has started, before any work


def _check_installs(client: "Client", plan: Plan) -> None:
    """Every member must have this version of Saiten, and the extras of the tasks it may get."""
    from saiten.infra.dask import WorkerPool, asking_scheduler
    from saiten.infra.workers import other_version

    wanted = [
        (label, extra, metric.statistic().placement().gpu != "no")
        for label, metric in plan.metrics.items()
        for extra in extras(metric.statistic())
    ]
    probe = _probe([extra.module for _, extra, _ in wanted])
    answers = _ask_workers(client, probe)
    with asking_scheduler():
        pool, versions = WorkerPool.of(client), {"The scheduler": client.run_on_scheduler(probe)[0]}
    versions |= {f"The worker at {address}": answer[0] for address, answer in answers.items()}
    for who, installed in versions.items():
        if installed != version():
            raise RunError(other_version(who, installed, version()))
    for label, extra, likes_gpu in wanted:
        for address, (_, absent) in answers.items():
            if extra.module in absent and not (likes_gpu and pool.gpu and address not in pool.gpu):
                raise RunError(
                    f"{label} needs the {extra.name!r} extra, which the worker at {address} "
                    f"lacks. {extra.remedy}"
                )


def workers_see(client: "Client", folder: Folder, name: str) -> bool:
    """Whether every worker finds a file that the driver has written."""
    return all(_ask_workers(client, partial(folder.exists, name)).values())


class _NoScratch:
    """The scratch store of workers that share no folder. Many runs never use it."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "This run passes data between workers, and they share no folder with this machine. "
            "Give --out or --scratch: an s3:// URL, or a folder that they all have."
        )

    write = read = delete = _refuse


def _ask_workers(client: "Client", question: Callable[[], Any]) -> dict[str, Any]:
    """Each worker's answer, by its address. One that dies meanwhile is left out."""
    from saiten.infra.dask import asking_scheduler

    with asking_scheduler():
        answers = client.run(question, on_error="return")
    for address, answer in answers.items():
        if isinstance(answer, SaitenError):
            raise type(answer)(f"On the worker at {address}: {answer.message}")
        if isinstance(answer, Exception) and not isinstance(answer, OSError):
            raise answer
    return {key: answer for key, answer in answers.items() if not isinstance(answer, OSError)}


def _probe(modules: list[str]) -> Callable[[], tuple[str | None, list[str]]]:
    # A nested function is pickled by value, so it also runs where Saiten is not installed.
    def probe() -> tuple[str | None, list[str]]:
        from importlib import metadata, util

        saiten = next(iter(metadata.distributions(name="saiten")), None)
        absent = [module for module in modules if util.find_spec(module) is None]
        return saiten.version if saiten else None, absent

    return probe
