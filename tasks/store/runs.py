"""Finds and reads the runs under `--out`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.errors import InputError, RunError, SaitenError, suggest
from saiten.infra.hashing import digest
from saiten.infra.storage import files
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import absolute
from saiten.infra.threads import map_waiting
from saiten.tasks.result import Result, rows_of_tasks
from saiten.tasks.significance.baselines import StoredRun
from saiten.tasks.significance.signatures import Signature
from saiten.tasks.store.format import FORMAT_VERSION, from_parquet, read_statistics
from saiten.tasks.store.index import INDEX, Entry
from saiten.tasks.store.migrations import upgrade_manifest, upgrade_sums

SCORES, COMPARISONS, GATES, ROWS, RUNS = "scores", "comparisons", "gates", "rows", "runs"
CACHE, SCRATCH = "_cache", "_scratch"
PUBLISHING = ".publishing"
"""`_scratch/RUN.publishing` exists while a run may have files that `scores/` does not name."""

_RUN_COLUMNS = {"run_id": str, "name": str, "date": date, "passed": bool}
_ENTRY_COLUMNS = Entry.__annotations__ | {"window": int}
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

    def report_url(self, run_id: str) -> str:
        return self.root.locate(f"{RUNS}/{run_id}/report.html")

    def remove_unfinished(self, run_id: str) -> None:
        """Take back what a run wrote before its file in `scores/`."""
        self.root.delete(f"{RUNS}/{run_id}")
        for dataset in (COMPARISONS, GATES, ROWS):
            self.root.delete(f"{dataset}/{run_id}.parquet")

    def run_ids(self) -> list[str]:
        """Oldest first."""
        return list(self._score_files())

    def runs(
        self,
        name: str | None,
        warn: Callable[[str], object] = lambda warning: None,
        mend: bool = False,
    ) -> pl.DataFrame:
        """The index's `Entry` of each run of that name, or of all, by date and then by run.

        A run that the index lacks is read, and with `mend` it is added. If it is damaged, that is
        an error only for its own name, and `warn` hears of it if no name is known or asked for.
        """

        def read(run_id: str) -> Entry | None:
            try:
                entry = self._entry(run_id, sizes[run_id])
            except DamagedRun as damage:
                if name is None:
                    warn(str(damage))
                elif (owner := self._name_of(run_id)) == name:
                    raise
                elif owner is None:
                    warn(f"{damage} It is left out, as its name cannot be read either.")
                return None
            if mend and entry and entry.window:
                with suppress(SaitenError):  # the folder may be one that is only read
                    self.root.write(entry.file_name, b"")
            return entry

        sizes = self._score_files()
        listed = filter(None, map(Entry.parse, self.root.names(INDEX) if sizes else []))
        known = {entry.run_id: entry for entry in listed if sizes.get(entry.run_id) == entry.size}
        entries = [*known.values(), *map_waiting(read, [run for run in sizes if run not in known])]
        name_hash = None if name is None else digest(name)
        own = [entry for entry in entries if entry and name_hash in (None, entry.name_hash)]
        return pl.DataFrame(own, _ENTRY_COLUMNS, orient="row").sort("date", "run_id")

    def choose(self, run_id: str | None, name: str | None) -> str:
        """The given run, or else the newest (of that name)."""
        known = self.run_ids() if name is None else self.runs(name)["run_id"].sort().to_list()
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
        """The scores of every run (of that name)."""
        run_ids = self.run_ids() if name is None else self.runs(name, warn)["run_id"].to_list()
        return self.scores(run_ids, slices)

    def scores(self, run_ids: Sequence[str], slices: bool) -> pl.DataFrame:
        """Those of these runs, without details, by date and then by run."""

        def read(run_id: str) -> pl.DataFrame:
            with self._reading(run_id):
                return self._lines(run_id, details=False).filter((pl.col("slice") == "{}") | slices)

        runs = map_waiting(read, run_ids)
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

        told = zip(run_ids, map_waiting(read, run_ids), strict=True)
        return {run_id: settings for run_id, settings in told if settings}

    def result(self, run_id: str) -> Result:
        manifest = self.manifest(run_id)
        parts = manifest["settings"].get("tasks", {"": manifest["settings"]}).values()
        has_rows = any(settings["per_row"] for settings in parts)
        with self._reading(run_id):
            result = Result.from_dict(json.loads(self.root.read(f"{RUNS}/{run_id}/result.json")))
        return replace(
            result,
            name=manifest["name"],
            date=date.fromisoformat(manifest["date"]),
            report=self.report_url(run_id),  # the folder may have moved since
            read_rows=partial(self.read_rows, run_id) if has_rows else None,
        )

    def stored_run(self, run_id: str) -> StoredRun:
        with self._reading(run_id):
            manifest = upgrade_manifest(self.manifest(run_id))
            measured = read_statistics(self.root / RUNS / run_id, manifest["statistics"])
            measured = upgrade_sums(measured, manifest["signatures"])
        settings, texts = manifest["settings"], manifest["signatures"]
        signatures = {label: Signature(text, settings) for label, text in texts.items()}
        return StoredRun(run_id, measured, signatures, settings["cluster_by"])

    def classes(self, run_id: str) -> dict[str, set[str]]:
        """By label, the classes that each macro average lists in its scores of the corpus."""
        classes = defaultdict[str, set[str]](set)
        with self._reading(run_id):
            is_macro = pl.col("signature").str.contains("|average=macro|", literal=True)
            scores = self._lines(run_id, details=True).filter(is_macro, slice="{}")
            for label, details in scores["metric", "details"].rows():
                classes[label].update(filter(None, json.loads(details).get("labels", ())))
        return dict(classes)

    @contextmanager
    def rows(self, run_id: str) -> Iterator[pq.ParquetFile | None]:
        """The run's per-row scores, if it kept them. Read them in batches: they may be many."""
        if (file := files.stat(self.root.locate(f"{ROWS}/{run_id}.parquet"))) is None:
            yield None
            return
        with file.open() as stream:
            yield pq.ParquetFile(stream)

    def read_rows(self, run_id: str) -> pl.DataFrame:
        """A suite's are those of its tasks that kept any, with the column `task`."""
        if tasks := self.manifest(run_id).get("tasks"):
            kept = self.settings(list(tasks.values()))
            with_rows = (
                each for each in tasks.items() if kept.get(each[1], {}).get("per_row", True)
            )
            return rows_of_tasks({task: partial(self.read_rows, own) for task, own in with_rows})
        with self._reading(run_id), self.rows(run_id) as file:
            if file is None:
                raise FileNotFoundError(f"{ROWS}/{run_id}.parquet is missing")
            return pl.DataFrame(file.read()).drop("run_id")

    def _score_files(self) -> dict[str, int]:
        """The size of each run's file."""
        return {
            name.removeprefix(f"{SCORES}/").removesuffix(".parquet"): file.size
            for name, file in self.root.listing(SCORES).items()
            if name.endswith(".parquet")
        }

    def _lines(self, run_id: str, details: bool) -> pl.DataFrame:
        data = self.root.read(f"{SCORES}/{run_id}.parquet")
        return pl.DataFrame(from_parquet(data, without=() if details else ["details"]))

    def _entry(self, run_id: str, size: int) -> Entry | None:
        settings = self.settings([run_id]).get(run_id, {})
        with self._reading(run_id):
            for line in self._lines(run_id, details=False).head(1).to_dicts():
                return Entry.of(line | {"run_id": run_id}, size, settings)
        return None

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
    """A date that was run again counts once, by its latest run. A window is not its last day."""
    series = {"name", "name_hash", "window", "date"}.intersection(history.columns)
    return history.filter(pl.col("run_id") == pl.col("run_id").max().over(series))
