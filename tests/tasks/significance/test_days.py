from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from scipy import stats

from saiten.flows.api import score
from saiten.flows.run import run_evaluation
from saiten.metrics import InputError
from saiten.tasks.settings.run import Settings
from saiten.tasks.store.runs import RunStore

LEVELS = [1.0, 1.1, 0.9, 1.05, 0.95]


@pytest.fixture
def night(tmp_path, monkeypatch):
    """Runs the next day, whose mean absolute error is `level`."""
    monkeypatch.setattr("saiten.flows.pipeline.report", lambda *arguments: None)
    days = iter(range(99))

    def run(
        level,
        rows=100,
        noise=0.05,
        same_ids=False,
        gate="mae:no-regression",
        outliers=0,
        **settings,
    ):
        day = next(days)
        errors = level + noise * np.linspace(-1, 1, rows)
        errors[:outliers] = 1e6
        ids = np.arange(rows) + (0 if same_ids else 1000 * day)
        path = tmp_path / f"{day}.parquet"
        pl.DataFrame({"id": ids, "target": 0.0, "prediction": errors}).write_parquet(path)
        given = {"input": path, "out": tmp_path / "out", "date": date(2026, 1, 1) + timedelta(day)}
        return run_evaluation(Settings.parse({**given, "metrics": "mae", "gate": gate, **settings}))

    return run


def test_today_is_judged_by_the_prediction_interval_of_the_days_that_passed(night):
    assert all(night(level, baseline="last:5").passed for level in [2, *LEVELS])
    bad, ordinary = night(1.5, baseline="last:5"), night(1.15, baseline="last:5")
    assert (bad.passed, ordinary.passed, ordinary.verdict_list[0].tested) == (False, True, True)
    [found], error = ordinary.comparison_list, 1.15 * np.std(LEVELS, ddof=1) * 1.2**0.5
    assert (found.baseline, found.delta) == ("last:5", pytest.approx(0.15))
    assert found.p_value == pytest.approx(2 * stats.t.sf(0.15 / error, 4), rel=1e-3)
    assert found.ci_high == pytest.approx(0.15 + stats.t.isf(0.025, 4) * error, rel=1e-3)


@pytest.mark.parametrize("days", [2, 3, 4])
def test_a_few_days_are_tested_by_students_t(night, days):
    for level in LEVELS[:days]:
        night(level, baseline="last:14")
    bad, ordinary = night(10, baseline="last:14"), night(1.2, baseline="last:14")
    assert [r.verdict_list[0].outcome for r in (bad, ordinary)] == ["failed", "passed"]
    [found] = ordinary.comparison_list
    error = 1.15 * np.std(LEVELS[:days], ddof=1) * (1 + 1 / days) ** 0.5
    assert found.p_value == pytest.approx(2 * stats.t.sf(found.delta / error, days - 1), rel=0.01)
    assert found.ci_high - found.delta == pytest.approx(stats.t.isf(0.025, days - 1) * error, 0.01)
    assert ordinary.warnings == []


def test_the_second_night_passes_untested_but_last_1_does_not_pass_every_night(night):
    found = [night(level, baseline="last:1") for level in (1, 2, 3)]
    assert [r.verdict_list[0].outcome for r in found] == ["not tested", "not tested", "failed"]


def test_too_few_days_are_noted_once_for_all_metrics_and_slices(night):
    settings = {"metrics": ["mae", "rmse"], "column": "half=id % 2", "slice": "half"}
    [note] = night(1, baseline="last:7", **settings).warnings
    assert "needs 2 earlier days" in note and "mae, rmse" in note


def test_a_small_day_is_given_room(night):
    settings = {"noise": 0.9, "baseline": "last:7"}
    for level in LEVELS:
        night(level, **settings)
    assert not night(1.35, **settings).passed
    assert night(1.35, rows=25, **settings).passed


@pytest.mark.parametrize(
    "settings",
    [
        {"baseline": "last:7"},
        {"baseline": "last:7", "ci": False},
        {"baseline": "last", "unpaired": True},
        {"baseline": "last", "same_ids": True},
    ],
)
def test_a_nights_own_outliers_do_not_excuse_it(night, settings):
    settings = {"gate": "mae:no-regression=0.3", **settings}
    assert all(night(level, **settings).passed for level in LEVELS)
    assert not night(1, outliers=3, **settings).passed
    assert not night(80, **settings).passed


@pytest.mark.parametrize("wild", [0, 1e4])
@pytest.mark.parametrize("position", [0, 2, 5])
def test_one_wild_day_does_not_blind_the_nights_after_it(night, wild, position):
    levels = [9 + level for level in LEVELS]
    for level in [*levels[:position], wild, *levels[position:]]:
        night(level, gate=())
    bad, ordinary = night(11, baseline="last:7"), night(10.1, baseline="last:7")
    assert (bad.passed, ordinary.passed) == (False, True)
    assert ordinary.comparison_list[0].delta == pytest.approx(0.1)


def test_weekends_are_not_wild_days(night):
    for level in [*LEVELS, 5, 5.1]:
        night(level, gate=())
    assert night(5, baseline="last:7").passed


def test_a_level_that_was_just_accepted_is_not_a_wild_day(night):
    for level in LEVELS:
        night(level, baseline="last:7")
    night(5, baseline="")
    assert night(5, baseline="last:7").passed


def test_days_with_another_signature_are_refused_until_the_series_goes_on_or_restarts(night):
    def pinball(level, metric, baseline="last:7"):
        return night(level, metrics=metric, gate="pinball:no-regression", baseline=baseline)

    for level in LEVELS[:3]:
        pinball(level, "pinball:q=0.9")
    with pytest.raises(InputError, match=r"To continue the series, use pinball:q=0\.9\."):
        pinball(9, "pinball")
    assert not pinball(9, "pinball:q=0.9").passed
    pinball(1, "pinball", baseline="")
    after = pinball(1, "pinball")
    assert after.passed and "because they have another signature: 3" in after.warnings[0]


def test_a_night_that_cannot_be_paired_is_stored_as_failed_and_names_the_flag(night, tmp_path):
    first = night(1, baseline="last")
    with pytest.raises(InputError, match="--unpaired"):
        night(1.2, baseline="last")
    history = RunStore.at(str(tmp_path / "out")).history()
    assert history.select("value", "passed").rows() == [
        (pytest.approx(1), True),
        (pytest.approx(1.2), False),
    ]
    third = night(1.2, baseline="last", unpaired=True)
    assert (third.comparison_list[0].baseline, third.passed) == (first.run_id, False)


def test_a_gate_that_needs_evidence_fails_without_a_baseline_unless_that_is_set_aside(night):
    gate = "mae:non-inferior=0.1"
    assert "--baseline ''" in night(1, baseline="last", gate=gate).verdict_list[0].reason
    found = [night(1, baseline=name, gate=gate, same_ids=True) for name in ("last", "", "last")]
    assert [r.verdict_list[0].outcome for r in found] == ["failed", "not tested", "passed"]


CREEPING = {"baseline": "last", "same_ids": True}


@pytest.mark.parametrize("gate", ["mae:no-regression=0.1", "mae:non-inferior=0.1"])
def test_small_falls_that_add_up_fail_until_they_are_accepted(night, gate):
    first = night(1, gate=gate, **CREEPING | {"baseline": ""})
    nights = [night(level, gate=gate, **CREEPING) for level in (1.04, 1.08, 1.16, 1.16, 1.1)]
    assert [result.passed for result in nights] == [True, True, False, False, True]
    reason = nights[2].verdict_list[0].reason
    assert f"drifted from 1 on 2026-01-01 (run {first.run_id}) to 1.16" in reason
    night(1.16, gate=gate, **CREEPING | {"baseline": ""})
    assert [night(level, gate=gate, **CREEPING).passed for level in (1.24, 1.32)] == [True, False]


def test_the_luckiest_night_of_a_system_that_samples_sets_no_bar(tmp_path):
    def passes(day, wrong):
        answers = np.random.default_rng(day).permutation(np.arange(500) >= wrong).astype(int)
        rows = {"id": np.arange(500), "label": np.ones(500, int), "prediction": answers}
        settings = {"gate": "accuracy:no-regression=0.01", "date": date(2026, 1, day)}
        return score(rows, "accuracy", out=tmp_path, baseline="last", **settings).passed

    assert all(passes(day, wrong) for day, wrong in enumerate([90, 102, 98, 104, 100], 1))


def test_small_falls_within_one_day_add_up_too(night):
    settings = {**CREEPING, "gate": "mae:no-regression=0.1", "date": "2026-02-01"}
    assert [night(level, **settings).passed for level in (1, 1.08, 1.16)] == [True, True, False]


def test_no_drift_is_counted_from_an_earlier_test_set(night):
    settings = {**CREEPING, "gate": "mae:no-regression=0.1"}
    night(1, rows=50, same_ids=True, gate=())
    night(2, same_ids=True, gate=())
    assert [night(2, **settings).passed for _ in range(2)] == [True, True]


@pytest.mark.parametrize(
    ("levels", "drifted"), [([1, 1.05, 1.1, 1.16, 1.2], True), ([1, 1.1, 1.02, 1.12, 1.09], False)]
)
def test_on_other_rows_only_a_steady_trend_is_a_drift(night, levels, drifted):
    *_, last = (night(level, noise=0.9, baseline="last", unpaired=True) for level in levels)
    assert (last.passed, "has drifted" in last.verdict_list[0].reason) == (not drifted, drifted)


def test_under_last_n_a_trend_within_the_spread_is_one_note(night):
    settings = {"noise": 0.9, "baseline": "last:7", "gate": ["mae:no-regression=0.1"]}
    *_, last = (night(level, **settings) for level in (1, 1.05, 1.1, 1.16, 1.2))
    [note] = last.warnings
    assert last.passed and "has drifted from 1 on 2026-01-01" in note
