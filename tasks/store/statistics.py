"""A run's merged sums, kept so that later runs can be compared with it without rescoring."""

from collections.abc import Iterable, Mapping
from typing import Any

from saiten.infra.storage.files import Folder
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.measure import Measurements
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.slice_search import SearchedMeasurements
from saiten.tasks.store.parquet import from_parquet, to_parquet


def write_statistics(folder: Folder, measured: Measurements) -> dict[str, Any]:
    """Store each statistic's sums once. Returns the manifest's entry, which names the files."""
    files: dict[int, dict[str, str]] = {}

    def write(found: PartialSums) -> dict[str, str]:
        if id(found) not in files:
            tables = {"counts": found.counts, "sums": found.sums}
            names = {}
            for part, table in tables.items():
                if table is not None:
                    names[part] = f"statistics/{len(files)}-{part}.parquet"
                    folder.write(names[part], to_parquet(table.to_table()))
            files[id(found)] = names
        return files[id(found)]

    assert measured.fingerprints is not None
    entry: dict[str, Any] = {
        "systems": list(measured.systems),
        "roster": write(measured.fingerprints),
        "metrics": {label: write(found) for label, found in measured.sums.items()},
        "binary": {label: sorted(found.binary) for label, found in measured.sums.items()},
    }
    if isinstance(measured, SearchedMeasurements):
        entry["searched"] = {label: write(found) for label, found in measured.searched.items()}
        entry["edges"] = dict(measured.edges)
    return entry


def read_statistics(folder: Folder, entry: Mapping[str, Any]) -> Measurements:
    """Counts without `weight`, as all those of format 1 are, have a weight of 1 for each row."""

    def read(names: Mapping[str, str], binary: Iterable[str] = ()) -> PartialSums:
        tables = {part: Sums.from_table(from_parquet(folder.read(n))) for part, n in names.items()}
        return PartialSums(tables["counts"], tables.get("sums"), binary=frozenset(binary))

    binary = entry.get("binary", {})
    sums = {label: read(names, binary.get(label, ())) for label, names in entry["metrics"].items()}
    measured = Measurements(sums, read(entry["roster"]), entry["systems"])
    if "searched" not in entry:
        return measured
    searched = {label: read(names) for label, names in entry["searched"].items()}
    return SearchedMeasurements(**vars(measured), searched=searched, edges=entry["edges"])
