"""Matches the predictions and the truth of one shard, and reports the ids that do not match."""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import Array, plain, to_numpy
from saiten.infra.errors import InputError, RunError
from saiten.infra.executor import Partition, Store
from saiten.infra.quoting import private
from saiten.infra.threads import MemoryStore
from saiten.tasks.read.formats.source import ItemSource
from saiten.tasks.read.join.ids import same_values, spelled_as_in
from saiten.tasks.read.join.sides import OURS, THEIRS
from saiten.tasks.repeats import repeated_rows

PREDICTIONS, TRUTH = 0, 1
POSITIONS = ("<prediction>", "<truth>")
"""For each side, the column that holds a row's partition and its row there, as one number."""
PER_PARTITION = 1 << 40


def positions_in(partition: int, rows: int) -> Array:
    return partition * PER_PARTITION + np.arange(rows)


@dataclass(frozen=True)
class Provenance:
    """Finds the lines of the user's files that a joined row came from.

    The partitions of both sides are kept in scratch storage, so that a joined one stays small.
    """

    store: Store
    name: str
    checksum: bytes
    """Others may be able to write to the storage, so only our own bytes are unpickled."""

    position_columns: ClassVar = POSITIONS

    @staticmethod
    def write(store: Store, folder: str, sides: Sequence[Sequence[Partition]]) -> Provenance:
        name = f"{folder}/sources"
        if isinstance(store, MemoryStore):  # which the partitions may refer to
            store.keep(name, sides)
            return Provenance(store, name, b"")
        store.write(name, data := pickle.dumps(sides))
        return Provenance(store, name, sha256(data).digest())

    def locate_in(self, joined: pa.Table, row: int) -> str:
        positions = enumerate(joined[name][row].as_py() for name in POSITIONS)
        return " with ".join(self.locate(side, at) for side, at in positions if at is not None)

    def locate(self, side: int, position: int) -> str:
        partition, row = divmod(position, PER_PARTITION)
        if isinstance(self.store, MemoryStore):
            return self.store.kept(self.name)[side][partition].locate(row)
        if sha256(data := self.store.read(self.name)).digest() != self.checksum:
            raise RunError(f"The temporary file {self.name} changed during the run. Run again.")
        return pickle.loads(data)[side][partition].locate(row)


EXAMPLES = 5
ROWS = ("<prediction row>", "<truth row>")
"""For each side, the column of a pair that holds its row in the shard."""


@dataclass(frozen=True)
class JoinRules:
    """Which columns rows are matched by, and what becomes of those that match none."""

    ids: tuple[str, ...]
    system: str | None
    truth_per_system: bool
    missing: Literal["error", "empty", "skip"]
    unlabelled: Literal["error", "skip", "keep", "unjudged"]
    """A query that is `unjudged` is kept without a warning, as in TREC."""

    @property
    def keys(self) -> tuple[str, ...]:
        return (*self.ids, self.system) if self.system else self.ids

    @property
    def truth_keys(self) -> tuple[str, ...]:
        return self.keys if self.truth_per_system else self.ids


@dataclass(frozen=True)
class FaultyRows:
    """How many rows are wrong in one way, with the positions and keys of the first few."""

    count: int
    examples: Sequence[tuple[Any, ...]]

    @staticmethod
    def among(rows: pl.DataFrame, side: int, keys: Sequence[str]) -> FaultyRows:
        first = rows.select(POSITIONS[side], *_columns(keys)).bottom_k(EXAMPLES, by=POSITIONS[side])
        return FaultyRows(len(rows), first.rows())

    @staticmethod
    def merge(parts: Sequence[FaultyRows]) -> FaultyRows:
        examples = sorted((e for part in parts for e in part.examples), key=lambda e: e[0])
        return FaultyRows(sum(part.count for part in parts), examples[:EXAMPLES])


class Mismatches(NamedTuple):
    """What did not match. It adds up over the shards."""

    repeated_predictions: FaultyRows
    repeated_truth: FaultyRows
    extra: FaultyRows
    missing: FaultyRows
    matched: int
    differing: Mapping[str, FaultyRows]
    """For each column in use that both sides have, the rows in which they disagree."""

    @staticmethod
    def merge(parts: Sequence[Mismatches]) -> Mismatches:
        ours, theirs, extra, missing, matched, differing = zip(*parts, strict=True)
        merge = FaultyRows.merge
        by_name = {name: merge([own[name] for own in differing]) for name in differing[0]}
        found = merge(ours), merge(theirs), merge(extra), merge(missing)
        return Mismatches(*found, sum(matched), by_name)


class Match(NamedTuple):
    sides: tuple[pa.Table, pa.Table]
    pairs: pl.DataFrame
    """Each prediction in order, with its keys and `ROWS`."""
    unmet: Iterator[pl.DataFrame]
    """The truth that is to be scored without a prediction, a system at a time."""
    mismatches: Mismatches


@dataclass(frozen=True)
class Matching:
    """Pairs the rows of one shard."""

    rules: JoinRules
    itemised: tuple[ItemSource | None, ItemSource | None]
    shared: Sequence[str]
    """The columns in use that both sides have."""
    provenance: Provenance

    def match(self, predictions: pa.Table, truth: pa.Table, systems: pa.Array) -> Match:
        """`systems` are the whole day's: one that is absent from a shard misses all its ids."""
        rules = self.rules
        for name in rules.ids:
            ids = spelled_as_in(truth[name], predictions[name])
            predictions = predictions.set_column(predictions.column_names.index(name), name, ids)
        predictions = self._gathered(PREDICTIONS, predictions, rules.keys)
        truth = self._gathered(TRUTH, truth, rules.truth_keys)
        ours, repeated_ours = _indexed(PREDICTIONS, predictions, rules.keys)
        theirs, repeated_theirs = _indexed(TRUTH, truth, rules.truth_keys)
        pairs = ours.join(
            theirs, _columns(rules.truth_keys), "left", nulls_equal=True, maintain_order="left"
        )
        extra = FaultyRows.among(
            pairs.filter(pl.col(ROWS[TRUTH]).is_null()), PREDICTIONS, rules.keys
        )
        matched = len(pairs) - extra.count
        # Keys are distinct, so a full count shows that nothing is missing.
        complete = not rules.truth_per_system and matched == len(theirs) * len(systems)
        unmet = () if complete else self._unmet(ours, theirs, systems)
        missing = FaultyRows.merge([FaultyRows.among(rows, TRUTH, rules.keys) for rows in unmet])
        differing = {name: self._differing(name, pairs, predictions, truth) for name in self.shared}
        mismatches = Mismatches(repeated_ours, repeated_theirs, extra, missing, matched, differing)
        scored = rules.missing == "empty" and missing.count
        empty = self._unmet(ours, theirs, systems) if scored else iter(())
        return Match((predictions, truth), pairs, empty, mismatches)

    def _unmet(
        self, ours: pl.DataFrame, theirs: pl.DataFrame, systems: pa.Array
    ) -> Iterator[pl.DataFrame]:
        system, keys = self.rules.system, self.rules.keys
        if not system or self.rules.truth_per_system:
            if system:
                present = _columns([system])[0].is_in(
                    pl.Series(systems).implode(), nulls_equal=True
                )
                theirs = theirs.filter(present)
            yield theirs.join(ours, _columns(keys), "anti", nulls_equal=True, maintain_order="left")
            return
        by_system = dict(iter(ours.group_by(_columns([system]))))
        for name in systems.to_pylist():
            own = by_system.get((name,), ours.clear())
            unmet = theirs.join(own, _columns(self.rules.ids), "anti", maintain_order="left")
            yield unmet.with_columns(pl.lit(name, ours.schema[system]).alias(system))

    def _differing(
        self, name: str, pairs: pl.DataFrame, ours: pa.Table, theirs: pa.Table
    ) -> FaultyRows:
        pairs = pairs.drop_nulls(ROWS[TRUTH])
        own = plain(ours[OURS + name].take(pairs[ROWS[PREDICTIONS]].to_arrow()))
        true = plain(theirs[name].take(pairs[ROWS[TRUTH]].to_arrow()))
        differs = ~same_values(own, true) & to_numpy(own.is_valid())
        return FaultyRows.among(pairs.filter(differs), PREDICTIONS, self.rules.keys)

    def _gathered(self, side: int, table: pa.Table, keys: Sequence[str]) -> pa.Table:
        """One row for each key. Where the side has a row for each item, they become a list."""
        table = table.combine_chunks()
        if (source := self.itemised[side]) is None:
            return table
        index = pl.int_range(pl.len())
        rows = pl.DataFrame(table.select(keys)).with_columns(index.alias(ROWS[side]))
        rows = rows.select(row=ROWS[side], group=pl.col(ROWS[side]).min().over(_columns(keys)))
        gathered = table.take(rows["group"].unique().sort().to_arrow())

        def locate(row: int) -> str:
            return self.provenance.locate(side, table[POSITIONS[side]][row].as_py())

        if (name := source.schema.names[-1]) not in table.column_names:
            return gathered
        items = source.arrange(rows.with_columns(item=pl.Series(table[name])), locate)
        lists = items.group_by("group").agg("item").sort("group")["item"]
        return gathered.drop_columns(name).append_column(name, plain(lists.to_arrow()))


def _columns(names: Sequence[str]) -> list[pl.Expr]:
    """The columns of exactly these names. Polars would take a bare `*` or `^x$` for a selector."""
    return [pl.col(f"^{pl.escape_regex(name)}$") for name in names]


def _indexed(side: int, table: pa.Table, keys: Sequence[str]) -> tuple[pl.DataFrame, FaultyRows]:
    """The keys, each once and with its row, and the rows that repeat one."""
    rows = pl.DataFrame(table.select([*keys, POSITIONS[side]])).with_row_index(ROWS[side])
    repeated = repeated_rows(table.select(keys).columns)
    return rows.filter(~repeated), FaultyRows.among(rows.filter(repeated), side, keys)


_IF_REPEATED = "Remove them, or name columns that together are unique, with one --id for each."
_IF_EXTRA = {
    "error": (
        "Check that both sides spell ids alike, or pass --unlabelled skip to leave them out, "
        "or --unlabelled keep to fill their truth with --column."
    ),
    "skip": "Metrics that read the truth skip them.",
    "keep": "They are kept, with nulls for the truth.",
}
_IF_MISSING = {
    "error": "Pass --missing empty to score them as empty, or --missing skip to leave them out.",
    "empty": "They are scored as empty.",
    "skip": "They are left out.",
}


def report_mismatches(
    mismatches: Mismatches,
    rules: JoinRules,
    names: tuple[str, str],
    provenance: Provenance,
    pruned: bool,
) -> list[str]:
    """Raises one error that tells of everything wrong, or returns the warnings.

    If predictions were `pruned`, one that was never read looks like one that is missing.
    """

    def message(what: str, rows: FaultyRows, side: int, remedy: str) -> list[str]:
        if not rows.count:
            return []
        keys = ", ".join(_format_key(example[1:], rules) for example in rows.examples)
        more = ", ..." if rows.count > len(rows.examples) else ""
        first = provenance.locate(side, rows.examples[0][0])
        examples = private(f" ({keys}{more})")
        return [f"{what}: {rows.count:,}{examples}. The first is at {first}. {remedy}"]

    ours, theirs = names
    errors = [] if mismatches.matched else [f"{ours} and {theirs} have no id in common."]
    errors += message(
        f"Repeated ids in {ours}", mismatches.repeated_predictions, PREDICTIONS, _IF_REPEATED
    )
    errors += message(f"Repeated ids in {theirs}", mismatches.repeated_truth, TRUTH, _IF_REPEATED)
    unlabelled = rules.unlabelled if mismatches.matched else "error"
    extra = []
    if unlabelled != "unjudged":
        what = f"Ids in {ours} that {theirs} lacks"
        extra = message(what, mismatches.extra, PREDICTIONS, _IF_EXTRA[unlabelled])
    if unlabelled == "error":
        errors += extra
    remedy = _IF_MISSING[rules.missing]
    what = f"Ids in {theirs} that have no prediction{', or one that --where rules out' * pruned}"
    missing = message(what, mismatches.missing, TRUTH, remedy)
    if rules.missing == "error":
        errors += missing
    for name, rows in mismatches.differing.items():
        what = f"Ids for which column {name!r} differs between {ours} and {theirs}"
        errors += message(
            what, rows, PREDICTIONS, f"Write {OURS}{name} or {THEIRS}{name} to choose."
        )
    if errors:
        raise InputError("\n".join(errors))
    return [*extra, *missing]


def _format_key(key: Sequence[Any], rules: JoinRules) -> str:
    ids = "/".join(repr(part)[:60] for part in key[: len(rules.ids)])
    return f"{ids} of {key[-1]}" if len(key) > len(rules.ids) else ids
