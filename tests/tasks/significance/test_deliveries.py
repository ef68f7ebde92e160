"""Short nights, files that come twice, and levels that are accepted, under `last:N`."""

import shutil

import numpy as np
import polars as pl
import pytest
from scipy import stats

from saiten.flows.api import accept, score, status
from saiten.metrics import InputError

NIGHTLY = {"baseline": "last:14", "gate": "mae:no-regression"}
LEVELS = [1.0, 1.02, 0.98, 1.01, 0.99]


@pytest.fixture
def week(nights):
    for day, level in enumerate(LEVELS, 1):
        assert nights.run(day, level, **NIGHTLY).passed
    return nights


def failed_gates(result):
    return [verdict.gate for verdict in result.verdict_list if not verdict.passed]


@pytest.mark.parametrize(("rows", "failed"), [(24, ["enough rows"]), (25, [])])
def test_a_day_needs_a_quarter_of_the_smallest_baseline_days_rows(week, rows, failed):
    week.write(6, rows=rows)
    assert failed_gates(week.score(6, **NIGHTLY)) == failed


def test_a_rows_gate_replaces_the_rule_and_thin_days_widen_no_later_test(week):
    settings = NIGHTLY | {"gate": ["mae:no-regression", "mae:rows>=5"]}
    calm = week.run(9, 1.1, **settings)
    for day, level in [(6, 0.5), (7, 0.6)]:
        week.write(day, level, rows=10)
        assert week.score(day, **settings).passed
    assert week.score(9, **settings).comparison_list == calm.comparison_list
    assert failed_gates(calm) == ["mae:no-regression"]


def test_an_earlier_days_rows_fail_in_any_order_and_partitioning(week):
    rows = pl.read_parquet(week.folder / "2026-12-02.parquet")
    rows.reverse().write_parquet(week.folder / "2026-12-06.parquet")
    result = week.score(6, partition_rows=7, **NIGHTLY)
    assert failed_gates(result) == ["new rows"] and "2026-12-02" in result.verdict_list[0].reason
    assert week.run(6, 1.02, **NIGHTLY).passed  # the same score, of other rows


def test_a_fixed_test_set_may_repeat_itself(nights):
    nights.write(1)
    for day in range(2, 7):
        shutil.copy(nights.folder / "2026-12-01.parquet", nights.folder / f"2026-12-0{day}.parquet")
    assert nights.score((1, 6), **NIGHTLY).passed


def test_a_share_that_equals_an_earlier_days_by_chance_is_no_repeat(tmp_path):
    for day, chosen in enumerate([30, 33, 28, 31, 33], 1):
        picks = np.random.default_rng(day).permutation(np.arange(100) < chosen).astype(float)
        settings = {"out": tmp_path, "date": f"2026-12-0{day}", "baseline": "last:7"}
        assert score({"prediction": picks}, "mean", **settings).passed


def test_after_an_accepted_drop_earlier_days_lend_only_their_spread(week):
    assert not week.run(6, 1.5, **NIGHTLY).passed
    accept(week.out, "default", "2026-12-06", note="a new market")
    assert "a new market" in status(week.out)["reason"][0]
    [found] = week.run(7, 1.53, **NIGHTLY).comparison_list
    error = 1.15 * np.std(LEVELS, ddof=1) * 2**0.5
    assert found.delta == pytest.approx(0.03)
    assert found.p_value == pytest.approx(2 * stats.t.sf(0.03 / error, 4), rel=1e-3)
    assert not week.run(8, 1.7, **NIGHTLY).passed
    assert not week.run(9, 1.7, **NIGHTLY).passed  # a later failure is not accepted with it


def test_the_accepted_day_can_be_run_again_and_one_can_be_accepted_ahead(week):
    week.run(6, 1.5, **NIGHTLY)
    accept(week.out, "default", "2026-12-06")
    accept(week.out, "default", "2026-12-08")
    settings = NIGHTLY | {"gate": "mae:non-inferior=0.2"}
    nights = [(6, 1.5), (7, 1.5), (8, 2), (9, 2.5)]
    outcomes = [week.run(*night, **settings).verdict_list[0].outcome for night in nights]
    assert outcomes == ["not tested", "passed", "not tested", "failed"]


def test_a_backfill_after_an_acceptance_judges_its_days_again(week):
    for day in (6, 7):
        week.write(day, 1.5)
    assert not week.score((1, 7), **NIGHTLY).passed
    accept(week.out, "default", "2026-12-06")
    assert week.score((1, 7), **NIGHTLY).passed


def test_under_last_an_accepted_run_is_the_baseline(nights):
    settings = {"baseline": "last", "unpaired": True, "gate": "mae:no-regression"}
    _, fallen = nights.run(1, 1, **settings), nights.run(2, 2, **settings)
    accept(nights.out, "default", "2026-12-02")
    assert nights.run(3, 2, **settings).comparison_list[0].baseline == fallen.run_id


@pytest.mark.parametrize(
    ("name", "day", "message"),
    [("other", "2026-12-02", "no finished run"), ("default", "2025-12-02", "first run")],
)
def test_a_mistyped_acceptance_is_refused(week, name, day, message):
    with pytest.raises(InputError, match=message):
        accept(week.out, name, day)


@pytest.mark.parametrize(
    ("gate", "level", "reason"),
    [
        ("mean:stable", 1.2, "higher than the baseline"),
        ("mean:stable", 0.8, "lower than the baseline"),
        ("mean:stable", 1.01, "higher by 0.01, which may be noise"),
        ("mean:stable=0.3", 0.8, "lower by 0.2, within the tolerated 0.3"),
    ],
)
def test_stable_is_no_regression_in_both_directions(nights, gate, level, reason):
    settings = {"metrics": "mean", "baseline": "last:14", "gate": gate}
    for day, usual in enumerate(LEVELS, 1):
        nights.run(day, usual, **settings)
    [verdict] = nights.run(6, level, **settings).verdict_list
    assert verdict.reason.startswith(reason) and verdict.passed == ("than" not in reason)


def test_stable_sees_a_change_of_sign_where_the_best_value_is_0():
    errors = np.tile(np.linspace(0.9, 1.1, 50), 2) * np.repeat([1, -1], 50)
    rows = {"system": np.repeat(["a", "b"], 50), "target": 0 * errors, "prediction": errors}
    gates = ["bias:no-regression", "bias:stable"]
    assert failed_gates(score(rows, "bias", baseline="a", gate=gates)) == ["bias:stable"]


def test_stable_fails_on_small_rises_that_add_up(tmp_path):
    def passes(day, level):
        rows = {"id": range(50), "prediction": level + np.linspace(-1, 1, 50)}
        settings = {"out": tmp_path, "date": f"2026-12-0{day}", "baseline": "last"}
        return score(rows, "mean", gate="mean:stable=0.1", **settings).passed

    assert [passes(*night) for night in enumerate([1, 1.07, 1.14], 1)] == [True, True, False]


def test_an_upper_limit_on_the_rows_leaves_the_rule_for_too_few(week):
    week.write(6, rows=10)
    settings = NIGHTLY | {"gate": ["mae:no-regression", "mae:rows<=1000"]}
    assert failed_gates(week.score(6, **settings)) == ["enough rows"]


def test_a_thin_first_night_does_not_count_among_the_two_that_a_test_needs(nights):
    nights.write(1, rows=5)
    nights.score(1, **NIGHTLY)
    outcomes = [
        nights.run(*night, **NIGHTLY).verdict_list[0].outcome for night in [(2,), (3, 1.01)]
    ]
    assert outcomes == ["not tested", "not tested"]


def test_a_level_that_was_accepted_on_a_thin_day_raises_no_false_alarms(tmp_path):
    def night(day, right, rows=1000):
        hits = np.random.default_rng(day).permutation(np.arange(rows) < right * rows)
        data = {"target": np.ones(rows, int), "prediction": hits.astype(int)}
        settings = {"out": tmp_path, "date": f"2026-12-0{day}", "baseline": "last:14"}
        return score(data, "accuracy", gate="accuracy:no-regression", **settings)

    for day, right in enumerate([0.9, 0.905, 0.895, 0.902, 0.898], 1):
        night(day, right)
    night(6, 0.88, rows=25)  # the new level is 0.8, and these rows were lucky
    accept(tmp_path, "default", "2026-12-06")
    assert not night(7, 0.4).passed
    assert night(8, 0.8).verdict_list[0].outcome == "passed"
    assert not night(9, 0.72).passed
