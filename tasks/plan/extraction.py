"""`--extract`: the answer within a longer output. Polars' regular expressions never backtrack."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace

import polars as pl
import pyarrow as pa

from saiten.infra.buffers import plain
from saiten.infra.errors import InputError
from saiten.metrics.answers.reasoning import after_reasoning
from saiten.metrics.base.facts import Fact, Facts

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
    def parse(pattern: str, column: str, as_is: Collection[str] = ()) -> Extraction:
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
        numbers = numbers[:1] if "groups" in as_is else numbers
        whole_text = "reasoning" in as_is or bool(_TAG_OF_REASONING.search(pattern))
        return Extraction(f"{column} (extracted)", column, pattern, numbers, whole_text)

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,)

    def compute(
        self, columns: Mapping[str, pa.Array], rows: int, locate: Callable[[int], str]
    ) -> pa.Array:
        return self._answers(self._last_match(self._texts(columns, self.whole_text))).to_arrow()

    def count(self, columns: Mapping[str, pa.Array]) -> Facts:
        """One partition's facts, for `notes` and for the comparison with a stored run."""
        texts = self._texts(columns, self.whole_text)
        counts: dict[Fact, int] = {"misses": int((~texts.str.contains(self.pattern)).sum())}
        if len(self.groups) > 1:
            later = self._last_match(texts).str.contains(f"\\A{_BETWEEN}+[^{_BETWEEN}]")
            counts["later_group"] = int(later.sum())
        whole = self._texts(columns, whole_text=True)
        if (shortened := texts != whole).any():
            ours, of_whole = (
                self._answers(self._last_match(side.filter(shortened))) for side in (texts, whole)
            )
            counts["reasoning"] = int(shortened.sum())
            counts["match_in_reasoning"] = int((ours != of_whole).sum())
        return Facts(counts)

    @staticmethod
    def notes(facts: Facts) -> list[str]:
        notes = {
            "misses": "Predictions in which --extract finds no match, scored as empty",
            "reasoning": "Predictions whose reasoning, up to </think>, --extract left out",
        }
        return [f"{note}: {facts[fact]:,}." for fact, note in notes.items() if facts[fact]]

    def unexplained(self, measured: Facts, misses: int) -> Facts:
        """A statistic's facts, less those of empty answers if `notes` has told of them all."""
        told = [(empty, "prediction", repr(self.name)) for empty in ("empty_text", "empty_label")]
        pairs = measured.counts.items()
        kept = {fact: count for fact, count in pairs if fact not in told or count > misses}
        return replace(measured, counts=kept)

    def _last_match(self, texts: pl.Series) -> pl.Series:
        """The groups of each text's last match, joined by `_BETWEEN`, or null.

        Every match is marked where it stands, so that anchors see the whole text.
        """
        groups = _BETWEEN.join(f"${{{number}}}" for number in self.groups)
        marked = texts.str.replace_all(self.pattern, f"{_OPEN}{groups}{_CLOSE}")
        return marked.str.extract(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}[^{_OPEN}]*\\z")

    def _answers(self, matches: pl.Series) -> pl.Series:
        if len(self.groups) > 1:
            matches = matches.str.extract(f"([^{_BETWEEN}]+)")
        return matches.fill_null("")

    def _texts(self, columns: Mapping[str, pa.Array], whole_text: bool) -> pl.Series:
        texts = pl.Series(columns[self.column]).cast(pl.String).fill_null("")
        if not whole_text:
            texts = pl.Series(after_reasoning(plain(texts.to_arrow())).texts)
        return texts.str.replace_many([_OPEN, _CLOSE, _BETWEEN], [""])
