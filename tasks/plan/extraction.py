"""`--extract`: the answer within a longer output. Polars' regular expressions never backtrack."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError
from saiten.metrics.answers.reasoning import after_reasoning
from saiten.metrics.base.facts import Facts

# Unicode sets these three aside for a program's own use.
_OPEN, _CLOSE, _BETWEEN = "\ufdd0", "\ufdd1", "\ufdd2"
_TAG_OF_REASONING = re.compile(r"(?i)(think|thinking|thought)\\?[>\]]")


@dataclass(frozen=True)
class Extraction:
    name: str
    column: str
    pattern: str
    groups: tuple[int, ...]
    """The answer is the first of these that holds any text. Group 0 is the whole match."""
    whole_text: bool
    """Whether the pattern also sees a model's reasoning."""

    @staticmethod
    def parse(pattern: str, column: str, whole_text: bool = False) -> Extraction:
        """A pattern that names a tag such as </think> always sees the whole text."""
        try:
            groups = pl.Series([""]).str.extract_groups(pattern).dtype
            pl.Series([""]).str.contains(pattern)
        except pl.exceptions.PolarsError as error:
            reason = str(error).rpartition("error: ")[2].strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"--extract {pattern!r} cannot be read: {reason}. Patterns have the syntax of "
                "Rust's regex, which is Python's without look-around and back-references."
            ) from None
        count = len(groups.fields) if isinstance(groups, pl.Struct) else 0
        numbers = tuple(range(1, count + 1)) or (0,)
        whole_text = whole_text or bool(_TAG_OF_REASONING.search(pattern))
        return Extraction(f"{column} (extracted)", column, pattern, numbers, whole_text)

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,)

    def compute(
        self, columns: Mapping[str, pa.Array], rows: int, locate: Callable[[int], str]
    ) -> pa.Array:
        """Every match is marked where it stands, so that anchors see the whole text."""
        groups = _BETWEEN.join(f"${{{number}}}" for number in self.groups)
        marked = self._texts(columns).str.replace_all(self.pattern, f"{_OPEN}{groups}{_CLOSE}")
        last = marked.str.extract(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}[^{_OPEN}]*\\z")
        if len(self.groups) > 1:
            last = last.str.extract(f"([^{_BETWEEN}]+)")
        return last.fill_null("").to_arrow()

    def count(self, columns: Mapping[str, pa.Array]) -> Facts:
        """One partition's facts for `notes`."""
        texts, whole = self._texts(columns), pl.Series(columns[self.column]).cast(pl.String)
        misses, shortened = ~texts.str.contains(self.pattern), texts != whole
        return Facts({"misses": int(misses.sum()), "reasoning": int(shortened.sum())})

    @staticmethod
    def notes(facts: Facts) -> list[str]:
        notes = {
            "misses": "Predictions in which --extract finds no match, scored as empty",
            "reasoning": "Predictions whose reasoning, up to </think>, --extract left out",
        }
        return [f"{note}: {facts[fact]:,}." for fact, note in notes.items() if facts[fact]]

    def _texts(self, columns: Mapping[str, pa.Array]) -> pl.Series:
        texts = pl.Series(columns[self.column]).cast(pl.String).fill_null("")
        if not self.whole_text:
            texts = pl.Series(after_reasoning(plain(texts.to_arrow())).texts)
        return texts.str.replace_many([_OPEN, _CLOSE, _BETWEEN], [""])
