import datetime as dt

import numpy as np
import pyarrow as pa
import pytest

from saiten.metrics import InputError
from saiten.tasks.shape.indexing import MAX_SLICES, MAX_SYSTEMS
from support.harness import scores

TABLE = {
    "target": [0, 0, 0, 0],
    "prediction": [1, 2, 4, 8],
    "size": [10, 9, None, 10],
    "fresh": [True, True, False, False],
    "day": [dt.date(2026, 1, 2)] * 4,
}


def by_slice(**settings):
    return [(s["slice"], s["value"]) for s in scores(TABLE, "mae", partition_rows=3, **settings)]


def test_values_are_text_in_their_natural_order_with_null_last():
    assert by_slice(slice=["size", "day"]) == [
        ({}, 3.75),
        ({"day": "2026-01-02"}, 3.75),
        ({"size": "9"}, 2),
        ({"size": "10"}, 4.5),
        ({"size": None}, 4),
    ]


def test_a_comma_slices_by_combination():
    assert by_slice(slice="size,fresh")[1:] == [
        ({"fresh": "false", "size": "10"}, 8),
        ({"fresh": "false", "size": None}, 4),
        ({"fresh": "true", "size": "9"}, 2),
        ({"fresh": "true", "size": "10"}, 1),
    ]


def test_a_slicing_that_is_named_twice_counts_its_rows_once():
    found = scores(TABLE, "mae", slice=["size,fresh", "fresh,size"])
    assert [score["rows"] for score in found] == [4, 1, 1, 1, 1]


@pytest.mark.parametrize(
    ("flag", "limit", "advice"),
    [("slice", MAX_SLICES, "coarser column"), ("system", MAX_SYSTEMS, "system=''")],
)
def test_too_many_values_are_refused_even_if_no_partition_has_them_all(flag, limit, advice):
    table = dict.fromkeys(["target", "prediction", "user"], range(limit + 1))
    with pytest.raises(InputError, match=f"more than {limit:,}.*{advice}"):
        scores(table, "mae", partition_rows=500, **{flag: "user"})


def test_values_that_are_spelled_alike_are_one_slice():
    table = {**TABLE, "ratio": [np.nan, -np.nan, 0.0, -0.0]}
    found = scores(table, "mae", slice="ratio", ci=True)[1:]
    assert {s["slice"]["ratio"]: s["value"] for s in found} == {None: 1.5, "0": 6}


def test_uuids_are_shown_in_hexadecimal():
    table = {**TABLE, "user": pa.array([bytes([255] * 16)] * 4, pa.uuid())}
    assert scores(table, "mae", slice="user", cluster_by="user")[1]["slice"] == {"user": "f" * 32}
