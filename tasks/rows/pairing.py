"""Sets each line of per-row scores beside the baseline's line of the same row.

Per-row scores may be of any size. They are read a row group at a time, and lines that must be
paired are shuffled by id into shards that each fit in memory. A run that pairs rows has unique ids.
"""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product, repeat
from tempfile import TemporaryDirectory
from typing import TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.buffers import Array
from saiten.infra.executor import Store
from saiten.infra.shuffle import Shard, by_hash, shards_of, write_routed
from saiten.infra.storage.files import Folder
from saiten.infra.threads import InProcessExecutor
from saiten.tasks.slices import Slice

SHARD_LINES = 250_000
COLUMNS = ["system", "id", "slice", "metric", "value"]
"""What pairing reads of the per-row scores."""
_TIE = 1e-9
"""Values that differ by less than this share of their size are equal but for rounding."""

Series: TypeAlias = tuple[str | None, str]
"""A system and a metric's label."""


@dataclass(frozen=True)
class Pairing:
    """Which lines are wanted, and which of the baseline's each is set against."""

    partners: Mapping[Series, Series | None]
    merits: Mapping[str, Callable[[Array], Array]]
    """By label: what puts a metric's values on the scale where more is better."""
    lines: int
    """About how many lines are wanted."""

    def pair(self, ours: Iterable[pa.Table], theirs: Iterable[pa.Table]) -> Iterator[pl.DataFrame]:
        """Yields the wanted lines that have a value, some at a time and in no order.

        Each has its `system`, `metric`, `slice`, `value`, `merit` and `index` among `ours`. With a
        partner, it also has that line's `index_before` among `theirs`, and a `gain` in merit.
        """
        others = [other for other in dict.fromkeys(self.partners.values()) if other]
        numbers = {other: number for number, other in enumerate(others)}
        series = pl.DataFrame(
            [(*own, other and numbers[other]) for own, other in self.partners.items()],
            {"system": pl.String, "metric": pl.String, "partner": pl.UInt32},
            orient="row",
        ).with_row_index("series")
        wanted = _lines_of(ours, list(self.partners))
        sides = (
            self._by_id(wanted, _lines_of(theirs, others)) if others else zip(wanted, repeat(None))
        )
        for lines, their in sides:
            before = (lines.clear() if their is None else their.drop_nulls("value")).select(
                "id", partner="series", value_before="value", index_before="index"
            )
            lines = lines.drop_nulls("value").join(series, on="series")
            yield self._with_gains(lines.join(before, on=["partner", "id"], how="left"))

    def _by_id(
        self, ours: Iterable[pl.DataFrame], theirs: Iterable[pl.DataFrame]
    ) -> Iterator[tuple[pl.DataFrame, pl.DataFrame | None]]:
        """Some of our lines, with all of theirs that have the same ids."""
        with TemporaryDirectory(prefix="saiten-") as folder:
            count, store = 1 + self.lines // SHARD_LINES, Folder(folder)
            sides = (
                _shuffled(ours, store / "ours", count),
                _shuffled(theirs, store / "theirs", count),
            )
            for our, their in zip(*sides, strict=True):
                if our:
                    yield pl.DataFrame(our.read()), pl.DataFrame(their.read()) if their else None

    def _with_gains(self, lines: pl.DataFrame) -> pl.DataFrame:
        values = lines.select("value", "value_before").to_numpy(writable=True)
        merits = np.empty_like(values)
        for label, merit in self.merits.items():
            of_metric = (lines["metric"] == label).to_numpy()
            merits[of_metric] = merit(values[of_metric])
        gains = merits[:, 0] - merits[:, 1]
        gains[np.abs(gains) <= _TIE * np.abs(values).max(axis=1)] = 0
        return lines.select(
            *("system", "metric", "slice", "value", "index", "index_before"),
            merit=merits[:, 0],
            gain=pl.Series(gains, nan_to_null=True),
        )


def row_groups(file: pq.ParquetFile, columns: Sequence[str] = COLUMNS) -> Iterator[pa.Table]:
    for group in range(file.num_row_groups):
        yield file.read_row_group(group, columns, use_threads=False)


def slices_of(text: str, names: Iterable[str]) -> list[Slice]:
    """The slices of these columns that a line is in, given its `slice`. A list is in several.

    >>> slices_of('{"tags": ["a", "b"], "shop": null}', ["tags", "shop"])
    [(('shop', None), ('tags', 'a')), (('shop', None), ('tags', 'b'))]
    """
    values, choices = json.loads(text), []
    for name in sorted(names):
        items = values[name] if isinstance(values[name], list) else [values[name]]
        present = [item for item in dict.fromkeys(items) if item is not None]
        choices.append([(name, item) for item in present or [None]])
    return list(product(*choices))


def _lines_of(tables: Iterable[pa.Table], series: Sequence[Series]) -> Iterator[pl.DataFrame]:
    """The lines of these series, each with the number of its `series` and its `index`."""
    numbers = pl.DataFrame(series, {"system": pl.String, "metric": pl.String}, orient="row")
    numbers, start = numbers.with_row_index("series"), 0
    for table in tables:
        lines = pl.DataFrame(table).with_columns(index=pl.int_range(start, start + len(table)))
        lines = lines.join(numbers, on=["system", "metric"], nulls_equal=True)
        start += len(table)
        if len(lines):
            yield lines.select("series", pl.col("id").hash(), "slice", "value", "index")


def _shuffled(batches: Iterable[pl.DataFrame], store: Store, count: int) -> list[Shard]:
    blobs = [
        write_routed(store, str(n), lines.to_arrow(), by_hash(lines["id"].to_numpy(), count), count)
        for n, lines in enumerate(batches)
    ]
    return shards_of(InProcessExecutor(store), blobs, count)
