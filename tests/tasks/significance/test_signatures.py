"""Which stored scores are compared with this run's, and what a refusal says to type."""

import re
import unicodedata
from typing import Literal

import numpy as np
import pytest
from pydantic import Field

from saiten.flows.api import score
from saiten.metrics import InputError
from saiten.metrics.base.facts import Facts
from saiten.metrics.regression import MeanAbsoluteError
from saiten.tasks.significance.signatures import Signature, SignedMetric


class Tuned(MeanAbsoluteError):
    strict: bool = False
    cut: float | None = None
    long: Literal["window", "truncate"] = Field("window", exclude_if=lambda v: v == "truncate")


def signed(fields, found=()):
    facts = Facts(dict.fromkeys(found, 1))
    return SignedMetric("m", Tuned(), Signature(f"m|{fields}version=1", {}), found, facts)


def agree(ours, theirs, found=()):
    return signed(ours, found).matches(signed(theirs).signature)


def test_a_signature_may_gain_a_description_or_an_option_at_its_default():
    assert agree("nrefs=2|strict=false|", "")
    assert agree("", "nrefs=2|")
    assert not agree("strict=true|", "")
    assert not agree("nrefs=2|", "nrefs=1|")


@pytest.mark.parametrize("field", ["cut=0.5|", "weight=w|", "normalize=nfc|", "extract=(a|b)|"])
def test_what_is_only_named_when_used_must_be_on_both_sides(field):
    assert agree(field, field)
    assert not agree(field, "")
    assert not agree("", field)


def test_a_plugin_may_begin_to_sign_what_it_finds_but_must_find_the_same():
    assert agree("script=kana|", "", {"script"})
    assert not agree("", "script=kana|")
    assert not agree("script=latin|", "script=kana|", {"script"})


def test_a_new_default_parts_a_series_only_where_it_changed_a_row():
    windowed = "long=window|windowed=yes|"
    assert agree("long=window|", "")
    assert agree(windowed, "long=window|", {"windowed"}) and agree("long=window|", windowed)
    assert not agree(windowed, "", {"windowed"})
    assert signed(windowed, {"windowed"}).settings_for(signed("").signature) == ["m:long=truncate"]


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("saiten.flows.pipeline.report", lambda *_: None)
    return lambda table, metric, **more: score(
        table, metric, out=tmp_path, **{"baseline": "last", **more}
    )


NUMBERS = {"id": range(30), "target": np.zeros(30), "prediction": np.arange(30.0), "w": [2] * 30}


@pytest.mark.parametrize(
    ("then", "now", "setting"),
    [
        ({"metric": "pinball:q=0.9"}, {"metric": "pinball:q=0.1,as=p"}, "q=0.9 for p"),
        ({"metric": "mae", "weight": "w"}, {"metric": "mae"}, "weight='w'"),
        ({"metric": "mae"}, {"metric": "mae", "weight": "w"}, "weight=''"),
        ({"metric": "mae:per=w"}, {"metric": "mae"}, "mae:per=w"),
    ],
)
def test_the_refusal_names_the_setting_that_continues_the_series(run, then, now, setting):
    run(NUMBERS, **then)
    with pytest.raises(InputError, match=f"To continue the series, use {re.escape(setting)}"):
        run(NUMBERS, **now)


def cafes(form):
    texts = [f"le café numéro {number} est fermé" for number in range(30)]
    return {"reference": texts, "prediction": [unicodedata.normalize(form, t) for t in texts]}


def test_a_night_that_needed_a_rewrite_is_compared_with_one_that_did_not(run):
    _, *later = (run(cafes(form), "chrf") for form in ("NFC", "NFD", "NFC"))
    assert [result.comparison_list[0].delta for result in later] == [0, 0]


def test_a_rewrite_is_not_compared_with_rows_that_were_kept_as_they_stood(run):
    run(cafes("NFD"), "chrf", normalize="none")
    with pytest.raises(InputError, match="use normalize='none'"):
        run(cafes("NFD"), "chrf")
    run(cafes("NFD"), "chrf", baseline="")
    with pytest.raises(InputError, match="use no normalize='none'"):
        run(cafes("NFD"), "chrf", normalize="none")


@pytest.mark.parametrize("baseline", [{"unpaired": True}, {"baseline": "last:7"}])
def test_nights_that_lack_the_third_class_keep_the_macro_average(run, baseline):
    def average(day, classes, **more):
        labels = np.arange(60) % classes
        table = {"target": labels, "prediction": np.where(np.arange(60) < 6, 0, labels)}
        result = run(table, "f1", date=f"2026-12-0{day}", **{**baseline, **more})
        return re.search(r"average=(\w+)", result["f1"].signature)[1]

    assert [average(1, 3), average(2, 2), average(3, 2)] == ["macro"] * 3
    assert [average(4, 2, baseline=""), average(5, 2)] == ["binary"] * 2
