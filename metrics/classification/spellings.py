"""Other spellings of a label: in another case, with spaces or zeros, or as `LABEL_3`."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

from saiten.metrics.classification.names import DIGITS, among

_NO_VALUE = {"na", "n/a", "#n/a", "<na>", "\\n", "nan", "null", "none", "nil", ".", "?"}
"""How R, Excel, pandas, SQL dumps, Stata and Weka write a missing value."""
_NUMBERED = re.compile(r"label_([0-9]{1,9})")
"""What transformers calls the classes of a model that has no names for them."""
_DECIMAL = re.compile(r"([-+]?)(?=\.?[0-9])0*([0-9]*)(?:\.([0-9]*?)0*)?")
_SPACE_BETWEEN_DIGITS = re.compile(r"(?<=[0-9])\s+(?=[0-9])")


def spelling_key(label: str) -> str:
    """What all the spellings of a label have in common.

    >>> [spelling_key(label) for label in ("New York ", "007", "3.50", "LABEL_3", "True", "1 2")]
    ['newyork', '7', '3.5', '3', '1', '1|2']
    """
    key = _folded(label)
    if numbered := _NUMBERED.fullmatch(key):
        return str(int(numbered[1]))
    if decimal := _DECIMAL.fullmatch(key):
        sign, integer, fraction = decimal.groups("")
        number = f"{integer or 0}.{fraction}".removesuffix(".")
        return f"-{number}" if sign == "-" and number != "0" else number
    return among(key, DIGITS)


def by_spelling_key(labels: Iterable[str]) -> dict[str, list[str]]:
    """The spellings of each label, in order."""
    groups = defaultdict(list)
    for label in sorted(labels):
        groups[spelling_key(label)].append(label)
    return dict(groups)


def class_number(label: str) -> int | None:
    """The 3 of `LABEL_3`."""
    numbered = _NUMBERED.fullmatch(label.strip().lower())
    return int(numbered[1]) if numbered else None


def marks_no_value(label: str) -> bool:
    return label.strip().lower() in _NO_VALUE


def _folded(label: str) -> str:
    folded = unicodedata.normalize("NFKC", label).casefold()
    folded = "".join(_SPACE_BETWEEN_DIGITS.sub("|", folded).split())
    return folded if folded.isprintable() else "".join(filter(str.isprintable, folded))
