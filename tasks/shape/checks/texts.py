"""Text that the options of its metric do not suit."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.base.buffers import (
    Array,
    holds_between,
    is_list,
    is_text,
    list_buffers,
    text_buffers,
    text_bytes,
    to_numpy,
)
from saiten.metrics.base.jit import kernel
from saiten.metrics.base.metric import Metric
from saiten.tasks.shape.checks.base import Names, SuspectCount
from saiten.tasks.shape.loaded import LoadedPartition

_CJK = r"[\p{Han}\p{Hiragana}\p{Katakana}ー]"
_CJK_LEADS, _HANGUL_LEADS, _THAI_LEADS = b"\xe3\xe9", b"\xea\xed", b"\xe0\xe1"
_BY_CHARACTER = ("char", "char-and-space", "chrf-words")
_LONGEST_WORDS = 8
"""Characters between spaces, on average. Split Thai has about four, and unsplit over twenty."""


class TextCheck(SuspectCount):
    prediction: str
    reference: str
    metrics: Names = ()

    def columns(self) -> Iterable[str]:
        return self.prediction, self.reference

    def sides(self, partition: LoadedPartition) -> list[pa.Array]:
        """Each row's prediction, and its first reference."""
        return [_first_texts(partition.column(name)) for name in self.columns()]

    @property
    def where(self) -> str:
        return f"column {self.prediction!r} or {self.reference!r}"

    @property
    def names(self) -> str:
        return ", ".join(self.metrics)


class SpacedCharacters(TextCheck):
    above = 0.2

    def suspects(self, partition: LoadedPartition) -> pa.Array:
        sides = self.sides(partition)
        rows = _rows_around(*text_buffers(sides[1]), *_CJK_LEADS)
        return _either([side.take(rows) for side in sides], rf"{_CJK}[ \x{{3000}}]+{_CJK}")

    def message(self, count: int, example: str) -> str:
        return (
            f"Rows with spaces between Japanese or Chinese characters in {self.where}, such as "
            f"{example!r}: {count:,}. {self.names} counts each space as a character, where the "
            "field usually does not. Add the option ignore_spaces=true."
        )


class JoinedDigits(TextCheck):
    def suspects(self, partition: LoadedPartition) -> pa.Array:
        # A comma before three digits only groups thousands.
        return _either(self.sides(partition), r"\d[^\P{P},]\d|\d,\d\d?(\D|$)|(^|[\s(=])[-.]\d")

    def message(self, count: int, example: str) -> str:
        return (
            f"Rows with a sign or a mark between digits in {self.where}, such as {example!r}: "
            f"{count:,}. {self.names} deletes it, so that -5 equals 5 and 1.5 equals 15. Drop "
            "ignore_punctuation, or compare numbers with numeric_match."
        )


class UnsplitKorean(TextCheck):
    above = 0.5

    def suspects(self, partition: LoadedPartition) -> pa.Array:
        return _in_script(_first_texts(partition.column(self.reference)), _HANGUL_LEADS)

    def message(self, count: int, example: str) -> str:
        return (
            f"Rows of Korean in column {self.reference!r}, such as {example!r}: {count:,}. The "
            f"tokenizer of {self.names} does not find its morphemes. Use chrf or "
            "bleu:tokenize=char, or split the text with an analyser and use tokenize=none."
        )


class UnsplitThai(TextCheck):
    above = 0.5

    def suspects(self, partition: LoadedPartition) -> pa.Array:
        if not (texts := _in_script(_first_texts(partition.column(self.reference)), _THAI_LEADS)):
            return texts
        texts = texts.filter(_matches(texts, r"^.{0,12}[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"))
        words = to_numpy(pc.count_substring(texts, " ")) + 1
        return texts.filter(to_numpy(pc.utf8_length(texts)) > _LONGEST_WORDS * words)

    def message(self, count: int, example: str) -> str:
        return (
            f"Rows of Thai, Lao, Khmer or Burmese in column {self.reference!r}, such as "
            f"{example!r}: {count:,}. The tokenizer of {self.names} does not find their words. "
            "Use chrf, cer or bleu:tokenize=char, or put spaces between the words first."
        )


class UtteranceIds(TextCheck):
    """Transcripts in Kaldi's or sclite's format that were read as plain lines."""

    above = 0.9

    def suspects(self, partition: LoadedPartition) -> pa.Array:
        prediction, reference = self.sides(partition)
        if not holds_between(text_bytes(reference), *b"09"):
            return reference[:0]
        pattern = r"^(\d{4}|\d+[A-Za-z_-]|[A-Za-z][A-Za-z_.-]*\d)[\w.-]*"
        rows = to_numpy(_matches(reference, rf"{pattern}\s+\S"))
        rows[rows] = to_numpy(_matches(prediction.filter(rows), rf"{pattern}(\s|$)"))
        closed = to_numpy(pc.ends_with(reference, ")")) & ~rows
        rows[closed] = to_numpy(_matches(reference.filter(closed), r"\([\w.-]*\d[\w.-]*\)$"))
        return reference.filter(rows)

    def message(self, count: int, example: str) -> str:
        return (
            f"Rows that seem to hold an utterance id in column {self.reference!r}, such as "
            f"{example!r}: {count:,}. {self.names} counts the ids as speech. Pass --format kaldi "
            "if they come first, or --format trn if they come last, in brackets."
        )


def text_checks(metric: Metric, has_ids: bool) -> Iterable[type[TextCheck]]:
    """Options are looked up by name, so that a plugin with the same ones is checked too."""
    tokenizer = getattr(getattr(metric.statistic(), "tokenizer", None), "name", "char")
    transcripts = metric.name in ("wer", "cer")
    if transcripts and not has_ids:
        yield UtteranceIds
    if metric.name == "cer" and not getattr(metric, "ignore_spaces", False):
        yield SpacedCharacters
    if getattr(metric, "ignore_punctuation", False):
        yield JoinedDigits
    if tokenizer not in _BY_CHARACTER:
        yield UnsplitThai
        if tokenizer != "none":
            yield UnsplitKorean


def _first_texts(values: pa.Array) -> pa.LargeStringArray:
    while is_list(values.type):
        items, offsets = list_buffers(values)
        same = len(items) == len(values) and np.diff(offsets).all()
        values = items if same else items.take(pa.array(offsets[:-1], mask=np.diff(offsets) == 0))
    if not is_text(values.type):
        values = pa.nulls(len(values), pa.large_string())
    return values.fill_null("") if values.null_count else values


def _matches(texts: pa.Array, pattern: str) -> pa.BooleanArray:
    return pc.match_substring_regex(texts, pattern) if len(texts) else pa.array([], pa.bool_())


def _either(sides: list[pa.Array], pattern: str) -> pa.Array:
    """Of each row in which one of two sides matches, that side."""
    first, second = (_matches(side, pattern) for side in sides)
    return pa.concat_arrays([sides[0].filter(first), sides[1].filter(pc.and_not(second, first))])


def _in_script(texts: pa.LargeStringArray, leads: bytes) -> pa.LargeStringArray:
    rows = _rows_around(*text_buffers(texts), *leads)
    return texts.take(rows) if len(rows) else texts[:0]


@kernel
def _rows_around(data: Array, offsets: Array, low: int, high: int) -> Array:
    """The rows with a character near the middle whose first byte is between these two.

    In UTF-8 that tells scripts apart, at a cost that does not grow with the text's length.
    """
    rows, count = np.empty(len(offsets), np.int64), 0
    for row in range(len(offsets) - 1):
        start, end = offsets[row], offsets[row + 1]
        middle = (start + end) // 2
        if end - start > 2 and (data[middle] | data[middle - 1]) >= 0x80:
            rows[count] = row
            count += holds_between(data[max(start, middle - 3) : middle + 2], low, high)
    return rows[:count]
