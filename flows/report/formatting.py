"""How numbers and users' texts are written for readers."""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `--help` imports this module, and must load no library
    from saiten.tasks.result import Comparison, SystemRank


TEXT_LENGTH = 600

_HIDDEN = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufff9-\ufffb"
_IN_A_LINE = re.compile(rf"[\x00-\x1f{_HIDDEN}]")
_IN_LINES = re.compile(rf"[\x00-\x08\x0b-\x1f{_HIDDEN}]")


def printable(text: str, *, lines: bool = False) -> str:
    r"""Escapes control and direction characters, so that data can neither drive a terminal nor
    reorder a line. `lines` keeps line feeds and tabs.

    >>> print(printable("a\x1b[2J\u202eb"))
    a\x1b[2J\u202eb
    """
    return (_IN_LINES if lines else _IN_A_LINE).sub(lambda match: ascii(match[0])[1:-1], text)


def plain_number(value: float | None, sign: str = "") -> str:
    """Writes a number for tables of text, in ASCII so that it can be copied."""
    if value is None:
        return "undefined"
    return f"{value:{sign}.4f}" if value == 0 or 1e-4 <= abs(value) < 1e9 else f"{value:{sign}.3e}"


def number(value: float | None, sign: str = "") -> str:
    """Writes a number for the report, with a true minus sign.

    >>> number(0.31249), number(-12345.678), number(3e-7, "+")
    ('0.3125', '−12,345.7', '+3.000e−07')
    """
    if value is None:
        return "undefined"
    size = abs(value)
    style = ".4f" if size < 100 else ",.1f"
    return f"{value:{sign}{style if size == 0 or 1e-4 <= size < 1e6 else '.3e'}}".replace("-", "−")


def detail(value: object) -> str:
    """A count, a number or a name. Weights make counts fractional."""
    if isinstance(value, float) and not (value.is_integer() and 1 < value < 1e15):
        return number(value)
    is_count = isinstance(value, int | float) and not isinstance(value, bool)
    return f"{value:,.0f}" if is_count else clipped(str(value), 120)


def p_value(p: float | None) -> str:
    """
    >>> p_value(9.999e-05), p_value(0.0312)
    ('< 0.001', '0.031')
    """
    return "" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def p_clause(p: float) -> str:
    return f"p {p_value(p)}" if p < 0.001 else f"p = {p_value(p)}"


def rank_range(rank: "SystemRank") -> str:
    """The rank, with the range of those that the tests leave possible."""
    certain = rank.rank_low == rank.rank_high
    return str(rank.rank) if certain else f"{rank.rank} ({rank.rank_low}-{rank.rank_high})"


def wins_and_losses(comparison: "Comparison | None") -> str:
    """With the ties between them, or nothing if rows were not counted."""
    if comparison is None or comparison.wins is None:
        return ""
    return f"{comparison.wins:,} / {comparison.ties:,} / {comparison.losses:,}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def clipped(text: str, length: int = TEXT_LENGTH) -> str:
    """A long text loses its middle, as an answer often stands at the end."""
    head = 2 * length // 3
    return text if len(text) <= length else f"{text[:head]} … {text[head - length :]}"
