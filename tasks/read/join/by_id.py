"""Joins predictions to truth by id. Both sides are regrouped into shards that each fit a task."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition, Store
from saiten.tasks.digest import digest
from saiten.tasks.plan.layout import UNLABELLED, ColumnIndex
from saiten.tasks.read.formats.columns import types_of
from saiten.tasks.read.formats.source import Wanted
from saiten.tasks.read.formats.trec import Qrels
from saiten.tasks.read.join.ids import key_types
from saiten.tasks.read.join.joined import JoinOutput, JoinTask, ShardPair
from saiten.tasks.read.join.matching import Matching, Mismatches, Rules
from saiten.tasks.read.join.mismatches import report_mismatches
from saiten.tasks.read.join.naming import OURS, name_apart
from saiten.tasks.read.join.provenance import PREDICTIONS, TRUTH, Provenance
from saiten.tasks.read.join.shards import Day, shard_side
from saiten.tasks.read.tables.collection import Collection
from saiten.tasks.read.tables.copies import WithoutCopies, copies_note, split_without_copies
from saiten.tasks.read.tables.member import Origin
from saiten.tasks.read.tables.partitions import FilePartition
from saiten.tasks.read.tables.pruning import Pruner
from saiten.tasks.read.tables.sizing import OTHER_ROWS, PARTITION_BYTES, Size
from saiten.tasks.read.tables.splitting import Parts, split_collection
from saiten.tasks.regroup import Shard, regroup
from saiten.tasks.settings.reading import Reading

_Side = Parts[FilePartition | WithoutCopies]
_Sides = Sequence[_Side]


@dataclass(frozen=True)
class Join:
    predictions: Collection
    truth: Collection
    rules: Rules
    days: Sequence[tuple[Sequence[str], Sequence[str]]]
    """With `--window`, each day's locations of both sides."""

    @staticmethod
    def of(
        predictions: Collection,
        truth: Collection,
        settings: Reading,
        named: Sequence[str],
        days: Sequence[Reading],
    ) -> "Join":
        ours, theirs = (ColumnIndex(side.schema, side.name) for side in (predictions, truth))
        ids = {
            _id_column(ours, name): "id" if truth.itemised else _id_column(theirs, name)
            for name in settings.id or ["id"]
        }
        system = ours.find("system" if settings.system is None else settings.system)
        shared = {system: own} if system and (own := theirs.find(system)) else {}
        predictions, truth = name_apart(predictions, truth, ids | shared, settings, named)
        judged = isinstance(truth.itemised, Qrels)
        missing = "empty" if judged and settings.missing == "error" else settings.missing
        unjudged = judged and settings.unlabelled == "error"
        unlabelled = "unjudged" if unjudged else settings.unlabelled
        rules = Rules(tuple(ids), system, bool(shared), missing, unlabelled)
        return Join(predictions, truth, rules, [(day.input, day.truth) for day in days])

    @property
    def name(self) -> str:
        return f"{self.predictions.name} with {self.truth.name}"

    @property
    def schema(self) -> pa.Schema:
        added = (field for field in self.truth.schema if field.name not in self.rules.truth_keys)
        return pa.schema([*self.predictions.schema, *added])

    def origins(self, name: str) -> list[Origin]:
        return [*self.predictions.origins(name), *self.truth.origins(name)]

    def weight(self, wanted: Wanted) -> float:
        return sum(side.weight(self._own(side, wanted)) for side in (self.predictions, self.truth))

    def split(
        self,
        wanted: Wanted,
        size: Size,
        executor: Executor,
        pruner: Pruner | None,
        keeps_copies: bool,
    ) -> Parts[Partition]:
        """A side whose ids repeat is read again without its copies, unless it `keeps_copies`."""
        names = self.predictions.schema.names
        shared = [name for name in wanted if OURS + name in names and name not in names]
        # Unless missing predictions are left out, a pruned one would count as missing.
        pruner = pruner.without(self.rules.ids) if pruner and self.rules.missing == "skip" else None
        split_sides = partial(self._split_sides, wanted, shared, size, executor, pruner)

        def join(sides: _Sides) -> tuple[JoinTask, list[Shard], list[JoinOutput], Mismatches]:
            task = self._task(sides, wanted, shared, size, executor.scratch)
            returned, outputs = _run(task, sides, list(self._days(sides)), executor)
            return task, returned, outputs, Mismatches.merge([out.mismatches for out in outputs])

        sides = whole = split_sides((False, False))
        task, returned, outputs, found = join(sides)
        repeating = bool(found.repeated_predictions.count), bool(found.repeated_truth.count)
        if any(repeating) and not keeps_copies:
            sides = split_sides(repeating)
            task, returned, outputs, found = join(sides)
        copies = sum(side.rows for side in whole) - sum(side.rows for side in sides)
        both, provenance = (self.predictions.name, self.truth.name), task.matching.provenance
        warnings = report_mismatches(found, self.rules, both, provenance, pruned=bool(pruner))
        if any(task.matching.itemised):  # items have become lists
            first, _ = next(blob for output in outputs for blob in output.blobs)
            task = replace(task, types={name: types_of(first.schema)[name] for name in task.types})
        partitions = list(task.partitions(self.name, sides[0].partitions, returned, outputs))
        weight = sum(side.weight for side in sides)
        return Parts(
            partitions, task.types, weight, [*sides[0].warnings, *copies_note(copies), *warnings]
        )

    def _task(
        self, sides: _Sides, wanted: Wanted, shared: Sequence[str], size: Size, store: Store
    ) -> JoinTask:
        rules, itemised = self.rules, (self.predictions.itemised, self.truth.itemised)
        keys = key_types([side.types for side in sides], rules.keys)
        ours, theirs = ({n: keys.get(n, t) for n, t in side.types.items()} for side in sides)
        if rules.unlabelled == "skip":
            wanted = {**wanted, UNLABELLED: frozenset()}
        types = {name: (ours | theirs).get(name, pa.bool_()) for name in wanted}
        from_truth = frozenset(name for name in wanted if name in rules.ids or name not in ours)
        if not any(itemised):
            ours = {name: ours[name] for name in [*rules.keys, *(OURS + name for name in shared)]}
        inputs = [[part.key for part in side.partitions] for side in sides]
        folder = f"joined/{digest(inputs, rules, self.days, list(wanted), size)}"
        provenance = Provenance.write(store, folder, [side.partitions for side in sides])
        matching = Matching(rules, itemised, shared, provenance)
        return JoinTask(matching, (ours, theirs), wanted, types, from_truth, size, store, folder)

    def _own(self, side: Collection, wanted: Wanted) -> Wanted:
        keyed = {**dict.fromkeys(self.rules.keys, frozenset()), **wanted}
        return {name: kinds for name, kinds in keyed.items() if name in side.schema.names}

    def _split_sides(
        self,
        wanted: Wanted,
        shared: Sequence[str],
        size: Size,
        executor: Executor,
        pruner: Pruner | None,
        without_copies: tuple[bool, bool],
    ) -> _Sides:
        """The predictions are cut as the joined rows must be."""

        def cut(side: int, own: Wanted, size: Size, pruner: Pruner | None) -> _Side:
            arguments = (self.predictions, self.truth)[side], own, size, executor, pruner
            if not without_copies[side]:
                return split_collection(*arguments)
            days = [day[side] for day in self.days]
            return split_without_copies(*arguments, self.rules.ids, days)

        theirs = self._own(self.truth, wanted)
        truth = cut(TRUTH, theirs, Size.of(theirs, None), None)
        compared = {OURS + name: wanted[name] for name in shared}
        ours = self._own(self.predictions, {**compared, **wanted})
        size = replace(size, joined_bytes=truth.weight / truth.rows)
        if self.predictions.itemised or self.truth.itemised:
            size = Size.of(ours, None)
        return cut(PREDICTIONS, ours, size, pruner), truth

    def _days(self, sides: _Sides) -> Iterator[Day]:
        def among(side: _Side, locations: Sequence[str]) -> list[int]:
            return [n for n, p in enumerate(side.partitions) if p.member.locations & {*locations}]

        days = [(among(sides[0], ours), among(sides[1], theirs)) for ours, theirs in self.days]
        every = [list(range(len(side.partitions))) for side in sides]
        if sorted(number for ours, _ in days for number in ours) != every[0]:
            days = [(every[0], every[1])]  # predictions that are not by day must count once
        first = 0
        for day in days:
            ours, theirs = (sum(s.partitions[n].rows for n in day[i]) for i, s in enumerate(sides))
            # Each prediction gets a copy of its truth.
            rows = [ours, theirs if self.truth.itemised else max(ours, theirs)]
            weight = sum(count * s.weight / s.rows for count, s in zip(rows, sides, strict=True))
            count = math.ceil(max(1, max(rows) / OTHER_ROWS, weight / PARTITION_BYTES))
            yield Day(day, range(first, first := first + count))


def _run(
    task: JoinTask, sides: _Sides, days: Sequence[Day], executor: Executor
) -> tuple[list[Shard], list[JoinOutput]]:
    """The truth for each partition of predictions, and what each shard's task has found."""
    rules, folder = task.matching.rules, task.folder
    (ours, systems), (theirs, _) = (
        shard_side(n, sides[n].partitions, types, rules, days, folder, executor)
        for n, types in enumerate(task.regrouped)
    )
    pairs = [
        ShardPair(number, (ours[number], theirs[number]), own)
        for day, own in zip(days, systems, strict=True)
        for number in day.shards
    ]
    return regroup("Joining", task, pairs, len(sides[0].partitions), f"{folder}/truth", executor)


def _id_column(index: ColumnIndex, name: str) -> str:
    if index.find(name) is None:
        raise InputError(
            f"--truth joins by id, and {index.source} has no column {name!r}. "
            f"{index.listing()} Name one that both sides have with --id."
        )
    return index.key(name, "--id")
