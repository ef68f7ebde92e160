"""What one statistic has summed so far, and how a partition's rows become that."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from saiten.metrics.buffers import Array
from saiten.metrics.contract.findings import Note
from saiten.metrics.contract.statistic import Rows
from saiten.metrics.engine.sheet import Grouping, Selection, Sheet
from saiten.metrics.sums import moments
from saiten.metrics.sums.table import Sums


@dataclass(frozen=True)
class Tally:
    counts: Sums
    """`rows` scored, `skipped` and `skipped_signs`, by group and bucket."""
    sums: Sums | None
    """By group, bucket and the statistic's keys. None if no row was scored."""
    notes: Counter[Note] = field(default_factory=Counter)
    records: Sequence[str] = ()
    """For an order statistic, the blobs that wait to be reduced to `sums` and `facts`."""
    facts: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)

    @staticmethod
    def merge(tallies: Sequence["Tally"]) -> "Tally":
        sums = [tally.sums for tally in tallies if tally.sums is not None]
        return Tally(
            Sums.merge([tally.counts for tally in tallies]),
            Sums.merge(sums) if sums else None,
            sum((tally.notes for tally in tallies), Counter()),
            [name for tally in tallies for name in tally.records],
        )


@dataclass(frozen=True)
class Entries:
    """A statistic's output for one sheet, without what skipped rows gave."""

    sheet: Sheet
    rows: Rows
    owners: Array | None
    """The sheet's row of each entry, or None if they are the same."""
    scored: Array
    """A mask over the sheet's rows."""
    notes: Counter[Note]

    @staticmethod
    def of(sheet: Sheet, selection: Selection, rows: Rows) -> "Entries":
        places, owners = selection.rows, rows.owners
        scored = np.full(sheet.size, places is None)
        scored[slice(None) if places is None else places] = (
            True if rows.skipped is None else ~rows.skipped
        )
        if places is not None:
            owners = places if owners is None else places[owners]
        if rows.skipped is not None and rows.skipped.any():
            owners = np.arange(sheet.size) if owners is None else owners
            keep = scored[owners]
            owners, rows = owners[keep], _filter(rows, keep)
        return Entries(sheet, rows, owners, scored, selection.notes + Counter(rows.notes))

    def summed(self) -> Tally:
        if not self.scored.any():
            return self.counted()
        parts = [self._sum(grouping) for grouping in self.sheet.groupings]
        return replace(self.counted(), sums=Sums.concatenate(parts))

    def counted(self) -> Tally:
        """The tally without its sums."""
        parts = [
            grouping.count(self.scored, self.sheet.id_hashes) for grouping in self.sheet.groupings
        ]
        return Tally(Sums.concatenate(parts), None, self.notes)

    def unsummed(self) -> Sums:
        return Sums.concatenate([self._keyed(grouping) for grouping in self.sheet.groupings])

    def _keyed(self, grouping: Grouping) -> Sums:
        keys = dict(grouping.keys)
        if self.owners is not None:
            keys = {name: key.take(self.owners) for name, key in keys.items()}
        return Sums({**keys, **self.rows.keys}, self.rows.columns)

    def _sum(self, grouping: Grouping) -> Sums:
        entries = self._keyed(grouping)
        cells = grouping.cells if self.owners is None and not self.rows.keys else entries.cells()
        sums = entries.added_up(cells)
        if self.rows.moments:
            return Sums(sums.keys, {**sums.columns, **moments.of_rows(self.rows.moments, cells)})
        return sums


def _filter(rows: Rows, keep: Array) -> Rows:
    return replace(
        rows,
        columns={name: column[keep] for name, column in rows.columns.items()},
        keys={name: key.filter(keep) for name, key in rows.keys.items()},
        moments=tuple(variable[keep] for variable in rows.moments),
    )
