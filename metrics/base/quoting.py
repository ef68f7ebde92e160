"""Users' values inside messages. Standard error shows them, and everything else leaves them out.

A message is an ordinary string in which each quoted value is marked with Unicode's annotation
characters. `repr` escapes those characters, so no value can end its own mark.
"""

import re
from reprlib import Repr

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
