"""Which stored runs `--baseline last` and `last:N` stand for."""

import datetime as dt

import pytest

from saiten.flows.api import history, load, score
from saiten.metrics import InputError, RunError
from support.systems import with_errors

LAST = {"baseline": "last", "unpaired": True}


def baseline_of(result):
    return result.comparison_list[0].baseline


def test_last_n_takes_each_earlier_day_once_by_its_latest_run_if_that_passed(nights):
    for day, error in enumerate([9, 1.0, 1.1, 7, 0.9, 1.2, 1.3], 1):
        nights.run(day, error)
    nights.run(4, 0.8)
    nights.run(7, 5, gate="mae<2")
    nights.run(8, 3)
    nights.run(9, 3)
    [comparison] = nights.run(8, 1.25, baseline="last:5").comparison_list
    assert comparison.delta == pytest.approx(1.25 - (1.0 + 1.1 + 0.8 + 0.9 + 1.2) / 5)
    assert comparison.p_value is not None


def test_the_first_night_of_last_n_passes_untested(nights):
    result = nights.run(1, baseline="last:7", gate="mae:no-regression")
    assert [gate.outcome for gate in result.verdict_list] == ["not tested"] and result.warnings


def test_a_day_whose_rerun_failed_is_no_baseline_while_there_is_another(nights):
    first, _ = nights.run(1), nights.run(2)
    nights.run(2, 5, gate="mae<2")
    assert baseline_of(nights.run(3, **LAST)) == first.run_id


@pytest.mark.parametrize("retried_on", [1, 2])
def test_repeating_a_failed_run_does_not_make_it_pass(nights, retried_on):
    gated = {**LAST, "gate": "mae:no-regression"}
    good = nights.run(1, **gated)
    assert not nights.run(1, 2, **gated).passed
    again = nights.run(retried_on, 2, **gated)
    assert not again.passed and baseline_of(again) == good.run_id


@pytest.mark.parametrize("baseline", [LAST, {"baseline": "last:7"}])
def test_a_run_without_gates_is_no_baseline_once_a_gated_series_has_begun(nights, baseline):
    gated = {**baseline, "gate": "mae:no-regression"}
    nights.run(1), nights.run(2, **gated)
    nights.run(2, 3), nights.run(3, 3)
    fallen = nights.run(4, 3, **gated)
    assert not fallen.passed and fallen.comparison_list[0].delta == pytest.approx(2)
    assert fallen.verdict_list[0].tested and fallen.warnings == []


def test_a_run_without_gates_is_a_baseline_if_it_was_stored_as_one(nights):
    gated = {**LAST, "gate": "mae:no-regression"}
    nights.run(1, **gated)
    accepted = nights.run(2, 3, baseline="")
    assert baseline_of(nights.run(3, 3, **gated)) == accepted.run_id


@pytest.mark.parametrize("baseline", ["last", "last:7"])
def test_a_gated_run_that_lost_a_system_is_refused_until_that_is_accepted(tmp_path, baseline):
    def run(day, names, **more):
        table = with_errors(**dict.fromkeys(names, range(30)))
        settings = {"baseline": baseline, "gate": "mae:no-regression", **more}
        return score(table, "mae", out=tmp_path, date=f"2026-12-0{day}", **settings)

    run(1, ["small", "large"])
    with pytest.raises(InputError, match=r"lacks systems.*'large'.*baseline=''"):
        run(2, ["small"])
    assert run(2, ["small"], gate=()).passed
    assert run(3, ["small", "large", "huge"]).passed
    run(4, ["small"], baseline="")
    assert run(5, ["small"]).passed


@pytest.fixture
def sliced_night(tmp_path):
    """Runs a day whose rows are dealt among the slices `names`."""

    def run(day, names, gated=({}, "g"), **settings):
        table = {"id": range(60), "target": [0] * 60, "prediction": range(60)}
        table["g"] = list(names) * (60 // len(names))
        gate = {"gate": "mae:no-regression", "slices": list(gated)}
        settings = {"slice": "g", "gate": gate, "date": f"2026-12-0{day}", **settings}
        return score(table, "mae", out=tmp_path, **settings)

    return run


@pytest.mark.parametrize("baseline", [{"baseline": "last"}, LAST, {"baseline": "last:7"}])
def test_a_run_that_lost_all_gated_slices_is_refused_until_that_is_accepted(sliced_night, baseline):
    sliced_night(1, "ab", **baseline)
    for day in (2, 3):
        with pytest.raises(InputError, match=r"none of the slices of g .*baseline=''"):
            sliced_night(day, "AB", **baseline)
    sliced_night(4, "AB", baseline="")
    assert sliced_night(5, "AB", **baseline).passed


@pytest.mark.parametrize("baseline", ["last", "last:7"])
def test_slices_may_come_and_go_while_one_stays_or_none_is_gated(sliced_night, baseline):
    assert sliced_night(1, "ab", gated=[{}], slice=(), baseline=baseline).passed
    assert all(
        sliced_night(day, names, baseline=baseline).passed for day, names in [(2, "ab"), (3, "ac")]
    )
    assert not sliced_night(4, "AB", gated=[{"g": "a"}], baseline=baseline).passed
    assert sliced_night(5, "AB", gated=[{}], baseline=baseline).passed


@pytest.mark.parametrize("baseline", [LAST, {"baseline": "last:7"}])
def test_windows_are_compared_only_where_they_do_not_overlap(nights, baseline):
    for day in range(1, 7):
        nights.write(day)
    with pytest.raises(InputError, match="Leave out window="):
        nights.score(3, window=3, **baseline)
    nights.score(3, window=3, baseline="")
    with pytest.raises(InputError, match="Leave out window="):
        nights.score(5, window=3, **baseline)
    assert nights.score(6, window=3, **baseline).comparison_list[0].delta == pytest.approx(0)


def test_a_night_that_cannot_be_compared_is_stored_but_is_no_baseline(nights):
    first = nights.run(1)
    with pytest.raises(InputError, match=r"unpaired=True.*scores are stored"):
        nights.run(2, 1.5, baseline="last")
    stored = load(nights.out)
    assert stored["mae"].value == pytest.approx(1.5) and not stored.passed
    assert baseline_of(nights.run(3, **LAST)) == first.run_id


@pytest.mark.parametrize(
    "files", [["scores/{}.parquet"], ["scores/{}.parquet", "runs/{}/manifest.json"]]
)
def test_a_damaged_run_of_another_evaluation_is_passed_over(nights, files):
    ours, theirs = nights.run(1, name="ours"), nights.run(2, name="theirs")
    for file in files:
        (nights.out / file.format(theirs.run_id)).write_bytes(b"broken")
    result = nights.run(3, name="ours", **LAST)
    assert baseline_of(result) == ours.run_id
    assert (theirs.run_id in " ".join(result.warnings)) == (len(files) == 2)
    assert len(history(nights.out, "ours")) == 2


def test_a_damaged_run_of_this_evaluation_is_named(nights):
    damaged = nights.run(1).run_id
    (nights.out / f"scores/{damaged}.parquet").write_bytes(b"broken")
    with pytest.raises(RunError, match=f"Run {damaged} .* is damaged"):
        nights.run(2, **LAST)


def test_history_counts_a_date_once_for_each_evaluation(nights):
    for day, error, name in [(2, 9, "a"), (1, 1, "a"), (2, 3, "b"), (2, 2, "a")]:
        nights.run(day, error, name=name)
    listed = history(nights.out, "a")
    assert listed["date"].to_list() == [dt.date(2026, 12, 1), dt.date(2026, 12, 2)]
    assert listed["value"].to_list() == pytest.approx([1, 2])
    assert (len(history(nights.out)), len(history(nights.out, all_runs=True))) == (3, 4)
