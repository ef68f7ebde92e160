"""What is recorded about a run beside its result."""

import datetime as dt
import platform
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Result
from saiten.tasks.significance.directions import NO_DIRECTION

FORMAT_VERSION = 2
_LIBRARIES = (
    *("saiten", "numpy", "numba", "pyarrow", "polars", "dask", "prefect", "s3fs"),
    *("mecab-python3", "ipadic", "spacy", "torch", "transformers", "sentence-transformers"),
    *("openai", "deltalake", "pyiceberg"),
)


@dataclass(frozen=True)
class RunInfo:
    """Which evaluation and day a run belongs to, what it was told, and what it read."""

    name: str
    date: dt.date
    settings: Mapping[str, Any]
    inputs: Sequence[Mapping[str, Any]]
    tables: Sequence[Mapping[str, str]]
    """The snapshot of each Delta or Iceberg table."""


def make_manifest(info: RunInfo, plan: Plan, result: Result) -> dict[str, Any]:
    metrics = plan.metrics.items()
    undirected = {score.metric for score in result.score_list if NO_DIRECTION in score.details}
    return {
        "format_version": FORMAT_VERSION,
        "run_id": result.run_id,
        "name": info.name,
        "date": str(info.date),
        "created": dt.datetime.now(dt.UTC).isoformat(),
        "passed": result.passed,
        "settings": {**info.settings, "metrics": list(plan.metrics)},
        "signatures": {score.metric: score.signature for score in result.score_list},
        "higher_is_better": {
            label: None if label in undirected else metric.higher_wins()
            for label, metric in metrics
        },
        "best_value": {label: m.best_value for label, m in metrics if m.best_value is not None},
        "inputs": list(info.inputs),
        "tables": list(info.tables),
        "versions": _versions(),
    }


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions
