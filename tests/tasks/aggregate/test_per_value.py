import numpy as np
import polars as pl
import pytest
from sklearn import metrics as sk

from saiten.metrics import InputError, score
from saiten.tasks.aggregate import per_value, sorting
from support.harness import scores


def clicks(users, rows=1500):
    random = np.random.default_rng(0)
    label = random.integers(2, size=rows)
    user = np.where(random.random(rows) < 0.3, 0, random.integers(users, size=rows))
    return pl.DataFrame(
        {
            "user": user,
            "label": label,
            "score": np.round(label + random.normal(size=rows), 1),
            "noise": random.random(rows),
            "w": random.random(rows),
        }
    )


@pytest.mark.parametrize("giant_bytes", [5_000, 1 << 30])
@pytest.mark.parametrize("users", [4, 300])
def test_auc_for_each_user_leaves_out_those_with_one_class(users, giant_bytes, monkeypatch):
    monkeypatch.setattr(per_value, "GIANT_BYTES", giant_bytes)
    monkeypatch.setattr(per_value, "SHARD_ENTRIES", 200)
    monkeypatch.setattr(sorting, "TASK_ENTRIES", 200)
    table = clicks(users)
    mixed = [rows for _, rows in table.group_by("user") if rows["label"].n_unique() == 2]
    each = [sk.roc_auc_score(r["label"], r["score"], sample_weight=r["w"]) for r in mixed]
    metrics = ["auc:per=user", "auc:per=user,per_weight=rows"]
    equal, by_rows = scores(table, metrics, weight="w", partition_rows=400, ci=True)
    assert equal["value"] == pytest.approx(np.mean(each))
    assert by_rows["value"] == pytest.approx(
        np.average(each, weights=[r["w"].sum() for r in mixed])
    )
    assert equal["ci_low"] < equal["value"] < equal["ci_high"]
    assert (equal["rows"], equal["details"]["undefined"]) == (
        1500,
        table["user"].n_unique() - len(mixed),
    )


@pytest.mark.parametrize("users", [4, 300])
def test_two_systems_are_tested_with_few_values_or_many(users):
    table = clicks(users).with_columns(same="score")
    result = score(table, "auc:per=user", system_per_column="score,same,noise", baseline="score")
    same, noise = result.comparison_list
    assert (same.p_value, noise.p_value < 0.01, noise.ci_high < 0) == (1, True, True)


def test_few_values_are_listed_with_their_scores():
    rows = {"task": ["a", "a", "b", None], "target": [0] * 4, "prediction": [1, 3, 5, 8]}
    [found] = scores(rows, "mae:per=task")
    assert (found["value"], found["details"]["per_value"]) == (5, {"a": 2, "b": 5, "null": 8})


def test_many_values_can_be_clustered_only_whole():
    table = clicks(300).with_columns(region=pl.col("user") % 40, day=pl.int_range(1500) % 40)
    assert "region" in scores(table, "auc:per=user", cluster_by="region", ci=True)[0]["ci_method"]
    with pytest.raises(InputError, match="several clusters"):
        score(table, "auc:per=user", cluster_by="day")
