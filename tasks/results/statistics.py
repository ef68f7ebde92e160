"""A run's merged sums, kept so that later runs can be compared with it without rescoring."""

from collections.abc import Mapping
from typing import Any

from saiten.infra.folder import Folder
from saiten.metrics.engine.measure import Measurements
from saiten.metrics.engine.tally import Tally
from saiten.metrics.sums.table import Sums
from saiten.tasks.results.parquet import from_parquet, to_parquet


def write_statistics(folder: Folder, measured: Measurements) -> dict[str, Any]:
    """Store each distinct tally once. Returns the manifest's entry, which says what is where."""
    files: dict[int, dict[str, str]] = {}

    def write(tally: Tally) -> dict[str, str]:
        if id(tally) not in files:
            tables = {"counts": tally.counts, "sums": tally.sums}
            names = {}
            for part, table in tables.items():
                if table is not None:
                    names[part] = f"statistics/{len(files)}-{part}.parquet"
                    folder.write(names[part], to_parquet(table.to_table()))
            files[id(tally)] = names
        return files[id(tally)]

    assert measured.roster is not None
    return {
        "systems": list(measured.systems),
        "roster": write(measured.roster),
        "metrics": {label: write(tally) for label, tally in measured.tallies.items()},
    }


def read_statistics(folder: Folder, entry: Mapping[str, Any]) -> Measurements:
    def read(names: Mapping[str, str]) -> Tally:
        tables = {part: Sums.from_table(from_parquet(folder.read(n))) for part, n in names.items()}
        return Tally(tables["counts"], tables.get("sums"))

    tallies = {label: read(names) for label, names in entry["metrics"].items()}
    return Measurements(tallies, read(entry["roster"]), entry["systems"])
