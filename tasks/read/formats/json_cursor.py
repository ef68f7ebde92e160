"""Steps over the outer brackets of a JSON document of any size, and has `json` parse the rest."""

import re
from collections.abc import Iterator
from copy import copy
from json import JSONDecodeError
from typing import Any

from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.records import DECODER, not_json
from saiten.tasks.read.formats.streams import Stream

_BLOCK_BYTES = limits.MIB
_BULK_BYTES = 1 << 15
_MARK = re.compile(r"[^ \t\r\n]")
_NUMBER_TAIL = re.compile(r"[-+.\deE]*\Z")


class Cursor:
    def __init__(self, stream: Stream) -> None:
        self._stream, self._blocks = stream, stream.blocks(_BLOCK_BYTES)
        self._text, self._at, self._line = "", 0, 1
        self.parsed = 0
        """How many characters the values so far have taken."""

    def peek(self) -> str:
        """The next character that is not space, or nothing at the end."""
        while not (mark := _MARK.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._extend():
                return ""
        self._at = mark.start()
        return mark[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                place = getattr(error, "pos", self._at)
                cut_short = "Unterminated" in str(error) or place + 16 > len(self._text)
                fault = copy(error)  # without the tracebacks, which would keep the file open
            else:
                if _NUMBER_TAIL.match(self._text, end) and self._extend():
                    continue
                self.parsed, self._at = self.parsed + end - self._at, end
                return value
            if not (cut_short and self._extend()):
                raise not_json(self._locate(place), fault, self._text[place:])

    def elements(self) -> Iterator[Any]:
        """The values of the array that comes next. Rows that begin alike are parsed in bulk."""
        in_bulk = True
        for _ in self._between("[", "]"):
            text, at, rows = self._text, self._at, []
            key = text[at : text.find(":", at, at + 64) + 1]
            end = text.rfind(key, at, at + _BULK_BYTES) if in_bulk and key[:1] == "{" else at
            if (end := text.rfind(",", at, end)) > at:
                try:  # This parses only if `end` lies between two rows.
                    rows = DECODER.decode(f"[{text[at:end]}]")
                    self.parsed, self._at = self.parsed + end - at, end
                except (ValueError, RecursionError):
                    in_bulk = False
            yield from rows or [self.value()]

    def members(self) -> Iterator[tuple[str, Iterator[Any]]]:
        """The arrays of the object that comes next, by key."""
        return ((key, value) for key, value in self.fields() if isinstance(value, Iterator))

    def fields(self) -> Iterator[tuple[str, Any]]:
        """Of the object that comes next. An array is an iterator, whose unread rest is skipped."""
        for _ in self._between("{", "}"):
            key = str(self.value())
            self._expect(":")
            if self.peek() != "[":
                yield key, self.value()
                continue
            yield key, (elements := self.elements())
            for _ in elements:
                pass

    def _between(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        while self.peek() != closing:
            yield
            if self.peek() != closing:
                self._expect(",")
        self._at += 1

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            error = JSONDecodeError(f"Expecting {mark!r}", "", 0)
            raise not_json(self._locate(self._at), error, self._text[self._at :])
        self._at += 1

    def _extend(self) -> bool:
        """Doubles the unread text, so that a long value is parsed only a few times."""
        unread, added = self._text[self._at :], ""
        if len(unread) > limits.ROW_BYTES:
            raise limits.row_too_long(self._locate(self._at))
        while len(added) <= len(unread) and (block := next(self._blocks, None)):
            added += block.decode()
        if added:
            self._line += self._text.count("\n", 0, self._at)
            self._text, self._at = unread + added, 0
        return bool(added)

    def _locate(self, place: int) -> str:
        return self._stream.locate(self._line + self._text.count("\n", 0, place))
