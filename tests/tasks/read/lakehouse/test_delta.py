import datetime as dt
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, WriterProperties, write_deltalake

from saiten.infra.platforms import Extra
from support.lakehouse import delete_with_vector, delta_actions, delta_commit
from support.scripted import ScriptedS3, s3_error, serving

MONDAY, TUESDAY = dt.date(2026, 11, 30), dt.date(2026, 12, 1)
DENIED = s3_error(403, "AccessDenied")


def rows(day, errors, first=0):
    ids = range(first, first + len(errors))
    return pa.table(
        {"id": ids, "dt": [day] * len(ids), "prediction": errors, "target": [0] * len(ids)}
    )


@pytest.fixture
def table():
    """Version 2 replaces Monday's errors of 10 by errors of 0."""
    write_deltalake("t", rows(MONDAY, [10, 10]), partition_by="dt")
    write_deltalake("t", rows(TUESDAY, [1, 3], 2), mode="append")
    write_deltalake("t", rows(MONDAY, [0, 0]), mode="overwrite", predicate=f"dt = '{MONDAY}'")
    return "t"


def test_only_live_rows_are_read_with_their_typed_partition_columns(table, read):
    found = read(table, "mae", slice="dt")
    assert found.rows("dt", "prediction") == [(MONDAY, 0), (MONDAY, 0), (TUESDAY, 1), (TUESDAY, 3)]


@pytest.mark.parametrize(
    ("location", "expected"),
    [
        (f"t/dt={MONDAY}", 0),
        ("t/dt=*-30/*.parquet", 0),
        ("t/**/*.parquet", 1),
        ("t/*", 1),
        (["t/_delta_log", f"t/dt={MONDAY}", f"t/dt={TUESDAY}"], 1),
        ([f"t/dt={MONDAY}", "t"], 1),
        ("link", 0),
        ("t*", 1),
    ],
)
def test_a_part_of_a_table_gives_its_live_rows(location, expected, table, value):
    Path("link").symlink_to(f"t/dt={MONDAY}")
    assert value(location, "mae") == expected


def test_a_folder_may_hold_a_table_for_each_system(table, run):
    for system in "ab":
        shutil.copytree(table, f"models/system={system}")
    DeltaTable("models/system=b").delete("prediction = 3")
    for location in ("models", "models/*/dt=*"):
        assert {s.system: s.rows for s in run(location, "mae").score_list} == {"a": 4, "b": 3}


def test_with_a_system_for_each_file_a_table_is_one(table, run):
    shutil.copytree(table, "u")
    result = run([table, "u"], "mae", system_per_file=True)
    assert {score.system: score.rows for score in result.score_list} == {"t": 4, "u": 4}


def test_a_deleted_file_is_not_scored_even_by_name(table, refusal):
    assert "none of the rows that are live" in refusal(
        f"t/{delta_actions('t', 'add')[0]['path']}", "mae"
    )


def test_a_live_file_that_is_lost_is_missed(table, refusal):
    Path("t", delta_actions("t", "add")[1]["path"]).unlink()
    for location in ("t", "t/dt=*"):
        assert "is gone" in refusal(location, "mae")


def test_an_earlier_snapshot_can_be_chosen_and_is_recorded(table, run, value, refusal, write):
    result = run(table, "mae", snapshot=1, out="out")
    manifest = json.loads(Path(f"out/runs/{result.run_id}/manifest.json").read_text())
    assert result.score_list[0].value == 6
    assert manifest["tables"] == [
        {"location": str(Path("t").resolve()), "format": "delta", "snapshot": "1"}
    ]
    assert "no version 9. Its latest is 2" in refusal(table, "mae", snapshot=9)
    plain = write("a.csv", "id,prediction\n0,1\n1,1\n")
    assert "needs a Delta or Iceberg table" in refusal(plain, "mae", snapshot=1)
    assert value(plain, "mae", truth=table, reference="truth.prediction", snapshot=0) == 9
    both = {"truth": table, "reference": "truth.prediction"}
    assert value(table, "mae", truth_snapshot=1, **both) == 5


@pytest.mark.parametrize("partition_rows", [None, 10, 3])
def test_deletion_vectors_are_honoured(partition_rows, read, refusal):
    groups = WriterProperties(max_row_group_size=10)
    write_deltalake("t", rows(MONDAY, [*range(29), None]), writer_properties=groups)
    deleted = [0, 9, *range(10, 20), 27]
    delete_with_vector("t", deleted)
    found = read("t", "mae", partition_rows=partition_rows)
    assert found["id"] == [row for row in range(30) if row not in deleted]
    assert ", row 30: column 'prediction'" in refusal("t", "mae", partition_rows=partition_rows)


def test_renamed_columns_are_found_under_column_mapping(read):
    nested = pa.table({"out": [{"turns": [{"text": "a"}]}], "old": ["b"], "reference": ["c"]})
    write_deltalake("t", nested, configuration={"delta.columnMapping.mode": "name"})
    [metadata] = delta_actions("t", "metaData")
    renamed = (
        metadata["schemaString"].replace('"reference"', '"gone"').replace('"old"', '"reference"')
    )
    delta_commit("t", {"metaData": metadata | {"schemaString": renamed}})
    found = read("t", "bleu", prediction="out.turns.0.text")
    assert found.rows("out.turns.0.text", "reference") == [("a", "b")]


def test_a_column_that_was_added_later_is_null_in_older_files(table, read):
    later = rows(TUESDAY, [5], 9).append_column("site", [["x"]])
    write_deltalake(table, later, mode="append", schema_mode="merge")
    assert read(table, "mae", slice="site")["site"] == [None] * 4 + ["x"]


@pytest.mark.parametrize("where", [f"dt = '{TUESDAY}'", "id >= 2"])
def test_a_filter_prunes_files_without_opening_them(where, table, value):
    for path in Path(f"t/dt={MONDAY}").iterdir():
        path.write_text("never read")
    assert value(table, "mae", where=where) == 2


@pytest.mark.parametrize("ids", [["id"], []], ids=["by id", "by position"])
def test_an_append_measures_only_its_own_files(ids, run):
    def append(day):
        own = rows(day, [1, 2], day.day).select([*ids, "dt", "prediction", "target"])
        write_deltalake("t", own, mode="append", partition_by="dt")
        return run("t", "mae", out="out").work

    first, second = append(TUESDAY), append(MONDAY)
    assert (second["computed"], second["reused"]) == (first["computed"], first["computed"])


def test_what_cannot_be_read_is_refused(table, refusal, write, monkeypatch):
    write_deltalake("empty", rows(MONDAY, [1]))
    DeltaTable("empty").delete()
    assert "has no rows" in refusal("empty", "mae")
    write("broken/_delta_log/00000000000000000000.json", "{")
    pq.write_table(rows(MONDAY, [1]), "broken/part-0.parquet")
    assert "Cannot read the Delta table" in refusal("broken", "mae")
    features = {f"{side}Features": ["fromTheFuture"] for side in ("reader", "writer")}
    delta_commit(table, {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}})
    assert "fromTheFuture" in refusal(table, "mae")
    monkeypatch.setattr(Extra, "installed", lambda extra: False)
    assert ".[delta]" in refusal(f"t/dt={MONDAY}", "mae")


def test_workers_read_a_table_on_s3(table, value, s3, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "us-east-1")
    s3.files.put(table, url := s3.new_folder(), recursive=True)
    assert value(f"{url}/dt={MONDAY}", "mae") == 0
    assert value(url, "mae", workers=1) == 1


@pytest.fixture
def bucket(table, monkeypatch):
    """The table on a scripted server. The environment has other keys than fsspec's settings."""
    server = ScriptedS3()
    server.objects = {str(p): p.read_bytes() for p in Path(table).rglob("*") if p.is_file()}
    with serving(server) as server.url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
            monkeypatch.setenv(name, "dummy")
        yield server


def mae_in_the_bucket():
    """In a process of its own, as deltalake holds the GIL while it waits for the server."""
    program = "import saiten; print(saiten.score('s3://bucket/t', 'mae').score_list[0].value)"
    return float(subprocess.check_output([sys.executable, "-c", program], timeout=300))


@pytest.mark.slow
def test_a_public_table_is_read_without_a_signature(bucket, monkeypatch):
    bucket.fault = lambda request, key: "Authorization" in request.headers and DENIED
    monkeypatch.setenv("FSSPEC_S3_ANON", "true")
    assert mae_in_the_bucket() == 1


@pytest.mark.slow
def test_the_log_is_read_with_fsspecs_endpoint_keys_and_payer(bucket, monkeypatch):
    def policy(request, key):
        signed = "Credential=configured/" in request.headers.get("Authorization", "")
        return not (signed and request.headers["x-amz-request-payer"] == "requester") and DENIED

    bucket.fault = policy
    own = {"ENDPOINT_URL": bucket.url, "KEY": "configured", "SECRET": "x", "REQUESTER_PAYS": "true"}
    for name, setting in own.items():
        monkeypatch.setenv(f"FSSPEC_S3_{name}", setting)
    with serving(elsewhere := ScriptedS3()) as url:
        monkeypatch.setenv("AWS_ENDPOINT_URL", url)
        assert mae_in_the_bucket() == 1
    assert not elsewhere.requests
