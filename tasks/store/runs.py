"""Finds and reads the runs under `--out`."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.errors import InputError, RunError, SaitenError, suggest
from saiten.infra.storage import files
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import absolute
from saiten.tasks.result import Result
from saiten.tasks.significance.baselines import StoredRun
from saiten.tasks.significance.signatures import Signature
from saiten.tasks.store.format import FORMAT_VERSION, from_parquet, read_statistics
from saiten.tasks.store.migrations import upgrade_manifest

SCORES, COMPARISONS, GATES, ROWS, RUNS = "scores", "comparisons", "gates", "rows", "runs"
CACHE, SCRATCH = "_cache", "_scratch"
PUBLISHING = ".publishing"
"""`_scratch/RUN.publishing` exists while a run may have files that `scores/` does not name."""

_PARALLEL_READS = 16
_RUN_COLUMNS = {"run_id": str, "name": str, "date": date, "passed": bool}
_DAMAGE = (OSError, ValueError, KeyError, TypeError, pa.ArrowException)


class DamagedRun(RunError):
    """One of a stored run's files cannot be read."""


@dataclass(frozen=True)
class RunStore:
    """A run exists once its file is in `scores/`, which is written last."""

    root: Folder

    @staticmethod
    def at(location: str) -> RunStore:
        return RunStore(Folder(absolute(location)))

    def scratch(self, run_id: str) -> Folder:
        return self.root / SCRATCH / run_id

    def cache(self, run_id: str) -> Folder:
        return replace(self.root / CACHE, staging=self.scratch(run_id).url)

    def writer(self, run_id: str) -> Folder:
        """The root, set up so that no draft ever lies among the results."""
        return replace(self.root, staging=self.scratch(run_id).url, durable=True)

    def remove_unfinished(self, run_id: str) -> None:
        """Take back what a run wrote before its file in `scores/`."""
        self.root.delete(f"{RUNS}/{run_id}")
        for dataset in (COMPARISONS, GATES, ROWS):
            self.root.delete(f"{dataset}/{run_id}.parquet")

    def run_ids(self) -> list[str]:
        """Oldest first."""
        names = (name.removeprefix(f"{SCORES}/") for name in self.root.names(SCORES))
        return [name.removesuffix(".parquet") for name in names if name.endswith(".parquet")]

    def choose(self, run_id: str | None, name: str | None) -> str:
        """The given run, or else the newest (of that name)."""
        known = self.run_ids() if name is None else self.history(name)["run_id"].sort().to_list()
        if run_id is None and known:
            return known[-1]
        if run_id is None or run_id not in known:
            raise self.no_such_run(run_id, name, suggest(run_id or "", known))
        return run_id

    def no_such_run(self, run_id: str | None, name: str | None, hint: str = "") -> InputError:
        wanted = " ".join(filter(None, ["run", run_id, name and f"named {name!r}"]))
        return InputError(
            f"{self.root.url} holds no finished {wanted}.{hint} Give the --out of an earlier run."
        )

    def history(
        self,
        name: str | None = None,
        *,
        slices: bool = False,
        warn: Callable[[str], object] = lambda warning: None,
    ) -> pl.DataFrame:
        """The scores of every run (of that name), without details, by date and then by run.

        A damaged run is an error only if it is asked for. `warn` hears of one that has no name.
        """

        def read(run_id: str) -> pl.DataFrame | None:
            try:
                return self._scores(run_id, name, slices)
            except DamagedRun as damage:
                if name is None or (owner := self._name_of(run_id)) == name:
                    raise
                if owner is None:
                    warn(f"{damage} It is left out, as its name cannot be read either.")
                return None

        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            runs = [scores for scores in pool.map(read, self.run_ids()) if scores is not None]
        if not runs:
            no_scores = Result(run_id="", warnings=(), score_list=()).scores.drop("details")
            return pl.DataFrame(schema=_RUN_COLUMNS | no_scores.schema)
        return pl.concat(runs, how="diagonal").sort("date", "run_id", maintain_order=True)

    def manifest(self, run_id: str) -> dict[str, Any]:
        """As it was stored. A run of a newer format is refused."""
        with self._reading(run_id):
            manifest = json.loads(self.root.read(f"{RUNS}/{run_id}/manifest.json"))
            if manifest["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"Run {run_id} has format version {manifest['format_version']}, and this "
                    f"Saiten reads up to {FORMAT_VERSION}. Upgrade Saiten."
                )
        return manifest

    def settings(self, run_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
        """What each run was told. One whose manifest cannot be read is left out."""

        def read(run_id: str) -> dict[str, Any] | None:
            with suppress(DamagedRun, InputError), self._reading(run_id):
                return upgrade_manifest(self.manifest(run_id))["settings"]
            return None

        with ThreadPoolExecutor(_PARALLEL_READS) as pool:
            told = zip(run_ids, pool.map(read, run_ids), strict=True)
            return {run_id: settings for run_id, settings in told if settings}

    def result(self, run_id: str) -> Result:
        per_row = self.manifest(run_id)["settings"]["per_row"]
        with self._reading(run_id):
            result = Result.from_dict(json.loads(self.root.read(f"{RUNS}/{run_id}/result.json")))
        return replace(result, read_rows=partial(self.read_rows, run_id) if per_row else None)

    def stored_run(self, run_id: str) -> StoredRun:
        with self._reading(run_id):
            manifest = upgrade_manifest(self.manifest(run_id))
            measured = read_statistics(self.root / RUNS / run_id, manifest["statistics"])
        settings, texts = manifest["settings"], manifest["signatures"]
        signatures = {label: Signature(text, settings) for label, text in texts.items()}
        return StoredRun(run_id, measured, signatures, settings["cluster_by"])

    def classes(self, run_id: str, label: str) -> set[str]:
        """The classes that a metric lists in the details of its scores of the corpus."""
        with self._reading(run_id):
            scores = pl.DataFrame(from_parquet(self.root.read(f"{SCORES}/{run_id}.parquet")))
            details = map(json.loads, scores.filter(metric=label, slice="{}")["details"])
            return {name for of_system in details for name in of_system.get("labels", ()) if name}

    @contextmanager
    def rows(self, run_id: str) -> Iterator[pq.ParquetFile | None]:
        """The run's per-row scores, if it kept them. Read them in batches: they may be many."""
        if (file := files.stat(self.root.locate(f"{ROWS}/{run_id}.parquet"))) is None:
            yield None
            return
        with file.open() as stream:
            yield pq.ParquetFile(stream)

    def read_rows(self, run_id: str) -> pl.DataFrame:
        with self._reading(run_id), self.rows(run_id) as file:
            if file is None:
                raise FileNotFoundError(f"{ROWS}/{run_id}.parquet is missing")
            return pl.DataFrame(file.read()).drop("run_id")

    def _scores(self, run_id: str, name: str | None, slices: bool) -> pl.DataFrame:
        with self._reading(run_id):
            table = from_parquet(self.root.read(f"{SCORES}/{run_id}.parquet"))
            wanted = pl.lit(True) if name is None else pl.col("name") == name
            scores = pl.DataFrame(table.drop_columns("details"))
            return scores.filter(wanted, (pl.col("slice") == "{}") | slices)

    def _name_of(self, run_id: str) -> str | None:
        with suppress(DamagedRun, InputError), self._reading(run_id):
            return self.manifest(run_id)["name"]
        return None

    @contextmanager
    def _reading(self, run_id: str) -> Iterator[None]:
        try:
            yield
        except SaitenError:
            raise
        except (*_DAMAGE, pl.exceptions.PolarsError) as error:
            raise DamagedRun(
                f"Run {run_id} under {self.root.url} is damaged ({error}). Restore it, or remove "
                f"{SCORES}/{run_id}.parquet to drop it."
            ) from error


def latest_runs(history: pl.DataFrame) -> pl.DataFrame:
    """A date that was run again counts once, by its latest run."""
    return history.filter(pl.col("run_id") == pl.col("run_id").max().over("name", "date"))
