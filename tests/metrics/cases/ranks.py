from itertools import combinations_with_replacement

import numpy as np
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics as sk

from support.harness import Case, tables

SCALE = [0, 1, 2, 4]


def one_against_the_rest(function, needs_negatives):
    def reference(table):
        scores = np.array(table["score"]).reshape(len(table["label"]), -1)
        labels = [1] if scores.shape[1] == 1 else range(scores.shape[1])
        sets = [set(np.ravel(label)) for label in table["label"]]
        truths = [[label in present for present in sets] for label in labels]
        one_vs_rest = [(t, column) for t, column in zip(truths, scores.T, strict=True) if any(t)]
        if not one_vs_rest or (needs_negatives and any(all(truth) for truth, _ in one_vs_rest)):
            return None
        return np.mean([function(truth, column) for truth, column in one_vs_rest])

    return reference


def exhaustive_f1(truth, scores):
    truth = np.array(truth)
    claims = [scores >= threshold for threshold in scores]
    return max(2 * (truth & claimed).sum() / (truth.sum() + claimed.sum()) for claimed in claims)


def exhaustive_qwk(table):
    truth, scores = np.array(table["label"]), np.array(table["prediction"])
    if not np.ptp(truth):
        return None
    kappas = []
    for cuts in combinations_with_replacement([*np.unique(scores), np.inf], len(SCALE) - 1):
        rated = np.take(SCALE, np.digitize(scores, cuts))
        by_chance = np.square(truth[:, None] - rated).mean()
        kappas.append(1 - np.square(truth - rated).mean() / by_chance)
    return max(kappas)


def spearman(table):
    return stats.spearmanr(table["target"], table["prediction"])[0]


def kendall(variant):
    return lambda table: stats.kendalltau(*table.values(), variant=variant)[0]


def best_point(bounded, bound):
    def reference(table):
        truth, scores = table["label"], table["score"]
        if not any(truth) or (bounded == "fpr" and all(truth)):
            return None
        if bounded == "fpr":
            fpr, recall, _ = sk.roc_curve(truth, scores, drop_intermediate=False)
            return recall[fpr <= bound].max()
        precision, recall, _ = sk.precision_recall_curve(truth, scores)
        return (
            precision[recall >= bound].max()
            if bounded == "recall"
            else recall[precision >= bound].max()
        )

    return reference


def quantile(q):
    return lambda table: np.quantile(table["prediction"], q, method="inverted_cdf")


tied = st.integers(-4, 4).map(lambda quarters: quarters / 4)
three = st.lists(tied, min_size=3, max_size=3)
binary = tables(label=st.integers(0, 1), score=tied, max_rows=20)
exclusive = tables(label=st.sampled_from([0, 1, 2]), score=three)
no_flags = st.lists(st.integers(0, 2), max_size=2).filter(lambda row: len(row) < 2 or 2 in row)
tagged = tables(label=no_flags, score=three)
FROM_ZERO = {"as_is": "class-order"}

auc = one_against_the_rest(sk.roc_auc_score, needs_negatives=True)
average_precision = one_against_the_rest(sk.average_precision_score, needs_negatives=False)
best_f1 = one_against_the_rest(exhaustive_f1, needs_negatives=False)

CASES = [
    Case("auc", binary, auc),
    Case("auc", exclusive, auc, FROM_ZERO),
    Case("average_precision", binary, average_precision),
    Case("average_precision", tagged, average_precision, FROM_ZERO),
    Case("precision:at_recall=0.6", binary, best_point("recall", 0.6)),
    Case("recall:at_precision=0.6", binary, best_point("precision", 0.6)),
    Case("recall:at_fpr=0.25", binary, best_point("fpr", 0.25)),
    Case("quantile:q=0.7", tables(prediction=st.floats(-9, 9), max_rows=20), quantile(0.7)),
    Case("spearman", tables(target=tied, prediction=tied, max_rows=20), spearman),
    Case("kendall", tables(target=tied, prediction=tied, max_rows=20), kendall("b")),
    Case("kendall:variant=c", tables(target=tied, prediction=tied), kendall("c"), examples=10),
    Case("best_f1", binary, best_f1),
    Case("best_f1", tagged, best_f1, FROM_ZERO),
    Case(
        "best_qwk",
        tables(label=st.sampled_from(SCALE), prediction=tied),
        exhaustive_qwk,
        {"labels": SCALE},
    ),
]
