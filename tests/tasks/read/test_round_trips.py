"""Random tables come back whole from every format, wherever blocks and partitions are cut."""

import csv
import gzip
import json
from pathlib import Path

import fastavro
import openpyxl
import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

pytestmark = pytest.mark.usefixtures("small_blocks")

AWKWARD = st.sampled_from("\",;\t|\n\r\\ '[]{}#a1.猫\u2028\x85\x0b")
TEXT = st.text(AWKWARD | st.characters(codec="utf-8", exclude_characters="\ufeff"), max_size=12)
CELL = st.text(st.sampled_from('",; \t\na1猫é'), max_size=12)
NUMBER = st.floats(allow_nan=False, allow_infinity=False) | st.integers(-(10**9), 10**9).map(float)
SIZES = st.none() | st.integers(1, 9)


def parquet(rows, name):
    pq.write_table(pa.Table.from_pylist(rows), name, row_group_size=3)


def arrow(new):
    def write(rows, name):
        table = pa.Table.from_pylist(rows)
        with new(name, table.schema) as writer:
            writer.write_table(table, max_chunksize=4)

    return write


def orc(rows, name):
    pa.orc.write_table(typed(rows), name, batch_size=3, stripe_size=1)


def avro(rows, name):
    schema = avro_type(pa.struct(typed(rows).schema))
    with Path(name).open("wb") as file:
        fastavro.writer(file, schema, rows, codec="deflate", sync_interval=20)


def typed(rows):
    """Neither ORC nor Avro has a column of nothing but nulls. Here those are text."""
    like = {str: "", float: 0.0, list: [""], dict: {"text": ""}}
    example = {name: like[type(value)] for name, value in rows[0].items()}
    return pa.Table.from_pylist([example, *rows])[1:]


def avro_type(dtype, name="row"):
    if pa.types.is_struct(dtype):
        fields = [{"name": f.name, "type": ["null", avro_type(f.type, f.name)]} for f in dtype]
        return {"type": "record", "name": name, "fields": fields}
    if pa.types.is_list(dtype):
        return {"type": "array", "items": avro_type(dtype.value_type)}
    return str(dtype)


def delimited(separator, encoding):
    def write(rows, name):
        with Path(name).open("w", newline="", encoding=encoding) as file:
            writer = csv.DictWriter(file, list(rows[0]), delimiter=separator)
            writer.writeheader()
            writer.writerows(rows)

    return write


def jsonl(rows, name):
    text = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
    Path(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)


def json_array(rows, name):
    Path(name).write_text(json.dumps(rows, indent=1))


def xlsx(rows, name):
    book = openpyxl.Workbook()
    for row in [rows[0].keys(), *(row.values() for row in rows)]:
        book.active.append(list(row))
    book.save(name)


TYPED = {
    "a.parquet": parquet,
    "a.feather": arrow(pa.ipc.new_file),
    "a.arrow": arrow(pa.ipc.new_stream),
    "a.orc": orc,
    "a.avro": avro,
    "a.jsonl": jsonl,
    "a.jsonl.gz": jsonl,
    "a.json": json_array,
}
WRITERS = TYPED | {
    "a.csv": delimited(",", "utf-8"),
    "b.csv": delimited(";", "utf-16"),
    "a.tsv": delimited("\t", "utf-8-sig"),
    "a.xlsx": xlsx,
}


def rows_of(prediction, reference):
    pairs = st.lists(st.tuples(prediction, reference), min_size=1, max_size=20)
    return pairs.map(
        lambda pairs: [
            {"id": f"r{n}", "prediction": p, "reference": r} for n, (p, r) in enumerate(pairs)
        ]
    )


def sized(found, size):
    return all(part.rows <= (size or part.rows) for part in found.partitions)


@pytest.mark.parametrize("name", WRITERS)
@given(data=st.data(), size=SIZES)
def test_texts_come_back(name, data, size, read):
    text = CELL if name == "a.xlsx" else TEXT
    rows = data.draw(rows_of(text, text.map("r{}".format)))
    WRITERS[name](rows, name)
    found = read(name, "bleu", partition_rows=size)
    assert found.table.to_pylist() == rows and sized(found, size)


@pytest.mark.parametrize("name", WRITERS)
@given(rows=rows_of(NUMBER, NUMBER), size=SIZES)
def test_numbers_come_back(name, rows, size, read):
    WRITERS[name](rows, name)
    found = read(name, "mae", partition_rows=size)
    for column in ("prediction", "reference"):
        written = [f"{r[column]:.16g}" if name == "a.xlsx" else r[column] for r in rows]
        assert list(map(float, found[column])) == list(map(float, written))
    assert sized(found, size)


@pytest.mark.parametrize("name", TYPED)
@given(rows=rows_of(st.fixed_dictionaries({"text": st.none() | TEXT}), st.lists(TEXT)), size=SIZES)
def test_nested_fields_and_lists_come_back(name, rows, size, read):
    WRITERS[name](rows, name)
    found = read(name, "bleu", prediction="prediction.text", partition_rows=size)
    assert found["prediction.text"] == [row["prediction"]["text"] for row in rows]
    assert found["reference"] == [row["reference"] for row in rows]


LINE = TEXT.map(lambda text: text.replace("\n", "").rstrip("\r"))


@given(rows=st.lists(st.tuples(LINE, LINE, LINE), min_size=1, max_size=20), size=SIZES)
def test_only_a_newline_ends_a_line(rows, size, read, write):
    for place, (name, end) in enumerate({"hyp.de": "\n", "a.de": "\r\n", "b.de": "\n"}.items()):
        write(name, "".join(row[place] + end for row in rows))
    flags = {"format": "text", "encoding": "utf-8", "partition_rows": size}
    found = read("hyp.de", "bleu", truth=["a.de", "b.de"], **flags)
    assert found.table.to_pylist() == [{"prediction": p, "references": r} for p, *r in rows]


@given(rows=rows_of(TEXT, TEXT), order=st.randoms(use_true_random=False), size=SIZES)
def test_a_join_gives_back_the_table_that_was_taken_apart(rows, order, size, read):
    jsonl([{"id": row["id"], "prediction": row["prediction"]} for row in rows], "p.jsonl")
    shuffled = order.sample(rows, len(rows))
    parquet([{"id": row["id"], "reference": row["reference"]} for row in shuffled], "t.parquet")
    found = read("p.jsonl", "bleu", truth="t.parquet", partition_rows=size)
    assert found.rows(*rows[0]) == sorted((tuple(row.values()) for row in rows), key=repr)
    assert found.places == [
        f"p.jsonl, line {int(name[1:]) + 1} with "
        f"t.parquet, row {[row['id'] for row in shuffled].index(name) + 1}"
        for name in found["id"]
    ]
    assert sized(found, size)


@given(breaks=st.lists(st.tuples(st.integers(0, 2), st.integers(0, 2)), min_size=1), size=SIZES)
def test_a_row_is_located_at_its_own_line(breaks, size, read, write):
    table, lines, expected = "title\nprediction,reference\n", "", {"a.csv": [], "a.jsonl": []}
    for before, within in breaks:
        table, lines = table + "\n" * before, lines + "\n" * before
        expected["a.csv"].append(table.count("\n") + 1)
        expected["a.jsonl"].append(lines.count("\n") + 1)
        table += '"a' + "\r\n" * within + '",b\r\n'
        lines += '{"prediction": "a", "reference": "b"}\n'
    for name, text in {"a.csv": table, "a.jsonl": lines}.items():
        places = read(write(name, text), "bleu", partition_rows=size).places
        assert places == [f"{name}, line {line}" for line in expected[name]]
