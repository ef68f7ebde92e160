import numpy as np
import pytrec_eval
from hypothesis import strategies as st

from support.harness import Case, tables

IDS = st.sampled_from(["a", "b", "c", "7", "007", "文書", "d#1", "e", "f", "g"])
GRADED = st.dictionaries(IDS, st.integers(0, 3), max_size=6).map(
    lambda grades: [{"id": id, "grade": grade} for id, grade in grades.items()] or None
)
QUERIES = tables(prediction=st.lists(IDS, max_size=8, unique=True), relevant=GRADED)


def trec_eval(
    measure, level=1, depth=None, gain=lambda grade: grade, scale=lambda grades: 1, least=0
):
    def one(ranking, judged):
        grades = {pair["id"]: gain(pair["grade"]) for pair in judged}
        run = {id: -float(rank) for rank, id in enumerate(ranking[:depth])}
        if not run:
            return 0
        evaluator = pytrec_eval.RelevanceEvaluator({"q": grades}, {measure}, level)
        [score] = evaluator.evaluate({"q": run})["q"].values()
        return score * scale(grades)

    def mean(table):
        queries = zip(table["prediction"], table["relevant"], strict=True)
        scores = [
            one(ranking, judged)
            for ranking, judged in queries
            if any(pair["grade"] >= least for pair in judged or ())
        ]
        return np.mean(scores) if scores else None

    return mean


def to_kaggle_at_2(grades):
    return max(1, sum(grade > 0 for grade in grades.values()) / 2)


CASES = [
    Case(metric, QUERIES, reference, examples=10, settings={"as_is": "id-spelling"})
    for metric, reference in {
        "recall@3": trec_eval("recall.3"),
        "precision@5:min_grade=2": trec_eval("P.5", level=2),
        "recall@3:no_relevant=skip,min_grade=2": trec_eval("recall.3", level=2, least=2),
        "ndcg@3:no_relevant=skip": trec_eval("ndcg_cut.3", least=1),
        "hit@2": trec_eval("success.2"),
        "mrr@3": trec_eval("recip_rank", depth=3),
        "map@2": trec_eval("map_cut.2", scale=to_kaggle_at_2),
        "map@5:denominator=relevant,min_grade=2": trec_eval("map_cut.5", level=2),
        "ndcg@3": trec_eval("ndcg_cut.3"),
        "ndcg@5:gain=exponential": trec_eval("ndcg_cut.5", gain=lambda grade: 2**grade - 1),
    }.items()
]
