"""What a comparison of whole texts can be told to ignore."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from saiten.infra.buffers import Array, text_bytes, to_numpy
from saiten.metrics.base.metric import Metric
from saiten.metrics.text.unicode import WHITE_SPACE, holds_between, lower, rewrite

_DASHES = "-‐‑‒–－"
_PLAIN_MARKS = str.maketrans(",，．／：" + _DASHES, ".../:" + "-" * len(_DASHES))
_MARK_OF_A_NUMBER = re.compile(
    rf"""(
        (?<=\d) (?![,，'’_]\d{{3}}(?!\d)) [^\w\s] (?=\d)      # between digits, but not of thousands
      | (?<![A-Za-z\d{re.escape(_DASHES)}]) [{_DASHES}] (?=[$€£¥]?\.?\d)  # a sign
      | (?<![\w.]) \. (?=\d)                                # the point of .5
    )""",
    re.VERBOSE,
)


class VerbatimMetric(Metric):
    """Compares text as it is written, unless an option says otherwise."""

    ignore_case: bool = Field(False, description="Compare in lower case.")
    ignore_punctuation: bool = Field(False, description="Delete Unicode's punctuation first.")


def literal_option(description: str) -> Any:
    """The option `literal`, with which a metric reads nothing into its text.

    Signatures show it only where it is false, so one that lacks it is of a literal reading.
    """
    return Field(False, description=description, exclude_if=lambda chosen: chosen)


def simplified(texts: pa.Array, ignore_case: bool, ignore_punctuation: bool) -> pa.Array:
    """Punctuation is deleted, not replaced by a space, so "it's" becomes "its"."""
    texts = lower(texts) if ignore_case else texts
    return pc.replace_substring_regex(texts, r"\p{P}+", "") if ignore_punctuation else texts


def respaced(texts: pa.Array, shortest_run: int) -> pa.Array:
    """No white space at the ends, and one plain space for each run of it."""
    run = f"[{WHITE_SPACE}]{{{shortest_run},}}"
    return pc.replace_substring_regex(pc.utf8_trim(texts, WHITE_SPACE), run, " ")


@dataclass(frozen=True)
class Cleaned:
    texts: pa.LargeStringArray
    kept_marks: Array
    """A mask of the texts that differ from what `simplified` gives."""


def cleaned(
    texts: pa.LargeStringArray, ignore_case: bool, ignore_punctuation: bool, literal: bool
) -> Cleaned:
    """As `simplified`. Unless `literal`, a number keeps its marks: -5 is not 5, nor 1.5 15.

    >>> texts = pa.array(["-1,000.50!", "3,14", "B-5"], pa.large_string())
    >>> cleaned(texts, ignore_case=False, ignore_punctuation=True, literal=False).texts.to_pylist()
    ['-1000.50', '3.14', 'B5']
    """
    bare = simplified(texts, ignore_case, ignore_punctuation)
    if literal or not ignore_punctuation or not _may_hold_digits(texts):
        return Cleaned(bare, np.zeros(len(texts), np.bool_))
    marked = to_numpy(pc.match_substring_regex(texts, r"\p{P}\p{Sc}?\p{Nd}"))
    originals = simplified(texts.filter(marked), ignore_case, ignore_punctuation=False)
    kept = rewrite(bare, marked, lambda _: _with_marks_of_numbers(originals))
    return Cleaned(kept, to_numpy(pc.not_equal(kept, bare).fill_null(False)))


def _may_hold_digits(texts: pa.LargeStringArray) -> bool:
    data = text_bytes(texts)
    return holds_between(data, *b"09") or holds_between(data, 0x80, 0xFF)


def _with_marks_of_numbers(texts: pa.LargeStringArray) -> pa.LargeStringArray:
    """Cuts each text at those marks, and deletes the punctuation of the pieces between them."""
    rows = [_MARK_OF_A_NUMBER.split(text) for text in texts.to_pylist()]
    pieces = pa.array([piece for row in rows for piece in row[::2]], pa.large_string())
    bare = iter(simplified(pieces, ignore_case=False, ignore_punctuation=True).to_pylist())
    for row in rows:
        row[::2] = [next(bare) for _ in row[::2]]
        row[1::2] = [mark.translate(_PLAIN_MARKS) for mark in row[1::2]]
    return pa.array(["".join(row) for row in rows], pa.large_string())
