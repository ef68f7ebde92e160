"""The manual's commands and programs run, in order, on the examples."""

import gzip
import json
import re
import shlex
import shutil
from itertools import pairwise

import duckdb
import polars as pl
import pytest
import typer

from saiten.flows.api import score
from saiten.flows.cli.commands import app
from saiten.flows.config import load_settings
from saiten.metrics import registry
from support.data import ROOT
from support.stack import saiten

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("saiten ")]


def follow(page):
    """Run what the page shows. Returns its programs' variables."""
    for arguments in commands(page):
        done = saiten(*arguments)
        assert (done.returncode, bool(done.stdout)) == (0, True), done.stderr
    variables = {"__name__": "manual"}
    for program in blocks(page, "python"):
        exec(program, variables)
    return variables


@pytest.fixture
def examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "name",
    [
        "README",
        *(f"docs/reference/{name}" for name in ("usage", "decisions", "rows", "python", "own-metrics", "suites")),
    ],
)
def test_the_examples_run(name, examples):
    page = ROOT / f"{name}.md"
    assert commands(page) or blocks(page, "python")
    follow(page)


def test_the_subflow_and_the_query_across_runs_work(examples, prefect_api):
    page = ROOT / "docs/reference/nightly.md"
    assert follow(page)["release_if_good"]
    [query] = blocks(page, "sql")
    rows = duckdb.sql(query).fetchall()
    assert [row[1:] for row in rows] == [
        *[("new", None, None), ("new", 0, True)],
        *[("old", None, None), ("old", 0, True)],
    ]
    shutil.rmtree("results")
    pooled = {"system": "", "name": "translation", "gate": "chrf>0", "out": "results"}
    score("examples/translations.jsonl", "chrf", **pooled)
    assert [row[1:] for row in duckdb.sql(query).fetchall()] == [(None, None, True)]


def test_the_commands_for_each_format_work(tmp_path, monkeypatch):
    text = "a small boat leaves the quay"
    files = {
        "predictions.jsonl.gz": json.dumps({"output": {"text": text}, "reference": text}),
        "submission.csv": "id,target\n1,2",
        "solution.csv": "id,target\n1,3",
        **dict.fromkeys(["a.de", "b.de", "ref1.de", "ref2.de"], text),
        "results.json": json.dumps([{"image_id": 1, "caption": text}]),
        "captions_val2014.json": json.dumps(
            {"annotations": [{"id": n, "image_id": n, "caption": text} for n in (1, 2)]}
        ),
        "bm25.run": "q1 Q0 d1 1 9.5 bm25",
        "qrels.txt.gz": "q1 0 d1 1",
    }
    for name, content in files.items():
        with (gzip.open if name.endswith(".gz") else open)(tmp_path / name, "wt") as stream:
            print(content, file=stream)
    monkeypatch.chdir(tmp_path)
    assert len(commands(ROOT / "docs/reference/inputs.md")) == 5
    follow(ROOT / "docs/reference/inputs.md")


def test_the_report_and_the_query_of_rows_work(examples, tmp_path):
    rows = pl.read_ndjson("examples/translations.jsonl")
    rows.write_parquet("tonight.parquet")
    follow(ROOT / "docs/reference/report.md")
    assert len(list(tmp_path.glob("results/runs/*/report.html"))) == 1
    [query] = blocks(ROOT / "docs/reference/format.md", "sql")
    assert duckdb.sql(query).fetchall() == [("chrf", len(rows))]


@pytest.mark.parametrize("name", ["decisions", "nightly"])
def test_the_yaml_is_valid(name, tmp_path):
    [text] = blocks(ROOT / f"docs/reference/{name}.md", "yaml")
    (tmp_path / "eval.yaml").write_text(text)
    assert load_settings(tmp_path / "eval.yaml", {}).gate[-1].slice


def test_the_manual_shows_the_example_metric_as_it_is():
    shown = blocks(ROOT / "docs/reference/own-metrics.md", "python")[0]
    assert shown == (ROOT / "examples/own_metric/own_metric.py").read_text()


@every_page
def test_commands_use_flags_and_metrics_that_exist(page):
    known = typer.main.get_command(app).commands
    for name, *arguments in commands(page):
        flags = {flag for p in known[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert {word.partition("=")[0] for word in arguments if word.startswith("-")} <= flags
        for before, word in pairwise(arguments):
            assert before != "-m" or registry.parse(word)


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []
