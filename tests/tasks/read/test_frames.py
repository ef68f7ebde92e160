import pickle

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from saiten.flows.api import score
from saiten.infra.threads import InProcessExecutor
from saiten.metrics import InputError
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.read.dataset import open_frame
from saiten.tasks.read.stage import read
from saiten.tasks.settings.run import Scoring

COLUMNS = {"target": [1.0, 2.0], "prediction": [1.0, 6.0]}
FRAMES = {
    "lazy": lambda: pl.LazyFrame(COLUMNS),
    "objects": lambda: pl.DataFrame(COLUMNS).with_columns(o=pl.Series([1, "a"], dtype=pl.Object)),
    "index": lambda: pd.DataFrame(COLUMNS).set_index("target"),
    "reader": lambda: pa.table(COLUMNS).to_reader(),
    "duckdb": lambda: duckdb.from_arrow(pa.table(COLUMNS)),
    "dicts": lambda: [{"target": 1, "prediction": 1}, {"late": 1, "prediction": 6.0, "target": 2}],
    "generator": lambda: iter(pa.table(COLUMNS).to_pylist()),
    "records": lambda: pd.DataFrame(COLUMNS).to_records(),
    "arrays": lambda: {"target": np.array([1, 2], np.float16), "prediction": np.array([[1], [6]])},
}


@pytest.mark.parametrize("kind", FRAMES)
def test_any_frame_is_read(kind):
    assert score(FRAMES[kind](), "mae", ci=False)["mae"].value == 2


@pytest.mark.slow
def test_tensors_are_read_whole_or_row_by_row():
    import torch

    scores = torch.tensor([[0.75, 0.25], [0.5, 0.5]], dtype=torch.bfloat16, requires_grad=True)
    labels = torch.tensor([0, 1])
    for frame in (
        {"label": labels, "probabilities": scores},
        [{"label": a, "probabilities": b} for a, b in zip(labels, scores, strict=True)],
    ):
        value = score(frame, "log_loss", ci=False)["log_loss"].value
        assert value == pytest.approx(-np.log(0.75 * 0.5) / 2)


@pytest.mark.parametrize("frame", [np.ones((2, 2)), ([1, 2], [1, 2]), 7])
def test_columns_without_names_are_refused(frame):
    with pytest.raises(InputError, match="dict of equally long lists, arrays or tensors"):
        open_frame(frame)


def test_a_partition_travels_without_the_rest_of_its_frame():
    scoring = Scoring.parse({"metrics": "mae", "partition_rows": 10})
    dataset = open_frame({name: np.arange(2_000.0) for name in ("target", "prediction", "other")})
    request = make_plan(scoring, dataset.schema, "").request()
    part = read(dataset, request, InProcessExecutor()).partitions[3]
    assert len(sent := pickle.dumps(part)) < 4_000
    assert pickle.loads(sent).read(["target"])["target"].to_pylist() == list(range(30, 40))
    assert part.locate(1) == "Row 31 (counting from 0)"


def test_checkpoints_of_a_frame_are_keyed_by_its_content():
    def scored(last):
        frame = {"target": [0] * 16, "prediction": [1] * 15 + [last]}
        result = score(frame, "mae", out="out", partition_rows=8, ci=False)
        return result["mae"].value, result.work["reused"] / (
            result.work["reused"] + result.work["computed"]
        )

    assert [scored(1), scored(17), scored(17)] == [(1, 0), (2, 0.5), (2, 1)]


def test_a_frame_is_joined_to_a_file_of_truth(write):
    truth = write("t.csv", "id,target\n2,0\n1,3\n")
    assert (
        score({"id": [1, 2], "prediction": [3, 4]}, "mae", truth=truth, ci=False)["mae"].value == 2
    )


TRUTH = {"id": [2, 1], "target": [0, 3]}


@pytest.mark.parametrize("form", [dict, pl.DataFrame, pd.DataFrame, lambda rows: iter([rows])])
def test_the_truth_can_be_a_frame(form, write):
    frame, table = {"id": [1, 2], "prediction": [3, 4]}, write("p.csv", "id,prediction\n1,3\n2,4\n")
    for predictions in (frame, iter([frame]), table, write("p.txt", "4\n3\n")):
        assert score(predictions, "mae", truth=form(TRUTH), ci=False)["mae"].value == 2


def test_checkpoints_follow_the_content_of_a_truth_frame(write):
    for name, content in {"p.csv": "id,prediction\n1,3\n2,4\n", "p.txt": "4\n3\n"}.items():
        truths = [TRUTH, TRUTH | {"target": [4, 3]}]
        results = [score(write(name, content), "mae", truth=t, out="out") for t in truths]
        assert [result["mae"].value for result in results] == [2, 0]
