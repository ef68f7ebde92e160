"""The errors that Saiten reports as plain text, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class SaitenError(Exception):
    """A failure whose message names the cause and the remedy."""


class InputError(SaitenError, ValueError):
    """The data or the settings are at fault, so trying again cannot help."""


class RunError(SaitenError, RuntimeError):
    """The run could not finish, through no fault of its input."""


def suggest(typed: str, known: Iterable[str]) -> str:
    """A sentence offering the known name nearest to `typed`, or nothing."""
    names = {name.lower(): name for name in known}
    anagrams = [name for name in names if sorted(name) == sorted(typed.lower())]
    nearest = anagrams or get_close_matches(typed.lower(), names, n=1)
    return f" Did you mean {names[nearest[0]]!r}?" if nearest else ""
