"""A label is known by one spelling, whatever type its column has."""

import math
import re
from collections.abc import Collection, Iterable
from decimal import Decimal

from saiten.infra.quoting import private

DIGITS = ("0", "1")
WORDS = ("false", "true")
MISSING = ""
PROSE = "<free text>"
"""Stands in for a predicted text that is no name of a class, so that no result quotes it."""

_SHOWN_LENGTH = 60
_TWIN = dict(zip(DIGITS + WORDS, WORDS + DIGITS, strict=True))
_INTEGER = re.compile(r"0|-?[1-9][0-9]*")
_FLOAT = re.compile(r"-?(0|[1-9][0-9]*)\.[0-9]+(e[+-][0-9]{2})?")


def canonical(value: object) -> str:
    """Whole numbers lose their decimals and booleans their capitals. Other text stays as it is.

    >>> [canonical(value) for value in (1, 1.0, "1.0", True, "TRUE", "007", "NA", None)]
    ['1', '1', '1', 'true', 'true', '007', 'NA', '']
    """
    if value is None or (isinstance(value, float) and not math.isfinite(value)):
        return MISSING
    if isinstance(value, Decimal):
        whole, _, decimals = format(value, "f").partition(".")
        value = f"{whole}.{decimals.rstrip('0') or 0}"
    text = str(value)
    if text in ("False", "True", "FALSE", "TRUE"):
        return text.lower()
    if _FLOAT.fullmatch(text):
        whole, _, decimals = text.partition(".")
        if not decimals.strip("0"):
            return "0" if whole == "-0" else whole
        if "e" in decimals and float(text).is_integer():
            return str(int(float(text)))
    return text


def among(label: str, known: Collection[str]) -> str:
    """`label`, or its twin if only that is known: true is 1, and false is 0."""
    return _TWIN[label] if label not in known and _TWIN.get(label) in known else label


def is_integer(label: str) -> bool:
    return _INTEGER.fullmatch(label) is not None


def is_fraction(label: str) -> bool:
    return _FLOAT.fullmatch(label) is not None or re.fullmatch(r"-?\de-\d+", label) is not None


def is_numeral(label: str) -> bool:
    return is_integer(label) or is_fraction(label) or label in WORDS


def in_order(labels: Iterable[str]) -> list[str]:
    """By value if all are numbers, and else by code point."""
    ordered = sorted(labels)
    if all(is_integer(label) or is_fraction(label) for label in ordered):
        ordered.sort(key=float)
    return ordered


def listing(labels: Collection[str], most: int = 6) -> str:
    """Some labels that the user has named, for a message."""
    shown = (repr(label[:_SHOWN_LENGTH]) for label in list(labels)[:most])
    return ", ".join(shown) + (", ..." if len(labels) > most else "")


def in_brackets(labels: Collection[str]) -> str:
    """Some labels of the data, as an aside that only standard error shows."""
    return private(f" ({listing(labels)})") if labels else ""
