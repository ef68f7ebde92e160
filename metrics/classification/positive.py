"""Which of two classes is the positive one, where their names say so."""

import re
from collections.abc import Collection, Mapping
from itertools import combinations

from saiten.metrics.classification.names import DIGITS, WORDS, is_numeral
from saiten.metrics.classification.spellings import spelling_key

_POSITIVE_NAMES = {"yes", "pos", "positive", "spam", "1"}
"""As spelling keys, so that 1 stands for true as well."""
_POSITIVE_LETTERS = {("y", "n"), ("t", "f")}
_SENTIMENTS = {"neg", "negative", "neu", "neutral", "mixed"}
_USUAL_CLASSES = {"yes": {"no"}, "spam": {"ham"}, "pos": _SENTIMENTS, "positive": _SENTIMENTS}
"""By positive name, the labels that are classes of its task even if no reference has them."""
_NEGATION = re.compile(r"(?:not|non|no)[-_]?")
_NEGATING_WORD = re.compile(r"^(?:not|non|no)[-_]")
_COUNTERPARTS = {"no": "yes", "ham": "spam", "neg": "pos", "negative": "positive"}
_COUNTERPARTS |= {"n": "y", "y": "n", "f": "t", "t": "f"}
_CANDIDATES = 20


def positive_of(labels: Collection[str]) -> str | None:
    """The positive class, if these labels are the two of a binary task, or one of 0 and 1.

    >>> list(map(positive_of, [["0"], ["-1", "1"], ["no", "Yes"], ["nontoxic", "toxic"]]))
    ['1', '1', 'Yes', 'toxic']
    >>> [positive_of(labels) for labels in (["1", "2"], ["fraud", "legit"])]
    [None, None]
    """
    names = set(labels)
    if not names:
        return None
    if names <= {*DIGITS, *WORDS} or names <= {"-1", "1"}:
        return "1" if names.isdisjoint(WORDS) else "true"
    if len(names) > 2 or any(map(is_numeral, names)):
        return None
    first, last = min(names), max(names)
    pairs = {(first, last), (last, first)}
    positives = [label for label, other in pairs if _is_positive(label, other)]
    return positives[0] if len(positives) == 1 else None


def stray_labels(true: Collection[str], predicted: Collection[str]) -> set[str]:
    """The predicted labels that cannot be a further class, if the true ones are a binary task's.

    >>> stray_labels(["0", "1"], ["1", "2", "unsure"]), stray_labels(["neg", "pos"], ["neutral"])
    ({'unsure'}, set())
    """
    positive, others = positive_of(true), set(predicted) - set(true)
    if positive and is_numeral(positive):
        return {label for label in others if not is_numeral(label)}
    if not positive or len(true) != 2:
        return set()
    usual = _USUAL_CLASSES.get(spelling_key(positive), set())
    return {label for label in others if spelling_key(label) not in usual}


def positive_among(predicted: Mapping[str, int]) -> str | None:
    """The positive class, where only the predictions show the classes, with the rows of each.

    The labels are spelling keys, and may include stray text. If every row is negative, the
    positive class is one that no row has.

    >>> positive_among({"no": 9, "yes": 2, "unsure": 3}), positive_among({"ham": 9})
    ('yes', 'spam')
    >>> positive_among({"0": 9, "1": 2, "2": 3}), positive_among({"fraud": 1, "legit": 9})
    (None, None)
    """
    numerals = [label for label in predicted if is_numeral(label)]
    if 2 * sum(predicted[label] for label in numerals) > sum(predicted.values()):
        return positive_of(numerals)
    if len(predicted) == 1:
        [only] = predicted
        return positive_of([only, _COUNTERPARTS.get(only) or _NEGATING_WORD.sub("", only)])
    commonest = sorted(predicted, key=lambda label: (-predicted[label], label))[:_CANDIDATES]
    positives = set(filter(None, map(positive_of, combinations(commonest, 2))))
    return positives.pop() if len(positives) == 1 else None


def _is_positive(label: str, other: str) -> bool:
    key, other_key = spelling_key(label), spelling_key(other)
    negated = other_key.endswith(key) and _NEGATION.fullmatch(other_key.removesuffix(key))
    return bool(negated) or key in _POSITIVE_NAMES or (key, other_key) in _POSITIVE_LETTERS
