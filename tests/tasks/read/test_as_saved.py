"""A file as people save or type it gives the rows of a clean one, or a message that helps."""

import csv
import gzip
import io
import json
import pickle
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest

from saiten.tasks.read.formats.registry import FORMATS

NUMBERS = "mae", [["1.5", "2"], ["-3", "0.25"], ["1000", "1e-3"]]
TEXTS = (
    "exact_match",
    [["NA", "null"], ["007", "7"], ['He said "no", twice', "café; 猫\nis next"], ["[1] a", ""]],
)
HEADER = ["prediction", "reference"]


def table(rows, header=HEADER, end="\n", **dialect):
    text = io.StringIO()
    csv.writer(text, lineterminator=end, **dialect).writerows([header, *rows])
    return text.getvalue()


def lines(rows, end="\n", header=HEADER):
    return "".join(json.dumps(dict(zip(header, row, strict=True))) + end for row in rows)


def zstd(text):
    return pa.compress(text.encode(), "zstd", asbytes=True)


def workbook(*sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for rows in sheets:
        page = book.create_sheet()
        for row in rows:
            page.append(row)
    book.save(content)
    return content.getvalue()


def frame(rows):
    return pd.DataFrame(rows, columns=HEADER)


SAVED = {
    "bom.csv": lambda rows: "\ufeff" + table(rows),
    "crlf.csv": lambda rows: table(rows, end="\r\n"),
    "cr.csv": lambda rows: table(rows, end="\r", quoting=csv.QUOTE_ALL),
    "no-last-newline.csv": lambda rows: table(rows)[:-1],
    "utf-16.txt": lambda rows: table(rows, delimiter="\t", end="\r\n").encode("utf-16"),
    "utf-16-be.csv": lambda rows: ("\ufeff" + table(rows)).encode("utf-16-be"),
    "utf-16-unmarked.csv": lambda rows: table(rows).encode("utf-16-le"),
    "semicolons.csv": lambda rows: table(rows, delimiter=";"),
    "sep-line.csv": lambda rows: "sep=;\n" + table(rows, delimiter=";"),
    "tabs.tsv": lambda rows: table(rows, delimiter="\t"),
    "pipes.csv": lambda rows: table(rows, delimiter="|"),
    "all-quoted.csv": lambda rows: table(rows, quoting=csv.QUOTE_ALL),
    "spark.csv": lambda rows: table(rows, doublequote=False, escapechar="\\", quoting=1),
    "typed.csv": lambda rows: "".join(
        ", ".join(table([], [cell]).strip() if cell else "" for cell in row) + "\n"
        for row in [HEADER, *rows]
    ),
    "title.csv": lambda rows: "Nightly export\nScore,by model\n\n" + table(rows),
    "padded-title.csv": lambda rows: "Nightly export,\n,\n" + table(rows),
    "blank-rows.csv": lambda rows: table([[], rows[0], ["", ""], [" "], *rows[1:], [], []]),
    "header-case.csv": lambda rows: table(rows, [" Prediction", "REFERENCE "]),
    "index.csv": lambda rows: frame(rows).to_csv(),
    "empty-columns.csv": lambda rows: table([[*row, "", ""] for row in rows], [*HEADER, "", ""]),
    "joined-end-to-end.csv": lambda rows: "\ufeff" + table(rows[:1]) + "\ufeff" + table(rows[1:]),
    "formula-beside.xlsx": lambda rows: workbook([[*HEADER, "n"], *([*r, "=1"] for r in rows)]),
    "cr.jsonl": lambda rows: lines(rows, "\r"),
    "joined-end-to-end.jsonl": lambda rows: "".join("\ufeff" + lines([row]) for row in rows),
    "no-extension": table,
    "table.csv.gz": lambda rows: gzip.compress(table(rows).encode()),
    "table.csv.zst": lambda rows: zstd(table(rows)),
    "bom.jsonl": lambda rows: "\ufeff" + lines(rows),
    "crlf-and-blanks.jsonl": lambda rows: "\n" + lines(rows, "\r\n\r\n \r\n"),
    "utf-16.jsonl": lambda rows: lines(rows).encode("utf-16"),
    "header-case.jsonl": lambda rows: lines(rows, header=["Prediction", "Reference"]),
    "members.jsonl.gz": lambda rows: b"".join(gzip.compress(lines([r]).encode()) for r in rows),
    "frames.jsonl.zst": lambda rows: b"".join(zstd(lines([row])) for row in rows),
    "lines.json": lines,
    "lines.out": lines,
    "array.json": lambda rows: frame(rows).to_json(orient="records", indent=2),
    "array.jsonl": lambda rows: frame(rows).to_json(orient="records"),
    "columns.json": lambda rows: frame(rows).to_json(),
    "index.json": lambda rows: frame(rows).to_json(orient="index"),
    "split.json": lambda rows: frame(rows).to_json(orient="split"),
    "table.json": lambda rows: frame(rows).to_json(orient="table"),
    "lists.json": lambda rows: json.dumps(frame(rows).to_dict("list")),
    "wrapped.json": lambda rows: json.dumps({"n": 3, "rows": frame(rows).to_dict("records")}),
    "indented.jsonl": lambda rows: lines(rows).replace('{"', '{\n  "'),
    "book.xlsx": lambda rows: workbook([HEADER, *rows]),
    "title.xlsx": lambda rows: workbook([["Notes"]], [["Results"], [], HEADER, [], *rows, []]),
    "indexed.parquet": lambda rows: frame(rows).rename(index=str).to_parquet(),
    "parquet-by-content": lambda rows: frame(rows).to_parquet(),
}


@pytest.mark.parametrize(("metric", "rows"), [NUMBERS, TEXTS], ids=["numbers", "text"])
@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_saved_gives_the_rows_of_a_clean_one(name, metric, rows, read, write):
    found = read(write(name, SAVED[name](rows)), metric)
    columns = (found[column] for column in sorted(found.columns, key=lambda c: c.strip().lower()))
    assert [list(row) for row in zip(*columns, strict=True)] == rows


@pytest.mark.parametrize(
    ("content", "decimal", "expected"),
    [
        ("target;prediction\n0;1,5\n", None, 1.5),
        ("target;prediction\n0;1,234\n", None, 1.234),
        ("target;prediction\n0.0;1.234\n", None, 1.234),
        ("target;prediction\n0;-1.234,5\n", None, 1234.5),
        ("target;prediction\n0;1\u202f234,5\n", None, 1234.5),
        ("target,prediction\n1,\u221225\u00a0000\n", None, 25_001),
        ("target;prediction\n0;1,5E+2\n", None, 150),
        ("target\tprediction\n0\t1,5\n", None, 1.5),
        ('target,prediction\n0,"1,234.5"\n', None, 1234.5),
        ('target,prediction\n0, "1,234"\n', ".", 1234),
        ('target,prediction\n0,"1,234"\n', ",", 1.234),
        ("target;prediction\n0;1.234\n", ",", 1234),
    ],
)
def test_numbers_follow_the_decimal_mark(content, decimal, expected, value, write):
    assert value(write("a.csv", content), "mae", decimal=decimal) == pytest.approx(expected)


@pytest.mark.parametrize(
    "content", ['target,prediction\n0,"1,234"\n', "target;prediction\n0,5;1.234\n"]
)
def test_a_mark_that_may_mean_thousands_is_refused(content, refusal, write):
    message = refusal(write("a.csv", content), "mae", on_invalid="skip")
    assert "a.csv, line 2" in message and "--decimal" in message


def test_decimal_commas_leave_text_alone(read, write):
    name = write("a.csv", "prediction;reference\n1,5;1.234\n")
    assert read(name, "exact_match").rows(*HEADER) == [("1,5", "1.234")]


def test_labels_typed_with_spaces_or_a_decimal_comma_are_one_class(value, write):
    assert value(write("a.csv", "label;prediction\n1; 1,0\n2;2,0\n"), "accuracy") == 1


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
def test_a_row_of_totals_is_not_scored_wherever_it_stands(name, refusal, value, write):
    def saved(*rows):
        header = ["item", *HEADER]
        return write(name, table(rows, header) if name == "a.csv" else workbook([header, *rows]))

    assert " 4: the row begins" in refusal(saved(["a", 1, 2], ["b", 1, 2], ["Total", 2, 4]), "mae")
    assert " 2: the row begins" in refusal(saved(["Mean", 2, ""], ["a", 1, 2], ["b", 3, 2]), "mae")
    assert value(saved(["a", 1, 2], ["b", 1, 2], ["mean", 7, 8]), "mae") == 1
    assert value(saved(["mean", 1, 2], ["b", 1, 2], ["mean", 1, 2]), "mae") == 1


@pytest.mark.parametrize(
    "rows",
    [
        "a;1,5;2,5\nb;2;4\nc;3;3\nSumme;6,5;9,5",
        "a;$600;$900\nb;$600;$600\nTotal;$1,200;$1,500",
        "a;800.5;900.5\nb;800;1,000\nTotal;1,600.5;1,900.5",
        "a;1;2\nb;2;4\nc;3;3\n;6;9",
    ],
)
def test_a_row_of_totals_is_found_however_it_is_written(rows, refusal, write):
    assert "seems to sum up" in refusal(write("a.csv", f"item;target;prediction\n{rows}\n"), "mae")


def test_a_last_row_that_merely_lacks_its_first_cell_is_scored(value, write):
    assert value(write("a.csv", "item,target,prediction\na,1,2\nb,2,3\nc,3,4\n,2,3\n"), "mae") == 1


def test_a_label_after_a_space_is_that_label_with_a_note(run, write):
    result = run(write("a.csv", "label,prediction\ncat, cat\ndog,dog\n"), "accuracy")
    assert (result.score_list[0].value, len(result.warnings)) == (1, 1)


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
def test_a_decomposed_side_is_composed(name, run, value, write):
    rows = [["cafe\u0301", "caf\xe9"]]
    write(name, table(rows) if name == "a.csv" else frame(rows).to_parquet())
    assert value(name, "chrf") == 1 > value(name, "chrf", normalize="none")
    assert not run(name, "chrf", normalize="nfc").warnings


@pytest.mark.parametrize("name", ["a.csv", "a.parquet"])
@pytest.mark.parametrize("typed", ["K\xf6ln", "Ko\u0308ln"])
def test_a_filter_meets_accents_in_either_form(name, typed, value):
    rows = pd.DataFrame({"city": ["K\xf6ln", "Ko\u0308ln", "Bonn"], "prediction": [1, 2, 9]})
    rows["target"] = 0
    rows.to_csv("a.csv"), rows.to_parquet("a.parquet", row_group_size=1)
    assert value(name, "mae", where=f"city = '{typed}'") == 1.5
    assert value(name, "mae", where=f"city <> '{typed}'") == 9


def test_an_empty_cell_is_no_label(refusal, write):
    assert "a.csv, line 3" in refusal(write("a.csv", "label,prediction\na,a\n,b\n"), "accuracy")


@pytest.mark.parametrize(
    ("cell", "references"),
    [
        ('["a b", "c"]', ["a b", "c"]),
        ("['a b', \"it's\"]", ["a b", "it's"]),
        ("['a b'\n 'c']", ["a b", "c"]),
        ("[1] see note", ["[1] see note"]),
        ("[1, 2]", ["[1, 2]"]),
        ("[laughs]", ["[laughs]"]),
        ("[np.str_('a'), np.str_(\"it's (b)\")]", ["a", "it's (b)"]),
        ("array(['a', 'b'], dtype=object)", ["a", "b"]),
        ("['a', nan]", ["a", None]),
        ("('a',)", ["a"]),
        ("{'a', 'b'}", ["a", "b"]),
        ("('a')", ["('a')"]),
        ("()", ["()"]),
        ('{"a": "b"}', ['{"a": "b"}']),
        ("", [""]),
    ],
)
def test_a_reference_cell_may_spell_a_list_of_texts(cell, references, read, write):
    found = read(write("a.csv", table([['["p"]', '["r"]'], ["p", cell]])), "bleu")
    assert found["reference"] == [["r"], references]
    assert found["prediction"] == ['["p"]', "p"]


def test_lists_of_one_on_both_sides_are_their_items(value, write):
    path = write("a.csv", table([['["a"]', '["a"]'], ['["b"]', '["c"]']]))
    assert value(path, "exact_match") == 0.5


@pytest.mark.parametrize(
    "cell",
    [
        "[0.25, 0.75]",
        "[0.25 0.75]",
        "[2.5e-01 7.5e-01]",
        "(0.25, 0.75)",
        "tensor([0.25, 0.75])",
        "(np.float32(0.25), np.float32(0.75))",
    ],
)
def test_a_cell_may_spell_probabilities(cell, read, write):
    name = write("a.csv", table([[cell, "1"]], ["probabilities", "label"]))
    assert read(name, "log_loss")["probabilities"] == [[0.25, 0.75]]


@pytest.mark.parametrize("grades", ['{"7": 2, "3": 0}', "{7: 2, 3: 0}", "{7}", "(np.int64(7),)"])
def test_cells_may_spell_rankings_and_grades(grades, value, write):
    name = write("a.csv", table([["[3, 7]", grades]], ["prediction", "relevant"]))
    assert value(name, "mrr@5") == 0.5


def test_quotes_are_text_in_a_tsv_that_does_not_quote(read, write):
    rows = [('"Hello," he said', '"Hi'), ('5" disk', 'there"')]
    name = write("a.tsv", "".join("\t".join(row) + "\n" for row in [HEADER, *rows]))
    assert read(name, "bleu").rows(*HEADER) == sorted(rows, key=repr)


def test_quotes_can_be_declared_to_be_text(read, write):
    name = write("a.tsv", 'prediction\treference\n"a"\tb\n')
    assert read(name, "bleu", format="unquoted-tsv")["prediction"] == ['"a"']


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.csv", 'prediction,reference\na,b\nc,"d\ne,f\n', "line 3: a cell that opens"),
        ("a.csv", 'prediction,reference\n"a\nb",c\n"d" e,f\n', "line 4: a cell that opens"),
        ("a.csv", "prediction,reference\na,b\n\nc\n", "line 4: the row has 1 cells"),
        ("a.csv", "prediction,reference\na, b,c\n", "line 2: the row has 3 cells"),
        ("a.csv", "prediction,reference,Reference\n", "has no rows"),
        ("a.csv", "prediction,reference,reference\na,b,c\n", "2 columns named 'reference'"),
        ("a.csv", "", "has no rows"),
        ("a.csv", "\n\n", "has no rows"),
        ("a.csv", table([["a", "猫"]]).encode("cp932"), "line 2: the text is not valid UTF-8"),
        ("a.csv.gz", gzip.compress(table(TEXTS[1]).encode())[:-12], "cut off"),
        ("a.jsonl", lines([["a", "b"]]) + '\n{"prediction": "a', "line 3: this is not valid JSON"),
        ("a.jsonl", lines([["a", "b"]]) + "null\n", "line 2: this is not a JSON object"),
        ("a.jsonl", lines([["a", "b"]])[:-1] * 2, "line 1: this is not valid JSON"),
        ("a.json", '[\n{"prediction": "a", "reference": "b"},\n{"pre', "line 3: this is not valid"),
        ("a.json", '[{"prediction": "a", "reference": "b"}', "not valid JSON"),
        ("a.json", '["a", "b"]', "record 1: this is not a JSON object"),
        ("a.json", "[]", "has no rows"),
        ("a.parquet", frame(TEXTS[1]).to_parquet()[:-20], "cannot be read as Parquet"),
        ("a.arrow", b"ARROW1\0\0 cut off", "cannot be read as Arrow"),
        ("a.xlsx", workbook([HEADER])[:-30], "cannot be read as an xlsx"),
        ("a.xlsx", workbook([HEADER, ["a", "b"]], [HEADER, ["c", "d"]]), "--sheet"),
        ("a.xls", b"\xd0\xcf\x11\xe0", "Save it as xlsx"),
        ("a.orc", b"ORC\n\x06\x12\x04\x08\x02P\x00", "cannot be read as ORC"),
        ("a.db", bytes(8) + b"DUCK\xe7\x03" + bytes(6), "is a DuckDB database"),
        ("a.csv", f"```csv\n{table([['a', 'b']])}```\n", "line 4: this is a Markdown code fence"),
        ("a.jsonl", f"```\n{lines([['a', 'b']])}```\n", "line 1: this is a Markdown code fence"),
        ("a.jsonl", "// notes\n" + lines([["a", "b"]]), "JSON has no comments"),
        ("a.jsonl", lines([["a", "b"]]).replace("}", ",}"), "No comma may follow"),
        ("a.jsonl", lines([["a", "b"]]).replace('"', "'"), "straight double quotes"),
        ("a.avro", b"Obj\x01\x04", "cannot be read as Avro"),
        ("a.pkl.gz", gzip.compress(pickle.dumps([1])), "is a pickle"),
        ("a.csv", '"prediction,reference\na,b\n', "line 1: a cell that opens"),
        ("a.tsv", '"prediction"\t"reference"\n"a"\t"b\n', "line 2: a cell that opens"),
        ("a.xlsx", workbook([HEADER, ["a", "=b"]]), "row 2: column 'reference' holds a formula"),
        ("a.eval", workbook([HEADER])[:-30], "cannot be read as a log of Inspect"),
        ("a.bin", bytes(range(128)), "is not text"),
        ("hyp.de", "Ein Satz.\n", "--truth"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_with_its_place(name, content, expected, refusal, write):
    message = refusal(write(name, content), "exact_match")
    assert name in message and expected in message


@pytest.mark.parametrize(("metric", "rows"), [NUMBERS, ("cer", [["①髙", "ソ表"]])])
def test_shift_jis_is_read_when_declared(metric, rows, read, write):
    content = table([[*row, "能"] for row in rows], [*HEADER, "備考"]).encode("cp932")
    found = read(write("a.csv", content), metric, encoding="shift_jis")
    assert found["reference"] == [row[1] for row in rows]


def test_an_unknown_encoding_is_refused(refusal):
    assert "no encoding 'jis-x'" in refusal("a.csv", "mae", encoding="jis-x")


def test_a_sheet_is_chosen_by_name_and_its_numbers_are_exact(read, write):
    name = write("a.xlsx", workbook([HEADER, [1, 2]], [HEADER, [1.234, 5]]))
    for decimal in (None, ","):
        found = read(name, "mae", sheet="Sheet1", decimal=decimal)
        assert found.rows(*HEADER) == [("1.234", "5")]
    assert found.places == ["a.xlsx, sheet 'Sheet1', row 2"]


@pytest.mark.parametrize("name", [name for name, format in FORMATS.items() if not format.magic])
def test_each_text_format_can_be_named(name, refusal):
    assert "nowhere does not exist" in refusal("nowhere", "mae", format=name)


def test_a_missing_file_is_named(refusal):
    assert "nowhere.csv does not exist" in refusal(Path("nowhere.csv"), "mae")
