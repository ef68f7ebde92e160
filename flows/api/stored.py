"""`saiten.load` and `saiten.history`: what earlier runs stored."""

from __future__ import annotations

import logging
import os
from collections.abc import Sequence

import polars as pl

from saiten.flows.report.summary import PrintableResult
from saiten.infra.errors import InputError
from saiten.tasks.result import Result
from saiten.tasks.store.runs import RunStore, latest_runs

log = logging.getLogger("saiten")


def load(out: str | os.PathLike[str], run: str = "last", name: str | None = None) -> Result:
    """The result of the run with that id, or of the newest (of that name), passed or not."""
    store = RunStore.at(os.fspath(out))
    run_id = store.choose(None if run == "last" else run, name)
    manifest = store.manifest(run_id)
    percent = manifest["settings"].get("percent", False)
    return PrintableResult.of_manifest(store.result(run_id), manifest, percent)


def history(
    out: str | os.PathLike[str],
    name: str | None = None,
    *,
    metrics: str | Sequence[str] = (),
    slices: bool = False,
    all_runs: bool = False,
) -> pl.DataFrame:
    """Scores by date. A date that was run again counts by its latest run, unless `all_runs`."""
    store = RunStore.at(os.fspath(out))
    scores = store.history(name, slices=slices, warn=log.warning)
    if scores.is_empty():
        raise store.no_such_run(None, name)
    known = scores["metric"].unique(maintain_order=True).to_list()
    wanted = [metrics] if isinstance(metrics, str) else list(metrics)
    if unknown := [metric for metric in wanted if metric not in known]:
        raise InputError(f"No run has {unknown[0]!r}. Their metrics are {', '.join(known)}.")
    shown = scores if all_runs else latest_runs(scores)
    if replaced := scores["run_id"].n_unique() - shown["run_id"].n_unique():
        log.info(
            "Runs left out, as their dates were run again: %s. --all-runs shows them.", replaced
        )
    return shown.filter(pl.col("metric").is_in(wanted or known))
