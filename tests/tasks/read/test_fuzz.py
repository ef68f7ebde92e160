"""Damaged files are read, or refused with a message that names them. Nothing else may happen."""

import csv
import io
import json
import random

import pytest

from saiten.metrics import InputError
from saiten.tasks.read.formats.delimited import Dialect
from saiten.tasks.read.formats.streams import _as_utf8

ROW = {"id": 1, "prediction": 'a "b"', "references": ["c", None], "log": {"n": [1.5, {}]}}
LINES = "".join(json.dumps(ROW | {"id": n}) + "\n" for n in range(3))
SQUAD = {"data": [{"paragraphs": [{"qas": [{"id": "1", "answers": [{"text": "a"}]}]}]}]}
HARNESS = {"doc_id": 0, "target": "0", "arguments": [["q", "a"]], "filtered_resps": [[-1], [-2]]}
SEEDS = {
    "a.csv": (
        'T\nid,prediction,reference\n1,"a\n""b""","[\'c\', np.str_(\'d\')]"\n2,e,f\n',
        "bleu",
    ),
    "b.csv": ("item;target;prediction\na;1,5;1.234,5\nb;2;3\nTotal;9;9\n", "mae"),
    "a.tsv": ('prediction\trelevant\n"[1, 2]"\t{2: 1}\n(3,)\t{3}\n', "mrr@2"),
    "a.jsonl": (LINES, "bleu"),
    "b.jsonl": (json.dumps(HARNESS), "accuracy"),
    "a.json": (json.dumps({"n": 1, "rows": [ROW, ROW]}, indent=1), "bleu"),
    "b.json": (json.dumps({"prediction": {"0": 1, "1": 2}, "target": {"0": 1, "1": 3}}), "mae"),
    "truth.json": (json.dumps(SQUAD), "bleu"),
    "truth.trn": ("a b (1)\n;; c\n", "bleu"),
    "truth.qrels": ("1 0 a 1\n1 0 b 0\n", "mrr@2"),
}
SPLINTERS = [
    *"\"\\,;\t\n\r []{}():'-.0e#\0\ufeff猫",
    '""',
    "NaN",
    "null",
    "1e999",
    "\\ud800",
    "\udcff",
]


def damaged(text, chance):
    for _ in range(chance.randint(1, 3)):
        start = chance.randrange(len(text) + 1)
        end = start + chance.choice([0, 0, 1, 3, 12])
        text = text[:start] + chance.choice([*SPLINTERS, "", text[start:end] * 2]) + text[end:]
    return text.encode(errors="surrogateescape")


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("name", SEEDS)
def test_a_damaged_file_gives_only_clear_errors(name, read, write):
    (text, metric), chance, outcomes = SEEDS[name], random.Random(name), set()
    answers = write("answers.jsonl", '{"id": "1", "prediction": "a"}')
    for number in range(30):
        path = write(f"{number}-{name}", damaged(text, chance) if number else text)
        try:
            read(answers, metric, truth=path) if "truth" in name else read(path, metric)
            outcomes.add("read")
        except InputError as error:
            assert path in str(error)
            outcomes.add("refused")
    assert outcomes == {"read", "refused"}


@pytest.mark.parametrize("escape", ['"', "\\"])
def test_arrow_and_the_strict_csv_module_agree_on_the_rows_that_pass(escape):
    dialect, chance, compared = Dialect(",", escape), random.Random(0), 0
    for _ in range(400):
        text = "".join(chance.choices('"",,a \\\n', k=chance.randint(2, 9))) + "\n"
        rows, _ = dialect.split(text.encode())
        expected = list(csv.reader(io.StringIO(rows.decode()), strict=True))
        if len(widths := set(map(len, expected))) == 1 and 0 not in widths:
            table = dialect.table(rows, widths.pop())
            assert [list(row.values()) for row in table.to_pylist()] == expected
            compared += 1
    assert compared > 50


def test_pairing_quotes_passes_the_rows_that_the_strict_pattern_does():
    dialect, chance = Dialect(","), random.Random(0)
    for _ in range(300):
        text = ("".join(chance.choices('"",,a \n', k=chance.randint(2, 14))) + "\n").encode()
        assert dialect._paired(text) == dialect._prefix(text, dialect._strict_cell), text


def test_utf8_passes_in_blocks_cut_anywhere_just_if_python_decodes_it():
    chance, pieces = random.Random(0), [*(c.encode() for c in "a\né猫😀" * 4), b"\xe7", b"\x80"]
    for _ in range(500):
        data, size = b"".join(chance.choices(pieces, k=6)), chance.randint(1, 5)
        raws = (data[start : start + size] for start in range(0, len(data), size))
        if data.decode(errors="ignore").encode() == data:
            assert "".join(block.decode() for block in _as_utf8(raws, "utf-8")) == data.decode()
        else:
            with pytest.raises(UnicodeDecodeError):
                list(_as_utf8(raws, "utf-8"))
