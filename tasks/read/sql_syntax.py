"""Splits a SQL expression into tokens, and refuses one that could read more than its own row."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

import polars as pl

from saiten.infra.errors import InputError

MAX_LENGTH = 100_000
MAX_NESTING = 50
_TOKEN = re.compile(
    r"""'(?:[^']|'')*' | "(?:[^"]|"")*" | `[^`]*`  # text, and quoted names
    | [^\W\d]\w*(?:\.(?:-?\w+|\*))*                 # a word, or a path such as turns.-1
    | (?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?          # a number
    | --[^\n]* | /\*.*?\*/                          # comments
    | [-+*/%<>=!~|&^@\#:?]+? (?=--|/\*|[-+]|[^-+*/%<>=!~|&^@\#:?]|$) | \S""",
    re.VERBOSE | re.DOTALL,
)
_REFUSED_WORDS = {
    **dict.fromkeys(["SELECT", ";"], "starts a query of its own"),
    "OVER": "is a window over other rows",
    **dict.fromkeys(["CURRENT_DATE", "CURRENT_TIME", "CURRENT_TIMESTAMP"], "reads the clock"),
    **dict.fromkeys(["LOCALTIME", "LOCALTIMESTAMP"], "reads the clock"),
}
_REFUSED_CALLS = {
    "NOW|TODAY": "reads the clock",
    "READ_\\w+": "reads a file",
    "UNNEST|EXPLODE|COLUMNS": "gives several values",
    "ANY|ALL|SOME": "may compare with other rows (for a list, use ARRAY_CONTAINS)",
}


def tokens_of(sql: str, flag: str) -> list[str]:
    """Without comments. Paths are quoted, as Polars knows them only as whole names.

    >>> tokens_of("turns.-1 <> 'a''b' -- why", "--where")
    ['"turns.-1"', '<>', "'a''b'"]
    """
    if len(sql) > MAX_LENGTH:
        raise InputError(f"{flag} is longer than the limit of {MAX_LENGTH:,} characters.")
    tokens = [token for token in _TOKEN.findall(sql) if not token.startswith(("--", "/*"))]
    tokens = [f'"{token}"' if is_word(token) and "." in token else token for token in tokens]
    if problem := next(_problems(tokens), None):
        raise InputError(f"In {flag} {sql!r}, {problem}")
    return tokens


def is_word(token: str) -> bool:
    return token[0] == "_" or token[0].isalpha()


def names_in(tokens: Sequence[str]) -> Iterator[str]:
    """All that may be columns: quoted names, and words that call no function."""
    for token, following in zip(tokens, [*tokens[1:], ""], strict=True):
        if token[0] in '"`':
            yield token[1:-1].replace('""', '"')
        elif is_word(token) and following != "(":
            yield token


def split_at(tokens: Sequence[str], separator: str) -> list[list[str]]:
    """At each separator outside brackets and CASE. The AND of a BETWEEN is none."""
    parts: list[list[str]] = [[]]
    depth, between = 0, False
    for token in tokens:
        word = token.upper()
        depth += (word in ("(", "[", "CASE")) - (word in (")", "]", "END"))
        if depth == 0 and word == separator and not (between and word == "AND"):
            parts.append([])
            continue
        if depth == 0 and word in ("BETWEEN", "AND"):
            between = word == "BETWEEN"
        parts[-1].append(token)
    return parts


def _problems(tokens: Sequence[str]) -> Iterator[str]:
    own_row = "An expression can read only the columns of one row."
    opened: list[int] = []
    for token in tokens:
        if why := _REFUSED_WORDS.get(token.upper()):
            yield f"{token} {why}. {own_row}"
        if token in ("'", '"', "`"):
            yield f"a {token} is never closed."
    for place, token in enumerate(tokens):
        if token == "(":
            opened.append(place)
            if len(opened) > MAX_NESTING:
                yield f"brackets are nested deeper than the limit of {MAX_NESTING}."
        elif token == ")" and not opened:
            yield "a ) closes nothing."
        elif token == ")" and (start := opened.pop()):
            function, arguments = tokens[start - 1].strip('"`'), tokens[start + 1 : place]
            if why := _why_refused(function, arguments):
                yield f"{function}({' '.join(arguments)}) {why}. {own_row}"
    if opened or not tokens:
        yield "a ( is never closed." if opened else "there is no expression."


def _why_refused(function: str, arguments: Sequence[str]) -> str | None:
    for pattern, why in _REFUSED_CALLS.items():
        if re.fullmatch(pattern, function.upper()):
            return why
    if function.upper() == "DATE":  # `Corrected` makes it a cast
        return None
    # Polars can tell without a schema only if each argument is a literal or a plain column.
    parts = filter(None, split_at(arguments, ","))
    plain = [part[0] if len(part) == 1 and part[0][0] in "'.0123456789" else "x" for part in parts]
    for given in (plain, ["x", *plain[1:]]):
        with suppress(pl.exceptions.PolarsError):
            if not pl.sql_expr(f"{function}({', '.join(given)})").meta.is_row_separable():
                return "does not depend on one row alone"
    return None
