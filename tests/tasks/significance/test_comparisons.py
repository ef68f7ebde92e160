import numpy as np
import polars as pl
import pytest
from scipy.stats import ttest_ind, ttest_rel

import saiten
from saiten.metrics import InputError, score
from support.systems import with_errors


def two_systems(old, new, **columns):
    """Rows whose absolute errors are `old` for system a and `new` for system b."""
    rows = len(old)
    return {
        "system": ["a"] * rows + ["b"] * rows,
        "id": [*range(rows)] * 2,
        "target": [0.0] * 2 * rows,
        "prediction": [*map(float, old), *map(float, new)],
        **{name: [*values] * 2 for name, values in columns.items()},
    }


def run(table, metric="mae", **settings):
    return score(table, metric, baseline="a", **settings).to_dict()


def verdicts(table, gate, **settings):
    return [verdict["passed"] for verdict in run(table, gate=gate, **settings)["gates"]]


EIGHT_WORSE = two_systems([0] * 100, [1] * 8 + [0] * 92)


def test_eight_changes_in_one_direction_have_the_sign_tests_p_value():
    [found] = run(EIGHT_WORSE)["comparisons"]
    assert (found["system"], found["baseline"], found["delta"]) == ("b", "a", 0.08)
    assert found["p_value"] == pytest.approx(2 / 2**8, abs=0.004)
    assert 0 < found["ci_low"] < 0.08 < found["ci_high"]


@pytest.mark.parametrize("metric", ["mae", "pearson", "r2"])
def test_identical_systems_have_a_p_value_of_one(metric):
    truth, errors = np.random.default_rng(0).random((2, 300))
    table = {**two_systems(errors, errors), "target": [*truth] * 2}
    [found] = run(table, metric, partition_rows=77)["comparisons"]
    assert found["p_value"] == 1
    assert [found[field] for field in ("delta", "ci_low", "ci_high")] == pytest.approx([0] * 3)


def test_pairing_sees_a_small_shift_under_a_large_spread():
    random = np.random.default_rng(1)
    old = 10 + 100 * random.random(3000)
    new = old + random.normal(0.03, 1, 3000)
    [found] = run(two_systems(old, new))["comparisons"]
    expected = ttest_rel(new, old)
    assert found["p_value"] == pytest.approx(expected.pvalue, abs=0.04)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(
        expected.confidence_interval(), abs=0.006
    )


def test_other_ids_are_refused_even_in_equal_number():
    table = {**EIGHT_WORSE, "id": [*range(100), *range(1, 101)]}
    with pytest.raises(
        InputError, match=r"ids of system 'b' .* are not those of the baseline a.*unpaired=True"
    ):
        run(table)


def test_a_repeated_id_is_refused():
    table = {**EIGHT_WORSE, "id": [*range(99), 5] * 2}
    with pytest.raises(InputError, match=r"has occurred before.*id="):
        run(table, partition_rows=30)


@pytest.mark.parametrize(
    ("rows", "changed", "refused"),
    [(100, 1, False), (100, 2, True), (300_000, 2_400, False), (300_000, 3_900, True)],
)
def test_other_references_are_refused_in_over_one_row_of_a_hundred(rows, changed, refused):
    table = with_errors(a=np.zeros(rows), b=np.zeros(rows))
    table["target"] = np.r_[np.zeros(2 * rows - changed), np.ones(changed)]
    if refused:
        with pytest.raises(InputError, match=r"system 'b' has other references.*unpaired=True"):
            run(table)
        assert run(table, unpaired=True)["comparisons"][0]["delta"] == pytest.approx(changed / rows)
    else:
        [note] = run(table)["warnings"]
        assert "A few rows have other references" in note


def test_other_references_are_seen_in_a_few_large_clusters():
    table = two_systems([0] * 3000, [0] * 3000, document=np.arange(3000) % 3)
    with pytest.raises(InputError, match="other references"):
        run({**table, "target": [0.0] * 3000 + [1.0] * 3000}, cluster_by="document")


def test_each_note_is_given_once_for_all_pairs_and_metrics():
    errors = {name: np.where(np.arange(500) == n, np.nan, 1) for n, name in enumerate("abcd")}
    found = run(with_errors(**errors), ["mae", "rmse"], rank=True, on_invalid="skip")
    assert [note for note in found["warnings"] if "different rows" in note] == [
        "The two sides of a comparison skipped different rows of: mae; rmse."
    ]


def test_a_slice_with_other_rows_is_unpaired_and_fails_its_gate_while_a_new_one_passes():
    table = {**EIGHT_WORSE, "kind": ["x"] * 50 + ["y"] * 50 + ["x"] * 50 + ["y"] * 49 + ["z"]}
    result = run(table, slice="kind", gate={"gate": "mae:no-regression=1", "slices": "kind"})
    assert [(c["slice"], c["delta"]) for c in result["comparisons"][1:]] == [
        *(({"kind": "x"}, 0.16), ({"kind": "y"}, None))
    ]
    assert [gate["passed"] for gate in result["gates"]] == [True, False, True]
    assert result["warnings"][0].endswith("kind=y; kind=z.")


def test_skipping_the_hard_rows_does_not_pass_for_an_improvement():
    table = two_systems([1] * 500 + [10] * 500, [3] * 500 + [np.nan] * 500)
    [gate] = run(table, on_invalid="skip", gate="mae:no-regression")["gates"]
    assert (gate["passed"], gate["reason"]) == (
        False,
        "at least 500 rows that the baseline scored were skipped",
    )
    result = run(two_systems([1] * 1000, [1] * 999 + [np.nan]), on_invalid="skip")
    assert result["comparisons"][0]["delta"] == 0
    assert "skipped different rows" in result["warnings"][-1]


def test_a_difference_that_no_test_could_confirm_says_so():
    table = two_systems([0] * 100, [100] * 100, document=[*range(5)] * 20)
    result = run(table, cluster_by="document", gate="mae:no-regression")
    assert result["comparisons"][0]["p_value"] is None
    assert "too few rows" in result["gates"][0]["reason"] and "too few" in result["warnings"][0]


@pytest.mark.parametrize("ci", [True, False])
def test_rounding_does_not_decide_a_threshold(ci):
    table = {"target": [0.0] * 1000, "prediction": [0.3] * 1000}
    gates = ["mae>=0.3", "mae<=0.3", "mae>0.3", "mae<0.3", "mae>=0.30000001"]
    passed = score(table, "mae", gate=gates, ci=ci).gates["passed"].to_list()
    assert passed == [True, True, False, False, False]


def test_an_unknown_baseline_lists_the_systems():
    with pytest.raises(InputError, match="The systems are 'a', 'b'"):
        score(EIGHT_WORSE, "mae", baseline="c")


def test_thresholds_apply_to_every_system_and_undefined_scores_fail():
    assert verdicts(EIGHT_WORSE, "mae<=0.05") == [True, False]
    assert verdicts(EIGHT_WORSE, "mae > 0") == [False, True]
    assert verdicts(EIGHT_WORSE, "pearson>=-1", metric="pearson") == [False, False]


def test_no_regression_needs_a_significant_change_in_the_bad_direction():
    assert verdicts(EIGHT_WORSE, "mae:no-regression") == [False]
    assert verdicts(two_systems([1] * 8 + [0] * 92, [0] * 100), "mae:no-regression") == [True]
    assert verdicts(two_systems([0] * 100, [1] * 3 + [0] * 97), "mae:no-regression") == [True]


def test_no_regression_tolerates_the_drop_that_it_is_given():
    assert verdicts(EIGHT_WORSE, ["mae:no-regression=0.1", "mae:no-regression=0.05"]) == [
        True,
        False,
    ]


def test_a_gate_can_name_slices_by_column_or_by_value():
    table = two_systems([0] * 100, [1] * 12 + [0] * 88, kind=["x"] * 50 + ["y"] * 50)

    def gated(*slices):
        gate = {"gate": "mae:no-regression", "slices": slices}
        return [(g["slice"], g["passed"]) for g in run(table, slice="kind", gate=gate)["gates"]]

    assert gated("kind") == [({"kind": "x"}, False), ({"kind": "y"}, True)]
    assert gated({}, {"kind": "y"}) == [({}, False), ({"kind": "y"}, True)]
    assert gated({"kind": "absent"}) == [({"kind": "absent"}, False)]


@pytest.mark.parametrize(
    ("gate", "message"),
    [
        ("mae=0.3", "cannot be read"),
        ("mae<=nan", "cannot be read"),
        ("mae:non-inferior", "cannot be read"),
        ("mae:improves=0.1", "cannot be read"),
        ("mae:improves", "needs baseline="),
        ("mse<=1", "must name one of the run's metrics: mae"),
        ("mae:no-regression", "needs baseline="),
        ({"gate": "mae<=1", "slice": "id"}, "needs slice='id'"),
    ],
)
def test_a_gate_that_cannot_work_is_refused(gate, message):
    with pytest.raises(InputError, match=message):
        score(EIGHT_WORSE, "mae", gate=gate)


@pytest.mark.parametrize(("offset", "factor"), [(0, 1), (100, 1), (1e6, 1e-3), (0, 50)])
def test_pearsons_p_value_ignores_scale_as_pearson_does(offset, factor):
    random = np.random.default_rng(0)
    truth, one, other = random.normal(size=(3, 300))

    def p_value(offset, factor):
        table = two_systems(truth + 0.5 * one, offset + factor * (truth + 0.62 * other))
        return run({**table, "target": [*truth] * 2}, "pearson")["comparisons"][0]["p_value"]

    assert p_value(offset, factor) == pytest.approx(p_value(0, 1), abs=1e-3)
    assert p_value(offset, factor) < 0.05


def skipping(old, new):
    """The comparison of two systems that skip the rows of these masks, in 40 clusters."""
    sides = (np.where(mask, np.nan, 1) for mask in (old, new))
    table = two_systems(*sides, document=np.arange(len(old)) % 40)
    result = run(table, on_invalid="skip", cluster_by="document")
    return result["comparisons"][0]["unpaired"], " ".join(result["warnings"])


def test_the_baselines_own_skips_do_not_hide_those_of_a_system():
    turn = np.arange(4000) // 40 % 5
    unpaired, warnings = skipping(turn == 0, turn == 1)
    assert "that the baseline scored were skipped" in unpaired and "different rows" in warnings
    assert skipping(turn == 0, turn == 0) == (None, "Rows left out of mae: 1,600, over 2 systems.")
    assert skipping(turn <= 2, turn == 0)[0] is None


def test_other_rows_are_compared_unpaired_as_by_welchs_test():
    random = np.random.default_rng(2)
    old, new = random.normal(10, 1, 900), random.normal(10.15, 2, 500)
    [found] = run({**with_errors(a=old, b=new), "id": np.arange(1400)}, unpaired=True)[
        "comparisons"
    ]
    expected = ttest_ind(new, old, equal_var=False)
    assert (found["delta"], found["unpaired"]) == (pytest.approx(new.mean() - old.mean()), None)
    assert (found["ci_low"], found["ci_high"]) == pytest.approx(
        expected.confidence_interval(), abs=0.025
    )
    assert found["p_value"] == pytest.approx(expected.pvalue, rel=0.5)


def test_unpaired_without_anything_to_compare_is_refused():
    with pytest.raises(InputError, match="unpaired=True needs baseline= or rank=True"):
        score(EIGHT_WORSE, "mae", unpaired=True)


@pytest.mark.parametrize("targets", [[*range(100)] * 2, [0] * 200])
def test_rows_without_ids_pair_by_position_unless_their_references_differ(targets):
    table = {"system": EIGHT_WORSE["system"], "target": targets, "prediction": [*range(100)] * 2}
    assert run(table)["warnings"] == []
    with pytest.raises(InputError, match=r"At the same positions.*id=.*unpaired=True"):
        run({**table, "target": [*range(200)]})


def test_many_classes_are_compared_by_the_jackknife_as_the_bootstrap_would(monkeypatch):
    random = np.random.default_rng(0)
    labels = np.tile(random.integers(400, size=8000), 2)
    right = random.random(16_000) < np.repeat([0.7, 0.72], 8000)
    table = with_errors(a=np.zeros(8000), b=np.zeros(8000))
    table |= {"target": labels, "prediction": np.where(right, labels, random.permutation(labels))}
    [quick] = run(table, "f1")["comparisons"]
    monkeypatch.setattr("saiten.tasks.significance.resampling._WIDE", 10_000)
    [full] = run(table, "f1")["comparisons"]
    assert "jackknife" in quick["ci_method"] and "bootstrap" in full["ci_method"]
    assert [quick["ci_low"], quick["ci_high"], quick["p_value"]] == pytest.approx(
        [full["ci_low"], full["ci_high"], full["p_value"]], abs=0.002
    )


@pytest.mark.parametrize("saved_as", [pl.Float64, pl.Float32, pl.String])
def test_the_same_numbers_in_another_type_are_the_same_references(saved_as, tmp_path):
    rows = pl.DataFrame({"id": range(300), "target": [n / 10 for n in range(300)], "prediction": 1})
    rows.write_csv(tmp_path / "first.csv")
    saiten.score(tmp_path / "first.csv", "mae", out=tmp_path / "out")
    again = {"metrics": "mae", "out": tmp_path / "out", "baseline": "last"}
    result = saiten.score(rows.cast({"target": saved_as}), **again)
    assert result.comparisons["delta"].item() == pytest.approx(0, abs=1e-5)
    assert not result.warnings
    with pytest.raises(InputError, match="other references"):
        saiten.score(rows.with_columns(pl.col("target") + 0.01), **again)
