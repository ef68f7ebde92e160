"""Users' values inside messages. Standard error shows them, and everything else leaves them out.

A message is an ordinary string in which each quoted value is marked with Unicode's annotation
characters. `repr` escapes those characters, so no value can end its own mark.
"""

import logging
import re
from reprlib import Repr
from typing import Self

_START, _SEPARATOR, _END = "\ufff9", "\ufffa", "\ufffb"
_MARKED = re.compile(f"{_START}(.*?){_SEPARATOR}(.*?){_END}", re.DOTALL)
_MARKS = re.compile(f"[{_START}{_SEPARATOR}{_END}]")
_brief = Repr()
_brief.maxstring = _brief.maxother = 60


def private(text: str, instead: str = "") -> str:
    """A part of a message that holds users' data, and what stands in its place elsewhere."""
    return f"{_START}{instead}{_SEPARATOR}{_MARKS.sub('', revealed(text))}{_END}"


def quote(value: object, instead: str = "a value") -> str:
    """One of the data's values, cut short.

    >>> message = f"Column 'age' holds {quote('forty')}, which is not a number."
    >>> revealed(message)
    "Column 'age' holds 'forty', which is not a number."
    >>> redacted(message)
    "Column 'age' holds a value, which is not a number."
    """
    return "null" if value is None else private(_brief.repr(value), instead)


def such_as(value: object) -> str:
    """A clause that gives an example, and that the sentence can do without."""
    return "" if value is None else private(f", such as {_brief.repr(value)}")


def revealed(message: str) -> str:
    """The message with its values, for standard error."""
    return _MARKED.sub(r"\2", message)


def redacted(message: str) -> str:
    """The message without them, for whatever is stored or sent."""
    return _MARKED.sub(r"\1", message)


values_log = logging.getLogger("saiten_values")
"""For lines that quote rows, which go to standard error and to no other logger's handlers, such
as Prefect's. It is no child of "saiten", because `dictConfig` makes those propagate again."""
values_log.propagate = False
values_log.addHandler(logging.lastResort or logging.StreamHandler())


class RedactedText(str):
    """A message without its values. Copied, pickled or written as JSON, it is a plain string."""

    marked: str
    """The message with the marks of `quoting.py`."""

    def __new__(cls, marked: str) -> Self:
        text = super().__new__(cls, redacted(marked))
        text.marked = marked
        return text

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def hide_values(message: str) -> str:
    """The message without its values, from which `with_marks` can get them back."""
    return message if redacted(message) == message else RedactedText(message)


def with_marks(message: str) -> str:
    """What `hide_values` was given."""
    return message.marked if isinstance(message, RedactedText) else message
