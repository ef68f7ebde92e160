"""The reference's examples run, its generated pages are current, and the site builds."""

import gzip
import json
import re
import runpy
import shlex
import shutil
import subprocess
import sys
import tomllib
from itertools import pairwise
from typing import get_args
from urllib.parse import unquote

import duckdb
import polars as pl
import pytest
import typer

from saiten.flows.api import score
from saiten.flows.cli.commands import app
from saiten.flows.config import load_settings
from saiten.tasks.settings.choices import COMMON_OPTIONS, choose
from saiten.tasks.settings.run import RuleName, Settings
from support.data import ROOT
from support.stack import saiten

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
REFERENCE = ROOT / "docs/reference"
LOCAL_LINK = r'(?:href|src)="(?!https?:)([^"#?]*)[^"#]*#?([^"]*)"'
GENERATOR = runpy.run_path(ROOT / "docs/generate.py")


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
    "name", ["usage", "decisions", "rows", "sampling", "python", "own-metrics", "suites"]
)
def test_the_examples_run(name, examples):
    page = REFERENCE / f"{name}.md"
    assert commands(page) or blocks(page, "python")
    follow(page)


def test_the_subflow_and_the_query_across_runs_work(examples, prefect_api):
    page = REFERENCE / "nightly.md"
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
    assert len(commands(REFERENCE / "inputs.md")) == 5
    follow(REFERENCE / "inputs.md")


def test_the_report_and_the_query_of_rows_work(examples, tmp_path):
    rows = pl.read_ndjson("examples/translations.jsonl")
    rows.write_parquet("tonight.parquet")
    follow(REFERENCE / "report.md")
    assert len(list(tmp_path.glob("results/runs/*/report.html"))) == 1
    [query] = blocks(REFERENCE / "format.md", "sql")
    assert duckdb.sql(query).fetchall() == [("chrf", len(rows))]


@pytest.mark.parametrize("name", ["decisions", "nightly"])
def test_the_yaml_is_valid(name, tmp_path):
    text = blocks(REFERENCE / f"{name}.md", "yaml")[0]
    (tmp_path / "eval.yaml").write_text(text)
    assert load_settings(tmp_path / "eval.yaml", {}).gate[-1].slice


def test_the_manual_shows_the_example_metric_as_it_is():
    example = (ROOT / "examples/own_metric/own_metric.py").read_text()
    assert example in blocks(REFERENCE / "own-metrics.md", "python")


@every_page
def test_commands_use_flags_and_metrics_that_exist(page):
    known = typer.main.get_command(app).commands
    for name, *arguments in commands(page):
        flags = {flag for p in known[name].params for flag in (*p.opts, *p.secondary_opts)}
        assert {word.partition("=")[0] for word in arguments if word.startswith("-")} <= flags
        for before, word in pairwise(arguments):
            assert before != "-m" or ".py:" in word or choose([word])


def anchors(page):
    text = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    return set(map(GENERATOR["anchor"], re.findall(r"(?m)^#+ (.+)", text)))


@every_page
def test_links_lead_to_files_and_headings(page):
    broken = []
    for path, fragment in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        if not target.is_file() or (fragment and fragment not in anchors(target)):
            broken.append(f"{path}#{fragment}")
    assert broken == []


def test_the_generated_pages_are_current():
    stale = [path.name for path, text in GENERATOR["pages"]().items() if path.read_text() != text]
    assert stale == [], "Run: python docs/generate.py"


def test_the_reference_names_all_that_has_no_generated_page():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    flags = {flag.name for flag in typer.main.get_command(app).commands["run"].params}
    expected = {
        "usage.md": [*project["optional-dependencies"], *Settings.model_fields.keys() - flags],
        "reading.md": get_args(RuleName),
        "rows.md": COMMON_OPTIONS,
    }
    for page, names in expected.items():
        tables = "".join(re.findall(r"(?m)^\| ([^|]*)", (REFERENCE / page).read_text()))
        assert set(names) <= set(re.findall(r"`([\w-]+)", tables))


@pytest.mark.slow
def test_the_site_builds_with_no_broken_link(tmp_path):
    sphinx = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", "--conf-dir", "docs"]
    built = subprocess.run([*sphinx, ".", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    pages = {path: path.read_text() for path in tmp_path.rglob("*.html")}
    assert {tmp_path / page.relative_to(ROOT).with_suffix(".html") for page in PAGES} <= {*pages}
    broken = []
    for page, html in pages.items():
        for path, fragment in set(re.findall(LOCAL_LINK, html)):
            target = (page.parent / unquote(path)).resolve() if path else page
            if not target.is_file() or (fragment and f'id="{fragment}"' not in pages[target]):
                broken.append(f"{page.name}: {path}#{fragment}")
    assert broken == []
    assert "permut" in (tmp_path / "searchindex.js").read_text()  # the stem of "permutation"
