"""A mean or quantile has no better and worse until `better=` or a column of 0 and 1 says so."""

import numpy as np
import pytest

from saiten.flows.api import load, score
from saiten.metrics import InputError
from support.systems import with_errors

LATENCY = 100 + np.random.default_rng(0).random(200)
SLOWER = with_errors(old=LATENCY, new=LATENCY + 50)


@pytest.mark.parametrize("test", ["no-regression", "non-inferior=1", "improves"])
@pytest.mark.parametrize("metric", ["mean", "quantile"])
def test_a_gate_against_a_baseline_needs_the_direction(metric, test):
    def passed(label):
        return score(SLOWER, label, baseline="old", gate=f"{metric}:{test}").passed

    with pytest.raises(InputError, match="better=higher or better=lower"):
        passed(metric)
    assert [passed(f"{metric}:better={way}") for way in ("higher", "lower")] == [True, False]


def test_a_threshold_needs_none():
    assert score(SLOWER, "mean", gate="mean<120").gates["passed"].to_list() == [True, False]


@pytest.mark.parametrize("partition_rows", [None, 30])
@pytest.mark.parametrize("metric", ["mean", "quantile"])
def test_a_column_of_flags_is_better_when_higher_if_every_row_is_one(metric, partition_rows):
    def passed(new):
        table, gate = with_errors(old=np.ones(200), new=new), f"{metric}:no-regression"
        return score(table, metric, baseline="old", gate=gate, partition_rows=partition_rows).passed

    assert not passed(np.zeros(200))
    with pytest.raises(InputError, match="better="):
        passed(np.r_[np.zeros(199), 2])


@pytest.mark.parametrize("asked", [{"rank": True}, {"find_slices": "part"}])
def test_ranks_and_findings_leave_such_a_mean_out_and_are_refused_if_it_is_alone(asked):
    table = with_errors(a=LATENCY + 9 * (np.arange(200) % 2), b=LATENCY)
    table["part"] = table["id"] % 2
    with pytest.raises(InputError, match="better="):
        score(table, "mean", **asked)
    result = score(table, ["mean", "mae"], **asked)
    assert {found.metric for found in [*result.ranking_list, *result.finding_list]} == {"mae"}
    assert any("better=" in note for note in result.warnings)


@pytest.mark.parametrize(("metric", "judged"), [("mean", False), ("mean:better=lower", True)])
def test_only_a_mean_with_a_direction_is_called_best_or_worse(tmp_path, metric, judged):
    tables = [tmp_path / f"table.{suffix}" for suffix in ("md", "tex", "csv")]
    result = score(SLOWER, metric, baseline="old", out=tmp_path, table=tables)
    page = (tmp_path / "runs" / result.run_id / "report.html").read_text()
    assert ("has the best" in page) == judged
    for text in [repr(result), repr(load(tmp_path)), *(table.read_text() for table in tables)]:
        assert ("best" in text, "worse" in text) == (judged, judged)
    assert f"{'worse' if judged else 'higher'} by 50" in repr(result)


@pytest.mark.parametrize("users", [3, 1500])
def test_a_mean_of_flags_over_values_is_better_when_higher_too(users):
    table = with_errors(old=np.ones(3000), new=np.zeros(3000))
    table["user"] = table["id"] % users
    assert not score(table, "mean:per=user", baseline="old", gate="mean:no-regression").passed
