import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from saiten.infra.storage.remote import RemotePath
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.read import stage
from saiten.tasks.read.dataset import open_files
from saiten.tasks.read.tables import partitions
from saiten.tasks.read.tables.partitions import InPlace
from saiten.tasks.settings.run import Settings


def numbers(rows, *more):
    random = np.random.default_rng(0)
    return pa.table({name: random.random(rows) for name in ("prediction", *more, "target")})


def test_small_row_groups_are_packed_and_read_in_place(read):
    pq.write_table(numbers(100), "a.parquet", row_group_size=10)
    parts = read("a.parquet", "mae", partition_rows=35).partitions
    assert [part.rows for part in parts] == [30, 30, 30, 10]
    assert all(isinstance(part, InPlace) for part in parts)
    assert (str(parts[1]), parts[1].locate(0)) == ("a.parquet, rows 31 to 60", "a.parquet, row 31")


@pytest.mark.parametrize("distinct", [100, 2])
def test_wide_rows_make_partitions_of_fewer_rows(distinct, read, monkeypatch):
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 100_000)
    texts = [f"{row % distinct} " + "word " * 700 for row in range(100)]
    pq.write_table(pa.table({"prediction": texts, "reference": texts}), "a.parquet")
    found = read("a.parquet", "bleu")
    assert max(part.rows for part in found.partitions) == 8 and found["reference"] == texts


def test_a_partition_is_small_whatever_the_size_of_its_file(read):
    pq.write_table(numbers(20_000), "a.parquet", row_group_size=10)
    assert len(pickle.dumps(read("a.parquet", "mae", partition_rows=50).partitions[0])) < 2_000


def is_light(table, metric):
    pq.write_table(table, "a.parquet")
    settings = Settings.parse({"input": "a.parquet", "metrics": metric})
    found = open_files(settings)
    return stage.is_light(found, make_plan(settings, found.schema, found.name).request())


def test_only_the_columns_that_are_read_make_a_dataset_heavy(monkeypatch):
    monkeypatch.setattr(stage, "_LIGHT_OTHER_BYTES", 100_000)
    assert is_light(numbers(4_000, "unread", "unread too"), "mae")
    assert not is_light(numbers(8_000), "mae")


def test_captions_that_must_be_parsed_get_a_cluster_sooner():
    captions = [f"a dog runs after ball number {number}" for number in range(20_000)]
    table = pa.table({"prediction": captions, "reference": captions})
    assert is_light(table, "bleu")
    assert not is_light(table, "spice")
    assert is_light(table[:100], "spice")


@pytest.mark.parametrize("suffix", ["parquet", "csv", "jsonl"])
def test_keys_survive_a_new_file_and_a_new_metric_but_not_a_change(suffix, read):
    def save(stem, rows):
        frame, name = numbers(rows, "other").to_pandas(), f"in/{stem}.{suffix}"
        options = {"orient": "records", "lines": True} if suffix == "jsonl" else {}
        getattr(frame, f"to_{suffix.replace('jsonl', 'json')}")(name, **options)

    def keys(metrics="mae", partition_rows=4, **flags):
        return set(read("in", metrics, partition_rows=partition_rows, **flags).keys)

    Path("in").mkdir()
    save("b", 10)
    before = keys()
    assert keys(["mae", "rmse"], slice="other") == before
    assert not before & (keys(partition_rows=3) | keys(system_per_file=True))
    save("a", 10)
    assert before < keys()
    save("b", 11)
    assert not before & keys()


def test_keys_change_with_how_cells_are_read(read, write):
    name = write("a.csv", 'target,prediction\n"1,234",1\n')
    assert read(name, "mae", decimal=".").keys != read(name, "mae", decimal=",").keys


def test_keys_change_when_another_file_widens_a_type(read, write):
    write("in/a.jsonl", '{"target": 1, "prediction": 1}')
    before = read("in", "accuracy").keys
    write("in/b.jsonl", '{"target": "x", "prediction": "x"}')
    assert not set(before) & set(read("in", "accuracy").keys)


@pytest.mark.parametrize("partition_rows", [20_000, 3_000], ids=["in place", "streamed"])
def test_only_the_wanted_columns_come_from_s3(partition_rows, read, s3, monkeypatch):
    table, url = numbers(200_000, "unread", "unread too"), f"{s3.new_folder()}/a.parquet"
    pq.write_table(table, "a.parquet", row_group_size=5_000)
    s3.files.put_file("a.parquet", url)
    fetched, fetch = [], RemotePath.read

    def counted(path, start, end):
        fetched.append(len(data := fetch(path, start, end)))
        return data

    monkeypatch.setattr(RemotePath, "read", counted)
    found = read(url, "mae", partition_rows=partition_rows).table
    assert found.equals(table.select(found.column_names))
    assert 0 < sum(fetched) <= 1.1 * Path("a.parquet").stat().st_size / 2


@pytest.mark.usefixtures("small_blocks")
def test_text_formats_and_joins_are_read_from_s3(value, s3):
    folder = s3.new_folder()
    rows = "".join(f'{{"id": {row}, "prediction": {row + 2}}}\n' for row in range(20))
    s3.files.pipe_file(f"{folder}/out/system=a/p.jsonl", rows.encode())
    s3.files.pipe_file(f"{folder}/out/_SUCCESS", b"")
    truth = "id,target\n" + "".join(f"{row},{row}\n" for row in range(20))
    s3.files.pipe_file(f"{folder}/t.csv.zst", pa.compress(truth.encode(), "zstd", asbytes=True))
    assert value(f"{folder}/out", "mae", truth=f"{folder}/t.csv.zst") == 2


def test_workers_read_and_join(value, write):
    write("p.csv", "id,prediction\n" + "".join(f"{row},{row + 2}\n" for row in range(50)))
    pq.write_table(
        pa.table({"id": np.arange(50)[::-1], "target": np.arange(50)[::-1]}), "t.parquet"
    )
    assert value("p.csv", "mae", truth="t.parquet", workers=1, partition_rows=20) == 2
