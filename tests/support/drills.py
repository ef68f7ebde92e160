"""A small evaluation to disturb, and what must be true of its output afterwards."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pyarrow.parquet as pq
import pytest

from saiten.flows.run import run_evaluation
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import connect
from saiten.metrics import score
from saiten.tasks.settings.run import Settings
from saiten.tasks.store.format import to_parquet
from saiten.tasks.store.runs import RunStore
from support.cues import Cues
from support.processes import running, wait_until
from support.stack import COMMAND

PARTS, ROWS = 10, 50
EVERY_PART = list(range(PARTS))
STORAGES = [pytest.param("real", marks=pytest.mark.slow), "local"]
"""The fixtures that give a drill."""


def rows_of(part, seed=0):
    random = np.random.default_rng([abs(part), seed])
    return pl.DataFrame(
        {
            "id": np.arange(ROWS) + part * ROWS,
            "part": [part] * ROWS,
            "domain": random.choice(["news", "talk"], ROWS),
            "prediction": random.uniform(0, 5, ROWS),
            "reference": [5.0, *random.uniform(0, 5, ROWS - 1)],
        }
    )


class Drill:
    """Ten files, each one partition, under a local folder or a URL."""

    def __init__(self, url, local, parts=PARTS, **settings):
        self.input, self.out = Folder(url) / "input", Folder(url) / "out"
        self.results, self.log, self.cues = RunStore(self.out), local / "log", Cues(local / "cues")
        self.settings = {"metrics": [self.cues.metric], "slice": ["domain"], **settings}
        self.frames = {}
        for part in range(parts):
            self.put(part, rows_of(part))

    def put(self, part, frame):
        self.frames[part] = frame
        self.input.write(f"{part:02}.parquet", to_parquet(frame.to_arrow()))

    def run(self, track=lambda stage: stage, **changes):
        """With the driver in this process."""
        settings = {"input": self.input.url, "out": self.out.url, **self.settings, **changes}
        return run_evaluation(Settings.parse(settings).on(datetime.now(UTC)), track)

    def arguments(self):
        arguments = ["score", self.input.url, "--out", self.out.url, "--json"]
        for name, given in self.settings.items():
            flag = "-m" if name == "metrics" else f"--{name.replace('_', '-')}"
            for value in given if isinstance(given, list) else [given]:
                arguments += [flag] if value is True else [flag, str(value)]
        return arguments

    @contextmanager
    def held_run(self, *parts, **changes):
        """The future of a run that waits in those partitions until `cues.release()`."""
        with ThreadPoolExecutor(1) as pool, self._holding(parts):
            future = pool.submit(self.run, **changes)
            wait_until(lambda: self.cues.held() or (future.done() and future.result()), "a task")
            yield future

    @contextmanager
    def held_command(self, *parts, arguments=None):
        """Like `held_run`, for a process of the command."""
        command = [*COMMAND, *(arguments or self.arguments())]
        with self._holding(parts), running(command, self.log) as driver:
            wait_until(lambda: self.cues.held() or driver.poll() is not None, "a task", 300)
            assert driver.poll() is None, self.log.read_text()
            yield driver

    @contextmanager
    def _holding(self, parts):
        self.cues.hold(*parts)
        try:
            yield
        finally:
            self.cues.release()

    def checkpoints(self):
        return self.out.names("_cache/checkpoints")

    def undisturbed(self, metrics):
        """The scores of the present input, computed in memory."""
        frame = pl.concat([self.frames[part] for part in sorted(self.frames)])
        scores = score(frame, metrics, slice=["domain"]).scores
        self.cues.measured()
        return scores

    def assert_right(self, result):
        """It has the undisturbed scores, and so has every run that a reader finds."""
        _assert_same(result.scores, self.undisturbed(result.scores["metric"].unique().to_list()))
        _assert_same(self.published().filter(run_id=result.run_id), result.scores)

    def published(self):
        """`scores/` as a plain Parquet reader sees it."""
        if not self.out.names("scores"):
            return pl.DataFrame(schema={"run_id": pl.String})
        url = self.out.locate("scores")
        filesystem, path = (None, url) if self.out.is_local else connect(url)
        return pl.from_arrow(pq.read_table(path, filesystem=filesystem))

    def whole_runs(self):
        """How many runs a reader finds. Each must be whole, and have the undisturbed scores."""
        runs = self.published().partition_by("run_id", as_dict=True)
        for (run_id,), scores in runs.items():
            _assert_same(scores, self.undisturbed(self.settings["metrics"]))
            _assert_same(self.results.result(run_id).scores, scores)
            assert self.results.stored_run(run_id)
            with self.results.rows(run_id) as rows:
                assert rows.metadata.num_rows if self.settings.get("per_row") else rows is None
        return len(runs)


def _assert_same(ours, theirs):
    def table(scores):
        rows = scores.select("metric", "slice", "rows", "value", "ci_low", "ci_high").rows()
        return {(json.dumps(row[:2]), n): value for row in rows for n, value in enumerate(row[2:])}

    assert len(ours) == len(theirs)
    assert table(ours) == pytest.approx(table(theirs), abs=1e-9)
