"""How the references are written, counted for each system and slice that gets a score."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, is_text, list_buffers, to_numpy
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.kinds import TEXTS, Text, Texts
from saiten.metrics.text.writing import Script, Spacing, writing_of
from saiten.tasks.plan.plan import Input
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule
from saiten.tasks.slices import SliceKey, name_slice

CJK = (Script.JAPANESE, Script.CHINESE, Script.HAN)
SIZEABLE = 0.1
"""A part of more than this share of the rows is no stray quotation. In WMT's Japanese and Chinese
references, under a hundredth is in any other script."""

_ENOUGH_ROWS = 10
"""With fewer, a part of a slice must be over half of it, as one stray row can be a tenth."""
_MOST_VALUES = 1_000
"""A column with more values does not tell languages apart, and would be costly to count by."""
_CELLS = len(Script), len(Spacing)


@dataclass(frozen=True)
class Group:
    """The rows that share a score."""

    key: SliceKey
    rows: int

    @property
    def name(self) -> str:
        """Completes "of the 90 rows": nothing, or " with lp=ja"."""
        system = "" if self.key.system is None else f" of the system {self.key.system!r}"
        return system + (f" with {name_slice(dict(self.key.slice))}" if self.key.slice else "")

    def is_sizeable(self, part: int) -> bool:
        enough = not self.key.slice or part >= _ENOUGH_ROWS
        return 2 * part > self.rows or (enough and part > SIZEABLE * self.rows)


@dataclass(frozen=True)
class WrittenGroup(Group):
    counts: Array
    """Its rows by `Script` and `Spacing`."""

    @classmethod
    def of(cls, key: SliceKey, counts: Array) -> Self:
        return cls(key, int(counts.sum()), counts)

    def count(self, *scripts: Script) -> int:
        return int(self.counts[list(scripts)].sum())


@dataclass(frozen=True)
class Writing:
    """The totals of a `WritingRule`'s facts."""

    corpus: WrittenGroup
    groups: list[WrittenGroup]
    """Each system, and each of its slices."""

    @classmethod
    def of(cls, facts: Facts) -> Self:
        tables = {SliceKey.parse(k): own for k, own in _tables(facts.named("writing")).items()}
        of_systems = (counts for key, counts in tables.items() if not key.slice)
        corpus = WrittenGroup.of(SliceKey(None), sum(of_systems, np.zeros(_CELLS, np.int64)))
        for (column,) in facts.named("values"):
            by_value = _tables(facts.named(f"writing by {column}"))
            if not facts["many_values", column] and len(by_value) <= _MOST_VALUES:
                tables |= {SliceKey(None, ((column, v),)): own for v, own in by_value.items()}
        return cls(corpus, [WrittenGroup.of(key, counts) for key, counts in tables.items()])

    @property
    def is_split(self) -> bool:
        """Whether the Japanese and Chinese has been split into words. Short texts cannot show
        that, so a quarter of the rows is enough, if fewer say otherwise."""
        rows = self.corpus.counts[list(CJK)].sum(axis=0)
        return bool(
            rows[Spacing.SPLIT] > rows[Spacing.UNSPLIT] and 4 * rows[Spacing.SPLIT] >= rows.sum()
        )

    @property
    def is_split_throughout(self) -> bool:
        """Whether that holds for every system and slice."""
        return self.is_split and not any(
            group.is_sizeable(int(group.counts[list(CJK), Spacing.UNSPLIT].sum()))
            for group in self.groups
        )


@dataclass(frozen=True)
class WritingRule(Rule):
    """Counts how each row's first reference is written. `--as-is language` sets them all aside."""

    name = "language"

    prediction: Input
    reference: Input
    by_value: tuple[str, ...]
    """The columns of `per=` and `--find-slices`, whose values are scored apart as slices are."""

    @classmethod
    def if_text(cls, metric: BoundMetric) -> list[Self]:
        prediction, reference = metric.input("prediction", Text), metric.input("reference", Texts)
        if not prediction or not reference or not TEXTS.accepts(metric.type_of(reference)):
            return []
        plan = metric.plan
        has_per = plan.settings.choices[metric.label].options.per
        columns = [plan.binding(metric.label).per if has_per else None, *plan.searched.values()]
        by_value = [column for column in columns if column and is_text(plan.types[column])]
        return [cls(prediction, reference, tuple(dict.fromkeys(by_value)))]

    def columns(self) -> list[str]:
        return [*super().columns(), *self.by_value]

    def count(self, partition: LoadedPartition) -> Facts:
        scripts, spacings = writing_of(first_texts(partition.read(self.reference).values))
        # A split reference is of no use unless the prediction is split too.
        if len(split := np.flatnonzero(spacings == Spacing.SPLIT)):
            _, of_predictions = writing_of(partition.read(self.prediction).values.take(split))
            spacings[split[of_predictions == Spacing.UNSPLIT]] = Spacing.UNSPLIT
        cells = scripts * len(Spacing) + spacings
        counts: dict[Fact, int] = {}
        for grouping in partition.groupings:
            counts.update(_count_by("writing", grouping.keys["group"], grouping.of_members(cells)))
        for column in self.by_value:
            values = partition.column(column).fill_null("null").dictionary_encode()
            counts["values", column] = partition.size
            if len(values.dictionary) > _MOST_VALUES:
                counts["many_values", column] = partition.size
            else:
                counts.update(_count_by(f"writing by {column}", values, cells))
        return Facts(counts)


def first_texts(lists: pa.LargeListArray) -> pa.LargeStringArray:
    """Each row's first reference, or an empty text where it has none."""
    items, offsets = list_buffers(lists)
    missing = np.diff(offsets) == 0
    if len(items) == len(lists) and not missing.any():
        return items
    return items.take(pa.array(offsets[:-1], mask=missing)).fill_null("")


def _count_by(name: str, groups: pa.DictionaryArray, cells: Array) -> Iterator[tuple[Fact, int]]:
    size, keys = len(Script) * len(Spacing), groups.dictionary.to_pylist()
    counts = np.bincount(to_numpy(groups.indices).astype(np.int64) * size + cells)
    for place in np.flatnonzero(counts).tolist():
        yield (name, keys[place // size], str(place % size)), int(counts[place])


def _tables(counts: Mapping[tuple[str, ...], int]) -> dict[str, Array]:
    tables: dict[str, Array] = {}
    for (key, cell), count in counts.items():
        tables.setdefault(key, np.zeros(_CELLS, np.int64)).flat[int(cell)] = count
    return tables
