"""The rules about labels and the scores of classes."""

from saiten.metrics.base.errors import InputError
from saiten.tasks.shape.rules.class_scores import ClassOrder, OwnConfidence
from saiten.tasks.shape.rules.label_counts import NotLabels
from saiten.tasks.shape.rules.label_spellings import LabelSpellings
from saiten.tasks.shape.rules.positive_class import BinaryAverage, PositiveClass
from saiten.tasks.shape.rules.rule import Rule, Tally
from saiten.tasks.shape.rules.token_labels import TokenLabels

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {
    2: [TokenLabels],
    3: [LabelSpellings],
    4: [PositiveClass, BinaryAverage],
}
WHILE_MEASURING: list[type[Rule]] = [NotLabels, ClassOrder, OwnConfidence]
TALLIES = [
    Tally(
        "two_flags",
        "Each row of column {1} holds two flags, which may be one for each class or the labels 0 "
        "and 1. Name the class of each flag with --labels, or pass --labels 0,1.",
        above=0.99,
        refusal=InputError,
    ),
    Tally(
        "unnormalised", "Rows whose probabilities do not add up to 1, scored as they are: {count}."
    ),
    Tally("empty_label", "Rows whose prediction is empty or null, scored as wrong: {count}."),
    Tally("null_list", "Rows whose {0} is null, scored as no labels: {count}."),
    Tally("trivial_k", "accuracy@{0} is always 1, as there are {1} classes. Lower K."),
]
