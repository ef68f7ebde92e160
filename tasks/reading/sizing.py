"""How large a partition is."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import pyarrow as pa

from saiten.tasks.reading.limits import MIB
from saiten.tasks.reading.source import Wanted, is_prose

PARTITION_BYTES = 48 * MIB
TEXT_ROWS = 1 << 17
OTHER_ROWS = 1 << 20


@dataclass(frozen=True)
class Size:
    rows: int
    asked: bool
    """Whether `rows` is the user's or a statistic's choice, and so must not be passed."""

    @staticmethod
    def of(wanted: Wanted, asked: int | None) -> "Size":
        return Size(asked or (TEXT_ROWS if is_prose(wanted) else OTHER_ROWS), asked is not None)

    def rows_at(self, row_bytes: float) -> int:
        """By default a power of two, so that a narrow column more seldom moves the cuts."""
        if self.asked:
            return self.rows
        fitting = int(PARTITION_BYTES / max(row_bytes, 1))
        return min(self.rows, 1 << max(fitting.bit_length() - 1, 0))

    def tolerates(self, rows: int, row_bytes: float) -> bool:
        """Whether a row group is better read where it lies than cut."""
        return rows <= self.rows_at(row_bytes) * (1 if self.asked else 4)

    def cut(self, batches: Iterable[pa.Table]) -> Iterator[pa.Table]:
        """The same rows as partitions. One also ends where the batches' types change."""
        held: pa.Table | None = None
        for batch in batches:
            if held and held.schema != batch.schema:
                yield held
                held = None
            held = pa.concat_tables([held, batch]) if held else batch
            while held and len(held) >= (rows := self.rows_at(held.nbytes / len(held))):
                yield held.slice(0, rows)
                held = held.slice(rows)
        if held:
            yield held
