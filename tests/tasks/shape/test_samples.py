"""The option `sample=`, and the rows without truth that a metric may still score."""

import json

import numpy as np
import polars as pl
import pytest
from sklearn.metrics import roc_auc_score

import saiten
from saiten.metrics import NUMBER, InputError, Metric, Rows, Statistic
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.read.tables import partitions
from saiten.tasks.settings.run import Scoring
from support.cached import Length

random = np.random.default_rng(0)
SIZE = 2000
ROWS = pl.DataFrame(
    {
        "id": np.arange(SIZE),
        "user": np.arange(SIZE) // 10,
        "shop": random.choice(["east", "west"], SIZE),
        "label": random.integers(2, size=SIZE),
        "prediction": random.random(SIZE),
    }
)
SAMPLED = "mae:sample=0.2"


def sampled_ids(rows=ROWS, metric=SAMPLED, **settings):
    lines = saiten.score(rows, metric, per_row=True, **settings).rows
    return set(lines["id"].cast(int))


def test_a_sample_scores_as_its_rows_alone_and_skips_none():
    result = saiten.score(ROWS, [SAMPLED, "mae", "auc:sample=0.2,score=prediction"], slice="shop")
    chosen = ROWS.filter(pl.col("id").is_in(sampled_ids()))
    assert 340 < len(chosen) < 460
    ours = [score for score in result.score_list if score.metric == SAMPLED]
    for our, alone in zip(ours, saiten.score(chosen, "mae", slice="shop").score_list, strict=True):
        assert (our.rows, our.skipped, our.slice) == (alone.rows, 0, alone.slice)
        assert (our.value, our.ci_low) == pytest.approx((alone.value, alone.ci_low))
    assert result["auc"].value == pytest.approx(roc_auc_score(*chosen["label", "prediction"]))
    assert (result["mae"].rows, result.warnings) == (SIZE, [])
    assert "|sample=0.2|" in result[SAMPLED].signature
    assert "sample" not in result["mae"].signature


def test_the_sample_depends_on_the_ids_alone():
    chosen, other = sampled_ids(), ROWS[::-1][:900].with_columns(pl.col("id").cast(str))
    assert sampled_ids(partition_rows=77, ci=False, seed=5) == chosen
    assert sampled_ids(other) == {id for id in chosen if id >= SIZE - 900}
    assert sampled_ids(metric="mae:sample=0.05") < chosen
    assert sorted(chosen)[:5] == [1, 7, 11, 15, 16]  # stored baselines depend on it


def test_a_sample_is_spread_over_the_buckets(tmp_path):
    rows = pl.DataFrame({"id": np.arange(200_000), "prediction": 1.0})
    saiten.score(rows, "mean:sample=0.05", out=tmp_path)
    counts = min(map(pl.read_parquet, tmp_path.rglob("*-counts.parquet")), key=total_rows)
    assert total_rows(counts) == pytest.approx(10_000, rel=0.03)
    assert counts["rows"].var() == pytest.approx(counts["rows"].mean(), rel=0.15)


def total_rows(counts):
    return counts["rows"].sum()


@pytest.mark.parametrize(
    ("metric", "settings"), [(SAMPLED, {"cluster_by": "user"}), (f"{SAMPLED},per=user", {})]
)
def test_clusters_and_many_values_are_sampled_whole(metric, settings):
    users = np.bincount([id // 10 for id in sampled_ids(metric=metric, **settings)])
    assert set(users) == {0, 10}


def test_the_rows_of_few_values_are_sampled_one_by_one():
    assert sampled_ids(metric=f"{SAMPLED},per=shop") == sampled_ids()


def test_metrics_of_groups_and_of_their_rows_sample_the_same_groups():
    result = saiten.score(ROWS, ["ndcg@3:sample=0.2", SAMPLED], group="user", item="id")
    users = {id // 10 for id in sampled_ids(cluster_by="user")}
    alone = saiten.score(ROWS.filter(pl.col("user").is_in(users)), ["ndcg@3", "mae"], group="user")
    for our, their in zip(result.score_list, alone.score_list, strict=True):
        assert (our.rows, our.skipped, our.value) == (len(users), 0, pytest.approx(their.value))


def test_a_sampled_row_is_weighed_by_the_whole_corpus():
    words = [" ".join(random.choice(list("abcdefghij"), 6)) for _ in range(400)]
    rows = {"prediction": words[:200], "reference": words[200:]}
    lines = saiten.score(rows, ["cider", "cider:sample=0.1"], per_row=True, partition_rows=50).rows
    values = lines.pivot("metric", index="id", values="value").drop_nulls()
    assert 5 < len(values) < 40
    assert values["cider:sample=0.1"].to_list() == pytest.approx(values["cider"].to_list())


def test_only_an_invalid_row_of_the_sample_counts():
    inside = min(sampled_ids())
    outside = min(set(range(SIZE)) - sampled_ids())

    def without(*ids):
        return ROWS.with_columns(prediction=pl.when(~pl.col("id").is_in(ids)).then("prediction"))

    assert saiten.score(without(outside), SAMPLED)[SAMPLED].skipped == 0
    assert saiten.score(without(outside, inside), SAMPLED, on_invalid="skip")[SAMPLED].skipped == 1
    with pytest.raises(InputError, match="on_invalid='skip'"):
        saiten.score(without(inside), SAMPLED)


def test_a_doubt_is_weighed_against_the_rows_of_the_sample():
    rows = {"prediction": ["1.200", "7"] * 5000, "reference": ["1200", "7"] * 5000}
    with pytest.raises(InputError, match="decimal_comma="):
        saiten.score(rows, ["numeric_match:sample=0.01", "exact_match"])


def test_what_is_rare_among_all_rows_is_no_doubt_in_a_sample():
    labels = [[0, 1], [2]] * 500
    assert saiten.score({"prediction": labels, "label": labels}, "f1:sample=0.1")["f1"].value == 1


def test_an_empty_sample_says_so_and_fails_a_gate():
    result = saiten.score(ROWS[:20], ["mae:sample=1e-6", "rmse"], gate="mae<=1", slice="shop")
    assert (result["mae"].value, result["mae"].rows, result["mae"].skipped) == (None, 0, 0)
    assert result.warnings == [
        "mae:sample=1e-6 has no score, as no row is in the sample. Raise sample=, or leave it out."
    ]
    assert result.verdict_list[0].reason == "the score is undefined: no row is in the sample"


@pytest.mark.parametrize("share", ["0", "1.5", "-1", "nan", "half"])
def test_a_sample_is_a_share(share):
    with pytest.raises(InputError, match="sample"):
        saiten.score(ROWS, f"mae:sample={share}")


@pytest.mark.parametrize("baseline", ["last", "last:3"])
def test_a_sample_is_gated_against_earlier_nights(baseline, tmp_path):
    def night(day, worse, metric=SAMPLED):
        noise = random.normal(worse, 0.01, SIZE)
        rows = ROWS.with_columns(prediction=pl.col("label") + 1 + noise)
        settings = {"baseline": baseline, "gate": "mae:no-regression=0.01", "slice": "shop"}
        return saiten.score(rows, metric, out=tmp_path, date=f"2026-03-0{day}", **settings)

    assert all(night(day, 0).passed for day in (1, 2, 3))
    fallen = night(4, 0.1)
    assert not fallen.passed
    assert [c.delta for c in fallen.comparison_list] == pytest.approx([0.1] * 3, abs=0.01)
    with pytest.raises(InputError, match=r"To continue the series, use mae:sample=0\.2"):
        night(5, 0, "mae:sample=0.5")


def test_the_search_of_slices_reads_the_sample():
    rows = ROWS.with_columns(prediction=pl.col("prediction") + 3 * (pl.col("shop") == "east"))
    [finding] = saiten.score(rows, SAMPLED, find_slices="shop").finding_list
    east = saiten.score(rows, SAMPLED, slice="shop").score_list[1]
    assert (finding.rows, finding.value) == (east.rows, pytest.approx(east.value))


class Recalled(Statistic):
    """Claims to have found each row with a label of 1 in the row cache."""

    caches_rows = True
    partition_rows = 100

    def inputs(self):
        return {"reference": NUMBER}

    def measure(self, batch):
        labels = batch.numbers("reference")
        return Rows({"score": labels}, reused=int(labels.sum()))


class Costly(Metric):
    def statistic(self):
        return Recalled()

    def value(self, totals):
        return totals.mean("score")


def test_work_counts_the_rows_of_costly_metrics(tmp_path):
    ROWS[:300].write_parquet(file := tmp_path / "rows.parquet")
    first = saiten.score(file, [Costly(), "mae"], out=tmp_path / "out", slice="shop").work
    found = ROWS[:300]["label"].sum()
    assert (first["rows_computed"], first["rows_reused"]) == (300 - found, found)
    assert saiten.score(ROWS, "mae").work["rows_computed"] == 0


@pytest.mark.parametrize(("share", "rows"), [(1, 100), (0.02, 5000), (1e-9, 1 << 15)])
def test_a_slow_metric_gets_partitions_that_hold_enough_of_its_sample(share, rows):
    settings = Scoring.parse({"metrics": [{"metric": Costly(), "sample": share}]})
    assert make_plan(settings, ROWS.to_arrow().schema, "").partition_rows == rows


@pytest.mark.parametrize("suffix", ["parquet", "ndjson"])
def test_long_rows_keep_a_sampled_partition_small(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr(partitions, "PARTITION_BYTES", 100_000)
    rows = pl.DataFrame({"prediction": [f"{row:1000}" for row in range(1000)]})
    getattr(rows, f"write_{suffix}")(file := tmp_path / f"rows.{suffix}")
    metric = {"metric": Length(), "sample": 0.1}
    assert saiten.score(file, metric).work["partitions"] >= 10
    assert saiten.score(file, metric, partition_rows=500).work["partitions"] == 2


@pytest.fixture
def half_labelled(tmp_path):
    ROWS.select("id", "prediction", score="prediction").write_parquet(tmp_path / "scores.parquet")
    ROWS[:1000].select("id", "label", "user").write_parquet(tmp_path / "truth.parquet")
    settings = {"truth": tmp_path / "truth.parquet", "unlabelled": "skip", "out": tmp_path / "out"}
    return lambda metrics, **more: saiten.score(
        tmp_path / "scores.parquet", metrics, **settings, **more
    )


def test_a_metric_that_reads_nothing_of_the_truth_scores_unlabelled_rows(half_labelled):
    of_all = ["mean", "quantile:q=0.5", "selection_rate:threshold=0.5", "mean:of=twice"]
    of_labelled = ["auc", "mean:of=label", "mean:of=hit", "mean:weight=user", "mean:per=user"]
    columns = ["twice=2 * score", "hit=COALESCE(label, 0)"]
    result = half_labelled([*of_all, *of_labelled], column=columns)
    counts = [(score.rows, score.skipped) for score in result.score_list]
    assert counts == [(SIZE, 0)] * len(of_all) + [(1000, 1000)] * len(of_labelled)
    assert result["mean"].value == pytest.approx(ROWS["prediction"].mean())


def test_labels_that_arrive_do_not_move_a_metric_that_reads_none(half_labelled, tmp_path):
    half_labelled("mean")
    ROWS.select("id", "label").write_parquet(tmp_path / "truth.parquet")
    [comparison] = half_labelled("mean", baseline="last").comparison_list
    assert (comparison.delta, comparison.unpaired) == (pytest.approx(0), None)
    [without_truth] = saiten.score(
        tmp_path / "scores.parquet", "mean", out=tmp_path / "out", baseline="last"
    ).comparison_list
    assert without_truth.delta == pytest.approx(0)


def test_a_baseline_that_left_the_unlabelled_rows_out_is_refused(half_labelled, tmp_path):
    half_labelled("mean")
    [file] = tmp_path.rglob("manifest.json")
    manifest = json.loads(file.read_text())
    manifest["signatures"]["mean"] = manifest["signatures"]["mean"].replace(
        "|unlabelled=scored", ""
    )
    file.write_text(json.dumps(manifest))
    with pytest.raises(InputError, match="the signatures differ"):
        half_labelled("mean", baseline="last")
