import datetime as dt
import re
import sys
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest

from saiten.flows.api import score
from saiten.flows.report.page import render
from saiten.tasks.rows import pairing
from saiten.tasks.store.runs import RunStore

MARKUP = '<script>alert("x")</script><img src=x>&amp;'
TRUTH = np.arange(400.0)


class Page(HTMLParser):
    """The text of each section, and every tag and attribute."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes, self.text, self._section = html, set(), [], {}, None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes
        if tag == "section":
            self._section = dict(attributes)["id"]

    def handle_endtag(self, tag):
        self._section = None if tag == "section" else self._section

    def handle_data(self, data):
        self.text[self._section] = self.text.get(self._section, "") + re.sub(r"\s+", " ", data)

    def ids(self, heading):
        """The rows of the first list under that heading."""
        listing = self.html.split(f"<h3>{heading}")[1].split("<h3>")[0].split("</details>")[0]
        return re.findall(r"id <bdi>(.*?)</bdi>", listing)


@pytest.fixture
def results(tmp_path):
    return RunStore.at(str(tmp_path / "out"))


@pytest.fixture
def report(tmp_path, results):
    def run(table, *metrics, day=1, **settings):
        pl.DataFrame(table).write_parquet(path := tmp_path / "in.parquet")
        where = {"out": results.root.url, "date": dt.date(2026, 3, day)}
        result = score(path, metrics, **where | settings)
        return Page(render(results, result.run_id))

    return run


def night(errors=0.0, **columns):
    regions = np.where(TRUTH % 2, "関西", "関東")
    return {
        "id": range(400),
        "target": TRUTH,
        "prediction": TRUTH + errors,
        "region": regions,
        **columns,
    }


def test_the_verdict_comes_first_and_names_the_system_and_slice_that_failed(report):
    settings = {"slice": "region", "gate": [{"gate": "mae:no-regression", "slices": ["region"]}]}
    first = report(night(system="ours"), "mae", baseline="last", **settings)
    assert "Not tested: 2 of 2" in first.text["verdict"] and "Passed" not in first.text["verdict"]
    assert "trend" not in first.text
    page = report(night(TRUTH % 2, system="ours"), "mae", baseline="last", day=2, **settings)
    assert list(page.text)[1] == "verdict"
    failures = page.text["verdict"].split("Checks that passed")[0]
    assert "Failed: 1 of 2" in failures and "ours · region=関西" in failures
    assert "関東" not in failures
    assert failures.strip().startswith("Where region=関西, mae of ours is 1.0000, worse by 1.0000")
    assert "mae · ours · region=関西" in page.text["trend"]
    assert "--per-row" in page.text["rows"]


def test_users_text_stays_text_and_the_page_fetches_nothing(report):
    table = {
        "id": [MARKUP, MARKUP],
        "system": [MARKUP, "base"],
        MARKUP: [MARKUP] * 2,
        "prediction": [f"{MARKUP}\0\u202e", "a"],
        "reference": ["a"] * 2,
    }
    page = report(
        table,
        "wer",
        "f1",
        name=MARKUP,
        slice=[[MARKUP]],
        baseline="base",
        per_row=True,
        gate="wer<=0.5",
    )
    assert not page.tags & {"script", "img"}
    assert all(MARKUP in page.text[part] for part in ("verdict", "slices", "diagnostics", "rows"))
    assert f"{MARKUP}\\x00\\u202e" in page.text["rows"]
    links = [value for name, value in page.attributes if name in ("href", "src")]
    assert all(link.startswith(("#", "data:")) for link in links)
    assert "url(" not in page.html and "@import" not in page.html


def test_systems_rank_by_the_metrics_direction(report):
    table = pl.concat(pl.DataFrame(night(e, system=name)) for name, e in [("far", 2), ("near", 1)])
    page = report(table, "mae", baseline="near")
    assert re.findall("near|far", page.text["scores"]) == ["near", "far"]
    assert re.search(r"far\s*\+1\.0000.*worse", page.text["comparisons"])


@pytest.mark.parametrize("shard_lines", [50, 10**6])
def test_regressed_rows_are_paired_by_id_and_are_not_simply_the_worst(
    report, monkeypatch, shard_lines
):
    monkeypatch.setattr(pairing, "SHARD_LINES", shard_lines)
    before = np.where(TRUTH < 8, 100 - TRUTH, 0)
    after = before + np.where(TRUTH >= 390, TRUTH - 389, 0) - (TRUTH == 3)
    report(pl.DataFrame(night(before)).reverse(), "MAE", per_row=True, partition_rows=70)
    page = report(night(after), "mae", per_row=True, baseline="last", day=2, partition_rows=90)
    assert page.ids("Worst") == [str(id) for id in range(8)]
    assert page.ids("Most regressed") == [str(id) for id in range(399, 391, -1)]
    assert page.ids("Most improved") == ["3"]


def test_rows_come_from_the_slice_that_failed(report):
    gate = {"gate": "mae<=1", "slices": [{"region": "関東"}]}
    page = report(night(TRUTH), "mae", slice="region", gate=[gate], per_row=True)
    assert page.ids("Worst") == [str(id) for id in range(398, 382, -2)]


def test_it_says_why_rows_are_missing(report):
    report(night(), "mae")
    page = report(night(1), "mae", per_row=True, baseline="last")
    assert "baseline run kept no" in page.text["rows"]
    assert "gives single rows a score" in report(night(), "pearson", per_row=True).text["rows"]


def test_the_trend_ends_at_the_run_and_keeps_to_its_name_and_signature(report, results):
    table = {"prediction": ["A b"], "reference": ["a b"]}
    report({**table, "prediction": ["x y"]}, "wer", day=1)
    report(table, "wer", day=1)
    report(table, "wer", day=2, normalize="nfkc")
    report(table, "wer", day=3, name="other")
    report(table, "wer", day=4)
    report(table, "wer", day=5)
    trend = Page(render(results, results.run_ids()[4])).text["trend"]
    assert re.findall(r"\d on 2026-03-(\d+)", trend) == ["01", "04"]
    assert "signature differs: 1" in trend


def test_a_damaged_old_run_costs_only_the_trend(report, results):
    report(night(), "mae")
    report(night(), "mae", day=2)
    old, new = results.run_ids()
    results.root.write(f"scores/{old}.parquet", b"broken")
    assert f"Run {old}" in Page(render(results, new)).text["trend"]


def test_a_page_without_charts_does_not_import_matplotlib(report, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "0.0000" in report(night(), "mae").text["scores"]


def test_an_undefined_score_shows_its_reason(report):
    table = {"target": [1, 1], "prediction": [1, 2], "kind": ["", None]}
    page = report(table, "pearson", slice="kind")
    assert re.search(r"undefined\s*the reference is constant", page.text["scores"])
    assert "null" in page.text["slices"]


@pytest.mark.parametrize(("systems", "slices"), [(1, 1000), (45, 30)])
def test_a_large_run_gives_a_small_page_that_keeps_the_worst_slice(report, systems, slices):
    system, shop = np.divmod(np.arange(systems * slices), slices)
    table = {"system": system, "shop": shop + 5000, "target": 0, "prediction": 1 + 9 * (shop == 17)}
    page = report(table, "mae", slice="shop", ci=False)
    assert len(page.html) < 100_000
    assert re.search(r"50\d\d", page.text["slices"])[0] == "5017"
    assert "Not shown" in page.text["slices"]


def test_one_confusion_matrix_serves_all_metrics_and_many_labels_become_a_list(report):
    few = report({"label": ["cat", "cat", "dog"], "prediction": ["cat", "dog", "dog"]}, "f1", "mcc")
    assert few.text["diagnostics"].count("Confusion matrix") == 1
    assert re.search(r"cat\s*1\s*1\s*dog\s*·\s*1", few.text["diagnostics"])
    many = report({"label": [*range(50), 7], "prediction": [*range(50), 9]}, "f1")
    assert re.search(r"Commonest mistakes.*7\s*9\s*1\s*50%", many.text["diagnostics"])


def test_curves_are_drawn_for_the_scores_that_have_them(report):
    table = {"label": [0, 1, 0, 1], "score": [0.1, 0.4, 0.5, 0.9]}
    drawn = report(table, "auc", "average_precision", "best_f1").text["diagnostics"]
    for title in ("ROC · auc", "Precision and recall · average_precision", "F1 by threshold"):
        assert title in drawn
    assert "Reliability · ece" in report(table, "ece").text["diagnostics"]


def test_an_unnamed_run_is_titled_by_what_it_measured_and_opens_with_the_winner(report):
    table = pl.concat(pl.DataFrame(night(e, system=name)) for name, e in [("far", 2), ("near", 1)])
    page = report(table, "mae", rank=True)
    assert "<h1><bdi>mae on in.parquet</bdi></h1>" in page.html
    assert page.text["verdict"].strip().startswith("near has the best mae, 1.0000, ahead of far")
    assert re.search("Cluster 1.*near.*Cluster 2.*far", page.text["scores"])


def test_scores_are_explained_by_their_parts_and_their_commonest_errors(report):
    said, heard = "Their ferry left the harbour at noon", "there ferry left harbour at noon"
    table = {"reference": [said] * 3, "prediction": [heard] * 3}
    page = report(table, "wer:ignore_case=true", "bleu", per_row=True)
    explained = page.text["explanations"]
    for part in (
        r"substitutions\s*3 \(14.29%\)",
        r"brevity penalty\s*0.8465",
        r"their → there\s*3",
    ):
        assert re.search(part, explained)
    assert "<del>Their</del>" in page.html and "<ins>there</ins>" in page.html
    binary = report({"label": ["no", "yes"], "score": [0.1, 0.9]}, "auc")
    assert re.search(r"positive class\s*yes", binary.text["explanations"])


def test_the_worst_rows_are_in_their_true_order_and_none_is_perfect(report):
    long = "the last ferry of the day left the harbour early"
    references = ["Hello", long, long, long]
    table = {"reference": references, "prediction": ["Hi", long, long[:-6], long]}
    assert report(table, "wer", per_row=True).ids("Worst") == ["0", "2"]


def test_a_row_shows_its_question_and_the_answer_that_was_extracted(report):
    whole = "Adding them gives " + "1 + " * 300 + "0. A: 300"
    table = {"source": ["How many ferries?"], "prediction": [whole], "reference": ["301"]}
    shown = report(table, "exact_match", extract=r"A: (\d+)", per_row=True).text["rows"]
    assert re.search(r"How many ferries\?.*Adding.*….*A: 300\s*Extracted\s*300", shown)
