"""What the terminal and a notebook show of a result."""

import re
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

import saiten
from saiten.flows.cli.printing import print_result
from saiten.flows.cli.rows import rows as rows_command
from saiten.flows.report.screen import screen
from saiten.flows.report.tables import Table
from saiten.metrics import InputError

random = np.random.default_rng(0)
SIZE = 200
DOMAINS = np.resize(["news", "chat", "law", "speech"], SIZE)


def systems(names, step=0.05):
    """Each is worse than the one before."""
    rows = {"id": range(SIZE), "target": 0, "domain": DOMAINS}
    return pl.concat(
        pl.DataFrame(rows | {"system": name, "prediction": random.normal(5 + step * n, 0.3, SIZE)})
        for n, name in enumerate(names)
    )


@pytest.fixture
def printed(capsys):
    def printed(result, long=False):
        print_result(result, long=long)
        return capsys.readouterr().out

    return printed


@pytest.fixture(scope="module")
def contest():
    rows = systems([f"wmt24.en-de.team{n}.hyp.txt" for n in range(26)])
    settings = {"rank": True, "slice": "domain", "gate": "mae:no-regression", "per_row": True}
    return saiten.score(rows, ["mae", "rmse"], baseline=rows["system"][10 * SIZE], **settings)


def test_a_large_result_opens_with_its_verdict_and_fits_a_hundred_lines(contest, printed):
    text = printed(contest)
    assert re.match(r"Failed: 1\d of 25 gate checks.\nGate mae:no-regression failed for team", text)
    assert len(text.splitlines()) < 100
    assert re.search(r"\nteam0 +[45]\.\d{4} ▲ +\S+ to \S+ +[12] .* ▲", text)
    assert re.search(r"\nteam10 \(baseline\) ", text)
    assert re.search(r"\nteam25 +6\.\d{4} ✗ .* ▼", text)
    assert re.search(r"mae by domain +chat +law +news +speech", text)
    assert text.count("wmt24") == 1 and "full names are wmt24.en-de.….hyp.txt" in text


def test_long_prints_every_score_comparison_and_gate_under_its_full_name(contest, printed):
    text = printed(contest, long=True)
    assert text.count("\nGate ") == 25
    assert len(re.findall(r"wmt24\S+ +(domain=\w+ +)?(mae|rmse) +[-+\d]", text)) == 260 + 250
    assert "Two systems of a cluster can still differ" in text


def test_a_narrow_terminal_gets_fewer_columns(contest):
    tables = [block for block in screen(contest.overview, width=80) if isinstance(block, Table)]
    assert max(table.width for table in tables) <= 80
    assert len(tables[0].rows) == 26


def test_the_winner_is_not_said_to_tie_with_a_system_that_is_marked_worse(contest, printed):
    [headline] = re.findall(r"has the best mae.*", printed(contest))
    assert "team10" not in headline and "cluster" not in headline


def test_short_names_stay_whole_and_a_very_long_one_is_cut(printed):
    assert "model-v2   mae" in printed(saiten.score(systems(["model-v1", "model-v2"]), "mae"))
    result = saiten.score(
        systems(["a"]).with_columns(domain=pl.lit("x" * 999)), "mae", slice="domain"
    )
    assert max(map(len, printed(result).splitlines())) < 150
    assert "x" * 999 in printed(result, long=True)


def test_of_many_slices_the_worst_are_shown(printed):
    rows = {"shop": range(300), "target": 0, "prediction": np.arange(300.0)}
    text = printed(saiten.score(pl.DataFrame(rows), ["mae", "rmse"], slice="shop"))
    assert re.search(r"25 worst of 300 slices +rows +mae +rmse\n.*\nshop=299 ", text)


def test_a_tuned_score_shows_its_threshold_and_what_to_expect(printed):
    labels = random.integers(3, size=SIZE)
    rows = {"label": labels, "prediction": labels + random.normal(size=SIZE)}
    result = saiten.score(rows, "best_qwk")
    expected = result["best_qwk"].details["cross_validated"]
    assert re.search(rf"cross-validated {expected:.4f}, cuts [-.\d]+/[.\d]+\n", printed(result))
    rows = {"label": labels > 0, "score": rows["prediction"]}
    assert re.search(r"cross-validated 0\.\d+, threshold ", repr(saiten.score(rows, "best_f1")))


def test_per_shows_how_its_values_spread(printed):
    rows = systems(["a"]).with_columns(user=pl.col("id") // 4)
    result = saiten.score(rows, ["mae:per=domain", "mae:per=user"], partition_rows=30)
    few, many = (
        rows.group_by(c).agg(pl.mean("prediction"))["prediction"] for c in ("domain", "user")
    )
    assert result["mae:per=user"].details["standard_deviation"] == pytest.approx(many.std(ddof=0))
    assert f"4 values from {few.min():.4f} to {few.max():.4f}" in printed(result)
    assert f"50 values with standard deviation {many.std(ddof=0):.4f}" in printed(result)


def test_only_a_gap_that_is_gated_is_printed_and_the_report_has_all(printed, tmp_path):
    settings = {"slice": "domain", "gate": "rmse:gap<=9", "out": tmp_path}
    text = printed(saiten.score(systems(["a"]), ["mae", "rmse"], **settings))
    assert re.findall(r"(\w+) +domain=\w+ +domain=\w+", text) == ["rmse"]
    [page] = tmp_path.rglob("report.html")
    assert re.findall("mae|rmse", page.read_text().split("Gaps")[1])[:2] == ["rmse", "mae"]


def test_fields_agreement_and_wins_are_in_the_terminal_and_the_report(printed, tmp_path):
    answers = ['{"city": "Kyoto", "zip": 1}', '{"city": "Kyoto", "zip": 2}']
    rows = {
        "system": ["old"] * 4 + ["new"] * 4,
        "reference": answers[0],
        "prediction": [answers[n] for n in (0, 1, 1, 1, 0, 0, 0, 1)],
        "human": [5, 1, 2, 1, 4, 5, 5, 2],
    }
    settings = {"agreement": "human", "baseline": "old", "per_row": True, "out": tmp_path}
    text = printed(saiten.score(pl.DataFrame(rows), ["json_match", "json_f1"], **settings))
    [page] = tmp_path.rglob("report.html")
    for shown in (text, re.sub(r"(<.*?>|\s)+", " ", page.read_text())):
        assert re.search(r"zip +75.0% +25.0%\s+city +100.0% +100.0%", shown)
        assert shown.count("field of ") - shown.count("each field of") == 1
        assert re.search(r"json_match +8 rows +0\.\d{3} +0\.9\d\d", shown)
        assert "2 / 2 / 0" in shown


def test_a_suite_is_a_table_of_systems_by_tasks_even_where_one_lacks_a_task(printed, tmp_path):
    labels = np.arange(SIZE) % 2
    for task, names in {"quiz": ["old", "new", "odd"], "spam": ["old", "new"]}.items():
        rows = {"id": range(SIZE), "label": labels}
        pl.concat(
            pl.DataFrame(
                rows | {"system": name, "prediction": labels if name == "new" else 0}
            ).with_columns(pl.col("prediction").cast(int))
            for name in names
        ).write_csv(tmp_path / f"{task}.csv")
    (config := tmp_path / "release.yaml").write_text(
        "input: '{name}.csv'\nbaseline: old\nunpaired: true\nout: out\ntable: [t.md, t.csv]\n"
        "tasks: {quiz: {metrics: [accuracy, mae]}, spam: {metrics: accuracy}}"
    )
    for day in ("2026-03-01", "2026-03-02"):
        result = saiten.score(config=config, date=day)
    text = printed(result)
    assert text == printed(saiten.load(tmp_path / "out"))
    assert re.search(r"system +average .*quiz .*spam.*\n.*\nnew +1.0000 ▲", text)
    assert re.search(r"system +quiz/mae.*\n.*\nnew +0.0000 ▲", text)
    table = (tmp_path / "t.md").read_text().splitlines()
    assert table[0] == "| system | average | quiz | spam |"
    assert table[4] == "| odd | undefined | 0.5000 |  |"
    assert pl.read_csv(tmp_path / "t.csv")["spam"].to_list() == [1, 0.5, None]
    page = (tmp_path / "out" / "runs" / result.run_id / "report.html").read_text()
    assert re.findall(r'href="\.\./(.*?)/report.html"', page) == list(result.tasks.values())
    assert 'id="trend"' in page and 'id="rows"' not in page
    with pytest.raises(InputError, match="--name release/quiz, --name release/spam"):
        rows_command(str(tmp_path / "out"), worst=1)


def test_the_legend_explains_only_the_ranges_of_ranks_that_are_shown(printed):
    def text(step):
        rows = systems([f"team{n}" for n in range(4)], step)
        return printed(saiten.score(rows, ["mae", "rmse"], rank=True, slice="domain"))

    assert "In parentheses" in text(step=0) and "In parentheses" not in text(step=1)


def test_the_legend_says_why_ranks_may_part_systems_that_marks_do_not(contest, printed):
    def text(p_adjusted):
        comparisons = [replace(each, p_adjusted=p_adjusted) for each in contest.comparison_list]
        return printed(replace(contest, comparison_list=comparisons))

    assert "are stricter" in text(0.5) and "are stricter" not in text(0.001)


def test_rows_that_were_too_slow_to_check_are_noted(printed):
    result = saiten.score({"prediction": ["1"] * 3}, "json_valid")
    slow = replace(result, score_list=[replace(result["json_valid"], details={"too_slow": 2})])
    assert "2 rows too slow to check" in printed(slow) and "slow" not in printed(result)


def test_one_empty_line_parts_the_tables_and_none_opens_the_output(contest, printed):
    assert "\n\n\n" not in printed(contest)
    assert printed(saiten.score({"prediction": ["1"]}, "json_valid")).startswith("metric")


def test_python_is_not_told_of_flags(contest):
    assert "The result's tables have all 260 scores" in repr(contest)
    assert "--long" not in repr(contest)


def test_thresholds_that_a_cell_would_cut_are_counted(printed):
    table = {"label": np.arange(SIZE) % 10, "score": random.random((SIZE, 10)).tolist()}
    assert "10 thresholds in its details" in printed(saiten.score(table, "best_f1"))


def test_rows_of_a_metric_of_scores_quote_no_empty_predictions(tmp_path, capsys):
    table = {"id": [1, 2] * 2, "system": [*"aabb"], "label": [0, 1] * 2}
    table["score"] = [0.1, 0.9, 0.4, 0.5]
    saiten.score(table, "log_loss", baseline="a", per_row=True, out=tmp_path)
    rows_command(str(tmp_path), regressed=1)
    text = capsys.readouterr().out
    assert "id 2" in text and "Reference" in text and "Prediction" not in text
