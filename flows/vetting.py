"""What is asked of a cluster that somebody else has started, and sent to it, before any work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NoReturn

from saiten.flows.pipeline import Run
from saiten.infra.briefing import (
    MARKER,
    Briefing,
    send_checksums,
    send_files,
    unseen,
)
from saiten.infra.cluster import Cluster, SchedulerStore
from saiten.infra.dask import DaskExecutor
from saiten.infra.errors import InputError, RunError
from saiten.infra.executor import Store
from saiten.infra.own_modules import send_modules
from saiten.infra.platforms import version
from saiten.infra.storage import files
from saiten.infra.storage.files import File, Folder
from saiten.infra.storage.filesystems import is_local
from saiten.infra.threads import InProcessExecutor, usable_cores
from saiten.infra.workers import other_version
from saiten.tasks.aggregate.measure import check_devices
from saiten.tasks.plan.plan import Plan, extras

SMALL_INPUT_BYTES = 64 << 20
"""Input up to this size, and what tasks make of it, may pass through the scheduler's memory."""
_BACKLOG = 64
"""Tasks that may wait on the cluster, so that an adaptive one sees a reason to grow."""
_FILES_ASKED_ABOUT = 64


@contextmanager
def vetted_executor(
    cluster: Cluster, run: Run, scratch: Folder, cache: Folder | None, named: Sequence[Folder]
) -> Iterator[DaskExecutor]:
    """`named` are the scratch folders under `--out` and `--scratch`, which workers must see."""
    mailbox = SchedulerStore(cluster.client.id, run.run_id, cluster.client)
    executor = DaskExecutor(cluster, scratch, cache, _BACKLOG)
    check_devices(run.plan, executor)
    _check_installs(cluster, run.plan)
    for folder in named:
        if blind := _blind_to(folder, cluster):
            raise unseen(folder, f"The worker at {blind[0]}")
    if not named and _blind_to(scratch, cluster):
        executor.driver = InProcessExecutor(scratch, threads=usable_cores())
        is_small = run.dataset.rows.estimated_bytes(run.plan.request().wanted) <= SMALL_INPUT_BYTES
        executor.scratch = mailbox if is_small else _NoScratch()
    shared = named or [scratch] * (executor.scratch is scratch)
    with mailbox:
        executor.briefing = Briefing(
            mailbox,
            tuple(folder for folder in shared if folder.is_local),
            send_modules(run.plan.plugins(), mailbox),
            _send_input([f for f in run.dataset.files if is_local(f.url)], cluster, mailbox),
        )
        yield executor


def _check_installs(cluster: Cluster, plan: Plan) -> None:
    """Every member must have this version of Saiten, and the extras of the tasks it may get."""
    wanted = [
        (label, extra, metric.statistic().placement().gpu != "no")
        for label, metric in plan.metrics.items()
        for extra in extras(metric.statistic())
    ]
    probe = _probe([extra.module for _, extra, _ in wanted])
    answers, pool = cluster.ask_workers(probe), cluster.pool()
    versions = {"The scheduler": cluster.ask_scheduler(probe)[0]}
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


def _probe(modules: list[str]) -> Callable[[], tuple[str | None, list[str]]]:
    # A nested function is pickled by value, so it also runs where Saiten is not installed.
    def probe() -> tuple[str | None, list[str]]:
        from importlib import metadata, util

        saiten = next(iter(metadata.distributions(name="saiten")), None)
        absent = [module for module in modules if util.find_spec(module) is None]
        return saiten.version if saiten else None, absent

    return probe


def _blind_to(folder: Folder, cluster: Cluster) -> list[str]:
    """The workers that do not find the file that the driver has written there."""
    answers = cluster.ask_workers(partial(folder.exists, MARKER))
    return [address for address, sees in answers.items() if not sees]


def _send_input(inputs: Sequence[File], cluster: Cluster, mailbox: Store) -> bool:
    """Whether the workers need stand-ins for these files of the driver's. If so, sends them."""
    sample = inputs[:: 1 + len(inputs) // _FILES_ASKED_ABOUT]
    urls = [file.url for file in sample]
    answers = cluster.ask_workers(partial(files.sizes_and_versions, urls)) if urls else {}
    ours = [(file.size, file.version) for file in sample]
    if all(list(theirs) == ours for theirs in answers.values()):
        return False
    if sum(file.size for file in inputs) <= SMALL_INPUT_BYTES:
        send_files(inputs, mailbox)
        return True
    for address, theirs in answers.items():
        for file, (size, _) in zip(sample, theirs, strict=True):
            if size != file.size:
                raise InputError(
                    f"The worker at {address} has no copy of {file.url}, and input is sent to "
                    f"workers only up to {SMALL_INPUT_BYTES >> 20} MiB. Keep it at an s3:// URL, "
                    "or in a folder that they all have."
                )
    send_checksums(inputs, mailbox)
    return True


class _NoScratch:
    """The scratch store of a large run whose workers share no folder. Many runs never use it."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "This run passes data between workers, and they share no folder with this machine. "
            f"For input of over {SMALL_INPUT_BYTES >> 20} MiB once it is decoded, give --out or "
            "--scratch: an s3:// URL, or a folder that they all have."
        )

    write = read = delete = _refuse
