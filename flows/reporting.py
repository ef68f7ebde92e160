"""Puts a run's HTML report beside its results, or wherever it is asked for."""

import logging
from functools import partial

from saiten.infra.filesystems import absolute
from saiten.infra.folder import Folder
from saiten.metrics.contract.cluster import Cluster
from saiten.tasks.planning import Run
from saiten.tasks.results.store import RUNS, Results

log = logging.getLogger("saiten")


def report(run: Run, cluster: Cluster) -> None:
    """On a worker, as it reads the per-row scores. The run is published whatever happens here."""
    if run.results:
        try:
            [url] = cluster.map("Reporting", partial(write_report, run.results), [run.run_id])
            log.info("Report: %s", url)
        except Exception as error:
            log.warning("The report was not written (%s). `saiten report` tries again.", error)


def write_report(results: Results, run_id: str, target: str | None = None) -> str:
    """Returns where the page is."""
    from saiten.flows.report.page import render

    url = absolute(target) if target else results.root.locate(f"{RUNS}/{run_id}/report.html")
    folder, _, name = url.rpartition("/")
    Folder(folder).write(name, render(results, run_id).encode())
    return url
