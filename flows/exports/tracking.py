"""Logs a run to MLflow, in the experiment that has the evaluation's name."""

import json
import os
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from saiten.flows.report.page import render_page
from saiten.flows.report.printable import printable
from saiten.flows.report.printable_result import PrintableResult
from saiten.infra.hashing import digest
from saiten.tasks.result import Comparison, Result, Score
from saiten.tasks.store.runs import RunStore

# MLflow's own retries would hold a finished run for four minutes.
_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}
_KEY_LENGTH, _VALUE_LENGTH = 240, 6000
_TURNED_AWAY = {"UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED", "PERMISSION_DENIED"}
"""MLflow's error codes for the statuses 401 and 403."""
_CHECK_CREDENTIALS = "Check MLFLOW_TRACKING_TOKEN, or MLFLOW_TRACKING_USERNAME and its password."
_CHECK_SERVER = "Check that --mlflow is a running server's URL, or sqlite:///FILE."


class _Deleted(Exception):
    """MLflow keeps a deleted experiment and its name, but takes no more runs into it."""


def log_to_mlflow(
    uri: str, result: PrintableResult, manifest: Mapping[str, Any], store: RunStore | None
) -> str | None:
    """A warning if that failed. It does not quote the error, which may hold the URI's password."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    try:
        _log(uri, result, manifest, render_page(result, manifest, store, quote_rows=False))
    except _Deleted as deleted:
        return f"The run was not logged to MLflow. {deleted}"
    except Exception as error:
        cause = getattr(error, "error_code", type(error).__name__)
        remedy = _CHECK_CREDENTIALS if cause in _TURNED_AWAY else _CHECK_SERVER
        return f"The run was not logged to MLflow ({cause}). {remedy}"
    return None


def _log(uri: str, result: Result, manifest: Mapping[str, Any], page: str) -> None:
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
            metrics=[Metric(key, value, now, 0) for key, value in _metrics(result)],
            params=[Param(key, _as_text(value)[:_VALUE_LENGTH]) for key, value in settings.items()],
        )
        client.log_dict(run, result.to_dict(), "result.json")
        client.log_text(run, page, "report.html")
        status = "FINISHED"
    finally:
        client.set_terminated(run, status)


def _experiment_id(client: Any, name: str) -> str:
    if (found := client.get_experiment_by_name(name)) is None:
        return client.create_experiment(name)
    if found.lifecycle_stage == "deleted":
        raise _Deleted(
            f"Its experiment {name!r} is deleted. Give another --name, or bring it back: "
            f"mlflow experiments restore --experiment-id {found.experiment_id}"
        )
    return found.experiment_id


def _metrics(result: Result) -> Iterator[tuple[str, float]]:
    """As `SYSTEM/METRIC/COLUMN/VALUE`, which has only the parts that the score has."""
    keys: dict[str, str] = {}
    records: list[Score | Comparison] = [*result.score_list, *result.comparison_list]
    for record in records:
        values = (str(part) for pair in record.slice.items() for part in pair)
        parts = [*filter(None, [record.system]), record.metric, *values]
        key, exact = "/".join(map(_allowed, parts))[: _KEY_LENGTH - 20].rstrip("/"), digest(parts)
        if keys.setdefault(key, exact) != exact:
            key = f"{key}-{exact[:8]}"
        is_score = isinstance(record, Score)
        for field in ("value", "ci_low", "ci_high") if is_score else ("delta", "p_adjusted"):
            if (value := getattr(record, field)) is not None:
                yield key if field == "value" else f"{key}.{field}", value


def _allowed(part: str) -> str:
    """MLflow takes only letters, digits and a few marks, and no name that looks like `..`.

    >>> _allowed("ndcg@10"), _allowed("chrf:word_order=2")
    ('ndcg_at_10', 'chrf_word_order_2')
    """
    return re.sub(r"[^\w .-]|^\.|^$", "_", part.replace("@", "_at_"))


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
