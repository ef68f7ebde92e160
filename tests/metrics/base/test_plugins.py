"""What the contract promises to a metric of one's own."""

import numpy as np
import pyarrow as pa
import pytest

from saiten.metrics import (
    NUMBER,
    TEXT,
    InputError,
    Metric,
    Placement,
    RowMean,
    Rows,
    Statistic,
    score,
)
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import escaped, unescaped
from support.harness import scores


class ByKind(Statistic):
    key: str
    column: str

    def inputs(self):
        return {"kind": TEXT, "prediction": NUMBER}

    def measure(self, batch):
        return Rows({self.column: batch.numbers("prediction")}, keys={self.key: batch["kind"]})


class LargestKind(Metric):
    key: str
    column: str

    def statistic(self):
        return ByKind(key=self.key, column=self.column)

    def value(self, totals):
        assert totals.keys[self.key].to_pylist() == ["x", "y"]
        return totals[self.column].max(axis=-1)


@pytest.mark.parametrize(
    ("key", "column"), [("group", "bucket"), ("bucket", "bucket"), ("key:a", "group")]
)
def test_a_statistic_may_use_the_names_of_the_pipelines_own_keys(key, column):
    rows = {"system": ["a"] * 3 + ["b"] * 2, "kind": list("xxyxy"), "prediction": [1, 2, 2, 5, 7]}
    found = scores(rows, LargestKind(key=key, column=column), partition_rows=2, ci=True)
    assert [(row["system"], row["value"]) for row in found] == [("a", 3), ("b", 7)]
    stored = Sums.from_bytes(
        Sums(*escaped({key: pa.array(["x"])}, {column: np.ones(1)})).to_bytes()
    )
    assert (list(unescaped(stored.keys)), list(unescaped(stored.columns))) == ([key], [column])


class OnAGpu(RowMean):
    def inputs(self):
        return {"prediction": NUMBER}

    def placement(self):
        return Placement(gpu="required")

    def scores(self, batch):
        return batch.numbers("prediction")


def test_a_row_mean_is_placed_where_it_asks(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    with pytest.raises(InputError, match="needs a GPU"):
        score({"prediction": [1]}, OnAGpu())
