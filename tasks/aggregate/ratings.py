"""The rows that people have scored, each beside its metrics' values, for `--agreement`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_text, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Job
from saiten.infra.parsing import as_floats
from saiten.metrics.base.kinds import Column, Invalid, Kind, Number
from saiten.metrics.base.statistic import Step
from saiten.tasks.plan.plan import Binding, Layout, Plan
from saiten.tasks.shape.indexing import BUCKETS, IndexedPartition, IndexedTable
from saiten.tasks.shape.loaded import LoadedPartition

MAX_RATED_ROWS = 1_000_000
"""The driver holds them, and sorts them for each resample of each metric."""
_MISSING = pa.array(["", "na", "n/a", "nan", "none", "null", r"\n"], pa.large_string())
"""How text files say that nobody has scored a row, in lower case."""


@dataclass(frozen=True)
class Ratings:
    """Arrays over the rows that people have scored."""

    systems: pa.Array
    buckets: Array
    people: Array
    values: Mapping[str, Array]
    """By metric label. NaN is a row to which the metric gave no score."""
    weights: Mapping[str, Array]
    """By the label of each metric that has weights. An invalid weight is 0."""

    @staticmethod
    def of(partition: LoadedPartition, scores: Mapping[str, pa.Table], plan: Plan) -> "Ratings":
        """`scores` are the partition's per-row scores, by metric label."""
        assert plan.agreement
        rated, people = _rated_rows(partition, plan.agreement)
        values = {label: np.full(partition.size, np.nan) for label in scores}
        for label, table in scores.items():
            if len(table):
                values[label][to_numpy(plain(table["row"]))] = table["value"].to_numpy()
        weights = {
            label: np.nan_to_num(partition.weights(column)[rated], posinf=0).clip(0)
            for label, binding in plan.bindings.items()
            if (column := binding.weight)
        }
        return Ratings(
            plain(partition.systems.take(rated)),
            partition.bucket_bits(partition.id_hashes)[rated] & (BUCKETS - 1),
            people,
            {label: of_rows[rated] for label, of_rows in values.items()},
            weights,
        )

    @staticmethod
    def merge(parts: Sequence["Ratings"]) -> "Ratings":
        first = parts[0]
        return Ratings(
            pa.concat_arrays([part.systems for part in parts]),
            np.concatenate([part.buckets for part in parts]),
            np.concatenate([part.people for part in parts]),
            {label: np.concatenate([p.values[label] for p in parts]) for label in first.values},
            {label: np.concatenate([p.weights[label] for p in parts]) for label in first.weights},
        )

    def beside(self, other: "Ratings") -> "Ratings":
        """With the metrics that another job has measured on the same rows."""
        return replace(self, values={**self.values, **other.values})


def check_ratings(plan: Plan, table: IndexedTable, executor: Executor) -> None:
    """Refuses people's scores that are unreadable, absent or too many, before any is measured."""
    assert plan.agreement
    count = partial(_count, replace(plan.layout, slicings=(), bucketed=False), plan.agreement)
    [rated] = executor.run(Job("Counting", count, table.parts, sum))
    if not rated:
        raise InputError(
            f"Column {plan.agreement!r}, which --agreement names, is empty in every row. "
            "Name the column that holds people's scores."
        )
    if rated > MAX_RATED_ROWS:
        raise InputError(
            f"Column {plan.agreement!r} scores {rated:,} rows, and --agreement takes up to "
            f"{MAX_RATED_ROWS:,}. Choose some with --where, or make the others null with --column."
        )


class _OptionalNumber(Number):
    def read(self, name: str, values: pa.Array) -> Column:
        numbers = as_floats(values)
        unusable = np.isinf(to_numpy(numbers))
        if is_text(values.type):
            spelled = pc.utf8_lower(pc.utf8_trim_whitespace(values.fill_null("")))
            unusable |= to_numpy(numbers.is_null()) & ~to_numpy(pc.is_in(spelled, _MISSING))
        return Column(numbers, [Invalid(name, unusable, "which is not a finite number")])


_OPTIONAL_NUMBER = _OptionalNumber()


class _PeoplesScores(Step):
    def inputs(self) -> Mapping[str, Kind]:
        return {"agreement": _OPTIONAL_NUMBER}


def _rated_rows(partition: LoadedPartition, column: str) -> tuple[Array, Array]:
    """The index of each row that has a person's score, and that score."""
    batch = partition.select(Binding.of(_PeoplesScores(), {"agreement": (column,)}))
    people = batch.numbers("agreement")
    rated = np.flatnonzero(~np.isnan(people))
    return rated if batch.positions is None else batch.positions[rated], people[rated]


def _count(layout: Layout, column: str, part: IndexedPartition) -> int:
    return len(_rated_rows(LoadedPartition(part, layout, [column]), column)[0])
