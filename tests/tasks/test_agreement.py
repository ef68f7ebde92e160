import numpy as np
import polars as pl
import pytest
from scipy import stats

import saiten
from saiten.metrics import InputError
from saiten.tasks.aggregate import ratings
from support.data import real

random = np.random.default_rng(0)
SYSTEMS, IDS = 8, 150
_ERROR = random.gamma(2, 1, (SYSTEMS, IDS)) * np.linspace(1, 2, SYSTEMS)[:, None]
ROWS = pl.DataFrame(
    {
        "system": np.repeat(list("abcdefgh"), IDS),
        "id": np.tile(np.arange(IDS), SYSTEMS),
        "target": 0.0,
        "prediction": _ERROR.ravel(),
        "human": np.round(10 - _ERROR + random.normal(0, 3, _ERROR.shape)).ravel(),
        "times": random.integers(3, size=_ERROR.size),
    }
)


def agreement(rows=ROWS, metric="mae", **settings):
    lines = saiten.score(rows, metric, agreement="human", **settings).agreement_list
    return {line.level: line for line in lines}


def assert_equals_scipy(line, metric, people):
    assert line.count == len(people)
    assert line.kendall == pytest.approx(stats.kendalltau(metric, people).statistic, abs=1e-9)
    assert line.pearson == pytest.approx(stats.pearsonr(metric, people).statistic, abs=1e-9)


@pytest.mark.parametrize("partition_rows", [None, 97])
def test_both_levels_equal_scipy_and_an_error_counts_with_its_sign_turned(partition_rows):
    found = agreement(metric="rmse", partition_rows=partition_rows)
    assert_equals_scipy(found["row"], -ROWS["prediction"], ROWS["human"])
    means = ROWS.group_by("system").agg(
        -(pl.col("prediction") ** 2).mean().sqrt(), pl.mean("human")
    )
    assert_equals_scipy(system := found["system"], means["prediction"], means["human"])
    assert system.pairwise_accuracy == pytest.approx((1 + system.kendall) / 2)
    assert found["row"].pairwise_accuracy is None
    for line in found.values():
        assert 0 < line.pearson_low < line.pearson < line.pearson_high < 1
        assert line.kendall_low < line.kendall <= line.kendall_high + 1e-12


def test_chrf_agrees_with_professional_translators_as_scipy_finds():
    result = saiten.score(real("mqm_ted_ende.parquet"), "chrf", agreement="human_score")
    row, system = result.agreement_list
    assert (row.kendall, row.pearson) == pytest.approx((0.146778, 0.158307), abs=2e-4)
    assert (system.pairwise_accuracy, system.pearson) == pytest.approx((53 / 78, 0.5623180219))


def test_rows_that_nobody_scored_are_left_out_and_their_systems_keep_their_scores(tmp_path):
    rated = (pl.col("id") % 3 == 0) & (pl.col("system") != "h")
    rows = ROWS.with_columns(human=pl.when(rated).then("human"))
    rows.write_csv(tmp_path / "rows.csv", null_value="NA")
    found, kept = agreement(rows), rows.drop_nulls()
    assert_equals_scipy(found["row"], -kept["prediction"], kept["human"])
    means = rows.group_by("system").agg(-pl.mean("prediction"), pl.mean("human")).drop_nulls()
    assert_equals_scipy(found["system"], means["prediction"], means["human"])
    assert agreement(tmp_path / "rows.csv")["row"].kendall == pytest.approx(found["row"].kendall)


def test_copies_of_a_row_in_other_systems_do_not_narrow_the_interval():
    one = ROWS.filter(system="a")
    copies = pl.concat(one.with_columns(system=pl.lit(name)) for name in "abcdefgh")
    alone, pooled = agreement(one), agreement(copies)
    assert list(alone) == ["row"]
    assert pooled["row"].pearson_low == pytest.approx(alone["row"].pearson_low)
    assert pooled["system"].pearson is pooled["system"].kendall is None


def test_a_weight_counts_as_so_many_rows():
    repeated = ROWS.select(pl.exclude("id").repeat_by("times")).explode(
        pl.all(), empty_as_null=False
    )
    weighted, plain = agreement(weight="times"), agreement(repeated)
    for level in ("row", "system"):
        assert weighted[level].pearson == pytest.approx(plain[level].pearson)
        assert weighted[level].kendall == pytest.approx(plain[level].kendall)


def test_a_metric_without_row_scores_has_only_the_level_of_systems():
    rows = ROWS.with_columns(target=pl.col("id") % 2, score=pl.col("prediction") + pl.col("id") % 2)
    assert list(agreement(rows, "auc")) == ["system"]
    alone = saiten.score(rows.filter(system="a"), "auc", agreement="human")
    assert alone.warnings[0].startswith("auc has no agreement")


def test_a_sampled_metric_is_correlated_on_its_sample():
    result = saiten.score(ROWS, ["mae:sample=0.5", "mae"], agreement="human")
    counts = [line.count for line in result.agreement_list if line.level == "row"]
    assert counts == [SYSTEMS * result["mae:sample=0.5", "a"].rows, len(ROWS)]


@pytest.mark.parametrize(("metric", "levels"), [("ndcg@3", 2), ("mae", 1)])
def test_under_group_people_score_the_groups(metric, levels):
    rows = ROWS.with_columns(query=pl.col("id") // 5, target=pl.col("id") % 2)
    rows = rows.with_columns(human=pl.mean("human").over("system", "query"))
    counts = [line.count for line in agreement(rows, metric, group="query").values()]
    assert counts == [len(rows) // 5, SYSTEMS][-levels:]


def test_few_systems_in_perfect_order_prove_little():
    rows = ROWS.filter(pl.col("system") < "f").with_columns(human=-pl.col("prediction"))
    line = agreement(rows)["system"]
    assert (line.kendall, line.kendall_high, line.pairwise_accuracy) == pytest.approx((1, 1, 1))
    assert line.kendall_low < 0.3
    assert agreement(rows.filter(pl.col("system") < "e"))["system"].kendall_low is None
    assert agreement(rows, ci=False)["row"].kendall_low is None


def test_checkpoints_serve_agreement_and_leave_per_row_its_details(tmp_path):
    rows = {"prediction": ["a b", "a", "c d"], "reference": ["a b"] * 3, "human": [3, 2, 1]}
    pl.DataFrame(rows).write_parquet(file := tmp_path / "rows.parquet")
    first, again = (saiten.score(file, "wer", agreement="human", out=tmp_path / "o") for _ in "12")
    assert again.work["computed"] == 0
    assert (
        first.agreement_list == again.agreement_list == saiten.load(tmp_path / "o").agreement_list
    )
    lines = saiten.score(file, "wer", per_row=True, out=tmp_path / "o").rows
    assert "substitutions" in lines["details"][2]


@pytest.mark.parametrize(
    ("human", "message"),
    [
        (pl.lit("good"), "which is not a finite number"),
        (pl.lit(None, pl.Float64), "is empty in every row"),
        (pl.struct("human"), "needs one number a row"),
        (pl.col("human"), "scores 1,200 rows, and agreement= takes up to 1,000"),
    ],
)
def test_unusable_scores_of_people_are_refused(human, message, monkeypatch):
    monkeypatch.setattr(ratings, "MAX_RATED_ROWS", 1000)
    with pytest.raises(InputError, match=message):
        agreement(ROWS.with_columns(human=human))
