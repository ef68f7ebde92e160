import numpy as np
import pytest

from saiten.metrics import InputError, score
from support.systems import with_errors

RANDOM = np.random.default_rng(0)
OLD = 5 + RANDOM.random(400)
NOISE = RANDOM.normal(0, 0.2, 400)
NOISE -= NOISE.mean()


def verdict(gate, table, metric="mae", **settings):
    return score(table, metric, **{"baseline": "old", **settings}, gate=gate).verdict_list[-1]


def shifted(by):
    return with_errors(old=OLD, new=OLD + NOISE + by)


@pytest.mark.parametrize(
    ("gate", "change", "passed"),
    [
        *(("no-regression", -1, True), ("no-regression", 0, True), ("no-regression", 1, False)),
        *(("no-regression=1", 1, True), ("no-regression=1", 1.01, False)),
        *(("non-inferior=9", -1, False), ("improves", -1, False)),
    ],
)
def test_with_too_few_rows_only_no_regression_passes_and_only_within_its_margin(
    gate, change, passed
):
    found = verdict(f"mae:{gate}", with_errors(old=OLD[:4], new=OLD[:4] + change))
    assert (found.passed, found.tested, found.detectable) == (passed, False, None)
    assert ("not tested" if passed else "failed") in str(found)


def test_a_fall_fails_in_a_gate_over_so_many_slices_that_none_can_be_tested():
    table = with_errors(old=OLD[:140], new=OLD[:140] + 1) | {"part": np.arange(280) % 20}
    found = verdict({"gate": "mae:no-regression", "slices": "part"}, table, slice="part")
    assert (found.passed, found.tested) == (False, False)


def test_an_auc_that_fell_to_zero_fails_although_its_positives_are_too_few_to_test():
    labels = np.arange(200) < 2
    table = with_errors(old=labels, new=~labels) | {"target": np.tile(labels, 2)}
    table["score"] = table.pop("prediction")
    found = verdict("auc:no-regression", table, "auc")
    assert (found.passed, found.tested) == (False, False)


@pytest.mark.parametrize(
    ("old", "outlier", "margin", "passed"),
    [
        *((OLD, 1e6, 0, False), (OLD, 1e6, 1e5, True), (OLD, 20, 0, True)),
        *((0 * OLD, 1e6, 0.1, False), (0 * OLD, 1, 0, True), (0 * OLD + 1, 2, 0, True)),
    ],
)
def test_three_rows_fail_only_far_beyond_the_baselines_noise(old, outlier, margin, passed):
    table = with_errors(old=old, new=np.where(np.arange(400) < 3, outlier, old))
    found = verdict(f"mae:no-regression={margin}", table)
    assert (found.passed, found.tested) == (passed, passed)


@pytest.mark.parametrize("margin", [0, 0.0001])
def test_three_flipped_rows_of_a_perfect_accuracy_may_be_noise(margin):
    table = with_errors(old=np.arange(50) < 0, new=np.arange(50) < 3)
    assert verdict(f"accuracy:no-regression={margin}", table, "accuracy").passed


@pytest.mark.parametrize("ci", [True, False])
def test_non_inferior_needs_the_one_sided_bound_within_the_margin(ci):
    bound = 0.02 + 1.645 * NOISE.std() / 20
    passed = [
        verdict(f"mae:non-inferior={bound + slack}", shifted(0.02), ci=ci).passed
        for slack in (-0.003, 0.003)
    ]
    assert passed == [False, True]


def test_agreement_on_a_few_rows_does_not_show_a_small_margin():
    table = with_errors(old=np.arange(50) < 5, new=np.arange(50) < 5)
    found = [verdict(f"accuracy:non-inferior={m}", table, "accuracy") for m in (0.01, 0.1)]
    assert [each.passed for each in found] == [False, True]


def test_improves_needs_a_significant_gain():
    found = [verdict("mae:improves", shifted(by)) for by in (-0.05, -0.005, 0.05)]
    assert [(v.passed, v.tested) for v in found] == [(True, True), (False, True), (False, True)]


@pytest.mark.parametrize("gate", ["no-regression", "no-regression=0.05", "non-inferior=0.05"])
def test_a_drop_of_the_detectable_size_is_caught_four_times_in_five(gate):
    drop, random = verdict(f"mae:{gate}", shifted(0)).detectable, np.random.default_rng(1)
    nights = [OLD + drop + random.normal(0, NOISE.std(), 400) for _ in range(60)]
    tables = (with_errors(old=OLD, new=new) for new in nights)
    assert 41 <= sum(not verdict(f"mae:{gate}", table).passed for table in tables) <= 55


def test_a_metric_that_is_best_at_zero_is_worse_on_either_side():
    def passed(old, new):
        table = with_errors(old=old + NOISE, new=new + NOISE[::-1])
        return verdict("bias:no-regression", table, "bias").passed

    assert [passed(0.1, 0.3), passed(-0.1, -0.3), passed(0.1, -0.3)] == [False] * 3
    assert [passed(0.3, 0.1), passed(0.3, -0.1), passed(0.3, -0.305)] == [True] * 3


def test_a_threshold_may_apply_to_the_interval_or_the_counts():
    table = with_errors(new=[*OLD, np.nan])
    gates = ["mae<5.54", "mae:ci_high<5.54", "mae:ci_low>5.4", "mae:rows>=400", "mae:skipped<1"]
    found = score(table, "mae", gate=gates, on_invalid="skip").gates
    assert found["passed"].to_list() == [True, False, True, True, False]
    assert found["tested"].all() and found["reason"][-1] == "skipped 1 is not < 1"


def test_a_gate_on_an_interval_fails_or_is_refused_without_one():
    found = verdict("mae:ci_high<9", with_errors(new=OLD[:5]), baseline=None)
    assert (found.passed, found.tested) == (False, False)
    with pytest.raises(InputError, match="Leave out ci=False"):
        verdict("mae:ci_high<9", shifted(0), ci=False)


@pytest.mark.parametrize("q", [0.5, 0.9])
@pytest.mark.parametrize(("change", "passed"), [(0, True), (0.3, False), (50, False)])
def test_a_quantile_that_fell_fails_however_far_it_fell(q, change, passed):
    table = with_errors(old=OLD + NOISE[::-1], new=OLD + NOISE + change)
    found = verdict("quantile:no-regression", table, f"quantile:q={q},better=lower")
    assert (found.passed, found.tested) == (passed, True)
