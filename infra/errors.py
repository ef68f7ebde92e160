"""The errors that Saiten reports as plain text, without a traceback."""

import re
import reprlib
from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

from saiten.infra.quoting import revealed

if TYPE_CHECKING:
    from pydantic import ValidationError


class SaitenError(Exception):
    """A failure whose message names the cause and the remedy."""

    @property
    def message(self) -> str:
        """With the marks of `quoting.py`. Use it to build another message, or to redact it."""
        return super().__str__()

    def __str__(self) -> str:
        return revealed(self.message)


class InputError(SaitenError, ValueError):
    """The data, the settings or the credentials are at fault, so trying again cannot help."""


class RunError(SaitenError, RuntimeError):
    """The run could not finish, through no fault of its input."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence offering the known name nearest to `typed`, or nothing."""
    names = {name.lower(): name for name in known}
    anagrams = [name for name in names if sorted(name) == sorted(typed.lower())]
    nearest = anagrams or get_close_matches(typed.lower(), names, n=1)
    return f" Did you mean {names[nearest[0]]!r}?" if nearest else ""


_WANTED = {
    "int": "a whole number",
    "float": "a number",
    "finite_number": "a finite number",
    "bool": "true or false",
    "string": "text",
    "literal": "{expected}",
    "greater_than_equal": "{ge:g} or more",
    "greater_than": "more than {gt:g}",
    "less_than_equal": "{le:g} or less",
    "less_than": "less than {lt:g}",
    "too_short": "at least one value",
    "string_too_short": "some text",
    **dict.fromkeys(["tuple", "list"], "a list"),
    **dict.fromkeys(["model", "dict"], "text, or a mapping of settings"),
}
"""What to give instead, by the type of pydantic's complaint."""


def explain(error: "ValidationError") -> str:
    """Pydantic's first complaint, as a sentence in our own words."""
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not first["loc"]:
        return f"{message}."
    if first["type"] == "missing":
        return f"{first['loc'][0]!r} is required."
    if wanted := _WANTED.get(re.sub("_(type|parsing|from_float|error)$", "", first["type"])):
        message = f"give {wanted.format(**first.get('ctx', {}))}"
    given = reprlib.repr(first["input"])
    return f"{first['loc'][0]!r} cannot be {given}: {message[0].lower()}{message[1:]}."
