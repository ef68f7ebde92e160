"""Nothing is decided from the first rows: their order, and how files divide them, never matter."""

import json
import random
from itertools import count

import pytest

from saiten.metrics import InputError
from saiten.tasks.read.formats import streams

pytestmark = pytest.mark.usefixtures("small_blocks")

TEXTS = "prediction\treference"
TABLES = {
    "a late bare quote": (TEXTS, '"a"\ta', ['5" disk\tb'], "exact_match", 0),
    "a tab within quotes": (TEXTS, '"a\tb"', ['5" disk\tb'], "exact_match", 0),
    "a quotation over rows": (TEXTS, '"a"\ta', ['"Go.\ta\nNow."\tb'], "exact_match", 0),
    "quoted line breaks": (TEXTS, '"a"\ta', ['"b\n\tc\n\td"\t"b\n\tc\n\td"'], "exact_match", 1),
    "rows within a cell": (
        "prediction,reference",
        ",".join(['"' + "a,b\n" * 9 + '"'] * 2),
        ["c,c"],
        "exact_match",
        1,
    ),
    "Spark's quotes": ("prediction,reference", r'"a\\b",a\b', [r'"c\"","c\""'], "exact_match", 1),
    "a late decimal comma": ("target\tprediction", "0\t1,250", ["0\t1,25"], "mae", 1.25),
    "a late decimal point": ("x;target;prediction", "1,5;0;1.250", ["0;0;1.25"], "mae", 1.25),
    "an unclear point": ("target;prediction", "0;1.250", ["0;1,25"], "mae", "--decimal"),
    "an unclear comma": ("target\tprediction", "0\t1", ["0\t1,250"], "mae", "--decimal"),
    "a word for an id": ("word,target,prediction", "a,1,2", ["mean,7,8"], "mae", 1),
    "names as values": ("x,label,prediction", "a,b,label", ["score,label,target"], "accuracy", 0),
    "a late list": ("prediction,reference", "a,a", ["b,\"('c', 'b')\""], "exact_match", 1),
}


@pytest.fixture
def arrangements(write):
    """The rows in one file with the rare ones first and last, then shuffled over several files."""

    def arrange(header, usual, rare, suffix):
        shuffler, folders = random.Random(0), count()
        rows = [usual] * 30 + rare
        for order in [rows, rows[::-1], *(shuffler.sample(rows, len(rows)) for _ in range(2))]:
            files = 1 if (folder := next(folders)) < 2 else folder
            for part in range(files):
                write(f"{folder}/{part}{suffix}", "\n".join([*header, *order[part::files]]) + "\n")
            yield str(folder)

    return arrange


@pytest.mark.parametrize("name", TABLES)
def test_delimited_rows_give_one_result(name, arrangements, value):
    header, usual, rare, metric, expected = TABLES[name]
    for folder in arrangements([header], usual, rare, ".tsv" if "\t" in header else ".csv"):
        if isinstance(expected, str):
            with pytest.raises(InputError, match=expected):
                value(folder, metric)
        else:
            assert value(folder, metric) == expected


def test_a_rare_json_field_can_be_named_wherever_it_stands(arrangements, run):
    usual = {"target": 1, "prediction": 2}
    rare = json.dumps({"target": 1, "prediction": 4, "turns": [{"by": "me"}]})
    for folder in arrangements([], json.dumps(usual), [rare], ".jsonl"):
        scores = run(folder, "mae", slice="turns.0.by").score_list
        assert [s.value for s in scores if s.slice == {"turns.0.by": "me"}] == [3]


def test_files_that_show_different_quoting_are_each_read_in_their_own_way(read, write):
    write("in/a.tsv", f'{TEXTS}\n"say ""hi"""\ta\n')
    write("in/b.tsv", f'{TEXTS}\n"hi"\t5" disk\n')
    assert read("in", "bleu")["prediction"] == ['say "hi"', '"hi"']


def test_a_csv_file_with_line_breaks_in_its_cells_is_read_by_many_tasks(read, write, monkeypatch):
    monkeypatch.setattr(streams, "PIECE_BYTES", 1000)
    rows = "".join(f'"line {n}\nand, a ""second""\nthird",r{n}\n' for n in range(200))
    found = read(write("a.csv", "prediction,reference\n" + rows), "bleu")
    assert len({part.member.source.stream for part in found.partitions}) > 5
    assert found["reference"] == [f"r{n}" for n in range(200)]
    assert found.places[-1] == "a.csv, line 599"


def test_a_total_is_found_in_a_file_of_many_pieces(refusal, write):
    write("a.csv", "item,target,prediction\n" + "a,1,2\n" * 100 + "Total,100,200\n")
    assert "a.csv, line 102" in refusal("a.csv", "mae")
