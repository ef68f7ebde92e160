"""--group and --item: long tables."""

import numpy as np
import polars as pl
import pytest
import pytrec_eval

from saiten.metrics import InputError, score
from saiten.tasks.shape import groups
from support.harness import scores, value

GROUPED = {"group": "user", "item": "item"}


def long_table(users=30, seed=0):
    random = np.random.default_rng(seed)
    user = np.repeat(range(users), [120, *random.integers(1, 14, users - 1)])
    rows = {
        "user": user,
        "label": random.integers(-2, 3, len(user)).clip(0),
        "score": random.integers(4, size=len(user)) / 4,
    }
    table = pl.DataFrame(rows).with_columns(
        item=pl.int_range(pl.len()).over("user"), tier=pl.col("user") % 2
    )
    return table.sample(fraction=1, shuffle=True, seed=seed)


def trec_eval(table, measure):
    def nested(column):
        return {
            str(user): dict(zip(map(str, rows["item"]), rows[column], strict=True))
            for (user,), rows in table.group_by("user")
        }

    found = pytrec_eval.RelevanceEvaluator(nested("label"), {measure}).evaluate(nested("score"))
    return {int(user): next(iter(values.values())) for user, values in found.items()}


@pytest.mark.parametrize("shard_rows", [15, 10_000])
def test_rankings_equal_trec_eval_with_ties_and_a_giant_group(shard_rows, monkeypatch):
    monkeypatch.setattr(groups, "SHARD_ROWS", shard_rows)
    table = long_table()
    found = scores(table, ["ndcg@3", "recall@5"], partition_rows=17, **GROUPED)
    for own, measure in zip(found, ["ndcg_cut.3", "recall.5"], strict=True):
        assert (own["value"], own["rows"]) == (
            pytest.approx(np.mean(list(trec_eval(table, measure).values()))),
            30,
        )


def test_without_items_ties_put_the_least_relevant_first():
    assert (
        value(
            {"user": [1, 1, 1], "label": [1, 0, 0], "score": [0.5, 0.5, 0.1]}, "mrr@3", group="user"
        )
        == 0.5
    )


def test_groups_have_weights_slices_and_averages():
    table = long_table().with_columns(w=1 + pl.col("user") % 3)
    each = trec_eval(table, "ndcg_cut.3")
    tiers = [
        np.average([each[u] for u in range(t, 30, 2)], weights=[1 + u % 3 for u in range(t, 30, 2)])
        for t in (0, 1)
    ]
    assert [
        row["value"] for row in scores(table, "ndcg@3", slice="tier", weight="w", **GROUPED)[1:]
    ] == pytest.approx(tiers)
    assert value(table, "ndcg@3:per=tier", weight="w", **GROUPED) == pytest.approx(np.mean(tiers))


def test_a_metric_of_single_rows_is_averaged_over_the_groups():
    table = long_table()
    _, mae = scores(table, ["ndcg@3", "mae:prediction=score"], **GROUPED)
    errors = table.group_by("user").agg(error=(pl.col("score") - pl.col("label")).abs().mean())
    assert (mae["value"], mae["rows"]) == (pytest.approx(errors["error"].mean()), 30)


def test_systems_are_paired_by_group():
    table = long_table(60).with_columns(old="score", new=pl.col("label") + 0.0)
    result = score(table, ["ndcg@3", "mae"], system_per_column="old,new", baseline="old", **GROUPED)
    assert [c.p_value < 0.01 for c in result.comparison_list] == [True, True]
    assert result.comparison_list[0].ci_low > 0


def test_groups_resume_from_checkpoints_and_pair_with_a_stored_run(of_file, tmp_path):
    settings = {"out": tmp_path / "out", "per_row": True, "baseline": "last", "ci": True, **GROUPED}
    first = of_file("a.csv", long_table().write_csv(), "ndcg@3", **settings)
    again = of_file("a.csv", None, "ndcg@3", **settings)
    assert (again.work["computed"], again.comparison_list[0].delta) == (0, 0)
    rows = pl.read_parquet(tmp_path / "out" / "rows" / f"{first.run_id}.parquet")
    assert dict(rows.select(pl.col("id").cast(int), "value").rows()) == pytest.approx(
        trec_eval(long_table(), "ndcg_cut.3")
    )


@pytest.mark.parametrize(
    ("change", "settings", "message"),
    [
        ({"item": [1, 1]}, {}, "user 7 has the item 1 twice"),
        ({"k": ["a", "b"]}, {"slice": "k"}, "user 7 has several values of 'k'"),
        ({"user": [7, None]}, {}, "Row 1 .*'user' is empty"),
        ({"score": [1, None]}, {}, "Row 1 .*'score' holds null"),
        ({}, {"group": None}, "item= needs group="),
    ],
)
def test_a_long_table_that_cannot_be_ranked_is_refused(change, settings, message):
    rows = {"user": [7, 7], "item": [1, 2], "label": [1, 0], "score": [1, 2], **change}
    with pytest.raises(InputError, match=message):
        score(rows, "ndcg@3", **GROUPED | settings)


def test_a_group_with_an_invalid_row_is_skipped_whole():
    rows = {"user": [1, 1, 2, 2], "label": [1, 0, 1, 0], "score": [2, 1, 1, None]}
    [found] = scores(rows, "mrr@3", group="user", on_invalid="skip")
    assert (found["value"], found["rows"], found["skipped"]) == (1, 1, 1)


def test_pass_at_k_reads_the_samples_of_each_problem(of_file):
    text = "id,prediction\n" + "".join(f"{n % 2},{n == 0}\n" for n in range(8))
    found = of_file("a.csv", text, ["pass@1", "pass@2"], group="id", partition_rows=3).score_list
    assert [(s.value, s.rows) for s in found] == [(0.125, 2), (0.25, 2)]
    with pytest.raises(InputError, match=r"The group with id .*needs 5 samples"):
        of_file("a.csv", text, "pass@5", group="id")
