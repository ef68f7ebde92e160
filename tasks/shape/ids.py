"""The rules about null and repeated ids. They come first, as they decide which rows there are."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import Array, is_text, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import Checkpoints, Executor, Job, Store
from saiten.infra.hashing import digest, hash_rows
from saiten.infra.quoting import such_as
from saiten.infra.shuffle import Shard
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.plan import Layout, Plan
from saiten.tasks.read.tables.copies import copies_note
from saiten.tasks.repeats import KEY, SHARD_HASHES, find_repeats, gather_repeats
from saiten.tasks.shape.indexing import IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.slices import as_text

NAME = "ids"
"""By which `--as-is` sets these rules aside."""
MOST_CLASHES = 0.001
"""A share of the rows. So few hardly move a score, and should not stop a night."""
MOST_RELABELLED = 0.05
"""A share of the repeated ids. One example has one reference, unless it was relabelled, whereas
two unrelated rows differ in 18% of the pairs even if nine labels in ten are the same."""
_FEW_RELABELLED = 4
"""So many ids may have been relabelled in a table of any size, unless they are most of them."""


def check_ids(
    plan: Plan,
    table: IndexedTable,
    with_copies: IndexedTable | None,
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> IndexedTable:
    """Refuses the repeated ids that would make a score or a pair wrong, and notes the others."""
    rows = plan.long or plan
    pairs = plan.settings.pairs_rows and not plan.long
    checks = not table.joined and _ids_name_rows(plan)
    if not (rows.row_ids and rows.own_columns().keys() >= {*rows.row_ids} and (pairs or checks)):
        return table
    # A pair is found by its id alone, whatever its day.
    compared = [replace(part, day=0) for part in table.parts] if pairs else table.parts
    facts, hashes_in = _count_ids(plan, compared, checkpoints, executor)
    notes = []
    if with_copies:
        copies = sum(with_copies.rows.values()) - facts.rows
        notes = copies_note(copies) + _clashes_note(plan, facts)
        if not pairs:  # no version has paired rows with their copies
            table = replace(table, counts={**table.counts, "copies": copies})
    elif checks and (pairs or _is_key(plan, facts)):
        if facts["alike"]:
            return replace(table, may_hold_copies=True)
        notes = _clashes_note(plan, facts)
    if pairs:
        _require_unique(facts, len(table.rows))
    # One null id in each system is an id like any other.
    null_ids = checks and facts["null"] > len(table.rows)
    hashes_in = None if null_ids else hashes_in
    parts = [replace(part, null_ids=null_ids, id_hashes_in=hashes_in) for part in table.parts]
    return replace(table, parts=parts, warnings=[*table.warnings, *notes])


def _ids_name_rows(plan: Plan) -> bool:
    """Whether an id should stand for one row. It does not where rows are gathered by it."""
    table = plan.long or plan
    gathered_by = {plan.layout.cluster_by, plan.gathering and plan.gathering.group}
    gathered_by |= {binding.per for binding in table.bindings.values()}
    return NAME not in plan.settings.as_is and not gathered_by.issuperset(table.row_ids)


def _is_key(plan: Plan, facts: Facts) -> bool:
    """Whether rows that share an id are about one example. Refuses several predictions for one."""
    repeated = facts["repeated_ids"]
    relabelled = min(max(MOST_RELABELLED * repeated, _FEW_RELABELLED), repeated / 2)
    if facts["other_references"] > relabelled:
        return False  # each language numbers its rows from 0, or the id is a user's
    if facts["clashes"] <= MOST_CLASHES * facts.rows:
        return True
    if plan.gathering or plan.layout.cluster_by or plan.settings.system == "":
        return False
    raise InputError(
        f"{facts['clashes']:,} rows share an id in {_columns(plan)}"
        f"{such_as(facts.examples['clashes'])}, and its reference, but not its prediction. If they "
        "are several models', name their column with --system. If they are samples of one "
        "problem, pass --group or --cluster-by with the id. If each language or series has ids "
        "of its own, name that column with --slice or a second --id. If some are stale, remove "
        f"them. --as-is {NAME} scores every row."
    )


def _require_unique(facts: Facts, systems: int) -> None:
    """For a run that pairs rows by their ids."""
    if repeats := facts["repeats"] + max(facts["null"] - systems, 0):
        raise InputError(
            f"Rows whose id is null or has occurred before in their system"
            f"{such_as(facts.examples.get('repeats'))}: {repeats:,}. --baseline and --rank pair "
            "rows by id: name columns that together are unique, with one --id for each, or "
            "compare with --unpaired."
        )


def _clashes_note(plan: Plan, facts: Facts) -> list[str]:
    if not facts["clashes"]:
        return []
    return [
        f"Rows that share an id in {_columns(plan)} but not its prediction"
        f"{such_as(facts.examples['clashes'])}, all scored: {facts['clashes']:,}."
    ]


def _columns(plan: Plan) -> str:
    return "column " + " + ".join(map(repr, (plan.long or plan).row_ids))


def _count_ids(
    plan: Plan,
    parts: Sequence[IndexedPartition],
    checkpoints: Checkpoints | None,
    executor: Executor,
) -> tuple[Facts, Store | None]:
    """The facts about `plan.row_ids`, for which every id is compared within its system and day.

    - `null`: rows without an id. The other facts leave them out.
    - `repeated_ids`: ids that occur more than once, and `repeats`: their rows beyond the first.
    - `other_references`: repeated ids whose rows differ in the reference.
    - `clashes`: rows that share an id, a reference and their slices, but not the prediction.
    - `alike`: rows that equal an earlier one in all of those, and so may be copies of it.

    With them comes the store in which the ids' hashes were left for measuring, if they were.
    """
    reader = _IdReader.of(plan)
    key = digest(reader, [(part.partition.key, part.day) for part in parts])
    if checkpoints and (blobs := checkpoints.load(key)):
        return Facts.from_bytes(blobs[0]), None
    rows, facts = sum(part.partition.rows for part in parts), Facts()
    store = executor.scratch if _is_worth_keeping(plan, rows, executor) else None
    if not _are_rising(reader, parts, executor):
        repeats = find_repeats(partial(reader.keys, store), parts, rows, executor)
        facts = Facts({"null": rows - repeats.keys})
        if repeats.rows:
            executor = executor.with_scratch()
            shards = gather_repeats(reader.rows, parts, rows, repeats, key, executor)
            [repeated] = executor.run(Job("Checking ids", _count_repeats, shards, Facts.merge))
            facts = Facts.merge([facts, repeated])
    facts = replace(facts, rows=rows)
    if checkpoints:
        checkpoints.save(key, [facts.to_bytes()])
    return facts, store


def _is_worth_keeping(plan: Plan, rows: int, executor: Executor) -> bool:
    """Reading and hashing many ids of text takes longer than measuring a cheap metric does."""
    are_bucketed = plan.layout.bucketed and not plan.long and plan.layout.ids == plan.row_ids
    are_many_texts = rows > SHARD_HASHES and any(is_text(plan.types[n]) for n in plan.row_ids)
    return are_bucketed and are_many_texts and executor.with_scratch() is executor


@dataclass(frozen=True)
class _IdReader:
    """Reads a partition's ids, and the columns that tell what a repeated id means."""

    layout: Layout
    references: Sequence[str]
    predictions: Sequence[str]
    """All the other inputs of the metrics."""
    slices: Sequence[str]
    """With the columns of `per=`."""

    @staticmethod
    def of(plan: Plan) -> "_IdReader":
        table = plan.long or plan
        inputs = [pair for binding in table.bindings.values() for pair in binding.columns]
        references = {c for name, columns in inputs if name == "reference" for c in columns}
        others = {c for _, columns in inputs for c in columns}
        others |= plan.gathering.sources().keys() if plan.gathering else set()
        slices = {binding.per for binding in table.bindings.values() if binding.per}
        slices |= {*table.layout.slice_columns.values()}
        bare = replace(table.layout, inputs={}, slicings=(), cluster_by=None, unlabelled=False)
        layout = replace(bare, ids=table.row_ids, bucketed=False)
        return _IdReader(layout, sorted(references), sorted(others - references), sorted(slices))

    def keys(self, store: Store | None, part: IndexedPartition) -> Array:
        """A hash of the system, the day and the id of each row that has an id."""
        partition = LoadedPartition(part, self.layout, self.layout.ids)
        hashes = hash_rows(partition.ids)
        if store:
            store.write(part.id_hashes_name, hashes.data.cast("B"))
        keys = hashes + _offsets(partition, part.day)
        return keys if (has_id := partition.has_id) is None else keys[has_id]

    def rows(self, part: IndexedPartition) -> pa.Table:
        roles = {"reference": self.references, "prediction": self.predictions, "slice": self.slices}
        columns = [*self.layout.ids, *self.references, *self.predictions, *self.slices]
        partition = LoadedPartition(part, self.layout, columns)
        keys = hash_rows(partition.ids) + _offsets(partition, part.day)
        hashes = {
            role: hash_rows([partition.column(name) for name in names]) if names else 0 * keys
            for role, names in roles.items()
        }
        ids = {f"id {index}": column for index, column in enumerate(partition.ids)}
        table = pa.table({KEY: keys, **ids, **hashes})
        return table if partition.has_id is None else table.filter(partition.has_id)

    def span(self, part: IndexedPartition) -> tuple[int, int] | None:
        """The first and the last key, if the ids are integers that rise from row to row."""
        partition = LoadedPartition(part, self.layout, self.layout.ids)
        [ids, *further] = partition.ids
        if further or ids.null_count or not pa.types.is_integer(ids.type):
            return None
        keys = to_numpy(ids).astype(np.uint64)
        keys += _offsets(partition, part.day)
        return (int(keys[0]), int(keys[-1])) if (keys[1:] > keys[:-1]).all() else None


def _offsets(partition: LoadedPartition, day: int) -> Array:
    """What each row's system and day add to its key: one number, if the rows share it."""
    systems = partition.systems
    offsets = hash_rows([systems.dictionary, pa.repeat(day, len(systems.dictionary))])
    return offsets if len(offsets) == 1 else offsets[to_numpy(systems.indices)]


def _are_rising(reader: _IdReader, parts: Sequence[IndexedPartition], executor: Executor) -> bool:
    """Row numbers are the commonest ids, and need no sorting to show that none repeats."""
    if len(parts) == 1:
        return False
    spans: list[tuple[int, int]] = []
    for some in (parts[:1], parts[1:]):
        wave = executor.map("Checking ids", reader.span, some)
        if None in wave:
            return False
        spans += filter(None, wave)
    return all(last < first for (_, last), (first, _) in pairwise(sorted(spans)))


def _count_repeats(shard: Shard) -> Facts:
    rows = pl.DataFrame(shard.read())
    ids = [name for name in rows.columns if name.startswith("id ")]
    key = [KEY, *ids]  # the ids themselves are compared too, as their hashes may collide
    rows = rows.filter(pl.len().over(key) > 1)
    by_id = rows.group_by(key).agg(pl.col("reference").n_unique())
    by_case = rows.group_by(*key, "reference", "slice").agg(
        rows=pl.len(), predictions=pl.col("prediction").n_unique()
    )
    clashes = by_case.filter(pl.col("predictions") > 1)
    counts = {
        "repeated_ids": len(by_id),
        "repeats": len(rows) - len(by_id),
        "other_references": (by_id["reference"] > 1).sum(),
        "clashes": clashes["rows"].sum(),
        "alike": len(rows) - by_case["predictions"].sum(),
    }
    examples = {"repeats": by_id.select(ids), "clashes": clashes.select(ids)}
    return Facts(
        {fact: int(count) for fact, count in counts.items()},
        {fact: _first_id(some) for fact, some in examples.items() if len(some)},
    )


def _first_id(ids: pl.DataFrame) -> str:
    """The one that sorts first as text."""
    texts = [as_text(column).cast(pa.large_string()) for column in ids.to_arrow().columns]
    joined = pl.DataFrame(pa.table(texts, ids.columns)).select(
        pl.concat_str(pl.all(), separator=", ", ignore_nulls=True).min()
    )
    return str(joined.item())
