"""Users' text, made safe to show."""

import re

_HIDDEN = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufff9-\ufffb"
_IN_A_LINE = re.compile(rf"[\x00-\x1f{_HIDDEN}]")
_IN_LINES = re.compile(rf"[\x00-\x08\x0b-\x1f{_HIDDEN}]")


def printable(text: str, *, lines: bool = False) -> str:
    r"""With control and direction characters spelled out, so that data can neither drive a
    terminal nor reorder a line. `lines` keeps line feeds and tabs.

    >>> print(printable("a\x1b[2J\u202eb"))
    a\x1b[2J\u202eb
    """
    return (_IN_LINES if lines else _IN_A_LINE).sub(lambda match: ascii(match[0])[1:-1], text)
