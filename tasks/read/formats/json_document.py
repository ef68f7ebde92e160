"""JSON that is not one row a line: arrays of rows, data frames, and answers by id."""

import re
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace
from json import JSONDecodeError
from typing import Any, Self

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.tasks.read.formats import limits, streams
from saiten.tasks.read.formats.jsonl import Chunk, JsonRecords, not_json
from saiten.tasks.read.formats.paths import DECODER
from saiten.tasks.read.formats.streams import Stream, TextSource
from saiten.tasks.table import normalize_name

_BATCH_ROWS = 50_000
_BULK_BYTES = 1 << 15
"""How much of an array one call of the parser takes."""
_NOT_SPACE = re.compile(r"[^ \t\r\n]")
_NUMBER_TAIL = re.compile(r"[-+.\deE]*\Z")


class Cursor:
    """Steps over the outer brackets of a document of any size, and has `json` parse the rest."""

    def __init__(self, stream: Stream) -> None:
        self._stream, self._blocks = stream, stream.blocks(streams.BLOCK_BYTES // 8)
        self._text, self._at, self._line = "", 0, 1
        self.parsed = 0
        """How many characters the values so far have taken."""

    def peek(self) -> str:
        """The next character that is not space, or nothing at the end."""
        while not (character := _NOT_SPACE.search(self._text, self._at)):
            self._at = len(self._text)
            if not self._extend():
                return ""
        self._at = character.start()
        return character[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = DECODER.raw_decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                offset = getattr(error, "pos", self._at)
                cut_short = "Unterminated" in str(error) or offset + 16 > len(self._text)
                fault = copy(error)  # without the tracebacks, which would keep the file open
            else:
                if _NUMBER_TAIL.match(self._text, end) and self._extend():
                    continue
                self.parsed, self._at = self.parsed + end - self._at, end
                return value
            if not (cut_short and self._extend()):
                raise not_json(self._locate(offset), fault, self._text[offset:])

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

    def arrays(self) -> Iterator[tuple[str, Iterator[Any]]]:
        """The arrays of the object that comes next, by key."""
        return ((key, value) for key, value in self.fields() if isinstance(value, Iterator))

    def fields(self) -> Iterator[tuple[str, Any]]:
        """The next object's fields. An array comes as an iterator, whose unread rest is skipped."""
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

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            error = JSONDecodeError(f"Expecting {character!r}", "", 0)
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

    def _locate(self, offset: int) -> str:
        return self._stream.locate(self._line + self._text.count("\n", 0, offset))


@dataclass(frozen=True)
class JsonDocument(JsonRecords, TextSource):
    key_of_rows: str | None
    """The key under which an outer object keeps the array of rows."""
    keyed: bool = False
    """Whether an outer object has a key for each row, whatever it looks like."""
    answer: str | None = None
    """Set if the outer keys are ids to join by: the column for bare values, or "" for rows."""

    unit = "record"

    @staticmethod
    def open(stream: Stream, expected: Collection[str], answer: str | None) -> "JsonDocument":
        key = _key_of_rows(stream, expected)
        source = JsonDocument(stream.file, pa.schema([]), stream, key, answer=answer and "")
        if key or any(_has_expected(row, expected) for row in source.head()):
            return source
        keyed = replace(source, keyed=True)
        if _has_expected(next(keyed.chunks(0), [(0, None)])[0][1], expected):
            return keyed
        return replace(keyed, answer=answer) if answer else source

    def pieces(self) -> Sequence[Self]:
        return [self]

    def chunks(self, size: int) -> Iterator[Chunk]:
        cursor, chunk, start = Cursor(self.stream), [], 0
        for row in enumerate(self._values(cursor), 1):
            chunk.append(row)
            if cursor.parsed - start > size or len(chunk) == _BATCH_ROWS:
                yield chunk
                chunk, start = [], cursor.parsed
        yield from filter(None, [chunk])

    def _values(self, cursor: Cursor) -> Iterator[Any]:
        while character := cursor.peek():
            if character == "[":
                yield from cursor.elements()
            elif self.key_of_rows is not None:
                yield from self._rows_within(cursor)
            else:
                first, value = not cursor.parsed, cursor.value()
                cursor.parsed = 1  # a frame is in memory already, so only its rows count
                alone = first and not cursor.peek() and isinstance(value, dict)
                yield from self._rows_of_frame(value) if alone else [value]

    def _rows_within(self, cursor: Cursor) -> Iterator[Any]:
        """The rows under `key_of_rows`. A second array of such rows, as of a split, is refused."""
        fields = None
        for key, rows in cursor.arrays():
            if key == self.key_of_rows:
                for row in rows:
                    fields = fields or (isinstance(row, dict) and row.keys())
                    yield row
            elif isinstance(row := next(rows, None), dict) and row.keys() == fields:
                keys = private(f"both {self.key_of_rows!r} and {key!r}", "two keys")  # or ids
                raise InputError(
                    f"{self} has rows under {keys}. Save those to score as a file of their own."
                )

    def _rows_of_frame(self, frame: dict[str, Any]) -> list[Any]:
        """A lone object as a data frame's `to_json` or `to_dict` writes it, or else as one row."""
        columns = list(frame.values())
        if self.answer:
            return [{"id": key, self.answer: value} for key, value in frame.items()]
        if isinstance(names := frame.get("columns"), list) and isinstance(frame.get("data"), list):
            named = (
                dict(zip(map(str, names), row, strict=False)) if isinstance(row, list) else row
                for row in frame["data"]
            )
            return list(named)
        if all(isinstance(c, list) and len(c) == len(columns[0]) for c in columns):
            return [dict(zip(frame, row, strict=True)) for row in zip(*columns, strict=True)]
        if not all(isinstance(column, dict) for column in columns):
            return [frame]
        alike = all(column.keys() == columns[0].keys() for column in columns)
        if self.keyed or (alike and all(map(str.isdigit, frame))):
            return columns if self.answer is None else [{"id": k} | row for k, row in frame.items()]
        return [{name: frame[name][n] for name in frame} for n in columns[0]] if alike else [frame]


def _has_expected(row: Any, expected: Collection[str]) -> bool:
    return isinstance(row, dict) and any(normalize_name(name) in expected for name in row)


def _key_of_rows(stream: Stream, expected: Collection[str]) -> str | None:
    """The key of the first array of rows, or None if the outer object is itself the table."""
    cursor, fallback = Cursor(stream), None
    for key, rows in cursor.arrays() if cursor.peek() == "{" else ():
        if normalize_name(key) in expected:
            return None
        if isinstance(row := next(rows, None), dict) and key not in ("licenses", "categories"):
            if key == "annotations" or "sentences" in row or "paragraphs" in row:
                return key
            if key != "images" and _has_expected(row, expected):
                return key
            fallback = fallback or (key if key != "images" else None)
    return None if cursor.peek() else fallback
