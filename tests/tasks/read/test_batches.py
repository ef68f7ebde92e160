"""A stream of batches gives the result of the whole table."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from polars.testing import assert_frame_equal

from saiten.flows.api import score
from saiten.metrics import InputError
from saiten.tasks.read.formats import spool

random = np.random.default_rng(0)
WHOLE = pl.DataFrame(
    {
        "target": random.integers(0, 2, 500),
        "prediction": random.integers(0, 2, 500),
        "score": random.random(500),
        "lang": random.choice(["en", "ja"], 500),
    }
)
BATCHES = [*WHOLE[:100].iter_slices(7), WHOLE[:0], WHOLE[100:]]
STREAMS = {
    "polars": lambda: iter(BATCHES),
    "a list of frames": lambda: BATCHES,
    "pandas": lambda: (pd.DataFrame(batch.to_dict(as_series=False)) for batch in BATCHES),
    "arrow": lambda: WHOLE.to_arrow().to_reader(30),
    "arrays": lambda: ({c.name: c.to_numpy() for c in batch} for batch in BATCHES),
    "lists": lambda: (batch.to_dict(as_series=False) for batch in BATCHES),
    "records": lambda: (batch.to_dicts() for batch in BATCHES),
}


@pytest.fixture(autouse=True)
def _small_parts(monkeypatch):
    monkeypatch.setattr(spool, "PART_BYTES", 2_000)
    monkeypatch.setattr(spool, "PART_BATCHES", 5)


@pytest.mark.parametrize("kind", STREAMS)
def test_scores_and_intervals_are_those_of_the_whole_table(kind):
    whole, streamed = (
        score(data, ["accuracy", "auc"], slice="lang").scores for data in (WHOLE, STREAMS[kind]())
    )
    assert_frame_equal(whole, streamed, abs_tol=1e-9, rel_tol=0)


def test_a_generator_may_fill_one_array_again():
    def batches(errors=np.zeros(4)):  # noqa: B008
        for error in range(3):
            errors[:] = error
            yield {"target": np.zeros(4), "prediction": errors}

    assert score(batches(), "mae", ci=False)["mae"].value == 1


def test_types_widen_and_only_a_column_that_is_read_can_be_at_fault():
    def batches():
        yield {"target": [0], "prediction": [1], "lang": [None], "note": [{"a": 1}]}
        yield {"note": ["a"], "lang": ["ja"], "prediction": [2.5], "target": [0]}

    assert score(batches(), "mae", ci=False, slice="lang").scores["value"].max() == 2.5
    with pytest.raises(InputError, match="'note' cannot be read"):
        score(batches(), "mae", slice="note.a")


def test_rows_that_hold_lists_are_no_batches():
    rows = [{"prediction": ["a", "b"], "relevant": ["b", "c"]}] * 2
    assert score(rows, "mrr@2", ci=False)["mrr@2"].value == 0.5
    named = ({"id": number, **row} for number, row in enumerate(rows))
    assert score(named, "mrr@2", ci=False)["mrr@2"].value == 0.5


@pytest.mark.parametrize(
    ("later", "words"),
    [
        ({"target": [1]}, "only some rows have a column 'prediction'"),
        ({"target": [1], "prediction": [1, 2]}, "Batch 2"),
        ({"target": [1], "prediction": ["one"]}, "Row 2 of the table"),
    ],
)
def test_a_bad_batch_is_refused(later, words):
    with pytest.raises(InputError, match=words):
        score(iter([{"target": [1], "prediction": [1]}, later]), "mae")


def test_an_error_of_the_generator_reaches_the_caller():
    def batches():
        yield from BATCHES
        raise KeyError("the model")

    with pytest.raises(KeyError, match="the model"):
        score(batches(), "accuracy")


def test_a_stream_without_rows_is_refused():
    for stream in ([], [pa.table({"target": [], "prediction": []})]):
        with pytest.raises(InputError, match="no rows"):
            score(iter(stream), "mae")
