"""The laws that hold for every metric."""

import math
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from saiten.infra import threads
from saiten.metrics import registry
from saiten.metrics.base.uncertainty import Uncertainty
from saiten.tasks.shape import indexing
from support.harness import all_cases, scores, take, value

CASES = all_cases()
NAMES = [case.metric.partition(",base_url=")[0] for case in CASES]  # a port differs by process
SLOW = ("bertscore", "cross_encoder", "embedding_similarity", "judge", "preference", "math_match")
every_case = pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[pytest.mark.slow] * name.startswith(SLOW))
        for case, name in zip(CASES, NAMES, strict=True)
    ],
    ids=NAMES,
)
pytestmark = pytest.mark.filterwarnings("ignore")  # reference tools warn of degenerate tables


def agrees(expected, case, at_least=0):
    if expected is None or math.isnan(expected):
        return None
    tolerance = max(case.tolerance, at_least)
    return pytest.approx(expected, rel=tolerance, abs=tolerance)


def holds(case, law, share=1):
    share *= settings().max_examples / settings.get_profile("seeded").max_examples
    examples = max(2, round(share * case.examples))
    settings(max_examples=examples)(given(case.tables, st.data())(law))()


def size(table):
    return len(next(iter(table.values())))


def test_every_metric_has_a_case():
    assert {registry.parse(case.metric).name for case in CASES} >= set(registry.BUILT_IN)


@pytest.mark.parametrize("name", registry.BUILT_IN)
def test_a_metric_with_a_method_of_uncertainty_inherits_from_it(name):
    kind = registry.find(name)
    methods = [method for method in vars(Uncertainty) if not method.startswith("_")]
    assert kind.name == name
    assert issubclass(kind, Uncertainty) or not any(hasattr(kind, method) for method in methods)


@every_case
def test_equals_its_reference_tool(case):
    def law(table, _):
        assert value(table, case.metric, **case.settings) == agrees(case.reference(table), case)

    holds(case, law)


@every_case
def test_no_partitioning_row_order_or_merge_order_changes_it_or_its_interval(case):
    def law(table, data):
        # Drawn with repeats, so that there are enough rows for an interval.
        rows = [*range(size(table)), *np.random.default_rng(0).integers(size(table), size=45)]
        whole = take(table, rows).append_column("id", [range(len(rows))])
        shuffled = whole.take(data.draw(st.permutations(range(len(rows)))))
        settings = {"ci": True, **case.settings}
        with patch.object(threads, "FAN_IN", data.draw(st.integers(2, 8))):
            partition_rows = data.draw(st.integers(5, len(rows)))
            [split] = scores(shuffled, case.metric, partition_rows=partition_rows, **settings)
        [expected] = scores(whole, case.metric, **settings)
        for field in ("value", "ci_low", "ci_high"):
            assert split[field] == agrees(expected[field], case, at_least=1e-7 * (field != "value"))
        assert (split["rows"], split["skipped"]) == (expected["rows"], expected["skipped"])

    holds(case, law, share=0.25)


@every_case
def test_a_weight_of_three_is_three_rows_in_any_partitioning(case):
    if case.slice_reference:
        pytest.skip("its corpus pass is unweighted, and would see the repeated rows")

    def law(table, data):
        weights = [data.draw(st.integers(1, 3)) for _ in range(size(table))]
        partition_rows = data.draw(st.integers(1, size(table)))
        weighted = {**table, "w": weights}
        [found] = scores(
            weighted, case.metric, weight="w", partition_rows=partition_rows, **case.settings
        )
        repeated = take(table, np.repeat(range(size(table)), weights))
        assert found["value"] == agrees(value(repeated, case.metric, **case.settings), case)
        assert found["rows"] + found["skipped"] == size(table)

    holds(case, law, share=0.4)


@every_case
@pytest.mark.parametrize("few", [0, 20], ids=["values resampled", "rows resampled"])
def test_per_is_the_mean_of_the_slices(case, few, monkeypatch):
    monkeypatch.setattr(indexing, "FEW", few)

    def law(table, data):
        kinds = [data.draw(st.sampled_from(["a", "b", None])) for _ in range(size(table))]
        sliced = {**table, "kind": pa.array(kinds, pa.string())}
        _, *slices = scores(sliced, case.metric, slice="kind", **case.settings)
        defined = [found["value"] for found in slices if found["value"] is not None]
        settings = {"partition_rows": data.draw(st.integers(1, size(table))), **case.settings}
        found = value(sliced, {"metric": case.metric, "per": "kind"}, **settings)
        assert found == agrees(np.mean(defined) if defined else None, case)

    holds(case, law, share=0.2)


@every_case
def test_a_slice_equals_the_filtered_input(case):
    def law(table, data):
        kinds = [data.draw(st.sampled_from(["a", "b", None])) for _ in range(size(table))]
        sliced = {**table, "kind": pa.array(kinds, pa.string())}
        corpus, *slices = scores(sliced, case.metric, slice="kind", ci=True, **case.settings)
        assert corpus["value"] == agrees(value(table, case.metric, **case.settings), case)
        assert {found["slice"]["kind"] for found in slices} == set(kinds)
        for found in slices:
            rows = [row for row, kind in enumerate(kinds) if kind == found["slice"]["kind"]]
            if case.slice_reference:
                expected = case.slice_reference(table, rows)
            else:
                expected = value(take(table, rows), case.metric, **case.settings)
            assert found["value"] == agrees(expected, case)

    holds(case, law, share=0.5)
