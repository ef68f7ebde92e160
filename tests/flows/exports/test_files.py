"""--table, --percent and --junit."""

import csv
import re
from xml.etree import ElementTree

import numpy as np
import polars as pl
import pytest

from saiten.flows.api import load, score
from saiten.metrics import InputError


def systems(**errors):
    """Of 200 labels, each system gets that many wrong."""
    rows = np.arange(200)
    return pl.concat(
        pl.DataFrame({"system": name, "label": 1, "prediction": (rows >= wrong) * 1})
        for name, wrong in errors.items()
    )


@pytest.fixture
def tables(tmp_path):
    def write(*arguments, **settings):
        files = [tmp_path / f"table.{suffix}" for suffix in ("md", "tex", "csv")]
        score(*arguments, table=files, **settings)
        return [file.read_text().splitlines() for file in files]

    return write


def test_tables_put_the_best_first_and_mark_it_and_significance(tables):
    frame = systems(base=50, poor=120, good=10, near=49)
    markdown, latex, text = tables(frame, ["accuracy", "mae"], baseline="base", percent=True)
    assert markdown[:6] == [
        "| system | accuracy (%) | mae |",
        "| --- | ---: | ---: |",
        "| good | **95.00**† | **0.0500**† |",
        "| near | 75.50 | 0.2450 |",
        "| base | 75.00 | 0.2500 |",
        "| poor | 40.00‡ | 0.6000‡ |",
    ]
    assert r"good & \textbf{95.00}$^\dagger$ & \textbf{0.0500}$^\dagger$ \\" in latex
    best = next(csv.DictReader(text))
    assert (float(best["accuracy (%)"]), float(best["mae"])) == pytest.approx((95, 0.05))
    assert (best["mae best"], best["mae significantly"]) == ("true", "better")


def test_a_metric_that_is_best_at_a_value_ranks_by_the_distance_from_it(tables):
    frame = {"system": ["low", "near", "high"], "target": [0] * 3, "prediction": [-5, 1, 3]}
    markdown, _, _ = tables(frame, "bias")
    assert [line.split()[1] for line in markdown[2:5]] == ["near", "high", "low"]


def test_percent_scales_what_a_metric_declares_to_be_a_fraction_also_in_a_stored_run(tmp_path):
    frame = {"target": [0.1, 0.2], "prediction": [0.4, 0.8]}
    result = score(frame, ["mape", "rmse"], percent=True, out=tmp_path)
    for printed in (str(result), str(load(tmp_path))):
        assert re.search(r"mape \(%\) +300.00", printed) and re.search(r"rmse +0.4743", printed)


def test_names_stay_text_in_every_table(tables):
    name = "=1+1|[a](b)*\\input{x}&%\n_"
    markdown, latex, text = tables(systems(**{name: 0}), "accuracy")
    assert markdown[2].count("|") == 3 and not set("[]*\\") & set(markdown[2])
    assert r"{*}\textbackslash{}input\{x\}\&\%\textbackslash{}n\_ & 1.0000 \\" in latex[4]
    assert list(csv.reader(text))[1] == [f"'{name[:-2]}\\n_", "1.0"]


def test_junit_has_a_case_for_each_gate_and_skips_what_was_not_tested(tmp_path):
    name, file = '<a>&"\x1b\uffff', tmp_path / "ci/gates.xml"
    gates = ["accuracy>=0.5", "accuracy>=0.99", "accuracy:no-regression"]
    score(systems(**{name: 10}), "accuracy", gate=gates, baseline="", junit=file)
    suite = ElementTree.parse(file).find("testsuite")
    assert [suite.get(count) for count in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "skipped"]
    assert suite[1].get("name").startswith('accuracy>=0.99 [<a>&"\\x1b')


@pytest.mark.parametrize(
    ("target", "message"),
    [("in.csv", "is an input"), ("in.csv/table.md", "Cannot write"), ("table.xlsx", r"\.tex")],
)
def test_a_file_that_must_not_or_cannot_be_written_is_refused_before_the_run(
    tmp_path, target, message
):
    systems(a=0).write_csv(tmp_path / "in.csv")
    with pytest.raises(InputError, match=message):
        score(tmp_path / "in.csv", "accuracy", table=tmp_path / target, out=tmp_path / "out")
    assert not (tmp_path / "out/scores").exists()
