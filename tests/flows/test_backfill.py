"""Ranges of days, windows, and the days that a schedule missed."""

import datetime as dt
from types import SimpleNamespace

import pytest

from saiten.flows.api import history
from saiten.flows.days import each_day
from saiten.flows.run import run_evaluation
from saiten.metrics import InputError
from saiten.tasks.settings.run import Settings


def days_run(nights):
    """In the order of their runs."""
    runs = history(nights.out, all_runs=True).drop_nulls("metric")
    return [date.day for date in runs.sort("run_id")["date"]]


def test_a_backfill_goes_oldest_first_and_resumes_where_it_stopped(nights):
    for day in (1, 2, 4):
        nights.write(day, day)
    with pytest.raises(InputError, match="2026-12-03"):
        nights.score((1, 4))
    nights.write(3, 3)
    assert nights.score((1, 4))["mae"].value == pytest.approx(4)
    assert days_run(nights) == [1, 2, 3, 4]


def test_a_day_is_run_again_if_its_files_its_settings_or_its_baseline_changed(nights):
    for day in (1, 2, 3):
        nights.write(day)
    nights.score((1, 3))
    nights.write(2, 5)
    nights.score((1, 3))
    assert days_run(nights)[3:] == [2]
    nights.score((1, 3), baseline="last:7")
    nights.write(2, 6)
    nights.score((1, 3), baseline="last:7")
    assert days_run(nights)[4:] == [1, 2, 3, 2, 3]


def test_a_failed_gate_does_not_stop_a_backfill_and_is_still_reported_on_resuming(nights):
    for day, error in enumerate([1, 5, 1], 1):
        nights.write(day, error)
    for _ in range(2):
        result = nights.score((1, 3), gate="mae<2", junit=nights.folder / "{date}.xml")
        assert not result.passed and result["mae"].value == pytest.approx(5)
    assert days_run(nights) == [1, 2, 3] and len(list(nights.folder.glob("*.xml"))) == 3


def test_a_window_is_one_corpus_of_which_only_the_new_day_is_measured(nights):
    for day in (1, 2, 3, 4):
        nights.write(day, day, rows=10 * day)
    first, second = nights.score(3, window=3), nights.score(4, window=3)
    assert (second["mae"].rows, second["mae"].value) == (90, pytest.approx((40 + 90 + 160) / 90))
    assert second.work["computed"] == first.work["computed"] / 3
    with pytest.raises(InputError, match="2026-11-30"):
        nights.score(2, window=3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input": "{date}", "date": "2026-12-02..2026-12-01"}, "earlier day first"),
        ({"input": "{date}", "date": "2026-12-01..soon"}, "'date' cannot be"),
        ({"input": "in.csv", "date": "2026-12-01..2026-12-02"}, r"needs \{date\}"),
        ({"input": "in.csv", "window": 7}, r"--window needs \{date\}"),
        ({"input": "in.csv", "baseline": "last:7"}, "needs --out"),
    ],
)
def test_days_that_make_no_sense_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        Settings.parse({"metrics": "mae", **settings})


@pytest.mark.slow
def test_every_day_that_a_schedule_missed_is_caught_up_or_stored_as_an_error(nights):
    from prefect.client.schemas.schedules import CronSchedule

    from saiten.flows.flow import missed_days

    nights.run(1)
    for day in (2, 3, 4, 5, 6, 7, 8, 10):
        nights.write(day)
    weekdays = CronSchedule(cron="0 3 * * 1-5", timezone="Asia/Tokyo")
    deployment = SimpleNamespace(
        schedules=[SimpleNamespace(schedule=weekdays, active=True)],
        created=dt.datetime(2026, 11, 1, tzinfo=dt.UTC),
    )
    places = {"input": nights.folder / "{date}.parquet", "out": nights.out}
    settings = Settings.parse({"metrics": "mae", "timezone": "Asia/Tokyo", **places})
    now = dt.datetime(2026, 12, 10, 18, tzinfo=dt.UTC)
    nights.write(11)
    missed, notes = missed_days(settings, deployment, now)
    assert len(list(each_day(settings, run_evaluation, now, missed))) == 7 and notes == []
    assert days_run(nights) == [1, 2, 3, 4, 7, 8, 10, 11]
    assert history(nights.out).drop_nulls("error")["date"].to_list() == [dt.date(2026, 12, 9)]
