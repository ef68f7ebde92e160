"""Today's code must read what the second release stored, and carry on each of its series."""

import json
import re
import shutil
from pathlib import Path

import pytest

from saiten.flows.api import history, load, score
from saiten.flows.report.page import render
from saiten.metrics import InputError
from saiten.tasks.store.runs import RunStore

FIXTURE = Path(__file__).parent / "format-2"
SETTINGS = json.loads((FIXTURE / "settings.json").read_text())
CHANGED_DEFAULTS = {
    "flags": "f1:average=macro",
    "entities": "f1:average=macro,unit=row",
    "respelled": "--as-is spellings",
    "japanese": "bleu:tokenize=13a",
    "japanese-speech": "cer:ignore_spaces=false",
    "decomposed": "--normalize none",
    "printed": "--as-is printed",
    "reasoning": "exact_match:literal=true",
    "fractions": "numeric_match:literal=true",
    "summaries": "rougeLsum:split_sentences=false",
    "search": "map@3:denominator=min",
    "tabs": "wer:literal=true",
    "signs": "exact_match:ignore_punctuation=true,literal=true",
    "spoken-signs": "wer:ignore_punctuation=true,literal=true",
    "articles": "exact_match:normalizer=squad,literal=true",
    "thoughts": "--as-is reasoning",
    "later-group": "--as-is groups",
    "at-threshold": "--as-is thresholds",
    "at-cut": "--as-is thresholds",
    "copies": "--as-is ids",
}
"""The series whose values a default has changed, with the setting that gives the stored ones."""


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr("saiten.flows.pipeline.report", lambda *_: None)
    monkeypatch.chdir(shutil.copytree(FIXTURE, tmp_path / "evaluation"))
    return RunStore.at("out")


def next_run(name, **changes):
    settings = {"baseline": "last", "date": "2026-12-04", **SETTINGS[name], **changes}
    return score(settings.pop("input"), name=name, out="out", **settings)


def assert_same_values(new, old):
    assert new.passed and len(new.comparison_list) == len(old.score_list)
    values = [[found.value for found in result.score_list] for result in (new, old)]
    assert values[0] == pytest.approx(values[1])
    for comparison in new.comparison_list:
        assert (comparison.baseline, comparison.delta) == (old.run_id, pytest.approx(0))


def test_every_run_opens_whole(stored):
    assert set(history("out")["name"]) == SETTINGS.keys()
    for run_id in stored.run_ids():
        written = json.loads(Path(f"out/runs/{run_id}/result.json").read_text())
        opened = json.loads(json.dumps(stored.result(run_id).to_dict()))
        no_counts = dict.fromkeys(["wins", "ties", "losses"])
        written["comparisons"] = [line | no_counts for line in written["comparisons"]]
        assert {key: opened[key] for key in written} == written
        assert run_id in render(stored, run_id)
    assert set(load("out", name="demand").rows["metric"]) >= {"mae", "mean:of=ms"}


@pytest.mark.parametrize("name", sorted(SETTINGS.keys() - CHANGED_DEFAULTS.keys() - {"nightly"}))
def test_the_same_settings_continue_a_series_whose_values_are_the_same(stored, name):
    old = load("out", name=name)
    assert_same_values(next_run(name), old)


@pytest.mark.parametrize(("name", "setting"), CHANGED_DEFAULTS.items())
def test_a_changed_default_is_refused_with_the_setting_that_continues_the_series(
    stored, name, setting
):
    old = load("out", name=name)
    flag, _, value = setting.removeprefix("--").replace("as-is", "as_is").partition(" ")
    changes = {flag: value} if value else {"metrics": [setting]}
    typed = re.escape(f"{flag}={value!r}" if value else setting)
    with pytest.raises(InputError, match=rf"To continue the series, use {typed}\. "):
        next_run(name)
    assert_same_values(next_run(name, **changes), old)


@pytest.mark.parametrize(
    ("name", "setting"), [("flags", CHANGED_DEFAULTS["flags"]), ("copies", "as_is='ids'")]
)
def test_a_changed_default_is_refused_against_earlier_days_too(stored, name, setting):
    with pytest.raises(InputError, match=f"use {setting}"):
        next_run(name, baseline="last:7", unpaired=False)


def test_a_series_that_goes_on_with_as_is_needs_it_until_a_new_baseline_is_stored(stored):
    next_run("copies", as_is="ids")
    with pytest.raises(InputError, match="because only this run counts a row and its copies once"):
        next_run("copies")
    fresh = next_run("copies", baseline="")
    assert_same_values(next_run("copies"), fresh)


def test_a_paired_run_with_copies_is_compared_with_a_stored_one_without(stored):
    path = Path(SETTINGS["animals"]["input"])
    path.write_text(path.read_text() * 2)
    old = load("out", name="animals")
    assert_same_values(next_run("animals"), old)


def test_its_days_are_the_baseline_of_the_next_night(stored):
    days = history("out", "nightly")["value"]
    night = next_run("nightly")
    assert night.comparison_list[0].delta == pytest.approx(night["mae"].value - days.mean())
    assert len(days) == 3 and night.verdict_list[0].tested


@pytest.mark.parametrize(("name", "left_out"), [("tabs-as-characters", False), ("tabs", True)])
def test_the_trend_keeps_the_days_that_a_comparison_accepts(stored, name, left_out):
    old = load("out", name=name)
    page = render(stored, next_run(name, baseline=None).run_id)
    assert ("signature differs" in page, old.run_id in page) == (left_out, not left_out)


def test_the_trend_keeps_the_days_of_a_series_that_needed_no_rewrite(stored):
    dates = {"2026-12-04": ["cat", "dog"], "2026-12-05": ["Cat", "dog"]}
    for date, predictions in dates.items():
        table = {"prediction": predictions * 20, "reference": ["cat", "dog"] * 20}
        night = score(table, metrics=["accuracy"], name="new", out="out", date=date)
    assert "read=" in night["accuracy"].signature
    assert "signature differs" not in render(stored, night.run_id)
