import json
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import yaml

from saiten.flows.api import accept, compare, history, load, score, status
from saiten.metrics import InputError
from support.judge import ScriptedJudge, error, failing, rows
from support.stack import saiten

SIZES = {"quiz": 60, "spam": 900}
METRICS = {"quiz": ["accuracy"], "spam": ["f1", "accuracy"]}


def answers(task, skill, seed=0):
    """Every system's rows of a task. A system of higher skill is right wherever a lower one is."""
    random = np.random.default_rng([seed, SIZES[task]])
    label, luck = random.integers(2, size=SIZES[task]), random.random(SIZES[task])
    return pl.concat(
        pl.DataFrame({"label": label, "prediction": np.where(luck < chance, label, 1 - label)})
        .with_row_index("id")
        .with_columns(system=pl.lit(system))
        for system, chance in skill.items()
    )


@pytest.fixture
def suite(tmp_path):
    def write(skill, **settings):
        for task in SIZES:
            answers(task, skill).write_csv(tmp_path / f"{task}.csv")
        tasks = {task: {"metrics": metrics} for task, metrics in METRICS.items()}
        content = {"input": "{name}.csv", "tasks": tasks, **settings}
        (tmp_path / "release.yaml").write_text(yaml.safe_dump(content))
        return tmp_path / "release.yaml"

    return write


def test_each_task_is_an_ordinary_evaluation_and_counts_once_in_the_average(suite):
    skill = {"old": 0.7, "new": 0.9}
    result = score(config=suite(skill, baseline="old", rank=True, gate="average:improves"))
    alone = {task: score(answers(task, skill), METRICS[task], baseline="old") for task in SIZES}
    for task, expected in alone.items():
        assert result.scores.filter(task=task).drop("task").equals(expected.scores)
    firsts = [alone["quiz"]["accuracy", "new"], alone["spam"]["f1", "new"]]
    average = result["average", "new"]
    assert average.value == pytest.approx(np.mean([each.value for each in firsts]), abs=1e-12)
    assert (average.task, average.rows, result["spam/f1", "new"].task) == (None, 960, "spam")
    assert average.ci_low < average.value < average.ci_high
    [gain] = result.comparisons.filter(metric="average").to_dicts()
    assert gain["delta"] == pytest.approx(average.value - result["average", "old"].value)
    assert gain["p_value"] < 0.001 and gain["ci_low"] > 0 and result.passed
    assert result.ranking.filter(metric="average")["system", "cluster"].rows() == [
        ("new", 1),
        ("old", 2),
    ]


def test_the_average_of_one_mean_has_that_means_test(tmp_path):
    answers("spam", {"a": 0.7, "b": 0.71}).write_csv(tmp_path / "in.csv")
    task = {"input": tmp_path / "in.csv", "metrics": "accuracy"}
    average, own = score(tasks={"only": task}, baseline="a").comparison_list
    assert average.delta == pytest.approx(own.delta)
    assert average.p_value == pytest.approx(own.p_value, abs=0.02)


def test_a_system_that_lacks_a_task_has_no_average_and_fails_its_gate(suite, tmp_path):
    config = suite({"a": 0.8, "b": 0.8, "c": 0.7}, gate="average>0.1", baseline="a")
    answers("quiz", {"a": 0.8, "c": 0.7}).write_csv(tmp_path / "quiz.csv")
    result = score(config=config)
    assert (
        result["average", "b"].value is None and "quiz" in result["average", "b"].details["reason"]
    )
    assert [verdict.passed for verdict in result.verdict_list] == [True, True, False]


def test_a_negative_correlation_is_averaged_too(suite):
    tasks = {"quiz": {"metrics": "mcc"}, "spam": {"metrics": "accuracy"}}
    result = score(config=suite({"a": 0.3}, tasks=tasks))
    average, mcc, accuracy = result.score_list
    assert mcc.value < 0 and average.value == pytest.approx((mcc.value + accuracy.value) / 2)
    assert average.ci_low < average.value < average.ci_high


@pytest.fixture
def judged(tmp_path):
    """Scores a suite of a perfect task, and one whose judge passes every row that it can rate."""
    table = pl.DataFrame({"id": range(40), **rows(40, mark=1)})
    table.with_columns(reference="prediction").write_csv(tmp_path / "in.csv")
    with ScriptedJudge() as server:

        def run(failures=(), concurrency=8, **settings):
            fails = lambda request: any(f"row {n} " in request.question for n in failures)  # noqa: E731
            server.script = failing(error(400), fails)
            judge = server.metric(scale="0-1", max_failed=0.5, concurrency=concurrency)
            tasks = {"judged": {"metrics": judge}, "copied": {"metrics": "exact_match"}}
            return score(tmp_path / "in.csv", tasks=tasks, cache=False, **settings)

        yield run


def test_a_gate_on_the_average_must_hold_with_a_judges_failed_rows_at_their_worst(judged):
    result = judged(failures=range(10), gate=["average>0.87", "average>0.88"])
    assert result["average"].value == pytest.approx(1)  # and 0.875 if those rows are all wrong
    assert [verdict.passed for verdict in result.verdict_list] == [True, False]


def test_an_option_that_changes_no_value_does_not_end_the_averages_series(judged, tmp_path):
    nightly = {"out": tmp_path / "out", "baseline": "last", "gate": "average:no-regression"}
    assert len(judged(**nightly).warnings) == 1  # that there is no baseline yet
    [verdict] = judged(concurrency=2, **nightly).verdict_list
    assert verdict.outcome == "passed"


def test_other_tasks_than_the_baselines_are_refused(suite):
    score(config=suite({"a": 0.8}, out="out"))
    fewer = suite({"a": 0.8}, out="out", baseline="last", tasks={"quiz": {"metrics": "accuracy"}})
    with pytest.raises(InputError, match="average cannot be compared") as refused:
        score(config=fewer)
    assert "To continue" not in str(refused.value)


def test_a_gate_of_the_file_goes_to_the_tasks_that_have_its_metric(suite):
    result = score(config=suite({"a": 0.8}, gate=["f1>0.99", "accuracy>0.1"]))
    assert result.gates["task", "gate", "passed"].rows() == [
        ("quiz", "accuracy>0.1", True),
        ("spam", "f1>0.99", False),
        ("spam", "accuracy>0.1", True),
    ]
    assert "Gate accuracy>0.1 passed for quiz, a" in repr(result)
    assert "Gate f1>0.99 failed for spam, a" in repr(result) and "✗" in repr(result)


def test_the_report_names_the_task_of_a_failed_gate(suite):
    result = score(config=suite({"a": 0.8}, gate="f1>0.99", out="out"))
    page = re.sub("<[^>]*>", "", Path(result.report).read_text())
    assert "spam · a f1&gt;0.99" in page


def test_the_interval_of_the_average_ends_at_one(tmp_path):
    labels = np.random.default_rng(0).integers(3, size=200)
    pl.DataFrame({"label": labels, "prediction": labels}).write_csv(tmp_path / "many.csv")
    few = {"label": [0, 0, 1, 1, 2, 2], "prediction": [0, 0, 1, 1, 2, 0]}
    pl.DataFrame(few).write_csv(tmp_path / "few.csv")
    result = score(tmp_path / "{name}.csv", "f1", tasks={"many": {}, "few": {}})
    assert result["average"].value < result["average"].ci_high == 1


def test_a_stored_suite_is_one_evaluation_with_a_baseline_a_report_and_a_table(suite, tmp_path):
    out = tmp_path / "out"
    nightly = {"out": "out", "baseline": "last", "gate": "average:no-regression", "table": "t.csv"}
    nightly["per-row"] = True
    first, second, third = (
        score(config=suite({"model": skill}, **nightly), date=f"2026-12-0{day}")
        for day, skill in enumerate([0.9, 0.6, 0.9], 1)
    )
    assert [result.passed for result in (first, second, third)] == [True, False, True]
    assert set(third.comparisons["baseline"]) == {first.run_id, *first.tasks.values()}
    assert load(out).to_dict() == third.to_dict()
    assert third.rows.equals(load(out).rows) and set(third.rows["task"]) == set(SIZES)
    assert status(out)["name"].to_list() == ["release"]
    assert history(out, "release")["metric"].to_list() == ["average"] * 3
    [fall] = compare(out, first.run_id, second.run_id).comparison_list
    assert fall.p_value == pytest.approx(second.comparison_list[0].p_value)
    table = pl.read_csv(tmp_path / "t.csv")
    assert table.columns[:4] == ["system", "average", "quiz", "spam"]
    assert "spam" in (out / f"runs/{third.run_id}/report.html").read_text()
    accept(out, "release", "2026-12-02")
    assert len(list(out.glob("accepted/*/*.json"))) == 3


def test_a_task_that_fails_leaves_the_others_stored_and_no_average(suite, tmp_path):
    config = suite({"a": 0.8}, out="out")
    (tmp_path / "quiz.csv").unlink()
    done = saiten("score", "--config", config, "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["passed"]) == (2, False) and "'quiz' failed" in done.stderr
    assert {line["task"] for line in result["scores"]} == {"spam"}
    assert history(tmp_path / "out", "release/spam")["metric"].to_list() == METRICS["spam"]
    assert status(tmp_path / "out")["name", "status"].rows() == [("release", "error")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"tasks": {"quiz": {"metrics": ["mae", "accuracy"]}}}, "fraction where higher"),
        ({"tasks": {"quiz": {"metrics": "mean:of=id,better=higher"}}}, "fraction where higher"),
        ({"tasks": {"quiz": {"metrics": "accuracy", "out": "x"}}}, "whole suite"),
        ({"tasks": {"quiz": {"metrcs": "accuracy"}}}, "'quiz'.*metrics"),
        ({"tasks": ["quiz"]}, "takes a name"),
        ({"tasks": {"quiz": {"metrics": "judge:model=m"}}}, "scale=0-1"),
        ({"slice": "label", "gate": {"gate": "average>0", "slice": "label"}}, "no slices"),
        ({"gate": "bleu>0.1"}, "no metric of any task"),
    ],
)
def test_a_mistake_names_its_task(suite, settings, message):
    with pytest.raises(InputError, match=message):
        score(config=suite({"a": 0.8}, **settings))


def test_a_dry_run_tells_of_each_task(suite, tmp_path):
    done = saiten("score", "--config", suite({"a": 0.8}, out="out"), "--dry-run")
    assert "release/quiz" in done.stdout and "would score 900 rows" in done.stdout
    assert not [path for path in (tmp_path / "out").rglob("*") if path.is_file()]


def test_stored_suites_are_compared_only_if_their_tasks_are(suite, tmp_path):
    config = suite({"a": 0.8}, out="out")
    first, weighted = score(config=config), score(config=config, weight="id")
    with pytest.raises(InputError, match="task 'quiz'"):
        compare(tmp_path / "out", first.run_id, weighted.run_id)
