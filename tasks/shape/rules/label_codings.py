"""Finds two codings of the same classes that share a label, such as 0/1 and -1/1."""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import product

from saiten.metrics.classification.names import among, is_integer, is_numeral
from saiten.metrics.classification.prose import NameStyle
from saiten.metrics.classification.spellings import marks_no_value, spelling_key

_FILLED = 10
"""A label in fewer rows may be missing from the other side by chance."""
_AS_OFTEN = 3
"""A weak model predicts a class up to about this many times more or less often than it occurs."""
_ABSTENTIONS = {"abstain", "unsure", "uncertain", "unknown", "refused", "invalid", "error"}


def unmatched(labels: Collection[str], others: Collection[str]) -> set[str]:
    """The labels that the other side lacks."""
    return {label for label in labels if among(label, others) not in others}


def find_recoding(
    true: Collection[str], predicted: Mapping[str, int], pairs: Mapping[tuple[str, str], int]
) -> tuple[str, str] | None:
    """A class that is never predicted, and a label that is never true and seems to make up for it.

    `pairs` counts the rows by truth and prediction. It need only hold those of unmatched labels.
    """
    actual, claimed = Counter[str](), Counter[str]()
    for (truth, prediction), rows in pairs.items():
        actual[truth] += rows
        claimed[prediction] += rows
    lost = sorted(label for label in unmatched(true, predicted) if actual[label] >= _FILLED)
    if not lost:
        return None
    style = NameStyle.of(true)
    foreign = sorted(
        label
        for label in unmatched(predicted, true)
        if claimed[label] >= _FILLED and not _abstains(label, style)
    )
    two_numbers = len(true) == len(predicted) == 2 and all(map(is_numeral, [*true, *predicted]))
    for old, new in product(lost, foreign):
        fewer, more = sorted((actual[old], claimed[new]))
        if more <= _AS_OFTEN * fewer and (two_numbers or 2 * pairs.get((old, new), 0) > fewer):
            return old, new
    if not all(map(is_integer, true)):
        return None
    # Counting from another number loses one end of the scale, and adds a label past the other.
    low, high = min(map(int, true)), max(map(int, true))
    for last, first, step in ((high, low, -1), (low, high, 1)):
        old, new = str(last), str(first + step)
        if old in lost and new in foreign:
            is_common = _AS_OFTEN * len(true) * claimed[new] >= sum(predicted.values())
            last_moved = 2 * pairs.get((old, str(last + step)), 0) > actual[old]
            first_moved = 2 * pairs.get((str(first), new), 0) > claimed[new]
            if is_common and last_moved and first_moved:
                return old, new
    return None


def _abstains(label: str, style: NameStyle) -> bool:
    return spelling_key(label) in _ABSTENTIONS or marks_no_value(label) or style.is_prose(label)
