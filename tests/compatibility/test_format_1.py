"""Today's code must read what the first release stored."""

import json
import re
import shutil
from pathlib import Path

import pytest

from saiten.flows.api import score
from saiten.metrics import InputError
from saiten.tasks.store.runs import RunStore
from support.stack import saiten

FIXTURE = Path(__file__).parent / "format-1"
METRICS = {"regression": ["mae", "pearson"], "translation": ["bleu"], "labels": ["f1", "auc"]}
UPGRADED = {"f1": "f1:average=macro"}
"""The changelog's step for an f1 of yes and no."""


@pytest.fixture
def stored(tmp_path):
    return RunStore.at(str(shutil.copytree(FIXTURE / "out", tmp_path / "out")))


def test_its_history_is_shown(stored):
    table = saiten("history", stored.root.url).stdout
    assert all(metric in table for metrics in METRICS.values() for metric in metrics)
    rows = map(json.loads, (FIXTURE / "input" / "regression.jsonl").read_text().splitlines())
    errors = [abs(row["prediction"] - row["target"]) for row in rows]
    [mae] = stored.history("regression").filter(metric="mae")["value"]
    assert mae == pytest.approx(sum(errors) / len(errors))


@pytest.mark.parametrize("name", METRICS)
def test_a_new_run_on_the_same_rows_pairs_with_it_and_differs_in_nothing(stored, name):
    old = stored.choose(None, name)
    metrics = [UPGRADED.get(metric, metric) for metric in METRICS[name]]
    settings = {"data": str(FIXTURE / "input" / f"{name}.jsonl"), "metrics": metrics}
    settings |= {"slice": "domain", "per_row": True, "name": name, "out": stored.root.url}
    new = score(**settings, baseline="last")
    assert new.warnings == stored.result(old).warnings
    assert len(new.comparison_list) == 3 * len(METRICS[name])
    for comparison in new.comparison_list:
        assert (comparison.baseline, comparison.p_value) == (old, 1)
        assert [comparison.delta, comparison.ci_low, comparison.ci_high] == pytest.approx([0] * 3)
    with stored.rows(old) as theirs, stored.rows(new.run_id) as ours:
        assert set(theirs.schema_arrow) <= set(ours.schema_arrow)
    assert set(stored.manifest(old)) <= set(stored.manifest(new.run_id))


def test_its_comparisons_and_gates_are_read(stored):
    first, second = stored.history("translation")["run_id"]
    result = stored.result(second)
    assert result.comparisons["baseline"].to_list() == [first] * 3
    assert result.gates["gate", "passed"].rows() == [("bleu:no-regression", True)]


def test_its_report_is_made_with_its_rows(stored):
    from saiten.flows.report.page import render

    page = render(stored, stored.choose(None, "translation"))
    assert "a small blue boat" in re.sub("</?(ins|del)>", "", page)


def test_a_run_of_a_newer_format_is_refused(stored):
    run_id = stored.choose(None, None)
    manifest = {**stored.manifest(run_id), "format_version": 1_000}
    stored.root.write(f"runs/{run_id}/manifest.json", json.dumps(manifest).encode())
    with pytest.raises(InputError, match="Upgrade Saiten"):
        stored.result(run_id)
