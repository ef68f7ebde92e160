"""`--extract`: the answer within a longer output. Polars' regular expressions never backtrack."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import pyarrow as pa

from saiten.metrics.base import lazy_polars as pl
from saiten.metrics.base.errors import InputError

# Unicode sets these two aside for a program's own use.
_OPEN, _CLOSE = "\ufdd0", "\ufdd1"


@dataclass(frozen=True)
class Extraction:
    name: str
    column: str
    pattern: str
    group: int

    @staticmethod
    def parse(pattern: str, column: str) -> Extraction:
        try:
            groups = pl.Series([""]).str.extract_groups(pattern).dtype
            pl.Series([""]).str.contains(pattern)
        except pl.exceptions.PolarsError as error:
            reason = str(error).rpartition("error: ")[2].strip().partition("\n")[0].rstrip(".")
            raise InputError(
                f"--extract {pattern!r} cannot be read: {reason}. Patterns have the syntax of "
                "Rust's regex, which is Python's without look-around and back-references."
            ) from None
        has_groups = isinstance(groups, pl.Struct) and bool(groups.fields)
        return Extraction(f"{column} (extracted)", column, pattern, int(has_groups))

    @property
    def needs(self) -> tuple[str, ...]:
        return (self.column,)

    def compute(
        self, columns: Mapping[str, pa.Array], rows: int, locate: Callable[[int], str]
    ) -> pa.Array:
        """Every match is marked where it stands, so that anchors see the whole text."""
        marked = self._texts(columns).str.replace_all(
            self.pattern, f"{_OPEN}${{{self.group}}}{_CLOSE}"
        )
        last = marked.str.extract(f"{_OPEN}([^{_OPEN}{_CLOSE}]*){_CLOSE}[^{_OPEN}]*\\z")
        return last.fill_null("").to_arrow()

    def misses(self, columns: Mapping[str, pa.Array]) -> int:
        return int((~self._texts(columns).str.contains(self.pattern)).sum())

    def _texts(self, columns: Mapping[str, pa.Array]) -> pl.Series:
        texts = pl.Series(columns[self.column])
        return texts.cast(pl.String).fill_null("").str.replace_many([_OPEN, _CLOSE], [""])
