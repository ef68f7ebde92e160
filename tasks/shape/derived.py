"""Partitions as `--column`, `--where`, `--system-per-column` and `--extract` make them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import Array, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition
from saiten.infra.hashing import digest
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.kinds import Kind
from saiten.tasks.plan.derivation import SYSTEM, Derivation


@dataclass(frozen=True)
class DerivedPartition:
    """Nothing is stored: each read makes the columns that it asks for."""

    source: Partition
    derivation: Derivation
    system: str | None
    """With `--system-per-column`, the one whose column this is."""
    rows: int

    @property
    def key(self) -> str:
        return digest(self.source.key, self.derivation, self.system, pl.__version__)

    def read(self, columns: Sequence[str]) -> pa.Table:
        values, _ = self.derived(columns)
        return (
            pa.table({name: values[name] for name in columns})
            if columns
            else pa.table({"": pa.nulls(self.rows)}).select([])
        )

    def locate(self, row: int) -> str:
        _, kept = self.derived([])
        return self.source.locate(int(kept[row]))

    def __str__(self) -> str:
        return str(self.source)

    def derived(self, wanted: Sequence[str]) -> tuple[dict[str, pa.Array], Array]:
        """At least the wanted columns, and the indices of their rows in the source."""
        steps, kept = self.derivation, np.arange(self.source.rows)
        if steps.systems and self.system:
            own = {self.system: steps.systems.columns[self.system]}
            reading = replace(steps, systems=replace(steps.systems, columns=own))
        else:
            reading = steps
        needed: dict[str, set[Kind]] = {name: set() for name in wanted}
        table = self.source.read(list(reading.sources(needed)))
        columns = {name: plain(table[name]) for name in table.column_names}
        for expression in reading.needed_expressions(needed):
            columns[expression.name] = expression.compute(columns, len(kept), self.source.locate)
        if steps.where:
            keep = steps.where.compute(columns, len(kept), self.source.locate)
            kept = np.flatnonzero(to_numpy(keep.cast(pa.bool_()).fill_null(False)))
            columns = {name: column.take(kept) for name, column in columns.items()}
        if steps.systems and self.system:
            columns[SYSTEM] = pa.repeat(pa.scalar(self.system, pa.large_string()), len(kept))
            if (output := columns.get(steps.systems.columns[self.system])) is not None:
                columns[steps.systems.name] = output.cast(steps.systems.dtype, safe=False)
        for late in filter(None, [steps.extraction, *steps.slices]):
            if late.name in wanted:
                columns[late.name] = late.compute(
                    columns, len(kept), lambda row: self.source.locate(int(kept[row]))
                )
        return columns, kept


def derive_partitions(
    derivation: Derivation, partitions: Sequence[Partition], executor: Executor
) -> tuple[list[DerivedPartition], Facts]:
    """The partitions that keep a row, and what `--extract` finds in them."""
    systems: Sequence[str | None] = (
        list(derivation.systems.columns) if derivation.systems else [None]
    )
    derived = [
        DerivedPartition(p, derivation, system, p.rows) for system in systems for p in partitions
    ]
    if not (derivation.where or derivation.extraction):
        return derived, Facts()
    counts = executor.map("Filtering", _count, derived)
    kept = [
        replace(part, rows=rows) for part, (rows, _) in zip(derived, counts, strict=True) if rows
    ]
    if not kept:
        assert derivation.where is not None
        raise InputError(f"--where {derivation.where.text!r} keeps no row. Check its values.")
    return kept, Facts.merge([facts for _, facts in counts])


def _count(partition: DerivedPartition) -> tuple[int, Facts]:
    """How many rows are kept, and what `--extract` finds in them."""
    extraction = partition.derivation.extraction
    columns, kept = partition.derived(extraction.needs if extraction else ())
    return len(kept), extraction.count(columns) if extraction else Facts()
