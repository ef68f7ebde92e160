"""The errors that Saiten reports as plain text, without a traceback."""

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


def explain(error: "ValidationError") -> str:
    """Pydantic's first complaint, as a sentence."""
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not first["loc"]:
        return f"{message}."
    if first["type"] == "missing":
        return f"{first['loc'][0]!r} is required."
    given = reprlib.repr(first["input"])
    return f"{first['loc'][0]!r} cannot be {given}: {message[0].lower()}{message[1:]}."
