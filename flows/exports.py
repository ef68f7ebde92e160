"""Where a result goes beside the store: the report, tables, JUnit XML and MLflow.

The targets are checked before the run. Afterwards the run is published already, so a report or a
server that fails costs only a warning. Each library is imported by the export that needs it.
"""

import json
import logging
import os
import re
import time
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from saiten.flows.report.formatting import printable
from saiten.flows.report.leaderboard import leaderboard
from saiten.flows.report.summary import PrintableResult
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor
from saiten.infra.hashing import digest
from saiten.infra.platforms import Extra
from saiten.infra.quoting import values_log
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import absolute
from saiten.tasks.result import Comparison, Result, Score, new_run_id
from saiten.tasks.settings.run import Settings, from_environment
from saiten.tasks.settings.sections import Exporting
from saiten.tasks.slices import name_slice
from saiten.tasks.store.runs import RunStore

log = logging.getLogger("saiten")


def check_exports(settings: Exporting, inputs: Collection[str]) -> None:
    """A long run must not end at a file that cannot be written, nor overwrite its own input."""
    if settings.mlflow and not _MLFLOW.installed():
        raise InputError(f"--mlflow needs the 'mlflow' extra. {_MLFLOW.remedy}")
    if settings.mlflow and not from_environment(settings.mlflow):
        raise InputError("--mlflow names a variable that is not set. Set it, or give the URI.")
    for target in filter(None, [*settings.table, settings.junit]):
        folder, name = _folder_and_name(target)
        url = folder.locate(name)
        if url in inputs or (folder.is_local and Path(url).is_dir()):
            kind = "an input of this run" if url in inputs else "a folder"
            raise InputError(f"{target} is {kind}. Export to another file.")
        folder.write(probe := f".{new_run_id()}", b"")
        folder.delete(probe)


# Files


def report(store: RunStore, run_id: str, executor: Executor) -> None:
    """Writes the run's HTML report. A worker does it, as the page reads the per-row scores."""
    try:
        [url] = executor.map("Reporting", partial(write_report, store), [run_id])
        log.info("Report: %s", url)
    except Exception as error:
        cause = printable(str(error))  # which may quote the rows
        values_log.warning("The report was not written (%s). `saiten report` tries again.", cause)


def write_report(store: RunStore, run_id: str, target: str | None = None) -> str:
    """Returns where the page is: by default, beside the run's results."""
    from saiten.flows.report.page import render

    return _write_text(target or store.report_url(run_id), render(store, run_id))


def export_files(settings: Settings, result: PrintableResult) -> None:
    """Writes the files of `--table` and `--junit`."""
    for target in settings.table:
        _write_text(target, leaderboard(result.overview, target.rpartition(".")[2].lower()))
    if settings.junit:
        write_junit(settings.junit, result, settings.name)


def write_junit(target: str, result: Result, name: str) -> None:
    _write_text(target, _as_junit(result, name))


def _write_text(target: str, text: str) -> str:
    """Returns the absolute location."""
    folder, name = _folder_and_name(target)
    folder.write(name, text.encode())
    return folder.locate(name)


def _folder_and_name(target: str) -> tuple[Folder, str]:
    folder, _, name = absolute(target).rpartition("/")
    return Folder(folder), name


def _as_junit(result: Result, name: str) -> str:
    """Each gate is a test case. One that passed untested is skipped, and a refusal is an error."""
    root = ElementTree.Element("testsuites")
    suite = ElementTree.SubElement(root, "testsuite", name=_xml_text(name), id=result.run_id)

    def add_case(title: str, child: str | None, message: str) -> None:
        names = {"classname": _xml_text(name), "name": _xml_text(title)}
        case = ElementTree.SubElement(suite, "testcase", names)
        attributes = {"message": _xml_text(message)} if child else {}
        ElementTree.SubElement(case, child or "system-out", attributes).text = _xml_text(message)

    for gate in result.verdict_list:
        who = ", ".join(filter(None, [gate.task, gate.system, name_slice(gate.slice)]))
        child = {"failed": "failure", "not tested": "skipped"}.get(gate.outcome)
        add_case(f"{gate.gate} [{who}]" if who else gate.gate, child, gate.reason)
    if result.refusal:
        add_case("comparison with the baseline", "error", result.refusal)
    if result.error:
        add_case("evaluation", "error", result.error)
    counted = {"tests": ".", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for element in (root, suite):
        element.attrib |= {k: str(len(suite.findall(f"*/{tag}"))) for k, tag in counted.items()}
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _xml_text(text: str) -> str:
    """XML cannot hold control characters or these two, even as references."""
    return re.sub("[\ufffe\uffff]", "\ufffd", printable(text))


# MLflow

_MLFLOW = Extra("mlflow", "mlflow")
_MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # its own would hold a finished run for four minutes
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
_KEY_LENGTH, _VALUE_LENGTH = 240, 6000
"""These keep a metric's name and a parameter's value within MLflow's limits."""
_ACCESS_DENIED = {"UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED", "PERMISSION_DENIED"}
"""MLflow's error codes for the statuses 401 and 403."""
_CHECK_CREDENTIALS = "Check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and its password."
_CHECK_SERVER = "Check that --mlflow is a running server's URL, or sqlite:///FILE."


class _ExperimentDeleted(Exception):
    """MLflow keeps a deleted experiment and its name, but takes no more runs into it."""


def log_to_mlflow(
    server: str, result: PrintableResult, manifest: Mapping[str, Any], store: RunStore | None
) -> str | None:
    """Logs the run in the experiment that has the evaluation's name.

    Returns a warning if that failed. It does not quote the error, which may hold a password.
    """
    from saiten.flows.report.page import render_page

    for name, value in _MLFLOW_DEFAULTS.items():
        os.environ.setdefault(name, value)
    try:
        page = render_page(result, manifest, store, quote_rows=False)
        _create_mlflow_run(from_environment(server), result, manifest, page)
    except _ExperimentDeleted as deleted:
        return f"The run was not logged to MLflow. {deleted}"
    except Exception as error:
        cause = getattr(error, "error_code", type(error).__name__)
        remedy = _CHECK_CREDENTIALS if cause in _ACCESS_DENIED else _CHECK_SERVER
        return f"The run was not logged to MLflow ({cause}). {remedy}"
    return None


def _create_mlflow_run(uri: str, result: Result, manifest: Mapping[str, Any], page: str) -> None:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

    client = MlflowClient(uri)
    experiment = _experiment_id(client, printable(manifest["name"]))
    tags = {f"saiten.{key}": _as_text(manifest[key]) for key in ("run_id", "date", "passed")}
    run = client.create_run(experiment, tags=tags, run_name=result.run_id).info.run_id
    settings = {
        key: value for key, value in manifest["settings"].items() if value not in (None, [])
    }
    now, status = int(time.time() * 1000), "FAILED"
    try:
        client.log_batch(
            run,
            metrics=[Metric(key, value, now, 0) for key, value in _mlflow_metrics(result)],
            params=[Param(key, _as_text(value)[:_VALUE_LENGTH]) for key, value in settings.items()],
        )
        client.log_dict(run, result.to_dict(), "result.json")
        client.log_text(run, page, "report.html")
        status = "FINISHED"
    finally:
        client.set_terminated(run, status)


def _experiment_id(client: Any, name: str) -> str:
    if (experiment := client.get_experiment_by_name(name)) is None:
        return client.create_experiment(name)
    if experiment.lifecycle_stage == "deleted":
        raise _ExperimentDeleted(
            f"Its experiment {name!r} is deleted. Give another --name, or bring it back: "
            f"mlflow experiments restore --experiment-id {experiment.experiment_id}"
        )
    return experiment.experiment_id


def _mlflow_metrics(result: Result) -> Iterator[tuple[str, float]]:
    """Each number's name is `SYSTEM/METRIC/COLUMN/VALUE`, with only the parts that it has."""
    digests: dict[str, str] = {}
    records: list[Score | Comparison] = [*result.score_list, *result.comparison_list]
    for record in records:
        values = (str(part) for pair in record.slice.items() for part in pair)
        parts = [*filter(None, [record.task, record.system]), record.metric, *values]
        key = "/".join(map(_mlflow_name, parts))[: _KEY_LENGTH - 20].rstrip("/")
        if digests.setdefault(key, exact := digest(parts)) != exact:  # two names became one
            key = f"{key}-{exact[:8]}"
        is_score = isinstance(record, Score)
        for field in ("value", "ci_low", "ci_high") if is_score else ("delta", "p_adjusted"):
            if (value := getattr(record, field)) is not None:
                yield key if field == "value" else f"{key}.{field}", value


def _mlflow_name(part: str) -> str:
    """MLflow takes only letters, digits and a few marks, and no name that looks like `..`.

    >>> _mlflow_name("ndcg@10"), _mlflow_name("chrf:word_order=2")
    ('ndcg_at_10', 'chrf_word_order_2')
    """
    return re.sub(r"[^\w .-]|^\.|^$", "_", part.replace("@", "_at_"))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
