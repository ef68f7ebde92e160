"""A gate must hold wherever on the scale the rows belong that a metric failed to score."""

import numpy as np
import pytest

from saiten.flows.api import score
from saiten.metrics import NUMBER, Metric, Rows, Statistic
from saiten.metrics.base.uncertainty import Uncertainty
from support.systems import with_errors

FAILED = -1.0


class Grades(Statistic):
    def inputs(self):
        return {"prediction": NUMBER}

    def measure(self, batch):
        grades = batch.numbers("prediction")
        return Rows({"score": grades}, skipped=grades == FAILED)


class Grade(Metric, Uncertainty):
    """Like a judge with a scale from 0 to 1."""

    def statistic(self):
        return Grades()

    def value(self, totals):
        return totals.mean("score")

    def skipped_bounds(self, totals, skipped):
        rows = totals.rows + skipped
        return totals["score"] / rows, (totals["score"] + skipped) / rows


def grades(level=0.8, failed=0, rows=1000):
    noise = np.random.default_rng(0).permutation(np.linspace(-0.1, 0.1, rows))
    return np.where(np.arange(rows) < failed, FAILED, level + noise)


def verdict(gate, table, **settings):
    return score(table, Grade(), gate=f"Grade{gate}", **settings).verdict_list[-1]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("gate", "passed"),
    [
        *((">=0.7", True), (">=0.75", False), ("<=0.83", True), ("<=0.81", False)),
        *((":ci_low>=0.7", True), (":ci_low>=0.75", False), (":rows>=900", True)),
    ],
)
def test_a_threshold_must_hold_at_both_ends(gate, passed, weighted):
    table = with_errors(new=grades(failed=100)) | {"w": np.full(1000, 7.0)}
    found = verdict(gate, table, weight="w" if weighted else None)
    assert (found.passed, "the 100 rows that could not" in found.reason) == (passed, not passed)


@pytest.mark.parametrize("unpaired", [False, True])
@pytest.mark.parametrize(
    ("gate", "level", "failed", "passed"),
    [
        *((":no-regression", 0.8, 2, True), (":no-regression", 0.8, 100, False)),
        *((":no-regression=0.2", 0.8, 100, True), (":no-regression=0.05", 0.8, 100, False)),
        *((":non-inferior=0.02", 0.8, 2, True), (":non-inferior=0.02", 0.8, 100, False)),
        *((":improves", 0.85, 2, True), (":improves", 0.85, 100, False)),
    ],
)
def test_a_gate_against_a_baseline_must_hold_with_them_going_against_it(
    gate, level, failed, passed, unpaired
):
    table = with_errors(old=grades(failed=failed), new=grades(level, failed))
    assert verdict(gate, table, baseline="old", unpaired=unpaired).passed == passed


@pytest.mark.parametrize("baseline", ["last", "last:7"])
def test_a_night_on_which_many_rows_failed_does_not_pass(tmp_path, baseline):
    def passed(day, failed):
        settings = {"out": tmp_path, "date": f"2026-12-0{day}", "baseline": baseline}
        table = with_errors(new=grades(failed=failed))
        return verdict(":no-regression", table, unpaired=True, **settings).passed

    assert [passed(day, n) for day, n in enumerate([0, 1, 2, 300], 1)] == [True, True, True, False]
