import subprocess
import sys

import pyarrow.parquet as pq
import pytest

import saiten
from support.data import real
from support.harness import scores, value

ROWS = [
    (r"First 3, so $\boxed{\frac{\sqrt{2}}{2}}$.", r"\frac{1}{\sqrt{2}}", 1),
    (r"\dfrac{9}{7}", r"$\frac{18}{14}$", 1),
    (r"2\sqrt{3}", r"\sqrt{12}", 1),
    (r"2\sqrt{3}", "2", 0),
    ("She has 18 apples.", "9 * 2 = <<9*2=18>>18\n#### 18", 1),
    ("**18**", "The answer is 18.", 1),
    ("18.", "18", 1),
    ("1,000", r"10^3", 1),
    ("2.5e-3", r"\frac{1}{400}", 1),
    ("2e-1", "-1 + 2e", 1),
    ("答えは 18 です", "18", 1),
    (r"\boxed{\{2, 1\}}", r"\{1, 2\}", 1),
    (r"\boxed{(1, 2]}", r"[1, 2]", 0),
    (r"\boxed{\text{Evelyn}}", r"\text{Evelyn}", 1),
    (r"\boxed{5}", r"\$5", 1),
    (r"<think>\boxed{3}</think> It is 4.", "3", 0),
    (r"<think>\boxed{3}", "3", 0),
]


def test_answers_are_read_from_prose_and_from_bare_latex():
    said, true, right = map(list, zip(*ROWS, strict=True))
    table = {"prediction": said, "reference": true, "row": range(len(ROWS))}
    whole, *rows = scores(table, "math_match", slice="row")
    assert [row["value"] for row in rows] == right
    assert whole["details"] == {"no_answer": 1, "too_slow": 0}


def test_any_of_several_references_will_do_and_numbers_are_answers():
    assert value({"prediction": [0.5], "references": [["1", r"\frac12"]]}, "math_match") == 1
    tiny_and_huge = {"prediction": ["10^{-7}", r"3 \cdot 10^{21}"], "reference": [1e-7, 3e21]}
    assert value(tiny_and_huge, "math_match") == 1


@pytest.mark.parametrize("reference", [r"\frac{1}{", "", None])
def test_a_broken_reference_is_invalid(reference):
    table = {"prediction": ["1", "1"], "reference": ["1", reference]}
    with pytest.raises(saiten.InputError, match="reference"):
        value(table, "math_match")
    assert value(table, "math_match", on_invalid="skip") == 1


def test_a_row_that_takes_too_long_is_wrong_and_the_next_is_scored():
    table = {"prediction": [r"\boxed{9^{9^{9^{9}}}}", "2"], "reference": ["1", "2"]}
    [found] = scores(table, "math_match:timeout=0.5")
    assert (found["value"], found["details"]["too_slow"]) == (0.5, 1)


def test_an_answer_is_never_run_as_code(tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    forms = ["%s", r"\boxed{%s}", r"$\text{%s}$", r"$\variable{%s}$", r"$\operatorname{%s}(1)$"]
    replies = [form % code for form in forms]
    assert value({"prediction": replies, "reference": ["x + 7"] * 5}, "math_match") == 0
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_sympy_would_refuse_code_even_if_math_verify_passed_it_on(tmp_path):
    program = (
        "from saiten.metrics.structured.equivalence import equivalence_check\n"
        "import sympy\n"
        "equivalence_check()\n"
        "sympy.sympify(\"open('ran', 'w')\")"
    )
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert b"only arithmetic" in done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_workers_stop_a_row_too():
    table = {"prediction": [r"\boxed{9^{9^{9^{9}}}}", "2"], "reference": ["1", "2"]}
    found = saiten.score(table, "math_match:timeout=0.5,as=math", workers=1)["math"]
    assert (found.value, found.details["too_slow"]) == (0.5, 1)


@pytest.mark.slow
def test_real_answers_get_math_verifys_verdicts():
    columns = ["extracted", "answer", "math_verify"]
    table = pq.read_table(real("math_zeroeval_l5.parquet"), columns=columns)
    roles = {"prediction": "extracted", "reference": "answer"}
    _, wrong, right = scores(table, "math_match", slice="math_verify", **roles)
    assert wrong["value"] < 0.003
    assert right["value"] > 0.997
