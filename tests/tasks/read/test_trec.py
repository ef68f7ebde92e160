import gzip
import random

import pytest

from support.data import real

RUN = """\
# a comment
q1 Q0 low 1 0.5 tag
q2 Q0 x 1 1 tag and more
q1\tQ0\ta#1\t2\t2e0\ttag

q1 Q0 b 3 2.0 tag
q1 Q0 last 4 -1 tag
"""
QRELS = "q3 0 y 1\nq1 0 b 0\n# a comment\nq1 0 a#1 2\r\nq1 0 b 0\n"

CUTOFFS = (5, 10, 100, 1000)
MEASURES = {
    **{f"P_{k}": f"precision@{k}:" for k in CUTOFFS},
    **{f"recall_{k}": f"recall@{k}:" for k in CUTOFFS},
    **{f"ndcg_cut_{k}": f"ndcg@{k}:" for k in CUTOFFS},
    **{f"map_cut_{k}": f"map@{k}:denominator=relevant," for k in CUTOFFS},
    **{f"success_{k}": f"hit@{k}:" for k in (1, 5, 10)},
    "map": "map@2000:denominator=relevant,",
    "recip_rank": "mrr@2000:",
}


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("seed", range(3))
def test_a_run_becomes_one_row_a_query_in_any_line_order(seed, read, write):
    def shuffled(name, text):
        lines = text.splitlines(keepends=True)
        random.Random(seed).shuffle(lines)
        return write(name, gzip.compress("".join(lines).encode()))

    found = read(shuffled("run.gz", RUN), "ndcg@5", truth=shuffled("qrels.gz", QRELS))
    assert found.rows("id", "prediction", "relevant") == [
        ("q1", ["b", "a#1", "low", "last"], [{"id": "a#1", "grade": 2}, {"id": "b", "grade": 0}]),
        ("q2", ["x"], None),
        ("q3", [], [{"id": "y", "grade": 1}]),
    ]


@pytest.mark.parametrize(("missing", "expected"), [(None, (0.25, 2, 1)), ("skip", (0.5, 1, 1))])
def test_a_query_without_results_scores_0_and_one_unjudged_is_skipped(
    missing, expected, run, write
):
    result = run(write("a.run", RUN), "mrr@5", truth=write("qrels", QRELS), missing=missing)
    assert [(score.value, score.rows, score.skipped) for score in result.score_list] == [expected]


def test_qrels_judge_a_table_of_rankings_and_a_table_judges_a_run(value, write):
    rankings = write("a.jsonl", '{"query": "q1", "prediction": ["b", "a#1"]}')
    assert value(rankings, "mrr@5", truth=write("qrels", QRELS), id="query") == 0.25
    table = write("t.jsonl", '{"id": "q1", "relevant": ["low"]}\n{"id": "q2", "relevant": ["x"]}')
    assert value(write("a.run", RUN), "hit@1", truth=table) == 0.5


def test_different_runs_are_systems_and_never_merged(run, refusal, write):
    runs = [write("a.run", RUN), write("b.run", "q3 Q0 y 1 1 other\n")]
    assert "--system-per-file" in refusal(runs, "mrr@5", truth=write("qrels", QRELS))
    scores = run(runs, "mrr@5", truth="qrels", system_per_file=True).score_list
    assert {score.system: score.value for score in scores} == {"a": 0.25, "b": 0.5}


@pytest.mark.parametrize(
    ("run_text", "qrels", "expected"),
    [
        (RUN + "q1 Q0 c 5 tag\n", QRELS, "a.run, line 8: 'q1 Q0 c 5 tag' is not of the form"),
        (RUN + "q1 Q0 c 5 nan tag\n", QRELS, "a.run, line 8"),
        (RUN, QRELS + "q1 0 c 1.5\n", "qrels, line 6"),
        (RUN, QRELS + "q1 0 b 1\n", "qrels, line 6: the document 'b' already has another grade"),
        (RUN, RUN, "qrels, line 2"),
        (RUN, "other 0 b 1\n", "no id in common"),
    ],
    ids=["short", "nan", "fraction", "contradiction", "a run as qrels", "unrelated"],
)
def test_a_malformed_line_is_named(run_text, qrels, expected, refusal, write):
    assert expected in refusal(write("a.run", run_text), "map@5", truth=write("qrels", qrels))


def test_a_run_needs_qrels(refusal, write):
    assert "--truth" in refusal(write("a.run", RUN), "map@5")


@pytest.mark.parametrize(
    ("output", "qrels", "results", "min_grade", "figures"),
    [
        ("out.test", "qrels.test", "results.test", 1, 6),
        ("out.test.aq", "qrels.test", "results.test", 1, 84),
        ("out.test.aql", "qrels.rel_level", "results.test", 2, 84),
        ("out.test.aqc", "qrels.test", "results.trunc", 1, 84),
        ("out.test.aqcM", "qrels.test", "results.trunc", 1, 60),
        ("out.comment.test", "qrels.comment.test", "results.comment.test", 1, 6),
    ],
)
def test_the_expected_outputs_of_trec_eval_are_reproduced(
    output, qrels, results, min_grade, figures, run
):
    folder = real("retrieval/trec_eval")
    metrics = {
        measure: metric[:-1] if "ndcg" in metric else f"{metric}min_grade={min_grade}"
        for measure, metric in MEASURES.items()
        if not (output.endswith("M") and "000:" in metric)  # -M100 cuts rankings at 100
    }
    scores = run(
        folder / results,
        list(metrics.values()),
        truth=folder / qrels,
        slice="id",
        partition_rows=50,
    ).score_list
    ours = {(score.metric, score.slice.get("id", "all")): score.value for score in scores}
    lines = (line.split() for line in (folder / output).read_text().splitlines())
    theirs = {(metrics[name], query): float(v) for name, query, v in lines if name in metrics}
    assert len(theirs) == figures
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=5.01e-5)


@pytest.mark.parametrize("name", ["test.tsv", "qrels"])
def test_beir_qrels_judge_a_run_of_ms_marco(name, value, write):
    write("run.tsv", "11\t700\t2\n12\t100\t1\n11\t400\t1\n")
    write(name, "query-id\tcorpus-id\tscore\n11\t700\t1\n12\t100\t2\n11\t400\t0\n")
    assert value("run.tsv", "mrr@10", truth=name) == 0.75


def test_scores_are_not_taken_for_the_ranks_of_ms_marco(refusal, write):
    write("run.tsv", "q1\ta\t17\nq1\tb\t12\n")
    assert "line 2: the third field is a rank" in refusal(
        "run.tsv", "mrr@5", truth=write("qrels", QRELS)
    )
