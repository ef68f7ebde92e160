"""Checks, before any work, that an existing cluster can do it."""

from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

from distributed import Client

from saiten.infra.errors import InputError, RunError, SaitenError
from saiten.infra.executors import remote
from saiten.infra.executors.clusters import WorkerPool, asking_scheduler
from saiten.infra.storage.folder import Folder
from saiten.tasks.plan.plan import Plan, extras


@asking_scheduler()
def check_installs(client: Client, plan: Plan) -> None:
    """Every member must have this version of Saiten, and the extras of the tasks it may get."""
    wanted = [
        (label, extra, metric.statistic().placement().gpu != "no")
        for label, metric in plan.metrics.items()
        for extra in extras(metric.statistic())
    ]
    probe = _probe([extra.module for _, extra, _ in wanted])
    answers, pool = _ask_workers(client, probe), WorkerPool.of(client)
    members = {f"The worker at {address}": found for address, (found, _) in answers.items()}
    for who, found in {"The scheduler": client.run_on_scheduler(probe)[0], **members}.items():
        if found != remote.version():
            raise RunError(remote.other_version(who, found, remote.version()))
    for label, extra, likes_gpu in wanted:
        for address, (_, absent) in answers.items():
            if extra.module in absent and not (likes_gpu and pool.gpu and address not in pool.gpu):
                raise RunError(
                    f"{label} needs the {extra.name!r} extra, which the worker at {address} "
                    f"lacks. {extra.remedy}"
                )


@asking_scheduler()
def workers_see(client: Client, folder: Folder, name: str) -> bool:
    """Whether every worker finds a file that the driver has written."""
    return all(_ask_workers(client, partial(folder.exists, name)).values())


class NoScratch:
    """The scratch store of workers that share no folder. Many runs never use it."""

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise InputError(
            "This run passes data between workers, and they share no folder with this machine. "
            "Give --out or --scratch: an s3:// URL, or a folder that they all have."
        )

    write = read = delete = _refuse


def _ask_workers(client: Client, question: Callable[[], Any]) -> dict[str, Any]:
    """Each worker's answer, by its address. One that dies meanwhile is left out."""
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

        found = next(iter(metadata.distributions(name="saiten")), None)
        absent = [module for module in modules if util.find_spec(module) is None]
        return found.version if found else None, absent

    return probe
