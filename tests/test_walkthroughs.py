"""The four whole evaluations in the guide give what it says of them."""

import re

import polars as pl
import pytest
from sklearn import metrics as sk

import saiten
from support.data import ROOT

EXAMPLES = ROOT / "examples"


def run(name, **flags):
    result = saiten.score(config=EXAMPLES / f"{name}.yaml", **flags)
    assert result.passed
    return result


def test_the_click_model_is_weighted_filtered_and_waits_for_labels():
    shown = pl.read_csv(EXAMPLES / "impressions.csv").filter(~pl.col("is_bot"))
    rows = shown.join(pl.read_csv(EXAMPLES / "clicks.csv"), "id")
    found = run("clicks")["average_precision", "challenger"]
    expected = sk.average_precision_score(
        rows["clicked"], rows["challenger"], sample_weight=rows["w"]
    )
    assert (found.value, found.skipped) == (pytest.approx(expected), len(shown) - len(rows))


def test_the_forecast_counts_each_store_once():
    stores = pl.read_csv(EXAMPLES / "sales.csv").group_by("store")
    wape = stores.agg(wape=(pl.col("new") - pl.col("sold")).abs().sum() / pl.col("sold").sum())
    assert run("forecast")["wape_by_store", "new"].value == pytest.approx(wape["wape"].mean())


def test_the_maths_benchmark_ends_in_a_ranked_table(tmp_path):
    result = run("maths", table=tmp_path / "maths.md")
    rows = pl.read_ndjson(EXAMPLES / "solutions.jsonl").filter(system="small")
    right = [
        f"Answer: {answer:,}\n" in reply for reply, answer in rows["prediction", "answer"].rows()
    ]
    assert result["numeric_match", "small"].value == pytest.approx(sum(right) / len(right))
    assert re.findall("large|medium|small", (tmp_path / "maths.md").read_text())[-1] == "small"


def test_the_rag_system_is_scored_three_ways(tmp_path):
    result = run("rag", table=tmp_path / "rag.md")
    for metric in ("retrieval", "answer", "latency"):
        assert result[metric, "hybrid"].value > result[metric, "bm25"].value
    assert "retrieval" in (tmp_path / "rag.md").read_text()
