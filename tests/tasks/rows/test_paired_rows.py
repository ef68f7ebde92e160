"""Wins, ties and losses, and the command `saiten rows`."""

import json

import numpy as np
import polars as pl
import pytest
import typer
from typer.testing import CliRunner

import saiten
from saiten.flows.cli.rows import rows as rows_command
from saiten.infra.errors import RunError
from saiten.metrics import InputError
from saiten.tasks.rows import pairing

app = typer.Typer()
app.command()(rows_command)
random = np.random.default_rng(0)
SIZE = 300
BEFORE, AFTER = random.integers(20, size=(2, SIZE))
SHOPS = random.choice(["east", "west"], SIZE)


def system(name, errors, **columns):
    rows = {"system": name, "id": range(SIZE), "target": 0, "prediction": errors, "shop": SHOPS}
    return pl.DataFrame(rows | columns)


BOTH = pl.concat([system("old", BEFORE).reverse(), system("new", AFTER)])


def outcomes(comparison):
    return comparison.wins, comparison.ties, comparison.losses


def expected(chosen=slice(None)):
    after, before = AFTER[chosen], BEFORE[chosen]
    return (after < before).sum(), (after == before).sum(), (after > before).sum()


@pytest.fixture(params=[40, 10**6], ids=["shards", "whole"])
def any_shards(request, monkeypatch):
    monkeypatch.setattr(pairing, "SHARD_LINES", request.param)


@pytest.fixture
def listed(tmp_path):
    def listed(*flags, as_json=True):
        arguments = [str(tmp_path), *map(str, flags), *["--json"] * as_json]
        output = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
        return json.loads(output)["rows"] if as_json else output

    return listed


def test_wins_follow_the_metrics_direction_in_every_slice(any_shards):
    result = saiten.score(
        BOTH, "mae", baseline="old", per_row=True, slice="shop", partition_rows=70
    )
    counted = list(map(outcomes, result.comparison_list))
    assert counted == [expected(), expected(SHOPS == "east"), expected(SHOPS == "west")]
    assert result.comparisons["wins"][0] == expected()[0]


def test_wins_are_counted_against_a_stored_run_whose_metric_has_another_label(tmp_path, listed):
    saiten.score(system("old", BEFORE).reverse(), "mae:as=error", per_row=True, out=tmp_path)
    result = saiten.score(system("new", AFTER), "mae", per_row=True, out=tmp_path, baseline="last")
    assert outcomes(saiten.load(tmp_path).comparison_list[0]) == expected()
    assert len(listed("--improved", SIZE)) == result.comparison_list[0].wins


def test_a_row_counts_in_the_slice_of_each_of_its_tags(tmp_path, listed):
    tags = [["a", "b"][: id % 3] for id in range(SIZE)]
    rows = pl.concat([system("old", BEFORE, tags=tags), system("new", AFTER, tags=tags)])
    result = saiten.score(rows, "mae", baseline="old", per_row=True, slice="tags", out=tmp_path)
    rest = np.arange(SIZE) % 3
    slices = [rest > 0, rest == 2, rest == 0]
    assert list(map(outcomes, result.comparison_list[1:])) == list(map(expected, slices))
    assert len(listed("--regressed", SIZE, "--slice", "tags=b")) == expected(rest == 2)[2]


def test_rows_are_paired_by_an_id_of_several_columns(any_shards):
    ids, shops = np.arange(SIZE) % 100, np.arange(SIZE) // 100
    old, new = (system(*each, id=ids, shop=shops) for each in [("old", BEFORE), ("new", AFTER)])
    rows = pl.concat([old.reverse(), new])
    result = saiten.score(rows, "mae", baseline="old", per_row=True, id=["shop", "id"])
    assert outcomes(result.comparison_list[0]) == expected()


def test_a_row_that_one_side_skipped_is_no_win_and_rounding_is_a_tie():
    after = np.where(np.arange(SIZE) == 7, np.nan, BEFORE * (1 + 1e-12))
    rows = pl.concat([system("old", BEFORE * 1.0), system("new", after)])
    result = saiten.score(rows, "mae", baseline="old", per_row=True, on_invalid="skip")
    assert outcomes(result.comparison_list[0]) == (0, SIZE - 1, 0)


@pytest.mark.parametrize(
    ("metric", "settings"),
    [
        ("mae", {"per_row": False}),
        ("mae", {"unpaired": True}),
        ("mean", {}),
        ("quantile:q=0.5", {}),
    ],
)
def test_there_are_no_wins_without_paired_row_scores_that_have_a_direction(metric, settings):
    result = saiten.score(BOTH, metric, **{"baseline": "old", "per_row": True, **settings})
    assert outcomes(result.comparison_list[0]) == (None, None, None)


def test_a_baseline_whose_rows_are_damaged_costs_only_the_wins(tmp_path, listed):
    first = saiten.score(system("a", BEFORE), "mae", per_row=True, out=tmp_path)
    (tmp_path / "rows" / f"{first.run_id}.parquet").write_bytes(b"broken")
    result = saiten.score(system("a", AFTER), "mae", per_row=True, out=tmp_path, baseline="last")
    assert result.comparison_list[0].delta == pytest.approx((AFTER - BEFORE).mean())
    assert "are damaged" in result.warnings[0]
    with pytest.raises(RunError, match="are damaged"):
        listed("--regressed", 1)


def test_rows_are_listed_in_their_true_order_and_equal_ones_as_in_the_input(
    tmp_path, listed, any_shards
):
    saiten.score(BOTH, "mae", baseline="old", per_row=True, slice="shop", out=tmp_path)
    change = AFTER - BEFORE
    for flag, key in [("--worst", -AFTER), ("--regressed", -change), ("--improved", change)]:
        found, order = listed(flag, 30, "--system", "new"), np.argsort(key, kind="stable")[:30]
        assert [(int(row["id"]), row["value"], row["delta"]) for row in found] == [
            (id, AFTER[id], change[id]) for id in order
        ]
    [east] = listed("--regressed", 1, "--slice", "shop=east")
    assert (east["slice"], east["delta"]) == ({"shop": "east"}, change[SHOPS == "east"].max())
    assert {row["system"]: row["delta"] for row in listed("--worst", 30)}["old"] is None


def test_each_metric_gets_its_rows_and_a_run_can_be_chosen(tmp_path, listed):
    rows = {"id": [1, 2], "reference": ["yes", "a b c"], "prediction": ["no\x1b[2J", "a b c"]}
    first = saiten.score(rows, ["wer", "rouge1"], per_row=True, out=tmp_path, name="first")
    saiten.score(BOTH, "mae", per_row=True, out=tmp_path)
    assert [row["metric"] for row in listed("--worst", 1, "--name", "first")] == ["wer", "rouge1"]
    assert listed("--worst", 1, "--run", first.run_id, "-m", "ROUGE1", as_json=False) == (
        "rouge1 0.0000 · id 1\n  Reference    yes\n  Prediction   no\\x1b[2J\n"
    )


@pytest.mark.parametrize(
    ("settings", "flags", "message"),
    [
        ({}, [], "Give one of --worst N"),
        ({}, ["--worst", 1, "--improved", 1], "Give one of --worst N"),
        ({"per_row": False}, ["--worst", 1], "Run it again with --per-row"),
        ({}, ["--regressed", 1], "Score with --baseline"),
        ({"baseline": "old"}, ["--regressed", 1, "--system", "old"], "that were compared"),
        ({}, ["--worst", 1, "--system", "neww"], "Did you mean 'new'"),
        ({"slice": "shop"}, ["--worst", 1, "--slice", "shop"], "It has 'shop=east', 'shop=west'"),
        ({"slice": "shop"}, ["--worst", 1, "--slice=shop=east", "--slice=shop=west"], "two values"),
        ({}, ["--worst", 1, "-m", "bleu"], "no metric 'bleu'"),
        ({}, ["--worst", 1, "-m", "mean"], "better=higher"),
        ({}, ["--worst", 1, "-m", "quantile"], "gives single rows no score"),
    ],
)
def test_what_cannot_be_listed_is_refused(tmp_path, listed, settings, flags, message):
    metrics = ["mae", "mean", "quantile:q=0.5"]
    saiten.score(BOTH, metrics, **{"per_row": True, "out": tmp_path, **settings})
    with pytest.raises(InputError, match=message):
        listed(*flags)
