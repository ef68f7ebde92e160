"""Copies count once, several predictions for one id are refused, and other repeats are kept."""

import numpy as np
import polars as pl
import pytest

import saiten
from saiten.metrics import InputError
from saiten.tasks import repeats
from saiten.tasks.shape import ids as id_rules

ROWS = pl.DataFrame({"id": [1, 2, 3, 4], "target": [1, 2, 3, 4], "prediction": [1, 2, 7, 6]})


def mae(data, **settings):
    score = saiten.score(data, "mae", ci=False, **settings)["mae"]
    return score.value, score.rows


@pytest.fixture(params=["few", "many"])
def _any_size(request, monkeypatch):
    """With `many`, a few rows take the way through scratch storage that billions do."""
    if request.param == "many":
        as_if_many(monkeypatch)


def as_if_many(monkeypatch):
    for name, size in {"SHARD_HASHES": 3, "SHARD_ROWS": 3, "MOST_LISTED": 0}.items():
        monkeypatch.setattr(repeats, name, size)
    monkeypatch.setattr(id_rules, "SHARD_HASHES", 3)


@pytest.mark.parametrize(
    "settings",
    [{}, {"baseline": "a"}, {"cluster_by": "user"}, {"slice": "user"}, {"per_row": True}],
    ids=str,
)
def test_the_hashes_kept_from_many_ids_of_text_give_the_same_run(settings, tmp_path, monkeypatch):
    random = np.random.default_rng(0)
    rows = pl.DataFrame({
        "id": [f"row {n % 200}" for n in range(400)],
        "system": ["a"] * 200 + ["b"] * 200,
        "user": np.arange(400) % 40,
        "target": np.arange(400) % 200,
        "prediction": random.normal(100, 50, 400),
    })  # fmt: skip
    rows.write_parquet(file := tmp_path / "rows.parquet", row_group_size=70)

    def run(out):
        result = saiten.score(file, "mae", partition_rows=70, out=tmp_path / out, **settings)
        per_row = [pl.read_parquet(f)["id"].to_list() for f in tmp_path.glob(f"{out}/rows/**/*.*")]
        return [(s.value, s.ci_low, s.ci_high) for s in result.score_list], per_row

    few = run("few")
    as_if_many(monkeypatch)
    assert run("many") == few
    assert bool(few[1]) == ("per_row" in settings)


@pytest.mark.usefixtures("_any_size")
@pytest.mark.parametrize("partition_rows", [1, 2, 100])
@pytest.mark.parametrize("ids", [pl.Int64, pl.String, pl.Float64])
def test_copies_count_once_however_the_rows_are_cut(partition_rows, ids):
    twice = pl.concat([ROWS, ROWS[2:], ROWS[3:]]).cast({"id": ids})
    result = saiten.score(twice, "mae", partition_rows=partition_rows)
    assert (result["mae"].value, result["mae"].rows) == (1.5, 4)
    assert result.warnings == ["Rows that copy another in every column, counted once: 3."]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet"])
def test_a_shard_that_was_saved_twice_counts_once(tmp_path, suffix):
    for name, rows in {"a": ROWS[:2], "b": ROWS[2:], "b copy": ROWS[2:]}.items():
        write = getattr(
            rows.with_columns(note=pl.lit("x")), f"write_{suffix.replace('jsonl', 'ndjson')}"
        )
        write(tmp_path / f"{name}.{suffix}")
    assert mae(tmp_path) == (1.5, 4)
    assert mae(tmp_path, as_is="ids") == (2, 6)


def test_rows_that_differ_in_a_column_that_no_metric_reads_are_no_copies(tmp_path):
    rows = pl.concat([ROWS, ROWS[2:]]).with_columns(seed=pl.Series([0, 0, 0, 0, 1, 0]))
    rows.write_csv(tmp_path / "a.csv")
    assert mae(tmp_path / "a.csv") == (2, 5)


def test_equal_rows_without_an_id_all_count():
    assert mae(pl.concat([ROWS, ROWS[2:]]).drop("id")) == (2, 6)
    nameless = pl.DataFrame({"id": [None, None], "target": [0, 0], "prediction": [3, 3]})
    assert mae(pl.concat([ROWS, ROWS[3:], nameless], how="vertical_relaxed")) == (2, 6)


def test_an_error_after_a_copy_names_its_own_line(tmp_path):
    (tmp_path / "a.csv").write_text("id,target,prediction\n1,1,1\n1,1,1\n2,2,x\n")
    with pytest.raises(InputError, match="line 4"):
        mae(tmp_path / "a.csv")


@pytest.mark.parametrize("settings", [{"cluster_by": "id"}, {"group": "id"}])
def test_rows_that_are_gathered_by_their_id_all_count(settings):
    samples = {"id": [1, 1, 1, 2], "target": [0, 0, 0, 0], "prediction": [3, 3, 0, 2]}
    assert mae(samples, **settings)[0] == 2
    assert saiten.score(samples, "mae:per=id").score_list[0].value == 2


def test_copies_count_once_in_groups_of_another_column():
    rows = pl.concat([ROWS, ROWS[2:3]]).with_columns(user=pl.col("id") > 2)
    assert mae(rows, group="user")[0] == 1.5


@pytest.mark.usefixtures("_any_size")
def test_several_predictions_for_an_id_are_refused_unless_something_tells_them_apart():
    models = [
        ROWS.with_columns(model=pl.lit("a")),
        ROWS.with_columns(prediction=0, model=pl.lit("b")),
    ]
    rows = pl.concat(models, how="vertical_relaxed")
    with pytest.raises(
        InputError, match=r"8 rows share an id in column 'id', such as '1'.*system="
    ):
        mae(rows, partition_rows=3)
    for settings in ({"slice": "model"}, {"system": ""}, {"cluster_by": "target"}):
        assert mae(rows, **settings) == (2, 8)
    assert saiten.score(rows, "mae", system="model")["mae", "a"].value == 1.5


def test_one_clash_in_thousands_is_scored_with_a_note_that_quotes_no_id():
    rows = {"id": [*range(3000), 7], "target": [0] * 3001, "prediction": [1] * 3000 + [2]}
    result = saiten.score(rows, "mae", ci=False)
    assert result["mae"].rows == 3001
    assert result.warnings == [
        "Rows that share an id in column 'id' but not its prediction, all scored: 2."
    ]


def test_an_id_whose_rows_mostly_differ_in_the_reference_is_no_key():
    rows = {
        "id": [0, 1, 2, 0, 1, 2],
        "target": [1, 2, 3, 4, 5, 3],
        "prediction": [1, 2, 6, 4, 5, 6],
    }
    result = saiten.score(rows, "mae", ci=False)
    assert (result["mae"].value, result["mae"].rows, result.warnings) == (1, 6, [])


def test_rising_ids_whose_partitions_overlap_are_still_compared():
    assert mae(pl.concat([ROWS[:3], ROWS[2:]]), partition_rows=3) == (1.5, 4)


def test_the_days_of_a_window_may_hold_the_same_rows(tmp_path):
    ROWS.write_csv(tmp_path / "2026-12-01.csv")
    pl.concat([ROWS, ROWS[:1]]).write_csv(tmp_path / "2026-12-02.csv")
    assert mae(str(tmp_path / "{date}.csv"), date="2026-12-02", window=2) == (1.5, 8)


def test_copies_count_once_on_either_side_of_a_join(tmp_path):
    twice = pl.concat([ROWS, ROWS[2:]])
    twice.drop("target").write_csv(tmp_path / "p.csv")
    twice.drop("prediction").write_parquet(tmp_path / "t.parquet")
    assert mae(tmp_path / "p.csv", truth=tmp_path / "t.parquet", partition_rows=2) == (1.5, 4)
    (tmp_path / "p.csv").write_text("id,prediction\n1,1\n1,2\n2,2\n3,3\n4,4\n")
    with pytest.raises(InputError, match="Repeated ids"):
        mae(tmp_path / "p.csv", truth=tmp_path / "t.parquet")


def test_systems_pair_after_their_copies_are_gone():
    systems = [pl.concat([ROWS, ROWS[:n]]).with_columns(system=pl.lit(f"s{n}")) for n in (0, 2)]
    [comparison] = saiten.score(pl.concat(systems), "mae", baseline="s0").comparison_list
    assert comparison.delta == 0


def test_rows_without_an_id_are_resampled_one_by_one():
    errors = np.random.default_rng(0).random(400)

    def interval(ids, **settings):
        rows = {"id": pl.Series(ids, dtype=pl.Int64), "target": 0 * errors, "prediction": errors}
        score = saiten.score(pl.DataFrame(rows), "mae", **settings)["mae"]
        return score.ci_high - score.ci_low

    mostly_null = [*range(40), *[None] * 360]
    assert interval(mostly_null) == pytest.approx(interval(range(400)), rel=0.2)
    assert interval(mostly_null) == pytest.approx(interval(mostly_null, partition_rows=7))


def test_empty_text_is_no_id():
    rows = {"id": ["", "", "", "a", "a"], "target": [1] * 5, "prediction": [1, 1, 5, 1, 1]}
    assert mae(rows) == (1, 4)


@pytest.mark.parametrize("mark", ["NA", "\\N", "NULL"])
def test_a_mark_of_a_missing_value_is_no_id(tmp_path, mark):
    rows = f"{mark},1,1\n" * 3 + "7,0,4\n" * 2
    (tmp_path / "a.csv").write_text(f"id,target,prediction\n{rows}")
    assert mae(tmp_path / "a.csv") == (1, 4)


def two_runs_of_ids(other_references):
    targets = [0] * 100 + [1] * other_references + [0] * (100 - other_references)
    return {"id": [*range(100)] * 2, "target": targets, "prediction": [0] * 100 + [2] * 100}


def test_an_id_is_no_key_though_most_references_are_the_same():
    assert mae(two_runs_of_ids(10)) == (0.95, 200)


def test_a_few_relabelled_rows_leave_the_id_a_key():
    with pytest.raises(InputError, match="slice= or a second id="):
        mae(two_runs_of_ids(3))
