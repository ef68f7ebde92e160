"""Ids that are null, or that occur more than once in a system."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.base import lazy_polars as pl
from saiten.metrics.base.buffers import to_numpy
from saiten.metrics.base.hashing import hash_rows
from saiten.tasks.plan.plan import Plan
from saiten.tasks.shape.checks.base import InputCheck, quoted, shortened, total
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import as_text

SAMPLED_ROWS = 1 << 18
"""Every id of up to this many rows is compared. Of more rows, a sample of the ids is."""
_MANY = 20


class NullIds(InputCheck):
    ids: tuple[str, ...]

    def columns(self) -> Iterable[str]:
        return self.ids

    def collect(self, partition: LoadedPartition) -> pa.Table:
        return pa.table({"rows": [min(column.null_count for column in partition.ids)]})

    def merge(self, facts: pa.Table) -> pa.Table:
        return pa.table({"rows": [total(facts, "rows")]})

    def warnings(self, facts: pa.Table) -> Iterable[str]:
        if rows := total(facts, "rows"):
            yield (
                f"Rows whose id is null, which intervals resample as one: {rows:,}. Give them ids."
            )


class RepeatedIds(InputCheck):
    """An id is sampled by its hash, so either all of its rows are seen or none."""

    ids: tuple[str, ...]
    reference: tuple[str, ...]
    one_in: int

    def columns(self) -> Iterable[str]:
        return (*self.ids, *self.reference)

    def collect(self, partition: LoadedPartition) -> pa.Table:
        hashes = hash_rows(partition.ids) if partition.id_hashes is None else partition.id_hashes
        rows = np.flatnonzero(hashes <= np.uint64((2**64 - 1) // self.one_in))
        named = [to_numpy(column.take(rows).is_valid()) for column in partition.ids]
        rows = rows[np.logical_or.reduce(named)]
        ids = [column.take(rows) for column in partition.ids]
        references = [partition.column(name).take(rows) for name in self.reference]
        systems = hash_rows([partition.systems.dictionary])
        systems = systems[to_numpy(partition.systems.indices)[rows]]
        content = hash_rows(references) if references else hashes[rows]
        facts = {"hash": hashes[rows] + systems, "rows": np.ones(len(rows), np.int64)}
        return self.merge(pa.table({**facts, "low": content, "high": content, "id": _shown(ids)}))

    def merge(self, facts: pa.Table) -> pa.Table:
        """One line for each id of a system, with the extreme hashes of its references."""
        if np.diff(np.sort(facts["hash"].to_numpy())).all():
            return facts
        merged = [pl.sum("rows"), pl.min("low"), pl.max("high"), pl.min("id")]
        return pl.DataFrame(facts).group_by("hash").agg(merged).to_arrow().cast(facts.schema)

    def warnings(self, facts: pa.Table) -> Iterable[str]:
        repeated = facts.filter(pc.greater(facts["rows"], 1))
        copies = pc.sum(pc.equal(repeated["low"], repeated["high"]), min_count=0).as_py()
        # Parts of a dataset, such as languages, often number their different rows alike.
        if not repeated or len(repeated) > max(_MANY, len(facts) / 2, 2 * copies):
            return
        extra = (total(repeated, "rows") - len(repeated)) * self.one_in
        count = f"about {extra:,}, judging by a sample" if self.one_in > 1 else f"{extra:,}"
        example = shortened(pc.min(repeated["id"].cast(pa.large_string())).as_py())
        yield (
            f"Rows that repeat an id of column {quoted(self.ids)} within a system, such as "
            f"{example!r}: {count}. Each is scored. Remove the copies, name the column that tells "
            "them apart with --system or a further --id, or make them one unit with --group."
        )


def id_checks(plan: Plan, rows: int) -> Iterable[InputCheck]:
    layout, read = plan.layout, plan.own_columns()
    if not layout.ids or not read.keys() >= set(layout.ids):
        return
    if layout.bucketed and not layout.cluster_by:
        yield NullIds(ids=layout.ids)
    # A comparison has refused repeated ids already, groups cannot repeat, and clusters should.
    if not (plan.settings.pairs_rows or plan.gathering) and layout.ids != (layout.cluster_by,):
        one_in = 1 << (max(rows - 1, 0) // SAMPLED_ROWS).bit_length()
        reference = [name for name in layout.inputs.get("reference", ()) if name in read]
        yield RepeatedIds(ids=layout.ids, reference=tuple(reference), one_in=one_in)


def _shown(ids: list[pa.Array]) -> pa.Array:
    """As text, but for a single column of integers, which would take longest to spell."""
    if len(ids) == 1 and pa.types.is_integer(ids[0].type):
        return ids[0]
    text = pa.large_string()
    plain = (pa.int64(), text)
    parts = [(column if column.type in plain else as_text(column)).cast(text) for column in ids]
    if len(parts) == 1:
        return parts[0]
    return pc.binary_join_element_wise(*parts, pa.scalar(", ", text), null_handling="replace")
