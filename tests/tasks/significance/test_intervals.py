import numpy as np
import pytest
from scipy.stats import binomtest, t

from saiten.metrics import score
from support.harness import scores, take

RANDOM = np.random.default_rng(0)
ROWS = 5000
TABLE = {"id": np.arange(ROWS), "target": np.zeros(ROWS), "prediction": RANDOM.random(ROWS)}


def bounds(table, metric="mae", **settings):
    found = scores(table, metric, ci=True, **settings)[-1]
    return found["ci_low"], found["ci_high"]


def test_the_interval_of_a_mean_is_the_textbook_one():
    mean, margin = TABLE["prediction"].mean(), 1.96 * TABLE["prediction"].std() / ROWS**0.5
    assert bounds(TABLE) == pytest.approx((mean - margin, mean + margin), abs=margin / 8)
    assert scores(TABLE, "mae", ci=True)[0]["ci_method"] == "bucket bootstrap"


def test_it_depends_on_the_seed_but_not_on_partitions_or_row_order():
    shuffled = take(TABLE, RANDOM.permutation(ROWS))
    assert bounds(shuffled, partition_rows=333) == pytest.approx(bounds(TABLE), abs=1e-12)
    assert bounds(TABLE, seed=1) != bounds(TABLE)


def test_without_ids_a_row_is_known_by_its_place_in_its_own_system():
    alone = {name: TABLE[name][:100] for name in ("target", "prediction")}
    mixed = {name: np.repeat(column, 2) for name, column in alone.items()}
    found = bounds({**mixed, "system": ["a", "b"] * 100}, partition_rows=7)
    assert found == pytest.approx(bounds(alone), abs=1e-12)


def test_clusters_widen_the_interval_of_correlated_rows():
    table = {name: np.repeat(column[:200], 25) for name, column in TABLE.items()}
    table |= {"document": table["id"], "id": TABLE["id"]}
    assert np.ptp(bounds(table, cluster_by="document")) > 4 * np.ptp(bounds(table))
    [found] = scores(table, "mae", ci=True, cluster_by="document")
    assert found["ci_method"] == "bucket bootstrap, clustered by document"


def test_a_slice_that_is_too_small_says_so():
    corpus, large, small = scores({**TABLE, "rare": TABLE["id"] < 5}, "mae", ci=True, slice="rare")
    assert None not in (corpus["ci_low"], large["ci_low"], small["value"])
    assert (small["ci_low"], small["ci_method"]) == (None, None)
    assert "too few rows" in small["details"]["no_interval"]


def test_rows_with_a_null_id_are_resampled_one_by_one():
    ids = [row if row < 100 else None for row in range(ROWS)]
    assert np.ptp(bounds({**TABLE, "id": ids})) == pytest.approx(np.ptp(bounds(TABLE)), rel=0.15)


def test_with_many_small_classes_the_interval_covers_the_score_of_such_a_test_set():
    random = np.random.default_rng(0)
    truth = random.integers(200, size=(40, 1000))
    guesses = np.where(random.random(truth.shape) < 0.6, truth, random.permuted(truth, axis=1))
    found = [
        scores({"label": label, "prediction": guess}, "f1", ci=True)[0]
        for label, guess in zip(truth, guesses, strict=True)
    ]
    expected = np.mean([row["value"] for row in found])
    assert sum(row["ci_low"] < expected < row["ci_high"] for row in found) >= 36
    assert all(row["ci_method"].startswith("bucket bootstrap, recentred") for row in found)


def test_skewed_errors_of_few_rows_are_covered():
    random, trials = np.random.default_rng(0), 300
    table = {"target": np.zeros(25 * trials), "prediction": random.normal(size=25 * trials)}
    found = scores(table | {"trial": np.arange(25 * trials) // 25}, "mse", ci=True, slice="trial")
    covered = [row["ci_low"] < 1 < row["ci_high"] for row in found[1:] if row["ci_low"]]
    assert len(covered) > 250 and np.mean(covered) >= 0.91


def coverage(columns, metric, truth, trials=100):
    """The share of equally large trials, each a slice, whose interval holds the truth."""
    rows = len(next(iter(columns.values())))
    table = {**columns, "trial": np.arange(rows) // (rows // trials)}
    found = scores(table, metric, ci=True, slice="trial")[1:]
    return np.mean([row["ci_low"] <= truth <= row["ci_high"] for row in found])


def test_heavy_tailed_errors_are_covered():
    errors = np.random.default_rng(0).standard_t(3, 200 * 200)
    table = {"target": 0 * errors, "prediction": errors}
    assert coverage(table, "rmse", 3**0.5, trials=200) >= 0.92


@pytest.mark.parametrize("metric", ["mse", "r2", "mean:of=cost"])
def test_a_heavy_tail_widens_the_interval_on_its_own_side_without_a_warning(metric):
    random = np.random.default_rng(0)
    target, errors = 5 * random.normal(size=2000), t.ppf(np.arange(1, 2001) / 2001, 3)
    result = score({"target": target, "prediction": target + errors, "cost": errors**2}, metric)
    found = result[metric]
    below, above = found.value - found.ci_low, found.ci_high - found.value
    assert found.ci_method == "bucket bootstrap, with a Pareto tail"
    assert (below > 1.5 * above) if metric == "r2" else (above > 1.5 * below)
    assert result.warnings == []


def test_errors_of_ordinary_skew_get_no_pareto_tail():
    errors = np.random.default_rng(0).normal(size=20 * 300)
    table = {"target": 0 * errors, "prediction": errors, "trial": np.arange(len(errors)) // 300}
    found = scores(table, "mae", ci=True, slice="trial")
    assert {row["ci_method"] for row in found} == {"bucket bootstrap"}


def small_class_table(rows=8):
    """Two classes of 600 rows with 30 errors each, and a small one without any."""
    label = np.repeat([0, 1, 2], [600, 600, rows])
    wrong = (np.arange(len(label)) % 20 == 0) & (label < 2)
    return {"label": label, "prediction": np.where(wrong, 1 - label, label)}


@pytest.mark.parametrize("metric", ["recall", "precision", "accuracy:per=label"])
def test_a_small_class_without_an_error_may_still_have_some(metric):
    least = binomtest(8, 8).proportion_ci(method="wilson").low
    assert bounds(small_class_table(), metric)[0] == pytest.approx((1.9 + least) / 3, abs=0.003)


def test_a_large_class_without_an_error_widens_the_average_little():
    assert np.ptp(bounds(small_class_table(600), "f1")) < 0.02
    assert np.ptp(bounds(small_class_table(8), "f1")) > 0.06


def test_heavy_weights_do_not_make_a_small_class_certain():
    table = small_class_table()
    table["w"] = np.where(table["label"] == 2, 75.0, 1)
    assert bounds(table, "recall", weight="w") == pytest.approx(bounds(table, "recall"), abs=0.02)


def test_copies_within_a_cluster_do_not_make_a_small_class_large():
    table = small_class_table()
    copies = {name: np.repeat(column, 10) for name, column in table.items()}
    copies["document"] = np.arange(len(copies["label"])) // 10
    found = bounds(copies, "recall", cluster_by="document")
    assert found == pytest.approx(bounds(table, "recall"), abs=0.02)


def probabilities(rows, power):
    random = np.random.default_rng(0)
    claimed = random.random(rows)
    return {"label": 1 * (random.random(rows) < claimed**power), "score": claimed}


def test_the_ece_of_a_calibrated_model_may_be_zero():
    assert coverage(probabilities(100 * 300, power=1), "ece", 0) >= 0.92


def test_the_ece_of_a_miscalibrated_model_has_about_the_interval_of_its_mean_gap():
    table = probabilities(20_000, power=2)
    gaps = table["score"] - table["label"]
    margin = 1.96 * gaps.std() / len(gaps) ** 0.5
    expected = gaps.mean() - margin, gaps.mean() + margin
    assert bounds(table, "ece") == pytest.approx(expected, abs=margin / 4)


def test_cuts_that_were_tuned_on_noise_do_not_beat_chance():
    random = np.random.default_rng(0)
    table = {"target": random.integers(6, size=6000), "prediction": random.random(6000)}
    assert coverage(table, "best_qwk", 0) >= 0.92


def test_thresholds_that_were_tuned_on_noise_do_not_beat_chance():
    random = np.random.default_rng(0)
    table = {"label": np.arange(12_000) % 4, "score": random.random((12_000, 4))}
    assert coverage(table, "best_f1", 1 / 4) >= 0.92


def test_a_score_that_never_varies_has_no_interval_and_says_why():
    found = score({"target": [0.0] * 99, "prediction": [0.3] * 99}, "mae")["mae"]
    assert (found.ci_low, found.details) == (
        None,
        {"no_interval": "every resample has the same score"},
    )
