from fractions import Fraction
from functools import partial

import numpy as np
from fairlearn import metrics as fair
from hypothesis import strategies as st
from seqeval import metrics as seqeval
from sklearn import metrics as sk
from sklearn.preprocessing import MultiLabelBinarizer

from support.harness import Case, tables

ANIMALS = ["cat", "dog", "NA", "007"]
TAGS = list("abcd")
SCALE = [1, 2, 3, 4, 5]
AS_DRAWN = {"as_is": ["labels", "class-order"]}
"""A few random rows may share no label, or leave the order of the classes in doubt."""


def both(labels):
    return tables(label=labels, prediction=labels)


def of(function, **options):
    return lambda table: function(table["label"], table["prediction"], **options)


def as_sets(function, **options):
    def reference(table):
        used = sorted(set().union(*table["label"], *table["prediction"]))
        if not used:
            return 1.0 if function is sk.accuracy_score else None
        truth, predicted = map(MultiLabelBinarizer(classes=TAGS).fit_transform, table.values())
        only = {"labels": [TAGS.index(tag) for tag in used]} if options else {}
        return function(truth, predicted, **only, **options)

    return reference


def by_entity(table):
    marked = any(tag != "O" for side in table.values() for row in side for tag in row)
    return seqeval.f1_score(*table.values(), zero_division=0) if marked else None


def mcc(truth, predicted):
    varied = len(set(truth)) > 1 and len(set(predicted)) > 1
    return sk.matthews_corrcoef(truth, predicted) if varied else None


def false_positive_rate(truth, predicted):
    return None if all(truth) else fair.false_positive_rate(truth, predicted, pos_label=1)


def qwk(onto_scale, scale=SCALE):
    kappa = partial(sk.cohen_kappa_score, labels=scale, weights="quadratic")
    return lambda table: kappa(table["label"], onto_scale(table["prediction"]))


def thresholded(table):
    predicted = [score >= 0.5 for score in table["score"]]
    return sk.f1_score(table["label"], predicted, zero_division=np.nan)


def by_row(function):
    def reference(table):
        truth, predicted = map(MultiLabelBinarizer(classes=TAGS).fit_transform, table.values())
        return function(truth, predicted, average="samples")

    return reference


def ece(outcomes, confidences, bins):
    places = [min(int(Fraction(str(chance)) * bins), bins - 1) for chance in confidences]
    gaps = np.bincount(places, np.subtract(confidences, outcomes))
    return np.abs(gaps).sum() / len(places)


def top_class(table):
    scores = np.array(table["probabilities"])
    return scores.argmax(axis=1) == table["label"], scores.max(axis=1).tolist()


def of_scores(function, **options):
    return lambda table: function(*table.values(), **options)


integers, words = both(st.integers(-1, 3)), both(st.sampled_from(ANIMALS))
sets = both(st.lists(st.sampled_from(TAGS), max_size=3))
sentences = both(st.lists(st.sampled_from(["O", "B-X", "I-X", "I-Y"]), min_size=3, max_size=3))
chance = st.integers(0, 10).map(lambda tenths: tenths / 10)
chances = st.lists(st.integers(1, 9), min_size=3, max_size=3).map(lambda n: [x / sum(n) for x in n])
essays = tables(label=st.sampled_from(SCALE), prediction=st.integers(0, 24).map(lambda n: n / 4))
two_classes = tables(label=st.integers(0, 1), score=chance)
three_classes = tables(label=st.integers(0, 2), probabilities=chances)

CASES = [
    Case("accuracy", words, of(sk.accuracy_score), AS_DRAWN),
    Case("accuracy:unit=row", sets, as_sets(sk.accuracy_score), AS_DRAWN),
    Case("precision:average=macro", integers, of(sk.precision_score, average="macro"), AS_DRAWN),
    Case("recall:average=weighted", words, of(sk.recall_score, average="weighted"), AS_DRAWN),
    Case("f1", words, of(sk.f1_score, average="macro"), AS_DRAWN),
    Case("f1", words, of(sk.f1_score, average="macro", labels=ANIMALS), {"labels": ANIMALS}),
    Case("f1:unit=row", sets, as_sets(sk.f1_score, average="macro"), AS_DRAWN),
    Case("f1:average=micro,unit=row", sets, as_sets(sk.f1_score, average="micro"), AS_DRAWN),
    Case(
        "precision:average=binary",
        both(st.booleans()),
        of(sk.precision_score, zero_division=np.nan),
    ),
    Case("f1:average=binary,threshold=0.5", two_classes, thresholded),
    Case("f1:unit=entity", sentences, by_entity, examples=10),
    Case("accuracy:unit=token", sentences, of(seqeval.accuracy_score), AS_DRAWN, examples=10),
    Case("f1:beta=2", words, of(sk.fbeta_score, beta=2, average="macro"), AS_DRAWN, examples=10),
    Case(
        "f1:average=samples,unit=row,beta=0.5",
        sets,
        by_row(partial(sk.fbeta_score, beta=0.5)),
        AS_DRAWN,
        examples=10,
    ),
    Case("balanced_accuracy", words, of(sk.balanced_accuracy_score), AS_DRAWN, examples=10),
    Case("fpr", both(st.integers(0, 1)), of(false_positive_rate), examples=10),
    Case("selection_rate", both(st.integers(0, 1)), of(fair.selection_rate), examples=10),
    Case(
        "selection_rate:threshold=0.3",
        two_classes,
        lambda table: fair.selection_rate(None, np.array(table["score"]) >= 0.3),
        examples=10,
    ),
    Case("mcc", integers, of(mcc), AS_DRAWN),
    Case("kappa", words, of(sk.cohen_kappa_score), AS_DRAWN),
    Case("qwk", both(st.sampled_from([-1, 2, 5])), qwk(list, list(range(-1, 6))), AS_DRAWN),
    Case(
        "qwk:round=true",
        essays,
        qwk(lambda scores: np.clip(np.rint(scores), 1, 5).astype(int)),
        {"labels": SCALE},
    ),
    Case(
        "qwk:cuts=1/2.5/2.5/4",
        essays,
        qwk(lambda scores: 1 + np.digitize(scores, [1, 2.5, 2.5, 4])),
        {"labels": SCALE},
    ),
    Case(
        "precision:average=samples,unit=row",
        sets,
        by_row(sk.precision_score),
        AS_DRAWN,
        examples=10,
    ),
    Case("recall:average=samples,unit=row", sets, by_row(sk.recall_score), AS_DRAWN, examples=10),
    Case("f1:average=samples,unit=row", sets, by_row(sk.f1_score), AS_DRAWN, examples=10),
    Case("log_loss", two_classes, of_scores(sk.log_loss, labels=[0, 1])),
    Case("log_loss", three_classes, of_scores(sk.log_loss, labels=[0, 1, 2]), AS_DRAWN),
    Case("brier", two_classes, of_scores(sk.brier_score_loss, pos_label=1), examples=10),
    Case(
        "brier",
        three_classes,
        of_scores(sk.brier_score_loss, labels=[0, 1, 2]),
        AS_DRAWN,
        examples=10,
    ),
    Case("ece", two_classes, of_scores(ece, bins=10), examples=10),
    Case(
        "ece:bins=4",
        three_classes,
        lambda table: ece(*top_class(table), bins=4),
        AS_DRAWN,
        examples=10,
    ),
    Case(
        "calibration",
        two_classes,
        of_scores(lambda truth, scores: sum(scores) / sum(truth) if any(truth) else None),
        examples=10,
    ),
    Case(
        "accuracy@2",
        three_classes,
        of_scores(sk.top_k_accuracy_score, k=2, labels=[0, 1, 2]),
        AS_DRAWN,
    ),
    Case(
        "accuracy@1",
        two_classes,
        of_scores(sk.top_k_accuracy_score, k=1, labels=[0, 1]),
        examples=10,
    ),
]
