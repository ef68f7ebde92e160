"""Messages as a result holds them: without the rows' values, which only standard error shows."""

import logging
from typing import Self

from saiten.metrics.base.quoting import redacted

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
