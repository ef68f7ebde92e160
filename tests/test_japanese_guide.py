"""The worked examples in Japanese give the numbers that they show."""

import json
import math
import re
import shlex
from functools import cache

import polars as pl
import pytest
from typer.testing import CliRunner

import saiten
from saiten.flows.cli.commands import app
from support.data import ROOT
from support.models import downloaded

GUIDE = (ROOT / "docs/ja/metrics.md").read_text(encoding="utf-8")
EXAMPLES = ROOT / "examples/ja"
COMMANDS = re.findall(r"^saiten (score .*)\n```\n((?s:.*?))(?=^#|\Z)", GUIDE, re.MULTILINE)
"""Each command, and the rest of its section."""
EQUATION = re.compile(r"^(\S.*?) += (.+) = ([\d.]+)$", re.MULTILINE)


@cache
def rows_of(metric):
    data = pl.read_ndjson(EXAMPLES / "captions.jsonl").with_row_index("row", 1)
    return saiten.score(data, metric, language="ja", slice="row", ci=False).to_dict()["scores"]


def case(command, section):
    metric = command.split()[-1]
    marks = [pytest.mark.slow] * (metric in ("bertscore", "spice"))
    return pytest.param(command, section, id=metric, marks=marks)


@pytest.mark.parametrize(("command", "section"), [case(*pair) for pair in COMMANDS])
def test_a_command_gives_the_values_in_its_section(command, section, monkeypatch):
    if command.endswith("bertscore"):
        downloaded("google-bert/bert-base-multilingual-cased")
    if command.endswith("spice"):
        pytest.importorskip("en_core_web_sm")
    monkeypatch.chdir(ROOT)
    done = CliRunner().invoke(app, [*shlex.split(command), "--json"], catch_exceptions=False)
    shown = dict(re.findall(r"^\| `(\S+)` \| ([\d.]+) \|", section, re.MULTILINE))
    shown |= {name: value for name, _, value in EQUATION.findall(section)}
    scores = json.loads(done.stdout)["scores"]
    assert len(scores) == command.count(" -m ")
    for found in scores:
        assert f"{found['value']:.4f}" == shown[found["metric"]]
    if "2 行目" in shown:
        assert all(f"{row['value']:.4f}" in section for row in rows_of(found["metric"]))


def test_the_arithmetic_is_right():
    equations = EQUATION.findall(GUIDE)
    assert len(equations) > 20
    for name, formula, value in equations:
        code = formula.translate(str.maketrans({"×": "*", "−": "-", "^": "**"}))
        found = eval(code, {"exp": math.exp, "log": math.log})
        assert found == pytest.approx(float(value), abs=2e-4), name


def test_bleus_counts_are_those_in_details():
    corpus, *rows = (found["details"] for found in rows_of("bleu"))
    for n in range(4):
        cells = [f"{own['matches'][n]}/{own['ngrams'][n]}" for own in (*rows, corpus)]
        assert f"| {n + 1} | {' | '.join(cells)} |" in GUIDE


def test_the_words_are_mecabs():
    from sacrebleu.tokenizers.tokenizer_ja_mecab import TokenizerJaMecab

    split = TokenizerJaMecab()
    for prediction, reference in pl.read_ndjson(EXAMPLES / "captions.jsonl").rows():
        assert f"| `{split(prediction)}` | `{split(reference)}` |" in GUIDE


@pytest.mark.slow
def test_the_tuples_are_spices():
    pytest.importorskip("en_core_web_sm")
    [details] = saiten.score(EXAMPLES / "scene.jsonl", "spice", per_row=True).rows["details"]
    for tuples in json.loads(details).values():
        assert "| " + "、".join(f"`{one}`" for one in tuples) + " |" in GUIDE


def test_the_files_are_shown_as_they_are():
    shown = re.findall(r"^```(?:jsonl|csv)\n(.*?)^```", GUIDE, re.DOTALL | re.MULTILINE)
    assert set(shown) == {file.read_text(encoding="utf-8") for file in EXAMPLES.iterdir()}
