"""`saiten status`, `OUT/index.html` and `saiten clean --runs-older-than`."""

import datetime as dt
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from saiten.flows.api import accept, history, score, status
from saiten.metrics import InputError
from saiten.tasks.result import time_of
from saiten.tasks.store.retention import drop_old_runs
from saiten.tasks.store.runs import RunStore
from saiten.tasks.store.status import evaluations
from support.nights import day_of_traffic
from support.stack import saiten

ROWS = day_of_traffic(1)


def test_what_did_not_pass_comes_first_and_sets_the_exit_status(nights):
    hostile = "<img src=x onerror=alert(1)> {{ 7 * 7 }}"
    score(ROWS, "mae", out=nights.out, name="calm")
    assert saiten("status", nights.out).returncode == 0
    failed = score(ROWS, "mae", out=nights.out, name=hostile, gate="mae<0.5")
    done = saiten("status", nights.out, "--json")
    first, second = done.json["evaluations"]
    assert (done.returncode, first["status"], second["status"]) == (1, "failed", "passed")
    assert (first["name"], first["rows"], first["report"]) == (hostile, 100, failed.report)
    page = (nights.out / "index.html").read_text()
    assert "<img" not in page and page.index("&lt;img") < page.index("is not &lt; 0.5")
    assert page.index(f'href="runs/{failed.run_id}/report.html"') < page.index("calm")


@pytest.mark.parametrize(
    ("settings", "hours_later", "expected"),
    [
        ({"schedule": "0 * * * *"}, 1, "passed"),
        ({"schedule": "0 * * * *"}, 4, "overdue"),
        ({"schedule": "0 3 * * *", "timezone": "Asia/Tokyo"}, 1, "passed"),
        ({"schedule": "0 3 * * *", "timezone": "Asia/Tokyo"}, 27, "overdue"),
        ({"schedule": "@daily"}, 27, "overdue"),
        ({"schedule": "0 3 * * *", "lag": 5}, 1, "passed"),
        ({"schedule": "0 3 * * *", "date": -5}, 1, "overdue"),
        ({}, 999, "passed"),
    ],
)
def test_an_evaluation_is_overdue_by_its_schedule(nights, settings, hours_later, expected):
    began = time_of(score(ROWS, "mae", out=nights.out, **settings).run_id)
    later = began + dt.timedelta(hours=hours_later)
    [found] = evaluations(RunStore.at(str(nights.out)), later, pytest.fail)
    assert found.status == expected


def test_runs_that_finish_at_once_all_appear_by_the_next(nights):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda n: score(ROWS, "mae", out=nights.out, name=f"job-{n}"), range(4)))
    score(ROWS, "mae", out=nights.out, name="job-4")
    assert len(set(re.findall(r"job-\d", (nights.out / "index.html").read_text()))) == 5


def test_a_deleted_or_damaged_run_costs_the_page_only_itself(nights):
    _, second = nights.run(1), nights.run(2, gate="mae<0")
    (nights.out / f"scores/{second.run_id}.parquet").unlink()
    (nights.out / "_index/summaries.json").write_text("[{")
    other = nights.run(3, name="other")
    (nights.out / f"scores/{other.run_id}.parquet").write_text("damaged")
    assert status(nights.out)["name", "status"].rows() == [("default", "passed")]


def test_somebody_elses_page_is_not_written_over(nights, caplog):
    nights.out.mkdir()
    (nights.out / "index.html").write_text("<h1>Our site</h1>")
    nights.run(1)
    assert (nights.out / "index.html").read_text() == "<h1>Our site</h1>"
    assert "is not Saiten's" in caplog.text


def test_old_runs_are_dropped_unless_a_baseline_needs_them(nights):
    def run(name, day, **settings):
        date = dt.date(2026, 1, 1) + dt.timedelta(day)
        rows = day_of_traffic(day, 1 + day % 3 / 100)
        return score(rows, "mae", out=nights.out, name=name, date=date, **settings)

    nightly = {"baseline": "last:5", "gate": "mae:no-regression"}
    for day in range(33):
        run("live", day, **nightly)
    pinned = run("pinned", 0).run_id
    for day in (1, 2, 3):
        run("pinned", day, baseline=pinned, unpaired=True)
    assert drop_old_runs(RunStore.at(str(nights.out)), dt.date(2026, 6, 1)) == (5, 32)
    assert [date.day for date in history(nights.out, "pinned")["date"]] == [1, 4]
    assert len(list((nights.out / "runs").iterdir())) == 32
    assert run("live", 33, **nightly).comparison_list[0].ci_method.endswith("of 5 days")
    assert saiten("clean", nights.out, "--runs-older-than", "36500", "--json").json["runs"] == 0


@pytest.mark.parametrize("date", ["9999-12-31", dt.date.today() + dt.timedelta(365)])
def test_a_run_with_a_mistyped_year_hides_no_later_night(nights, date):
    score(ROWS, "mae", out=nights.out, date=date, schedule="0 3 * * *")
    assert status(nights.out)["status"].to_list() == ["passed"]
    score(ROWS, "mae", out=nights.out, gate="mae<0")
    assert status(nights.out)["status"].to_list() == ["failed"]


def test_a_look_at_today_hides_no_night_that_lags_behind(nights):
    score(ROWS, "mae", out=nights.out, lag=3, date="today")
    score(ROWS, "mae", out=nights.out, lag=3, gate="mae<0")
    assert status(nights.out)["status"].to_list() == ["failed"]


def test_a_failure_stays_until_another_window_has_taken_its_place(nights):
    nights.write(1)
    nights.run(2, window=2, gate="mae<0")
    shown = []
    for day in (3, 4, 5):
        nights.run(day)
        shown.append(status(nights.out)["status"].to_list())
    assert shown == [["failed", "passed"], ["failed", "passed"], ["passed"]]


def test_a_damaged_acceptance_costs_the_status_only_its_note(nights):
    nights.run(1, gate="mae<0")
    accept(nights.out, "default", "2026-12-01", note="a new market")
    next((nights.out / "accepted").rglob("*.json")).write_text("")
    accept(nights.out, "default", "2026-12-09")
    assert status(nights.out)["reason"][0].endswith("The level since 2026-12-01 is accepted.")


def test_an_old_error_is_dropped_unless_it_is_the_status(nights):
    for name in ("mended", "broken"):
        with pytest.raises(InputError):
            nights.score(1, name=name)
    for day in (1, 2):
        nights.run(day, name="mended")
    drop_old_runs(RunStore.at(str(nights.out)), dt.date(2027, 1, 1))
    assert history(nights.out)["name", "passed"].rows() == [("broken", False), ("mended", True)]


def test_compare_takes_days_before_today(nights):
    for back in (2, 1):
        score(day_of_traffic(back, back), "mae", out=nights.out, date=-back)
    [found] = saiten("compare", nights.out, "-2", "-1", "--unpaired", "--json").json["comparisons"]
    assert found["delta"] == pytest.approx(-1)
