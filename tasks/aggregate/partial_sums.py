"""What one statistic has summed: over a partition, over several, or over the whole corpus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of, to_numpy
from saiten.metrics.base import moments
from saiten.metrics.base.cells import find_cells
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.sums import Sums
from saiten.tasks.regroup import RoutedBlob
from saiten.tasks.slices import SliceKey


@dataclass(frozen=True)
class PartialSums:
    """Both tables are keyed by `group`, which is a `SliceKey` as text, and by `bucket`."""

    counts: Sums
    """`rows` scored, `skipped` and `skipped_signs`. A weighted run also has the scored rows'
    `weight` and `squared_weight`."""
    sums: Sums | None
    """Also keyed by the statistic's own keys. None if no row was scored."""
    row_facts: Facts = field(default_factory=Facts)
    """What the statistic and its kinds counted, for the table of rules."""
    records: Sequence[RoutedBlob] = ()
    """Entries in scratch storage that wait for a second round of tasks to become `sums`."""
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """By `group`."""
    conventions: Mapping[str, str] = field(default_factory=dict)
    """As `Rows.conventions`."""
    binary: frozenset[str] = frozenset()
    """The columns to which every scored row adds exactly 0 or 1, before any weight."""

    @staticmethod
    def merge(parts: Sequence["PartialSums"]) -> "PartialSums":
        sums = [part.sums for part in parts if part.sums is not None]
        binary = [part.binary for part in parts if part.sums is not None]
        conventions: dict[str, str] = {}
        for name, value in (pair for part in parts for pair in part.conventions.items()):
            conventions[name] = value if conventions.get(name, value) == value else "var"
        return PartialSums(
            Sums.merge([part.counts for part in parts]),
            Sums.merge(sums) if sums else None,
            Facts.merge([part.row_facts for part in parts]),
            [blob for part in parts for blob in part.records],
            conventions=conventions,
            binary=frozenset.intersection(*binary) if binary else frozenset(),
        )

    def by_slice(self) -> dict[SliceKey, "PartialSums"]:
        """The sums of each system and slice by itself. The members below are for those."""
        entries = {} if self.sums is None else _entries_by_group(self.sums)
        return {
            SliceKey.parse(key): PartialSums(
                self.counts.take(counted),
                None if self.sums is None else self.sums.take(entries.get(key, np.arange(0))),
                facts={key: self.facts.get(key, {})},
                binary=self.binary,
            )
            for key, counted in _entries_by_group(self.counts).items()
        }

    @property
    def own_facts(self) -> Mapping[str, Any]:
        [facts] = self.facts.values()
        return facts

    @property
    def rows(self) -> int:
        return int(self.counts.columns["rows"].sum())

    @property
    def skipped(self) -> int:
        return int(self.counts.columns["skipped"].sum())

    @property
    def buckets(self) -> Array:
        """The buckets that hold a scored row, in order."""
        return np.sort(to_numpy(self.counts.keys["bucket"])[self.counts.columns["rows"] > 0])

    @property
    def span(self) -> int:
        """The fewest buckets, as a power of two, that its rows may have been spread over."""
        return 1 << int(to_numpy(self.counts.keys["bucket"]).max()).bit_length()

    def folded(self, span: int) -> "PartialSums":
        """As if there had been only `span` buckets: a bucket is the low bits of a hash."""

        def fold(sums: Sums) -> Sums:
            buckets = pa.array(to_numpy(sums.keys["bucket"]) & (span - 1))
            return Sums({**sums.keys, "bucket": buckets}, sums.columns).added_up()

        if self.span <= span:
            return self
        return replace(self, counts=fold(self.counts), sums=self.sums and fold(self.sums))

    def standardised(self) -> "PartialSums":
        assert self.sums is not None
        columns = self.sums.columns
        changed = moments.standardised(columns[moments.ORIGIN], columns[moments.PRODUCTS])
        return replace(self, sums=Sums(self.sums.keys, {**columns, **changed}))


def _entries_by_group(sums: Sums) -> dict[str, Array]:
    cells = find_cells([sums.keys["group"]], len(sums))
    if len(cells) == 1:
        return {sums.keys["group"][0].as_py(): np.arange(len(sums))}
    bounds = offsets_of(np.bincount(cells.of_row))
    entries = np.split(np.argsort(cells.of_row, kind="stable"), bounds[1:-1])
    return dict(zip(sums.keys["group"].take(cells.first_rows).to_pylist(), entries, strict=False))
