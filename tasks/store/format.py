"""The files of a stored run, in the current format: its manifest and its merged sums.

The sums are kept so that later runs can be compared with it without scoring it again.
"""

import datetime as dt
import platform
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib import metadata
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.storage.files import Folder
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import Measurements, PartialSums
from saiten.tasks.plan.plan import Plan
from saiten.tasks.result import Result
from saiten.tasks.significance.scores import NO_DIRECTION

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
    metrics, own = plan.metrics.items(), result.without_tasks()
    undirected = {score.metric for score in own.score_list if NO_DIRECTION in score.details}
    return {
        "format_version": FORMAT_VERSION,
        "run_id": result.run_id,
        "name": info.name,
        "date": str(info.date),
        "created": dt.datetime.now(dt.UTC).isoformat(),
        "passed": result.passed,
        "settings": {**info.settings, "metrics": list(plan.metrics)},
        "signatures": {score.metric: score.signature for score in own.score_list},
        "higher_is_better": {
            label: None if label in undirected else metric.higher_wins()
            for label, metric in metrics
        },
        "best_value": {label: m.best_value for label, m in metrics if m.best_value is not None},
        "inputs": list(info.inputs),
        "tables": list(info.tables),
        **({"tasks": dict(result.tasks)} if result.tasks else {}),
        "versions": _versions(),
    }


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[library] = metadata.version(library)
    return versions


def write_statistics(folder: Folder, measured: Measurements) -> dict[str, Any]:
    """Stores each statistic's sums once. Returns the manifest's entry, which names the files."""
    files: dict[int, dict[str, str]] = {}

    def write(sums: PartialSums) -> dict[str, str]:
        if id(sums) not in files:
            tables = {"counts": sums.counts, "sums": sums.sums}
            names = {}
            for part, table in tables.items():
                if table is not None:
                    names[part] = f"statistics/{len(files)}-{part}.parquet"
                    folder.write(names[part], to_parquet(table.to_table()))
            files[id(sums)] = names
        return files[id(sums)]

    assert measured.fingerprints is not None
    entry: dict[str, Any] = {
        "systems": list(measured.systems),
        "roster": write(measured.fingerprints),
        "metrics": {label: write(sums) for label, sums in measured.sums.items()},
        "binary": {label: sorted(sums.binary) for label, sums in measured.sums.items()},
    }
    if measured.searched is not None:
        entry["searched"] = {label: write(sums) for label, sums in measured.searched.items()}
        entry["edges"] = dict(measured.edges)
    return entry


def read_statistics(folder: Folder, entry: Mapping[str, Any]) -> Measurements:
    """`entry` is what `write_statistics` gave for the manifest."""

    def read(names: Mapping[str, str], binary: Iterable[str] = ()) -> PartialSums:
        tables = {part: Sums.from_table(from_parquet(folder.read(n))) for part, n in names.items()}
        return PartialSums(tables["counts"], tables.get("sums"), binary=frozenset(binary))

    binary = entry["binary"]
    sums = {label: read(names, binary[label]) for label, names in entry["metrics"].items()}
    measured = Measurements(sums, read(entry["roster"]), entry["systems"])
    if "searched" not in entry:
        return measured
    searched = {label: read(names) for label, names in entry["searched"].items()}
    return replace(measured, searched=searched, edges=entry["edges"])


def to_parquet(table: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, compression="zstd", write_page_checksum=True)
    return sink.getvalue().to_pybytes()


def from_parquet(data: bytes, without: Sequence[str] = ()) -> pa.Table:
    file = pq.ParquetFile(pa.BufferReader(data), page_checksum_verification=True)
    return file.read([name for name in file.schema_arrow.names if name not in without])
