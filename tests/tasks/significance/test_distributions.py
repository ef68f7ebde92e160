import numpy as np
import pytest
from scipy.stats import binomtest, permutation_test, t

from saiten.tasks.significance.distributions import critical_value, holm, sign_flip_test, two_tails


@pytest.mark.parametrize("freedom", [4, 6.5, 13, 63, 1023])
def test_tails_and_critical_values_are_scipys(freedom):
    assert critical_value(freedom) == pytest.approx(t.isf(0.025, freedom), rel=1e-4)
    for p in (0.9, 0.05, 1e-3, 1e-6):
        assert two_tails(t.isf(p / 2, freedom), freedom) == pytest.approx(p, rel=0.02)


@pytest.mark.parametrize(("wins", "losses"), [(6, 0), (8, 1), (10, 2), (15, 5), (60, 40), (5, 5)])
def test_equal_effects_give_mcnemars_exact_p_value(wins, losses):
    effects = np.repeat([0.01, -0.01, 0], [wins, losses, 50])
    exact = binomtest(wins, wins + losses).pvalue
    assert sign_flip_test(effects, effects.sum()) == pytest.approx(exact, rel=0.06)


@pytest.mark.parametrize("seed", range(5))
def test_heavy_tailed_effects_give_the_p_value_of_all_permutations(seed):
    effects = 0.8 + np.random.default_rng(seed).standard_t(2, size=15)
    exact = permutation_test([effects], np.sum, permutation_type="samples", n_resamples=np.inf)
    found = sign_flip_test(effects, effects.sum())
    assert 0.9 * exact.pvalue <= found <= 1.2 * exact.pvalue + 0.002


def test_the_far_tail_is_small_enough_for_any_correction_and_never_below_the_exact_one():
    assert 2.0**-99 <= sign_flip_test(np.ones(100), 100) < 1e-20


def test_holm_multiplies_by_rank_and_never_reorders():
    assert holm([0.04, None, 0.01, 0.03, 0.9]) == pytest.approx([0.09, None, 0.04, 0.09, 0.9])
