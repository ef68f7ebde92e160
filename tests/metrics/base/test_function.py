"""A plain function is a metric, and nothing that it computed outlives an edit."""

import functools
import threading

import pytest

import saiten
from saiten.metrics import InputError
from support import stack

TABLE = {"prediction": ["aaa", "b", "cc", "dddd"], "reference": ["a", "bb", "c", "d"]}


def longer(prediction: str, reference: str) -> float:
    return len(prediction) > len(reference)


def values(data, metrics, **settings):
    scores = saiten.score(data, metrics, **settings).scores
    return dict(scores["metric", "value"].rows())


def defined(source, name="f"):
    """As a notebook defines a function."""
    exec(source, cell := {"__name__": "__main__"})
    return cell[name]


def test_a_function_is_a_mean_of_rows_under_its_own_name():
    metrics = [longer, lambda prediction: len(prediction), "exact_match"]
    assert values(TABLE, metrics) == {"longer": 0.75, "lambda": 2.5, "exact_match": 0}


def test_two_lambdas_need_names():
    first, second = lambda prediction: 1, lambda prediction: 2
    with pytest.raises(InputError, match="as=NAME"):
        values(TABLE, [first, second])
    assert values(TABLE, [first, {"metric": second, "as": "two"}]) == {"lambda": 1, "two": 2}


def test_a_plain_default_is_an_option():
    def over(prediction: str, size: int = 1, measure=len) -> bool:
        return measure(prediction) > size

    metrics = [
        over,
        {"metric": over, "size": 3},
        {"metric": functools.partial(over, size=2), "as": "two"},
    ]
    assert values(TABLE, metrics) == {"over": 0.75, "over:size=3": 0.25, "two": 0.5}


def test_annotations_say_how_the_cells_of_a_csv_are_read(tmp_path):
    (file := tmp_path / "in.csv").write_text(
        "prediction,count,ok,note,cost,raw\n1.5,3,true,07,,08\n"
    )
    seen = []

    def look(prediction: float, count: int, ok: bool, note: "str", cost: float | None, raw):
        seen.extend([prediction, count, ok, note, cost, raw])
        return 0

    values(file, look)
    assert list(map(repr, seen)) == ["1.5", "3", "True", "'07'", "None", "'08'"]


def test_a_row_of_another_kind_follows_on_invalid():
    def count(prediction: int) -> float:
        return prediction

    with pytest.raises(InputError, match="which is no integer"):
        values({"prediction": [1.0, 2.5]}, count)
    assert values({"prediction": [1.0, 2.5]}, count, on_invalid="skip") == {"count": 1}


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("1 / prediction", "raised ZeroDivisionError"),
        ("prediction or None", "returned null"),
        ("prediction or float('nan')", "returned nan"),
    ],
)
def test_a_fault_names_the_function_and_the_row(tmp_path, body, complaint):
    (file := tmp_path / "in.csv").write_text("prediction\n1\nx\n2\n0\n")
    inverse = defined(f"def inverse(prediction: float): return {body}", "inverse")
    with pytest.raises(InputError, match=rf"(?i)in\.csv, \w+ 5: the function inverse {complaint}"):
        values(file, inverse, on_invalid="skip")


def test_a_parameter_that_defaults_to_none_is_a_column_that_may_be_absent(tmp_path):
    def hinted(prediction: str, hint: str | None = None) -> bool:
        return hint is not None

    hinted.caches_rows = True
    without, given = (
        saiten.score(table, hinted, out=tmp_path)["hinted"]
        for table in (TABLE, {**TABLE, "Hint": ["a", None, None, None]})
    )
    assert (without.value, given.value) == (0, 0.25)
    assert ["|without=hint|" in score.signature for score in (without, given)] == [True, False]


def test_a_missing_column_is_refused_by_name():
    with pytest.raises(InputError, match="needs a column 'cost'"):
        values(TABLE, lambda cost: cost)


@pytest.mark.parametrize("caches_rows", [False, True])
@pytest.mark.parametrize(
    "source",
    [
        "def f(prediction): return {}",
        "N = {}\ndef f(prediction): return N",
        "N = dict(a=[{}])\ndef f(prediction): return sum(n for n in N['a'])",
        "import functools\n@functools.cache\ndef g(): return {}\ndef f(prediction): return g()",
        "def make(n): return lambda prediction: n\nf = make({})",
        "def f(prediction, n=({},)): return n[0]",
        "class C:\n  @property\n  def n(self): return {}\nc = C()\nf = lambda prediction: c.n",
        "import numpy\nN = numpy.full(9999, {})\ndef f(prediction): return N[5000]",
        "import dataclasses\n@dataclasses.dataclass\nclass C:\n  n: int = {}\n"
        "def f(prediction): return C().n",
        "import pydantic\nclass C(pydantic.BaseModel):\n  n: int = {}\n"
        "def f(prediction): return C().n",
        "import functools\nclass C:\n  n = functools.cached_property(lambda self: {})\n"
        "def f(prediction): return C().n",
    ],
    ids=[
        *("code", "global", "nested", "helper", "closure", "default", "class", "array"),
        *("dataclass", "pydantic", "cached_property"),
    ],
)
def test_an_edit_is_noticed_and_no_edit_is_not(tmp_path, source, caches_rows):
    def run(number):
        function = defined(source.format(number))
        function.caches_rows = caches_rows
        result = saiten.score(TABLE, function, out=str(tmp_path), ci=False)
        is_reused = result.work["rows_reused"] if caches_rows else result.work["computed"] == 0
        return result.scores["value"].item(), bool(is_reused)

    assert [run(1), run(1), run(2)] == [(1, False), (1, True), (2, False)]


def test_with_a_value_that_cannot_be_inspected_nothing_is_reused(tmp_path):
    lock = threading.Lock()

    def held(prediction):
        return lock.locked()

    assert values(TABLE, held, out=str(tmp_path)) == {"held": 0}
    with lock:
        assert values(TABLE, held, out=str(tmp_path)) == {"held": 1}
    held.caches_rows = True
    [warning] = saiten.score(TABLE, held, out=tmp_path).warnings
    assert warning.startswith("No later run can reuse the rows of held")


def test_a_baseline_survives_a_comment_and_not_a_change(tmp_path):
    def run(body):
        (tmp_path / "checks.py").write_text(f"def size(prediction: str) -> float:\n    {body}\n")
        return values(TABLE, f"{tmp_path}/checks.py:size", out=str(tmp_path), baseline="last")

    assert run("return len(prediction)") == run("return len( prediction )  # why") == {"size": 2.5}
    with pytest.raises(InputError, match="code="):
        run("return 2 * len(prediction)")


@pytest.mark.parametrize(
    ("source", "name", "complaint"),
    [
        ("def size(prediction): ...", "checks.py:sise", "Did you mean 'size'"),
        ("def size(:", "checks.py:size", "cannot be loaded: SyntaxError"),
        ("def size(): ...", "checks.py:size", "reads no column"),
        ("", "other.py:size", "Cannot read"),
    ],
)
def test_mistakes_in_a_file_are_refused(tmp_path, source, name, complaint):
    (tmp_path / "checks.py").write_text(source)
    with pytest.raises(InputError, match=complaint):
        values(TABLE, f"{tmp_path}/{name}")


@pytest.mark.slow
def test_workers_get_a_file_with_its_neighbours_and_a_notebooks_function(new_dask, tmp_path):
    dask = new_dask()
    dask.add_workers()
    (tmp_path / "in.csv").write_text("prediction\naaa\nb\n")
    (tmp_path / "checks.py").write_text(
        "from sizing import OFFSET\n"
        "def size(prediction: str, plus: int = 0, absent: str | None = None):\n"
        "    from sizing import FACTOR\n"
        "    return FACTOR * len(prediction) + OFFSET + plus\n"
    )
    flags = ["-m", "checks.py:size:plus=1", "--out", "out", "--scheduler", dask.address, "--json"]
    for factor in (1, 10):
        (tmp_path / "sizing.py").write_text(f"FACTOR = OFFSET = {factor}\n")
        [found] = stack.saiten("score", "in.csv", *flags, cwd=tmp_path).json["scores"]
        assert (found["metric"], found["value"]) == ("size:plus=1", 3 * factor + 1)
    cell = defined("import math\nN = 2\nf = lambda prediction: math.pow(len(prediction), N)")
    assert values(TABLE, cell, scheduler=dask.address) == {"lambda": 7.5}
