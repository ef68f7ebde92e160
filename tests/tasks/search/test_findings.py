import numpy as np
import polars as pl
import pytest

from saiten.flows.run import run_evaluation
from saiten.metrics import score
from saiten.tasks.settings.run import Settings

COLUMNS = "region,device,age,noise"
PLANTED = {"device": "tv", "region": "north"}
IN_PLANTED = (pl.col("region") == "north") & (pl.col("device") == "tv")


def traffic(seed=0, rows=6000, broken=IN_PLANTED, **constants):
    """A good model, which is no better than chance where `broken` holds."""
    random = np.random.default_rng(seed)
    label = random.integers(2, size=rows)
    frame = pl.DataFrame(
        {
            "id": np.arange(rows),
            "region": random.choice(["north", "south", "east"], rows),
            "device": random.choice(["tv", "phone", "web", None], rows).tolist(),
            "age": random.integers(100, size=rows),
            "noise": random.integers(4, size=rows),
            "weight": random.integers(4, size=rows),
            "user": random.integers(30, size=rows),
            "label": label,
            "error": random.normal(0, 0.35, rows),
        }
    )
    signal = pl.when(broken).then(0.5).otherwise("label") + pl.col("error")
    return frame.with_columns(
        score=(1 + (4 * (0.5 - signal)).exp()) ** -1,
        prediction=(signal > 0.5).cast(int),
        **{name: pl.lit(value) for name, value in constants.items()},
    )


def findings(frame, metric="accuracy", **settings):
    return score(frame, metric, find_slices=COLUMNS, **settings).finding_list


@pytest.mark.parametrize(
    ("metric", "settings"),
    [
        *((name, {}) for name in ("accuracy", "f1", "rmse", "pearson", "auc", "accuracy:per=user")),
        *((name, {"weight": "weight"}) for name in ("f1", "r2", "auc")),
    ],
)
def test_the_worst_slice_is_found_alone_with_its_own_value_and_that_of_the_rest(metric, settings):
    frame = traffic()
    [found] = findings(frame, metric, partition_rows=2500, **settings)
    inside, outside = (
        score(frame.filter(IN_PLANTED.fill_null(False) == side), metric, ci=False, **settings)[
            metric
        ]
        for side in (True, False)
    )
    assert (found.slice, found.rank, found.rows, found.delta) == (PLANTED, 1, inside.rows, None)
    assert (found.value, found.rest) == pytest.approx((inside.value, outside.value), abs=1e-9)
    assert found.p_adjusted < 0.001


def test_rows_with_several_entries_or_none_are_counted_once():
    def as_set(column):
        return (
            pl.when(pl.col(column) == 1)
            .then(pl.lit(["a", "b"]))
            .otherwise(pl.lit([], pl.List(str)))
        )

    frame = traffic().with_columns(label=as_set("label"), prediction=as_set("prediction"))
    [found], inside = findings(frame, "f1"), score(frame.filter(IN_PLANTED), "f1")["f1"]
    assert (found.rows, found.value) == (inside.rows, pytest.approx(inside.value))


def test_separate_faults_are_ranked_and_numbers_are_binned_also_when_spelt_out():
    frame = traffic(broken=IN_PLANTED | (pl.col("age") < 20))
    typed, spelt = findings(frame), findings(frame.cast({"age": str}), partition_rows=999)
    assert [f.slice for f in typed] == [f.slice for f in spelt]
    assert [f.slice for f in typed] in ([{"age": f"<{edge}"}, PLANTED] for edge in (19, 20))


def test_a_fall_is_found_where_the_baseline_was_fine_and_not_where_it_was_as_bad():
    hard = pl.col("noise") == 0
    frame = pl.concat(
        [traffic(broken=hard, system="old"), traffic(broken=hard | IN_PLANTED, system="new")]
    )
    [found] = findings(frame, baseline="old")
    values = score(frame.filter(IN_PLANTED), "accuracy", baseline="old").comparison_list
    assert (found.system, found.slice, found.delta) == (
        "new",
        PLANTED,
        pytest.approx(values[0].delta),
    )
    assert str(found).startswith(
        f"Where device=tv, region=north ({found.rows} rows), accuracy of new got worse by 0.3"
    )


def test_neither_chance_nor_a_fall_everywhere_nor_a_gain_elsewhere_is_a_finding():
    assert findings(traffic(broken=pl.lit(False))) == []
    for old, new in [(pl.lit(False), pl.lit(True)), (pl.col("noise") > 0, pl.lit(False))]:
        frame = pl.concat([traffic(broken=old, system="old"), traffic(broken=new, system="new")])
        assert findings(frame, baseline="old") == []


def test_a_column_that_cannot_be_searched_is_pointed_out():
    frame = traffic().with_columns(name=pl.format("row {}", "id"))
    result = score(frame, "accuracy", find_slices="name,region")
    assert any("cannot search 'name'" in text for text in result.warnings)
    assert result.findings["slice"].to_list() == ['{"region": "north"}']


def test_a_ranking_metric_is_searched_on_a_sample_and_reported_from_all_rows(monkeypatch):
    monkeypatch.setattr("saiten.tasks.search.sums._LISTED_ROWS", 40_000)
    frame = traffic()
    result = score(frame, "auc", find_slices=COLUMNS)
    assert any("searched 60.6% of the rows" in text for text in result.warnings)
    assert result.finding_list[0].value == pytest.approx(
        score(frame.filter(IN_PLANTED), "auc")["auc"].value
    )


@pytest.mark.parametrize(
    "baseline", [{"baseline": "last", "unpaired": True}, {"baseline": "last:7"}]
)
def test_tonights_other_rows_are_set_against_last_nights_slices(tmp_path, monkeypatch, baseline):
    monkeypatch.setattr("saiten.flows.pipeline.report", lambda *arguments: None)

    def night(day, broken, **settings):
        traffic(day, broken=broken).write_parquet(path := tmp_path / f"{day}.parquet")
        given = {"input": path, "out": tmp_path / "out", "date": f"2026-01-0{day}"}
        return run_evaluation(Settings.parse({**given, "metrics": "accuracy", **settings}))

    young = pl.col("age") < 20
    night(1, young)
    second = night(2, young, find_slices=COLUMNS, **baseline)
    assert any("shows where the score is worst" in text for text in second.warnings)
    assert [list(found.slice) for found in second.finding_list] == [["age"]]
    [found] = night(3, young | IN_PLANTED, find_slices=COLUMNS, **baseline).finding_list
    assert found.slice == PLANTED and found.delta < -0.2
