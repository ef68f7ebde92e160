import numpy as np
import pytest

from saiten.metrics import InputError, score
from support.systems import with_errors


def errors(**levels):
    """Means that are exactly `levels`. A gap of 0.2 is significant, and one of 0.1 is not."""
    noise = np.random.default_rng(0).normal(0, 1, (len(levels), 400))
    noise -= noise.mean(axis=1, keepdims=True)
    return {name: 9 + level + own for (name, level), own in zip(levels.items(), noise, strict=True)}


def ranks(table, **settings):
    ranking = score(table, "mae", rank=True, **settings).ranking
    return ranking.select("system", "rank", "rank_low", "rank_high", "cluster").rows()


@pytest.mark.parametrize("settings", [{}, {"ci": False}, {"unpaired": True}])
def test_a_cluster_ends_only_where_all_above_beat_all_below(settings):
    assert ranks(with_errors(**errors(e=2, c=1.1, a=0, d=1.2, b=1)), **settings) == [
        ("a", 1, 1, 1, 1),
        ("b", 2, 2, 3, 2),
        ("c", 3, 2, 4, 2),
        ("d", 4, 3, 4, 2),
        ("e", 5, 5, 5, 3),
    ]


def test_equal_systems_share_a_rank():
    own = errors(a=0, c=1)
    assert ranks(with_errors(**own, b=own["a"])) == [
        *(("a", 1, 1, 2, 1), ("b", 1, 1, 2, 1), ("c", 3, 3, 3, 2))
    ]


def test_each_slice_is_ranked_by_itself():
    table = with_errors(a=[1] * 50 + [4] * 50, b=[2] * 100)
    found = ranks(table | {"half": table["id"] // 50}, slice="half")
    assert [(row[0], row[-1]) for row in found[2:]] == [("a", 1), ("b", 2), ("b", 1), ("a", 2)]


def test_systems_with_other_rows_are_refused_with_the_remedy():
    with pytest.raises(InputError, match="unpaired=True"):
        ranks(with_errors(a=[1] * 50, b=[2] * 60))


def test_too_many_pairs_are_refused():
    with pytest.raises(InputError, match="the limit is 100,000"):
        ranks(with_errors(**{f"s{number}": [1] for number in range(450)}))
