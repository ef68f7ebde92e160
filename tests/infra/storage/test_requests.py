"""A store is slow to answer, so the requests of a run must not grow with its files or history."""

import io
import re
from uuid import uuid4

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import saiten
from saiten.infra.shuffle import Routed, shuffle
from saiten.infra.storage.files import Folder
from saiten.infra.threads import InProcessExecutor

pytestmark = pytest.mark.slow


@pytest.fixture
def root(bucket):
    """A new folder for each test, as what was fetched is kept by its URL."""
    return Folder(f"s3://bucket/{uuid4().hex}")


def parquet(table, **how):
    pq.write_table(table, sink := io.BytesIO(), **how)
    return sink.getvalue()


def bytes_asked_for(requests):
    ranges = [re.findall(r"\d+", request.headers["Range"] or "") for request in requests]
    return sum(int(last) + 1 - int(first) for first, last in filter(None, ranges))


@pytest.mark.parametrize(("unneeded", "most_requests"), [(0, 12), (2, 62)])
def test_neighbouring_columns_share_a_request_and_others_are_not_fetched(
    bucket, root, unneeded, most_requests
):
    values = np.random.default_rng(0).random((3 + unneeded, 100_000))
    names = ["id", "target", "prediction", "a", "b"][: len(values)]
    table = pa.table([(values[0] * 2**60).astype(int), *values[1:]], names)
    root.write("a.parquet", content := parquet(table, row_group_size=2000, use_dictionary=False))
    bucket.requests.clear()
    result = saiten.score(root.locate("a.parquet"), "mae", as_is="ids")
    assert result["mae"].value == pytest.approx(np.abs(values[1] - values[2]).mean())
    assert len(bucket.requests) <= most_requests
    bucket.requests.clear()
    root.write("b.parquet", content)
    saiten.score(root.locate("b.parquet"), "mae")  # which reads the ids in an earlier stage too
    assert bytes_asked_for(bucket.requests) <= 1.1 * len(content) * 3 / len(values)


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_small_files_cost_few_requests_also_on_a_rerun(bucket, root, form):
    for number in range(100):
        rows = pl.DataFrame({"id": [number, -1 - number], "target": 0, "prediction": number})
        getattr(rows, f"write_{form}")(sink := io.BytesIO())
        root.write(f"in/{number:03}.{form}", sink.getvalue())
    for computes in (True, False):
        bucket.requests.clear()
        result = saiten.score(root.locate("in"), "mae", out=root.locate("out"))
        assert (result["mae"].value, bool(result.work["computed"])) == (49.5, computes)
        assert len(bucket.requests) <= 200


def test_the_runs_of_other_evaluations_are_not_opened(bucket, root):
    rows = {"target": [0, 1], "prediction": [1, 1]}
    others = [saiten.score(rows, "mae", out=root.url, name="other").run_id for _ in range(2)]
    first = saiten.score(rows, "mae", out=root.url, name="ours")
    bucket.requests.clear()
    second = saiten.score(rows, "mae", out=root.url, name="ours", baseline="last")
    assert second.comparison_list[0].baseline == first.run_id
    assert not [r.path for r in bucket.requests if any(run_id in r.path for run_id in others)]


@pytest.mark.parametrize("shards", [7, 30])
def test_a_shuffle_takes_requests_in_proportion_to_its_blobs_and_shards(bucket, root, shards):
    def route(number):
        rows = np.arange(100 * number, 100 * (number + 1)) if number % 7 else np.arange(0)
        return Routed(pa.table({"row": rows}), rows**2 % shards)

    routed = np.concatenate([route(number).table["row"] for number in range(20)])
    merged, _ = shuffle("Regrouping", route, range(20), shards, "x", InProcessExecutor(root))
    for number, shard in enumerate(merged):
        rows = shard.read()["row"].to_pylist() if shard else []
        assert rows == routed[routed**2 % shards == number].tolist()
    assert len(bucket.requests) <= 3 * 20 + 2 + shards
    root.delete("x")
    assert bucket.objects == {}
