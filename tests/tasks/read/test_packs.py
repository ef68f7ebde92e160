"""Many small files are read as a few partitions, and nothing else shows it."""

import numpy as np
import polars as pl
import pytest

import saiten

FILES = 120


def rows_of(number):
    errors = np.random.default_rng(number).random(3)
    return pl.DataFrame({"id": 3 * number + np.arange(3), "target": 0, "prediction": errors})


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    for number in range(FILES):
        rows_of(number).write_parquet(tmp_path / "in" / f"{number:03}.parquet")
    return tmp_path / "in"


@pytest.mark.parametrize("joined", [False, True])
def test_packs_give_the_scores_and_rows_of_one_table(folder, joined):
    whole = pl.concat(map(rows_of, range(FILES)))
    how = {"metrics": ["mae", "spearman"], "where": "id % 5 != 0", "per_row": True}
    if joined:
        whole.select("id", shop=pl.col("id") % 2).write_csv(truth := folder.parent / "truth.csv")
        how |= {"truth": truth, "slice": "shop"}
    ours, theirs = saiten.score(folder, **how), saiten.score(whole, **how)
    assert 1 < ours.work["partitions"] <= FILES / 8
    numbers = [result.scores["value", "ci_low", "rows"].to_numpy() for result in (ours, theirs)]
    np.testing.assert_allclose(*numbers)
    assert ours.rows.equals(theirs.rows)


def test_a_bad_row_is_found_in_its_own_file(folder):
    rows_of(77).with_columns(target=pl.Series([0, None, 0])).write_parquet(folder / "077.parquet")
    with pytest.raises(saiten.InputError, match=r"077.parquet, row 2"):
        saiten.score(folder, "mae")


def test_a_new_file_costs_only_its_own_pack(folder):
    first = saiten.score(folder, "mae", out=folder.parent / "out").work
    rows_of(FILES).write_parquet(folder / "000a.parquet")
    second = saiten.score(folder, "mae", out=folder.parent / "out").work
    assert second["computed"] == first["computed"] / first["partitions"]


def test_an_id_may_repeat_from_day_to_day_of_a_window(tmp_path):
    for day in (1, 2):
        (folder := tmp_path / f"2026-12-0{day}").mkdir()
        for number in range(20):
            rows_of(number).with_columns(prediction=day).write_csv(folder / f"{number}.csv")
    result = saiten.score(tmp_path / "{date}", "mae", date="2026-12-02", window=2)
    assert (result["mae"].value, result["mae"].rows) == (1.5, 120)
    assert result.work["partitions"] < 8
