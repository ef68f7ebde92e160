"""What statistics have summed: over a partition, over several, or over the whole corpus."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of, to_numpy
from saiten.infra.shuffle import RoutedBlob
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.sums import ORIGIN, PRODUCTS, Sums, find_cells, standardised_moments
from saiten.tasks.aggregate.ratings import Ratings
from saiten.tasks.slices import SliceKey

RESERVED = ("group", "bucket")
"""The pipeline's keys. A statistic's names share a table with them, and so are escaped."""
_KEY, _SUM = "key:", "sum:"
Value = TypeVar("Value")


@dataclass(frozen=True)
class PartialSums:
    """One statistic's sums. Both tables are keyed by `group` (a `SliceKey`) and `bucket`."""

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
    """What an order statistic has found besides its sums, by `group`."""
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

    def to_blobs(self) -> list[bytes | memoryview]:
        """The form in which a checkpoint keeps a partition's sums."""
        about = json.dumps([dict(self.conventions), sorted(self.binary)]).encode()
        tables = [self.counts] if self.sums is None else [self.counts, self.sums]
        return [about, self.row_facts.to_bytes(), *(table.to_bytes() for table in tables)]

    @staticmethod
    def from_blobs(blobs: Sequence[bytes]) -> "PartialSums":
        conventions, binary = json.loads(blobs[0])
        counts, *sums = map(Sums.from_bytes, blobs[2:])
        return PartialSums(
            counts,
            sums[0] if sums else None,
            Facts.from_bytes(blobs[1]),
            conventions=conventions,
            binary=frozenset(binary),
        )

    def by_slice(self) -> dict[SliceKey, "PartialSums"]:
        """The sums of each system and slice by itself. The methods below are for such sums."""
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
    def slice_facts(self) -> Mapping[str, Any]:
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

    def with_fewer_buckets(self, span: int) -> "PartialSums":
        """The sums as if there had been only `span` buckets: a bucket is the low bits of a hash."""

        def fold(sums: Sums) -> Sums:
            buckets = pa.array(to_numpy(sums.keys["bucket"]) & (span - 1))
            return Sums({**sums.keys, "bucket": buckets}, sums.columns).added_up()

        if self.span <= span:
            return self
        return replace(self, counts=fold(self.counts), sums=self.sums and fold(self.sums))

    def standardised(self) -> "PartialSums":
        """The same sums, with each variable of the moments at mean 0 and variance 1."""
        assert self.sums is not None
        columns = self.sums.columns
        changed = standardised_moments(columns[ORIGIN], columns[PRODUCTS])
        return replace(self, sums=Sums(self.sums.keys, {**columns, **changed}))


@dataclass(frozen=True)
class Measurements:
    """All that scoring needs, and all that is stored for a later comparison."""

    sums: Mapping[str, PartialSums]
    """By metric label."""
    fingerprints: PartialSums | None
    systems: Sequence[str | None]
    warnings: Sequence[str] = ()
    row_scores: Sequence[str] = ()
    """The Parquet files in scratch storage that hold the per-row scores."""
    work: Mapping[str, int] = field(default_factory=dict)
    """How many partitions there were, and how many of their sums were `computed` or `reused`.
    `rows_computed` and `rows_reused` count the rows of the statistics that cache them."""
    searched: Mapping[str, PartialSums] | None = None
    """With `--find-slices`, the sums of the slices that were tried, by metric label."""
    edges: Mapping[str, Sequence[float]] = field(default_factory=dict)
    """With `--find-slices`, the edges of each numeric column's bins."""
    ratings: Ratings | None = None
    """With `--agreement`, the rows that people have scored. They are not stored."""
    has_row_scores: bool = False
    """Whether the files of `row_scores` hold any line."""
    shaping_facts: Facts = field(default_factory=Facts)
    """What was counted of the rows before they were measured. It is not stored."""


def _entries_by_group(sums: Sums) -> dict[str, Array]:
    cells = find_cells([sums.keys["group"]], len(sums))
    if len(cells) == 1:
        return {sums.keys["group"][0].as_py(): np.arange(len(sums))}
    bounds = offsets_of(np.bincount(cells.of_row))
    entries = np.split(np.argsort(cells.of_row, kind="stable"), bounds[1:-1])
    return dict(zip(sums.keys["group"].take(cells.first_rows).to_pylist(), entries, strict=False))


def escaped(
    keys: Mapping[str, pa.Array], columns: Mapping[str, Array]
) -> tuple[dict[str, pa.Array], dict[str, Array]]:
    """Prefixes each name of a statistic that is taken, or that looks escaped.

    >>> escaped({"group": 1, "label": 2}, {"label": 3, "hits": 4})
    ({'key:group': 1, 'label': 2}, {'sum:label': 3, 'hits': 4})
    """
    return _prefixed(keys, _KEY, RESERVED), _prefixed(columns, _SUM, (*RESERVED, *keys))


def unescaped(named: Mapping[str, Value]) -> dict[str, Value]:
    """The same values, under the names that the statistic gave."""
    return {
        name[len(_KEY) :] if name.startswith((_KEY, _SUM)) else name: value
        for name, value in named.items()
    }


def _prefixed(named: Mapping[str, Value], prefix: str, taken: tuple[str, ...]) -> dict[str, Value]:
    return {
        prefix + name if name in taken or name.startswith((_KEY, _SUM)) else name: value
        for name, value in named.items()
    }
