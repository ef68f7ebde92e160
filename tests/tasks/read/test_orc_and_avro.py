"""The types that only ORC and Avro have. `test_round_trips.py` covers what all formats share."""

import datetime as dt
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import fastavro
import pyarrow as pa
import pyarrow.orc
import pytest

ID = UUID("a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11")
SEEN = dt.datetime(2026, 1, 1, 23, 30, tzinfo=dt.UTC)
FIELDS = {
    "id": {"type": "string", "logicalType": "uuid"},
    "target": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2},
    "prediction": ["null", "long", "double"],
    "label": "boolean",
    "score": ["null", "float"],
    "seen": {"type": "long", "logicalType": "timestamp-millis"},
    "kind": {"type": "enum", "name": "Kind", "symbols": ["easy", "hard"]},
    "tags": {"type": "map", "values": "string"},
    "relevant": {"type": "map", "values": "int"},
    "ranking": {"type": "array", "items": "string"},
    "raw": {"type": "fixed", "name": "Raw", "size": 1},
    "parent": ["null", "Row"],
}
FIRST = {
    **{"id": ID, "target": Decimal("0.10"), "prediction": 1, "label": True, "score": 0.7},
    **{"seen": SEEN, "kind": "easy", "tags": {"lang": "ja"}, "relevant": {"b": 2, "a": 0}},
    **{"ranking": ["a", "b"], "raw": b"\xff", "parent": None},
}
SECOND = FIRST | {"id": UUID(int=1), "target": Decimal("12.5"), "prediction": 13.0, "tags": {}}


def write_avro(name, codec="null"):
    fields = [{"name": name, "type": dtype} for name, dtype in FIELDS.items()]
    with Path(name).open("wb") as file:
        schema = {"type": "record", "name": "Row", "fields": fields}
        fastavro.writer(file, schema, [FIRST, SECOND | {"parent": FIRST}], codec, sync_interval=1)
    return name


def write_orc(name, codec="uncompressed"):
    types = {
        **{"id": pa.string(), "target": pa.decimal128(9, 2), "prediction": pa.float64()},
        **{"label": pa.bool_(), "score": pa.float32(), "seen": pa.timestamp("ms", "UTC")},
        **{"kind": pa.string(), "tags": pa.map_(pa.string(), pa.string())},
        **{"relevant": pa.map_(pa.string(), pa.int32()), "ranking": pa.list_(pa.string())},
    }
    rows = [row | {"id": str(row["id"])} for row in (FIRST, SECOND)]
    pa.orc.write_table(pa.Table.from_pylist(rows, pa.schema(types)), name, compression=codec)
    return name


@pytest.fixture(params=[write_avro, write_orc])
def name(request):
    return request.param("part-0")


def test_logical_and_nested_types_are_read(name, run, value):
    day = {"column": "day=CAST(seen AS DATE)", "timezone": "Asia/Tokyo"}
    result = run(name, "mae", slice="day,id,kind,tags.lang", **day)
    assert {tuple(s.slice.values()): s.value for s in result.score_list} == {
        (): 0.7,
        ("2026-01-02", str(ID), "easy", "ja"): 0.9,
        ("2026-01-02", str(UUID(int=1)), "easy", None): 0.5,
    }
    assert value(name, "mrr@2", prediction="ranking", reference="relevant") == 0.5


def test_a_float32_score_meets_its_threshold(name, value):
    assert value(name, "recall:threshold=0.7", reference="label") == 1


@pytest.mark.parametrize("codec", ["snappy", "zstandard", "deflate"])
def test_compressed_files_are_read_from_a_folder(codec, value):
    Path("parts").mkdir()
    write_avro("parts/a.avro", codec)
    write_orc("parts/b.orc", {"zstandard": "zstd", "deflate": "zlib"}.get(codec, codec))
    assert value("parts", "mae", as_is="ids") == value("parts/*.avro", "mae") == 0.7


def test_they_are_read_from_an_object_store(name, s3, value):
    s3.files.put(name, url := f"{s3.new_folder()}/{name}")
    assert value(url, "mae") == 0.7


def test_a_file_that_is_cut_off_is_refused(name, refusal, write):
    assert "cut off" in refusal(write(name, Path(name).read_bytes()[:-20]), "mae")


def test_a_transactional_hive_table_is_refused(refusal):
    names = ["operation", "originalTransaction", "bucket", "rowId", "currentTransaction"]
    events = pa.table({name: [0] for name in names} | {"row": [{"target": 1, "prediction": 1}]})
    pa.orc.write_table(events, "bucket_00000")
    assert "deleted rows" in refusal("bucket_00000", "mae")
