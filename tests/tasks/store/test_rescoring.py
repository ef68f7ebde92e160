"""`saiten compare` and `saiten history --by`, which score stored sums again."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, find, settings

from saiten.flows.api import compare, history, score
from saiten.metrics import InputError
from support.harness import all_cases, take
from support.stack import saiten

SLOW = ("bertscore", "embedding_similarity", "cross_encoder", "spice", "math_match", "meteor")
CASES = [case for case in all_cases() if not case.metric.startswith(SLOW)]
CASES = list({case.metric.partition(",base_url=")[0]: case for case in CASES}.items())


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", [case for _, case in CASES], ids=[name for name, _ in CASES])
def test_every_metric_is_compared_from_its_sums_and_merges_to_the_whole_or_says_why(case, nights):
    only_drawing = settings(phases=[Phase.generate], max_examples=200)
    table = find(case.tables, lambda t: len(next(iter(t.values()))) > 4, settings=only_drawing)
    everything = list(range(len(next(iter(table.values())))))
    days = [everything, [*everything, *everything[:2]]]
    stored = {"out": nights.out, **case.settings}
    one, two = (
        score(take(table, rows), case.metric, date=f"2026-12-0{day}", **stored).score_list[0]
        for day, rows in enumerate(days, 1)
    )
    [difference] = compare(nights.out, "2026-12-01", "2026-12-02", unpaired=True).comparison_list
    if None not in (one.value, two.value):
        assert difference.delta == pytest.approx(two.value - one.value, abs=1e-9)
    [whole] = score(take(table, days[0] + days[1]), case.metric, **case.settings).score_list
    [month] = history(nights.out, by="month").to_dicts()
    assert month["rows"] == whole.rows
    if "cannot be merged" not in (month["reason"] or ""):
        assert month["value"] == (whole.value and pytest.approx(whole.value, rel=1e-6, abs=1e-9))


def test_a_comparison_of_stored_runs_is_the_one_that_a_baseline_gives(tmp_path):
    random = np.random.default_rng(0)
    rows = {"label": random.integers(2, size=400), "shop": np.arange(400) % 3}
    metrics = ["f1:as=mine", "auc", "accuracy:per=shop", "accuracy:weight=shop"]

    def run(noise, **more):
        signal = 1 / (1 + np.exp(1 - 2 * rows["label"] - random.normal(0, noise, 400)))
        table = rows | {"score": signal, "prediction": 1 * (signal > 0.5)}
        return score(table, metrics, slice="shop", out=tmp_path, **more)

    first = run(1)
    second = run(2, baseline=first.run_id)
    found = compare(tmp_path, first.run_id, second.run_id)
    assert found.score_list == second.score_list and len(found.comparison_list) == 16
    for ours, theirs in zip(found.comparison_list, second.comparison_list, strict=True):
        assert (ours.delta, ours.p_value) == pytest.approx((theirs.delta, theirs.p_value))
        assert replace(ours, ci_low=0, ci_high=0, delta=0, p_value=0, p_adjusted=0) == replace(
            theirs, ci_low=0, ci_high=0, delta=0, p_value=0, p_adjusted=0
        )


def test_runs_that_cannot_be_compared_are_refused_with_the_cause(nights):
    nights.run(1), nights.run(2), nights.run(3, metrics="rmse"), nights.run(3, name="other")
    for days, name, message in [
        ((1, 2), None, "--unpaired"),
        ((1, 3), None, "--name"),
        ((1, 3), "default", "measured alike"),
        ((1, 4), None, "no finished run of 2026-12-04"),
    ]:
        with pytest.raises(InputError, match=message):
            compare(nights.out, *(dt.date(2026, 12, day) for day in days), name)


def test_weeks_weigh_their_days_by_rows_and_count_a_rerun_once_and_a_window_never(nights):
    for day, error, rows in [(5, 9, 10), (5, 1, 10), (6, 2, 30), (7, 3, 50)]:
        nights.write(day, error, rows=rows)
        nights.score(day, metrics=["mae", "quantile:q=0.5"])
    nights.score(7, window=2)
    weeks = history(nights.out, by="week")
    assert weeks.filter(metric="mae").select("date", "days", pl.col("value").round(9)).rows() == [
        (dt.date(2026, 11, 30), 2, 1.75),
        (dt.date(2026, 12, 7), 1, 3),
    ]
    unmerged = weeks.filter(metric="quantile:q=0.5").row(0, named=True)
    assert unmerged["value"] is None and "order of all the rows" in unmerged["reason"]
    assert "cannot be merged" in saiten("history", nights.out, "--by", "month").stdout


def test_days_that_measured_otherwise_are_not_merged(nights):
    nights.run(1, metrics="pinball:q=0.9,as=loss"), nights.run(2, metrics="pinball:q=0.5,as=loss")
    [month] = history(nights.out, by="month").to_dicts()
    assert month["value"] is None and "2026-12-01" in month["reason"]
