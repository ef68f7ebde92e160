"""The executor and the store change no score and no interval."""

import numpy as np
import polars as pl
import pytest

import saiten
from saiten.flows.pipeline import run_pipeline
from saiten.flows.run import plan_run
from saiten.infra.threads import InProcessExecutor
from saiten.metrics import score
from saiten.tasks.settings.run import Settings

TEXT = {"prediction": "said", "reference": "heard"}
# Plain sums, moments, keyed sums, each kind of corpus pass, and each second round of tasks.
ROW_METRICS = [
    "mae",
    "pearson",
    "f1:threshold=0.5",
    "auc",
    "spearman",
    "quantile",
    "auc:per=user",
    "mae:per=kind",
    {"metric": "bleu", **TEXT},
    {"metric": "cider", **TEXT},
]
RUNS = {
    "rows": {"metrics": ROW_METRICS, "weight": "w", "slice": "kind", "where": "w > 0.1"},
    "groups": {"metrics": ["ndcg@3", "mae"], "group": "user", "item": "id", "slice": "kind"},
}


@pytest.fixture(params=RUNS)
def run(request, tmp_path):
    """Settings that cut a file into partitions, and the scores of its rows in one piece."""
    random, rows = np.random.default_rng(0), 400
    label, user = random.integers(2, size=rows), random.integers(80, size=rows)
    guess = 1 / (1 + np.exp(0.5 - label - random.normal(size=rows)))
    said, heard = (
        [" ".join(random.choice(list("abcd"), 8)) for _ in range(rows)] for _ in range(2)
    )
    table = pl.DataFrame(
        {
            "id": range(rows),
            "label": label,
            "score": guess,
            "prediction": guess,
            "user": user,
            "kind": user % 2,
            "w": random.random(rows),
            "said": said,
            "heard": heard,
        }
    )
    table.write_parquet(tmp_path / "in.parquet")
    settings = RUNS[request.param]
    return {"input": tmp_path / "in.parquet", "partition_rows": 37, **settings}, figures(
        score(table, **settings)
    )


def figures(result):
    columns = result.scores.select("value", "ci_low", "ci_high", "rows")
    return [figure for row in columns.rows() for figure in row]


@pytest.mark.parametrize("threads", [1, 3])
def test_in_this_process(run, threads):
    settings, expected = run
    result = run_pipeline(plan_run(Settings.parse(settings)), InProcessExecutor(threads=threads))
    assert figures(result) == pytest.approx(expected, abs=1e-9)


def test_on_dask_and_then_from_checkpoints(run, dask_scheduler, tmp_path):
    settings, expected = run
    stored = {**settings, "scheduler": dask_scheduler, "out": tmp_path / "out"}
    path = stored.pop("input")
    first, second = saiten.score(path, **stored), saiten.score(path, **stored)
    assert figures(first) == pytest.approx(expected, abs=1e-9) == figures(second)
    assert second.work["reused"] > first.work["reused"] == 0
