"""Puts a run's HTML report beside its results, or wherever it is asked for."""

import logging
from functools import partial

from saiten.flows.report.printable import printable
from saiten.infra.executor import Executor
from saiten.infra.quoting import values_log
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import absolute
from saiten.tasks.store.runs import RUNS, RunStore

log = logging.getLogger("saiten")


def report(store: RunStore, run_id: str, executor: Executor) -> None:
    """On a worker, as it reads the per-row scores. The run is published whatever happens here."""
    try:
        [url] = executor.map("Reporting", partial(write_report, store), [run_id])
        log.info("Report: %s", url)
    except Exception as error:
        cause = printable(str(error))  # which may quote the rows
        values_log.warning("The report was not written (%s). `saiten report` tries again.", cause)


def write_report(store: RunStore, run_id: str, target: str | None = None) -> str:
    """Returns where the page is."""
    from saiten.flows.report.page import render

    beside = store.root.locate(f"{RUNS}/{run_id}/report.html")
    return write_text(target or beside, render(store, run_id))


def write_text(target: str, text: str) -> str:
    """Returns the absolute location."""
    folder, name = folder_and_name(target)
    folder.write(name, text.encode())
    return folder.locate(name)


def folder_and_name(target: str) -> tuple[Folder, str]:
    folder, _, name = absolute(target).rpartition("/")
    return Folder(folder), name
