"""Which days a run evaluates, and who hears of it."""

import datetime as dt
import json
from xml.etree import ElementTree

import polars as pl
import pytest

from saiten.flows.api import history, score, status
from saiten.flows.days import each_day
from saiten.flows.run import run_evaluation
from saiten.infra.errors import InputError, RunError
from saiten.tasks.settings.run import Settings
from support.scripted import serving
from support.stack import saiten

NOW = dt.datetime(2026, 12, 9, 20, tzinfo=dt.UTC)


@pytest.fixture
def webhook():
    posts = []
    with serving(lambda request: posts.append(json.loads(request.body)) or (204, {}, b"")) as url:
        yield url, posts


def tonight(nights, day, **settings):
    """The days that a scheduled run on that day evaluates."""
    places = {"input": nights.folder / "{date}.parquet", "out": nights.out}
    parsed = Settings.parse({"metrics": "mae", **places, **settings})
    return [result.date.day for result in each_day(parsed, run_evaluation, NOW.replace(day=day))]


@pytest.mark.parametrize(
    ("settings", "days"),
    [
        ({"date": "yesterday"}, "2026-12-08"),
        ({"date": "Yesterday", "timezone": "Asia/Tokyo"}, "2026-12-09"),
        ({"date": -3}, "2026-12-06"),
        ({"date": "-7..-1"}, "2026-12-02..2026-12-08"),
        ({"date": "2026-12-01..today"}, "2026-12-01..2026-12-09"),
        ({"lag": 2}, "2026-12-07"),
        ({"lag": 2, "date": "2026-12-01"}, "2026-12-01"),
    ],
)
def test_days_are_counted_back_from_today_in_the_time_zone(settings, days):
    assert (
        str(Settings.parse({"input": "{date}", "metrics": "mae", **settings}).days_on(NOW)) == days
    )


@pytest.mark.parametrize(("date", "message"), [("3", "as in -3"), ("-1..-7", "earlier day first")])
def test_days_that_point_the_wrong_way_are_refused(date, message):
    with pytest.raises(InputError, match=message):
        Settings.parse({"input": "{date}", "metrics": "mae", "date": date}).days_on(NOW)


def test_a_table_with_a_date_column_has_days_ranges_and_windows(tmp_path):
    days = [dt.date(2026, 12, day) for day in (1, 2, 2, 3)]
    pl.DataFrame({"dt": days, "target": 0, "prediction": [1, 3, 5, 9]}).write_csv(
        tmp_path / "t.csv"
    )

    def mae(date, **settings):
        return score(tmp_path / "t.csv", "mae", date=date, **settings)["mae"].value

    assert mae("2026-12-02", where="dt <= '{date}'") == 3
    assert mae("2026-12-03", where="dt = '{date}'", window=2) == pytest.approx(17 / 3)
    assert mae("2026-12-02", column="w=CASE WHEN dt = '{date}' THEN 1 ELSE 0 END", weight="w") == 4
    mae("2026-12-01..2026-12-03", where="dt = '{date}'", out=tmp_path / "out")
    assert history(tmp_path / "out")["value"].to_list() == [1, 4, 9]


def test_revisit_runs_again_only_the_days_whose_input_has_changed_or_arrived(nights, webhook):
    settings = {"revisit": 3, "webhook": webhook[0]}
    for day in (1, 2, 3, 5, 6, 7):
        nights.write(day)
    assert [tonight(nights, day, **settings) for day in (1, 2, 3)] == [[1], [2], [3]]
    with pytest.raises(InputError):
        tonight(nights, 4, **settings)
    assert tonight(nights, 5, **settings) == [5]
    for day in (2, 3, 4):
        nights.write(day, 2)
    assert tonight(nights, 6, **settings) == [3, 4, 6]
    assert tonight(nights, 7, **settings) == [7]
    assert [len(post["days"]) for post in webhook[1]] == [1, 1, 1, 1, 1, 3, 1]
    assert history(nights.out)["value"].to_list() == pytest.approx([1, 1, 2, 2, 1, 1, 1])


def test_an_earlier_days_error_does_not_cost_today_its_run(nights, webhook):
    nights.run(1)
    pl.DataFrame({"target": [1], "prediction": ["secret"]}).write_parquet(
        nights.folder / "2026-12-01.parquet"
    )
    nights.write(2)
    assert tonight(nights, 2, revisit=1, webhook=webhook[0], notify="failures") == [2]
    [post] = webhook[1]
    assert [day["status"] for day in post["days"]] == ["error", "passed"]
    assert "secret" not in json.dumps(post) + str(history(nights.out)["error"].to_list())


def test_a_range_posts_once_and_names_the_report_of_the_day_that_failed(nights, webhook):
    for day, error in enumerate([1, 5, 1], 1):
        nights.write(day, error)
    failed = nights.score((1, 3), gate="mae<2", webhook=webhook[0], name="demand")
    [post] = webhook[1]
    assert (post["date"], post["passed"], post["report"]) == ("2026-12-02", False, failed.report)
    assert post["text"].startswith("demand, 2026-12-02: FAILED") and failed.report in post["text"]
    nights.score(1, webhook=webhook[0], notify="failures")
    assert len(webhook[1]) == 1


def test_a_night_without_input_is_stored_posted_and_written_to_junit(nights, webhook):
    first, junit = nights.run(1), nights.folder / "{date}.xml"
    with pytest.raises(InputError, match="2026-12-02"):
        nights.score(2, webhook=webhook[0], junit=junit, notify="failures")
    [post] = webhook[1]
    assert "ERROR" in post["text"] and "2026-12-02.parquet" in post["error"]
    assert "2026-12-02.parquet" in ElementTree.parse(nights.folder / "2026-12-02.xml").findtext(
        ".//error"
    )
    assert history(nights.out)["passed"].to_list() == [True, False]
    assert status(nights.out)["status"].to_list() == ["error"]
    third = nights.run(3, baseline="last", unpaired=True)
    assert third.comparison_list[0].baseline == first.run_id
    nights.run(2)
    assert history(nights.out)["error"].to_list() == [None] * 3


def test_a_file_that_was_edited_into_a_mistake_is_an_error_of_its_evaluation(tmp_path, webhook):
    config = tmp_path / "demand.yaml"
    config.write_text(f"input: a.csv\nmetrics: mae\nout: out\nwebhook: {webhook[0]}\nslise: x\n")
    with pytest.raises(InputError, match="slise"):
        score(config=config)
    assert status(tmp_path / "out")["name", "status"].rows() == [("demand", "error")]
    assert "slise" in webhook[1][0]["text"]


def test_a_window_is_kept_apart_from_its_days(nights):
    days = [nights.run(day, day) for day in (1, 2, 3)]
    nights.score(3, window=3)
    assert history(nights.out).select("window", pl.col("value").round(9)).rows() == [
        *[(1, 1), (1, 2), (1, 3)],
        (3, 2),
    ]
    assert status(nights.out)["window"].sort().to_list() == [1, 3]
    fourth = nights.run(4, baseline="last", unpaired=True)
    assert fourth.comparison_list[0].baseline == days[-1].run_id
    assert status(nights.out)["window"].to_list() == [1]


def test_a_dry_run_says_what_would_be_measured_and_leaves_no_trace(nights, webhook):
    nights.run(1, metrics="pinball:q=0.9")
    nights.write(2, rows=70)
    before = sorted(path for path in nights.folder.rglob("*") if path.is_file())
    settings = {"dry_run": True, "webhook": webhook[0], "junit": nights.folder / "gates.xml"}
    [planned] = nights.score(2, metrics="pinball:q=0.9", baseline="last:7", **settings).score_list
    assert (planned.value, planned.rows) == (None, 70) and "q=0.9" in planned.signature
    mistakes = [
        ({"metrics": "pinball", "baseline": "last:7"}, "signatures differ"),
        ({"slice": "region"}, "region"),
        ({"baseline": "champion"}, "champion"),
        ({"out": nights.folder / "2026-12-01.parquet" / "out"}, "2026-12-01.parquet"),
    ]
    for mistake, message in mistakes:
        with pytest.raises(InputError, match=message):
            nights.score(2, **settings, **mistake)
    assert sorted(path for path in nights.folder.rglob("*") if path.is_file()) == before
    assert webhook[1] == []


def test_a_revisited_day_that_fails_as_before_is_not_told_again(nights, webhook):
    settings = {"revisit": 2, "gate": "mae<2", "webhook": webhook[0], "notify": "failures"}
    nights.write(1, 5)
    assert tonight(nights, 1, **settings) == [1]
    for day, first_days_error, told in [(2, 5, [2]), (3, 6, [1, 3])]:
        nights.write(1, first_days_error)
        nights.write(day)
        assert tonight(nights, day, **settings) == told
    assert [post["date"] for post in webhook[1]] == ["2026-12-01", "2026-12-01"]


def test_a_store_that_fails_while_the_days_are_chosen_is_posted(nights, webhook):
    (nights.out / f"scores/{nights.run(1).run_id}.parquet").write_text("damaged")
    nights.write(2)
    with pytest.raises(RunError, match="damaged"):
        tonight(nights, 2, revisit=1, webhook=webhook[0])
    [post] = webhook[1]
    assert post["date"] == "2026-12-02" and "damaged" in post["error"]


def test_a_fault_in_a_metric_on_an_earlier_day_does_not_cost_today_its_run(nights):
    def evaluate(day):
        return 1 / 0 if day.day.day == 2 else run_evaluation(day)

    nights.write(3)
    places = {"input": nights.folder / "{date}.parquet", "out": nights.out, "metrics": "mae"}
    days = each_day(Settings.parse(places), evaluate, NOW.replace(day=3), [dt.date(2026, 12, 2)])
    assert [result.date.day for result in days] == [3]
    assert history(nights.out)["passed"].to_list() == [False, True]


def test_a_missed_day_with_an_error_is_tried_again_for_two_weeks(nights):
    for day in (1, 2):
        with pytest.raises(InputError):
            nights.score(day)
    for day in (1, 2, 16):
        nights.write(day)
    places = {"input": nights.folder / "{date}.parquet", "out": nights.out, "metrics": "mae"}
    missed = [dt.date(2026, 12, day) for day in (1, 2)]
    days = each_day(Settings.parse(places), run_evaluation, NOW.replace(day=16), missed)
    assert [result.date.day for result in days] == [2, 16]


def test_a_range_that_is_stopped_posts_the_days_that_it_has_run(nights, webhook):
    def evaluate(day):
        if day.day.day == 2:
            raise KeyboardInterrupt
        return run_evaluation(day)

    nights.write(1)
    given = {"input": nights.folder / "{date}.parquet", "metrics": "mae", "gate": "mae<0"}
    settings = Settings.parse({**given, "date": "2026-12-01..2026-12-02", "webhook": webhook[0]})
    with pytest.raises(KeyboardInterrupt):
        list(each_day(settings, evaluate))
    assert [(post["date"], post["passed"]) for post in webhook[1]] == [("2026-12-01", False)]


def test_one_junit_file_for_several_days_shows_the_day_that_failed(nights):
    for day, error in enumerate([1, 5, 1], 1):
        nights.write(day, error)
    for _ in ("run", "resumed"):
        nights.score((1, 3), gate="mae<2", junit=nights.folder / "gates.xml")
        assert "5 is not" in ElementTree.parse(nights.folder / "gates.xml").findtext(".//failure")


def test_a_file_that_cannot_be_served_is_stored_and_posted(tmp_path, webhook):
    config = tmp_path / "demand.yaml"
    config.write_text(
        f"input: a.csv\nmetrics: mea\nout: out\nwebhook: {webhook[0]}\nschedule: 0 3 * * *\n"
    )
    assert saiten("serve", config).returncode == 2
    assert status(tmp_path / "out")["name", "status"].rows() == [("demand", "error")]
    assert "mea" in webhook[1][0]["error"]


@pytest.mark.parametrize("bound", ["{yesterday}", "{ date }", "{{ ds }}", "{date-1}", "${date}"])
def test_a_bound_that_only_looks_like_the_day_is_refused(bound):
    rows = {"target": [1, 0], "prediction": [1, 1], "dt": ["2026-01-01", "2030-01-01"]}
    with pytest.raises(InputError, match="compared as text"):
        score(rows, "accuracy", where=f"dt <= '{bound}'")


@pytest.mark.parametrize(
    "given",
    [
        {"input": "postgresql://me@db:5432/shop?application_name=a@b"},
        {"input": "postgresql://[::1]:5432/shop?user=me@corp.example"},
        {"input": "postgresql://db:5432?user=me@corp.example"},
        {"sql": "SELECT * FROM t WHERE host='a' AND password='' AND tags @> '{a}'"},
        {"sql": "SELECT doc #>> '{a,b}' FROM t WHERE slot <> '{day}' AND dt <= '{date:%Y}'"},
    ],
)
def test_what_only_resembles_a_password_or_a_placeholder_is_taken(given):
    settings = Settings.parse({"input": "a.db", "sql": "SELECT 1", "metrics": "mae", **given})
    assert all(value in str(settings.public()) for value in given.values())


@pytest.mark.parametrize(
    "given",
    [
        {"input": "host=127.0.0.1 port=1 password=hunter2"},
        {"input": "password=hunter2 dbname=shop"},
        {"input": "Server=127.0.0.1;Uid=me;Pwd=hunter2"},
        {"input": "postgresql:/me:hunter2@127.0.0.1:1/shop"},
        {"input": "postgresql://me:hunter2#?/@127.0.0.1:1/shop"},
        {"input": "postgresql://127.0.0.1:1/shop?pwd=hunter2"},
        {"sql": "SELECT * FROM dblink('host=db password=hunter2', 'SELECT 1')"},
        {"input": "me:hunter2@127.0.0.1:1/shop"},
    ],
)
def test_a_password_in_any_form_is_neither_stored_nor_posted(tmp_path, webhook, given):
    settings = {"input": "a.db", "sql": "SELECT 1", "metrics": "mae", "out": "out", **given}
    (tmp_path / "e.yaml").write_text(json.dumps(settings | {"webhook": webhook[0]}))
    with pytest.raises(InputError, match="PGPASSWORD") as refusal:
        score(config=tmp_path / "e.yaml")
    stored = [path.read_text() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert stored and webhook[1] and "hunter2" not in f"{stored}{webhook[1]}{refusal.value}"


def test_of_several_days_the_command_prints_only_the_last_in_full(nights):
    for day, error in enumerate([1, 5, 1], 1):
        nights.write(day, error)
    flags = ["-m", "mae", "--gate", "mae<2", "--date", "2026-12-01..2026-12-03"]
    lines = saiten("score", nights.folder / "{date}.parquet", *flags).stdout.splitlines()
    assert lines[:3] == [
        "default, 2026-12-01: passed, mae 1.0000",
        "default, 2026-12-02: failed, mae 5.0000",
        "  Gate mae<2 failed: 5 is not < 2",
    ]
    assert sum("95% interval" in line for line in lines) == 1
