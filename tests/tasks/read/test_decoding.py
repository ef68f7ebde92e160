"""The types that pandas, Polars, Spark, Hugging Face and warehouses write."""

import datetime as dt
import json
from decimal import Decimal
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import feather

from saiten.metrics import score

UUIDS = [UUID(int=200 << 120), UUID(int=7)]


@pytest.fixture(params=["parquet", "arrow", "frame"])
def scored(request, run):
    def scored(table, metric, **flags):
        table = pa.table(table)
        if request.param == "frame":
            return score(table, metric, ci=False, **flags)
        (pq.write_table if request.param == "parquet" else feather.write_feather)(table, "a")
        return run("a", metric, **flags)

    return scored


def values(result):
    return [own.value for own in result.score_list]


def slices(result, name):
    return [dict(own.slice)[name] for own in result.score_list[1:]]


def decimals(numbers, scale=9):
    return pa.array([Decimal(number) for number in numbers], pa.decimal128(38, scale))


def uuids(ids):
    return pa.array([own.bytes for own in ids], pa.uuid())


@pytest.mark.parametrize("scale", [0, 9])
def test_decimals_meet_their_integers(scale, scored):
    table = {"label": decimals([0, 1, 1, 3], scale), "prediction": [0, 1, 0, 3]}
    assert values(scored(table, ["accuracy", "mae"])) == [0.75, 0.25]
    big = 2**60 + 1
    ranked = {"relevant": decimals([big], scale), "prediction": [[big - 1, big]]}
    assert values(scored(ranked, "mrr@5")) == [0.5]


@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["dog", "cat"])])
def test_polars_categories_are_their_names(dtype, value):
    frame = pl.DataFrame({"label": ["cat", "dog"], "prediction": ["cat", "cat"]}).cast(dtype)
    for own in (frame, frame.select(pl.concat_list("label"), pl.concat_list("prediction"))):
        own.write_ipc("a.arrow")
        own.write_parquet("a.parquet")
        in_memory = values(score(own, "accuracy", ci=False))
        assert (
            [value("a.arrow", "accuracy"), value("a.parquet", "accuracy")]
            == in_memory * 2
            == [0.5] * 2
        )


def test_uuids_meet_their_usual_spelling_and_are_slices_in_hexadecimal(scored):
    table = {"user": uuids(UUIDS), "label": uuids(UUIDS), "prediction": [str(UUIDS[0])] * 2}
    result = scored(table, "accuracy", slice="user")
    assert result.score_list[0].value == 0.5
    assert sorted(slices(result, "user")) == sorted(own.hex for own in UUIDS)


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (uuids(UUIDS), uuids(UUIDS)),
        (uuids(UUIDS), list(map(str, UUIDS))),
        ([48.0, 1e15], ["48", str(10**15)]),
        ([48.0, 7.0], [48, 7]),
        (["48.0", "-7.00"], [48, -7]),
        (["48", "7"], ["48.0", "7.0"]),
        (["3", "3.0"], ["3", "3.0"]),
        (decimals([0, 2**60 + 1]), [0, 2**60 + 1]),
        (decimals([2**60, 2**60 + 1], 0), decimals([2**60, 2**60 + 1])),
        (pa.array([b"ab", b"cd"], pa.binary(2)), [b"ab", b"cd"]),
    ],
)
def test_ids_meet_whatever_type_holds_them(ours, theirs, value, monkeypatch):
    monkeypatch.setattr("saiten.tasks.read.join.by_id.OTHER_ROWS", 0.3)
    pq.write_table(pa.table({"id": ours, "prediction": [1, 5]}), "p.parquet")
    pq.write_table(pa.table({"id": theirs, "target": [1, 4]}).take([1, 0]), "t.parquet")
    assert value("p.parquet", "mae", truth="t.parquet") == 0.5


def test_ids_that_are_only_hashed_keep_the_form_that_stored_runs_have(read):
    times = pa.array([0, 10**9], pa.timestamp("ns"))
    table = pa.table({"id": uuids(UUIDS), "at": times, "target": [1, 1], "prediction": [1, 1]})
    pq.write_table(table, "a.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    found = read("a.parquet", "mae", id=["id", "at"]).table
    assert found["id"].to_pylist() == [own.bytes for own in UUIDS] and found[
        "at"
    ] == pa.chunked_array([times])


def test_int96_times_do_not_wrap_around_and_meet_other_times(read):
    times = [dt.datetime(9999, 12, 31), dt.datetime(2026, 1, 1)]
    ours = pa.table({"id": times, "prediction": [1, 2]})
    pq.write_table(ours, "p.parquet", use_deprecated_int96_timestamps=True, store_schema=False)
    pq.write_table(
        pa.table({"id": pa.array(times, pa.timestamp("ms")), "target": [3, 4]}), "t.parquet"
    )
    found = read("p.parquet", "mae", truth="t.parquet")
    assert (found["id"], found["target"]) == (times, [3, 4])


def test_float16_is_a_number_and_a_slice(scored):
    halves = np.array([0.7, 0.5, np.nan], np.float16)
    table = {"heat": halves, "target": [0] * 3, "prediction": np.array([1, 2, 3], np.float16)}
    result = scored(table, "mae", slice="heat")
    assert dict(zip(slices(result, "heat"), values(result)[1:], strict=True)) == {
        "0.7": 1,
        "0.5": 2,
        None: 3,
    }


def test_nan_is_missing_in_an_id_and_an_empty_column(refusal, value, write):
    pq.write_table(pa.table({"id": [1.0, np.nan], "prediction": [1, 2]}), "p.parquet")
    truth = write("t.csv", "id,target\n1,1\n")
    assert "row 2: column 'id' is empty" in refusal("p.parquet", "mae", truth=truth)
    pd.DataFrame({"prediction": ["a"], "one": ["a"], "two": [np.nan]}).to_parquet("a.parquet")
    assert value("a.parquet", "exact_match", reference=["one", "two"]) == 1


@pytest.mark.parametrize("save", ["to_parquet", "to_feather"])
def test_a_named_range_index_is_a_column(save, read):
    frame = pd.DataFrame({"target": 1, "prediction": 2}, pd.RangeIndex(101, 110, 3, name="id"))
    getattr(frame, save)("a")
    assert read("a", "mae", partition_rows=2)["id"] == [101, 104, 107]
    pq.write_table(pa.table(frame).slice(1), "stale.parquet")
    assert "id" not in read("stale.parquet", "mae").columns


def test_files_are_joined_by_a_range_index_that_neither_stores(read):
    frame = pd.DataFrame({"target": [1, 2], "prediction": [3, 4]}).rename_axis("id")
    frame[["target"]].to_parquet("truth.parquet")
    frame[["prediction"]].to_parquet("a.parquet")
    rows = read("a.parquet", "mae", truth="truth.parquet")
    assert (rows["target"], rows["prediction"]) == ([1, 2], [3, 4])


def class_labels(names, **columns):
    features = {"label": {"names": names, "_type": "ClassLabel"}}
    return pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})


@pytest.mark.parametrize(
    "predicted", [["no", "good", "no", "no"], [0, 1, 0, 0], ["0", "1", "0", "0"]]
)
def test_a_class_label_meets_its_names_and_its_numbers(predicted, scored):
    table = class_labels(["no", "good"], label=[0, 1, 1, 0], prediction=predicted)
    assert values(scored(table, ["accuracy", "recall:positive=1"])) == [0.75, 0.5]
    assert values(scored(table, "recall:positive=no")) == [1]


def test_a_class_label_in_the_truth_meets_names_by_id_and_by_line(value, write):
    pq.write_table(class_labels(["neg", "pos"], id=[1, 2], label=[1, 1]), "t.parquet")
    for name in (write("p.csv", "id,prediction\n2,neg\n1,pos\n"), write("p.txt", "pos\nneg\n")):
        assert value(name, "accuracy", truth="t.parquet") == 0.5


def test_text_meets_class_names_that_are_numerals(scored):
    table = class_labels(["1", "2", "3"], label=[0, 1, 2, 1], prediction=["1", "2", "2", "2"])
    assert values(scored(table, "accuracy")) == [0.75]


def test_spark_vectors_are_lists_of_numbers(scored):
    def dense(*own):
        return {"type": 1, "size": None, "indices": None, "values": own}

    sparse = {"type": 0, "size": 3, "indices": [0, 2], "values": [0.5, 0.5]}
    vectors = [dense(0.5, 0.25, 0.25), sparse, dense(0.25, 0.5, 0.25), None]
    table = {"label": [0, 2, 1, 0], "probability": vectors}
    assert values(scored(table, "log_loss", on_invalid="skip")) == [pytest.approx(np.log(2))]


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize("partition_rows", [None, 1])
def test_spark_vectors_may_be_saved_as_json(name, partition_rows, value):
    vectors = [
        {"type": 1, "values": [0.5, 0.25, 0.25]},
        {"type": 0, "size": 3, "indices": [0, 2], "values": [0.5, 0.5]},
    ]
    rows = pd.DataFrame({"label": [0, 2], "probability": vectors})
    if name == "a.csv":
        rows.assign(probability=list(map(json.dumps, vectors))).to_csv(name)
    else:
        rows.to_json(name, orient="records", lines=True)
    assert value(name, "log_loss", partition_rows=partition_rows) == pytest.approx(np.log(2))


def test_a_sparse_vector_with_an_index_past_its_size_is_invalid(refusal, write):
    good = {"label": 0, "probability": {"type": 1, "values": [0.5, 0.5]}}
    bad = {"label": 1, "probability": {"type": 0, "size": 2, "indices": [2], "values": [1.0]}}
    path = write("a.jsonl", f"{json.dumps(good)}\n{json.dumps(bad)}\n")
    assert "line 2: column 'probability'" in refusal(path, "log_loss")
