"""What a run will read, measure and check."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeAlias

import numpy as np
import polars as pl
import pyarrow as pa

from saiten.infra.buffers import Array, is_number, is_text
from saiten.infra.errors import InputError
from saiten.infra.executor import ANYWHERE
from saiten.infra.hashing import digest, hash_rows
from saiten.infra.platforms import Extra
from saiten.metrics.base.kinds import ANYTHING, NUMBER, Kind, Text, Texts
from saiten.metrics.base.metric import Context, Metric
from saiten.metrics.base.statistic import Batch, Rows, Statistic, Step
from saiten.metrics.registry import format_options
from saiten.tasks.plan.derivation import Derivation
from saiten.tasks.plan.gates import Gate
from saiten.tasks.read.formats.source import Use, single_text
from saiten.tasks.read.stage import Request
from saiten.tasks.settings.run import Scoring
from saiten.tasks.slices import tidied
from saiten.tasks.table import ColumnIndex

Inputs: TypeAlias = Mapping[str, tuple[str, ...]]
_SAMPLED_PARTITION_ROWS = 1 << 15
"""A sample makes partitions grow no further than this, as all their rows are held in memory."""


@dataclass(frozen=True)
class Layout:
    """How rows are read, sliced and bucketed: all that sums depend on, except the statistic."""

    inputs: Mapping[str, tuple[str, ...]]
    """The columns behind each input, for the metrics that name none of their own."""
    system: str | None
    ids: tuple[str, ...]
    """Without any, a row's id is its position in its system."""
    cluster_by: str | None
    slicings: tuple[Mapping[str, str], ...]
    """Each maps the names that the user typed to columns."""
    bucketed: bool
    normalize: str | None
    skip_invalid: bool
    source: str | None = None
    """The column of the model's input, if per-row output shows it."""
    unlabelled: bool = False
    """Whether partitions have the column `UNLABELLED`."""
    tidy_names: bool = True
    """Whether systems and slices that differ by outer spaces or Unicode form are one."""

    def names(self, texts: pa.DictionaryArray) -> pa.DictionaryArray:
        """What the systems or slices are called, given their values as text."""
        return tidied(texts) if self.tidy_names else texts

    @property
    def slice_columns(self) -> dict[str, str]:
        return {name: column for slicing in self.slicings for name, column in slicing.items()}

    @property
    def group_columns(self) -> list[str]:
        return [*filter(None, [self.system]), *self.slice_columns.values()]

    @property
    def bucket_columns(self) -> list[str]:
        return [*self.ids, *filter(None, [self.cluster_by])] if self.bucketed else []


@dataclass(frozen=True)
class Rewrite(ABC):
    """Changes an input's values before the metric reads them. Checkpoints depend on its fields."""

    name: ClassVar[str]
    """What the signature's field `read` shows."""

    @abstractmethod
    def apply(self, values: pa.Array) -> pa.Array:
        """Takes and gives plain values, as a `Kind` reads them: one for each row."""

    def type_after(self, dtype: pa.DataType) -> pa.DataType:
        return dtype


@dataclass(frozen=True)
class Ruling:
    """What a rule has decided. One that has only a note changes no value."""

    note: str | None = None
    """One line for the result's warnings, which says what was done."""
    metrics: Sequence[str] | None = None
    """The labels of the metrics that it holds for. None stands for all that asked for the rule."""
    rewrites: Mapping[str, Rewrite] = field(default_factory=dict)
    """By the name of the input, such as `prediction`."""
    options: Mapping[str, Any] = field(default_factory=dict)
    """Values for options of the metrics. An option that the user has set keeps its value."""
    language: str | None = None
    """Stands in for `--language`."""


@dataclass(frozen=True)
class Input:
    """One input of a step: the columns behind it, and how their values are read."""

    name: str
    columns: tuple[str, ...]
    kind: Kind
    rewrites: tuple[Rewrite, ...] = ()

    @property
    def quoted(self) -> str:
        """Its columns, for a message."""
        return " + ".join(map(repr, self.columns))


@dataclass(frozen=True)
class Binding:
    """A step with the columns that it reads. Equal bindings run once."""

    step: Step
    columns: tuple[tuple[str, tuple[str, ...]], ...]
    weight: str | None = None
    per: str | None = None
    rewrites: tuple[tuple[str, Rewrite], ...] = ()
    """Each with the name of its input, in the order in which they are applied."""
    sample: float = 1
    """The share of the ids that it reads."""
    reads_unlabelled: bool = False
    """Whether it also reads the rows that `--unlabelled skip` keeps from other steps."""

    @staticmethod
    def of(
        step: Step, inputs: Inputs, weight: str | None = None, per: str | None = None
    ) -> "Binding":
        return Binding(
            step,
            tuple((name, inputs[name]) for s in steps(step) for name in s.inputs()),
            weight,
            per,
        )

    @property
    def inputs(self) -> Inputs:
        return dict(self.columns)

    def input(self, name: str, kind: Kind) -> Input:
        rewrites = tuple(rewrite for target, rewrite in self.rewrites if target == name)
        return Input(name, self.inputs[name], kind, rewrites)

    @property
    def statistic(self) -> Statistic:
        assert isinstance(self.step, Statistic)
        return self.step

    @property
    def corpus_passes(self) -> list["Binding"]:
        """The statistic's corpus passes. They ignore weights, but skip rows with invalid ones.

        They also read the rows outside a sample, so that a row scores as in the whole corpus.
        """
        return [
            replace(
                Binding.of(step, self.inputs, self.weight),
                rewrites=self.rewrites,
                reads_unlabelled=self.reads_unlabelled,
            )
            for step in self.statistic.corpus_passes()
        ]

    @property
    def slow_rows(self) -> int | None:
        """Of a slow statistic: how many rows of the table give it the work that it asks for."""
        asked = self.statistic.partition_rows
        return asked and round(asked / self.sample)

    def kinds(self) -> list[tuple[str, Kind | None]]:
        """Every column that it reads, with the kind if there is one."""
        read = [
            (c, kind)
            for s in steps(self.step)
            for name, kind in s.inputs().items()
            for c in self.inputs[name]
        ]
        others = [(self.weight, NUMBER), (self.per, None)]
        return [*read, *((column, kind) for column, kind in others if column)]


def steps(step: Step) -> list[Step]:
    """A statistic's corpus passes, and the statistic."""
    return [*step.corpus_passes(), step] if isinstance(step, Statistic) else [step]


HASH_BITS = 24
"""The top bits of each hash that are summed. Those of 500 billion rows still fit in int64."""


class RowFingerprints(Statistic):
    """Sums of hashes of the ids, and of the ids with their references."""

    with_references: bool
    by_value: bool = False
    """Whether references are also hashed as numbers, since 1, "1.0" and a float32 are one."""

    def inputs(self) -> Mapping[str, Kind]:
        return {"reference": ANYTHING} if self.with_references else {}

    def measure(self, batch: Batch) -> Rows:
        assert batch.ids is not None
        hashes = {"ids": batch.ids}
        if self.with_references:
            hashes["references"] = hash_rows([pa.array(batch.ids), batch["reference"]])
            if self.by_value and (is_text(dtype := batch["reference"].type) or is_number(dtype)):
                hashes["numbers"] = _hashed_by_value(batch, hashes["references"])
        dropped = 64 - HASH_BITS
        return Rows({name: (hashed >> dropped).astype(np.int64) for name, hashed in hashes.items()})


def _hashed_by_value(batch: Batch, as_written: Array) -> Array:
    numbers = pl.Series(batch["reference"]).cast(pl.Float64, strict=False).cast(pl.Float32)
    hashes = hash_rows([pa.array(batch.ids), numbers.to_arrow()])
    return np.where(numbers.is_null().to_numpy(), as_written, hashes)


@dataclass(frozen=True)
class RankedList:
    """A group's items from the highest score down, and their grades."""

    score: str
    grade: str

    @property
    def inputs(self) -> Inputs:
        about = f"by {self.score}, graded by {self.grade}"
        return {"prediction": (f"ranking {about}",), "reference": (f"judgements {about}",)}


@dataclass
class Gathering:
    """What `--group` makes of the rows of each group, so that they become one row."""

    group: str
    item: str | None
    unranked: bool
    """Whether a row without a score is an item that was judged and not retrieved."""
    rankings: dict[RankedList, int] = field(default_factory=dict)
    """Each ranking, with the greatest depth that any metric reads."""
    samples: dict[str, str] = field(default_factory=dict)
    """The column that each list of samples is made from."""

    @property
    def made(self) -> set[str]:
        """The columns that only the table of groups has."""
        ranked = {column for ranking in self.rankings for [column] in ranking.inputs.values()}
        return ranked | set(self.samples)

    def sources(self) -> dict[str, set[Kind]]:
        """The columns of the long table from which those are made."""
        columns: dict[str, set[Kind]] = {name: set() for name in self.samples.values()}
        columns |= {self.item: set()} if self.item and self.rankings else {}
        return columns | {
            c: {NUMBER} for ranking in self.rankings for c in (ranking.score, ranking.grade)
        }


@dataclass(frozen=True)
class Plan:
    """Made once, from the heads of the files. `bind` then settles its metrics for the rows."""

    settings: Scoring
    index: ColumnIndex
    """Every column, also those that the run makes."""
    roles: Inputs
    """The columns that play each role, for the metrics that name none of their own."""
    context: Context
    """What a metric is told of the run, so that it can fill in its defaults."""
    metrics: Mapping[str, Metric]
    """By label: the text that the user typed, or the name that `as=` gave."""
    bindings: Mapping[str, Binding]
    """By label, for the metrics that are measured on this plan's table."""
    layout: Layout
    derivation: Derivation
    fingerprints: Binding | None = None
    """The hashes of ids and references, if the run may be paired with another, now or later."""
    gates: tuple[Gate, ...] = ()
    searched: Mapping[str, str] = field(default_factory=dict)
    """The columns of `--find-slices`, by the names that were typed."""
    agreement: str | None = None
    """The column of people's scores."""
    gathering: Gathering | None = None
    """With `--group`, how the rows of a group become one row of this plan's table."""
    long: "Plan | None" = None
    """With `--group`, the plan for the table as it was read, and the metrics of single rows."""
    rulings: Sequence[Ruling] = ()
    row_ids: tuple[str, ...] = ()
    """The id columns of the rows as they were read. A table of groups has none."""
    input_columns: frozenset[str] = frozenset()
    """The columns that come from the input, and not from `--truth`."""

    @property
    def types(self) -> Mapping[str, pa.DataType]:
        return self.index.types

    @property
    def untyped(self) -> frozenset[str]:
        """The columns whose text came from a format without types, such as CSV."""
        return self.context.untyped

    @property
    def notes(self) -> list[str]:
        """What the rulings have done, a line for each."""
        return [ruling.note for ruling in self.rulings if ruling.note]

    @property
    def measured(self) -> list[Binding]:
        """Each statistic that is measured on this plan's table, with its columns."""
        return list(dict.fromkeys([*self.bindings.values(), *filter(None, [self.fingerprints])]))

    @property
    def statistics(self) -> list[Statistic]:
        return list(dict.fromkeys(metric.statistic() for metric in self.metrics.values()))

    def plugins(self) -> list[object]:
        """The metrics and statistics whose code is not Saiten's."""
        authors = [*self.metrics.values(), *(statistic.author() for statistic in self.statistics)]
        return [own for own in authors if not type(own).__module__.startswith("saiten.")]

    @property
    def partition_rows(self) -> int | None:
        """The partition size that the user or a statistic asked for."""
        sizes = [
            min(binding.slow_rows, max(asked, _SAMPLED_PARTITION_ROWS))
            for binding in map(self.binding, self.metrics)
            if binding.slow_rows and (asked := binding.statistic.partition_rows)
        ]
        return self.settings.partition_rows or min(sizes, default=None)

    def binding(self, label: str) -> Binding:
        return (
            self.bindings[label]
            if label in self.bindings or not self.long
            else self.long.bindings[label]
        )

    def inputs(self, label: str) -> Inputs:
        """The columns behind each input of a metric."""
        return self.binding(label).inputs

    def reads_extracted(self, label: str) -> bool:
        """Whether a metric reads the answers of `--extract`."""
        extraction = self.derivation.extraction
        return extraction is not None and (extraction.name,) in self.inputs(label).values()

    def reads_truth(self, binding: Binding) -> bool:
        """Whether a binding needs a reference, or anything else that comes from `--truth`."""
        columns = [column for column, _ in binding.kinds()]
        columns += filter(None, [self.layout.cluster_by])
        sources = self.derivation.sources({column: set() for column in columns})
        return "reference" in binding.inputs or not self.input_columns.issuperset(sources)

    def own_columns(self) -> dict[str, set[Kind]]:
        """Every column of this plan's table that is read, and the kinds that it is read as."""
        layout = self.layout
        keys = [*layout.group_columns, *layout.bucket_columns, *self.searched.values()]
        keys += [name for name in self.row_ids if self.types[name] != pa.null()]  # to find repeats
        if self.settings.per_row:
            keys += [*layout.ids, *filter(None, [layout.source])]
            keys += self.derivation.extraction.needs if self.derivation.extraction else ()
        columns: dict[str, set[Kind]] = {column: set() for column in keys}
        if self.agreement:
            columns.setdefault(self.agreement, set()).add(NUMBER)
        for column, kind in (pair for binding in self.measured for pair in binding.kinds()):
            columns.setdefault(column, set()).update(filter(None, [kind]))
        return columns

    def columns(self) -> dict[str, set[Kind]]:
        """Every column of the data that the run reads, and the kinds that it is read as."""
        columns = self.own_columns()
        if self.gathering and self.long:
            columns = {
                name: kinds for name, kinds in columns.items() if name not in self.gathering.made
            }
            columns.setdefault(self.gathering.group, set())
            for more in (self.gathering.sources(), self.long.own_columns()):
                columns |= {name: kinds | columns.get(name, set()) for name, kinds in more.items()}
        return self.derivation.sources(columns)

    def request(self) -> Request:
        """What the readers are to read, in their own terms."""
        columns, layout = self.columns(), self.layout
        wanted = {name: frozenset(map(_use, kinds - {ANYTHING})) for name, kinds in columns.items()}
        inputs = [pair for label in self.metrics for pair in self.binding(label).columns]
        sources = {column for name, names in inputs if name == "source" for column in names}
        # SQL and the slice search see a column's values as they are decoded and written.
        seen = {name for expression in self.derivation.sql for name in expression.needs}
        seen |= set(self.searched.values())
        keys = {*layout.bucket_columns, *layout.group_columns}
        stored_keys = {name for name in keys - seen if name in wanted and not wanted[name]}
        keys |= {*layout.ids, *(binding.per for binding in self.bindings.values() if binding.per)}
        keys |= {*filter(None, [self.agreement])}  # its text tells a missing score from a bad one
        numbers = {name for name in columns.keys() - keys - seen if columns[name] == {NUMBER}}
        shows_text = self.gathering or self.derivation or self.settings.per_row
        # A statistic asks for small partitions when its rows are slow to score.
        bindings = map(self.binding, self.metrics)
        slow = [binding.slow_rows for binding in bindings if binding.step.placement() == ANYWHERE]
        return Request(
            wanted,
            required=list(dict.fromkeys(names for _, names in inputs)),
            ids=(self.long or self).row_ids,
            predictions=frozenset(n for n in wanted.keys() - sources if single_text(wanted[n])),
            stored_keys=frozenset(() if self.gathering else stored_keys),
            plain_numbers=frozenset(() if shows_text else numbers),
            parsed=frozenset(self.derivation.parsed_columns),
            row_filter=self.derivation.row_filter,
            partition_rows=self.partition_rows,
            exact_rows=bool(self.settings.partition_rows),
            slow_rows=min(filter(None, slow), default=None),
            as_is=self.settings.as_is,
        )

    def signature(self, label: str, measured: Mapping[str, str] | None = None) -> str:
        """All that a metric's value depends on. `measured` are conventions that the rows showed."""
        metric, binding = self.metrics[label], self.binding(label)
        conventions = {**metric.conventions(), **(measured or {})}
        extraction = self.derivation.extraction if self.reads_extracted(label) else None
        of_the_run = {
            "normalize": self.layout.normalize,
            "read": "+".join(dict.fromkeys(rewrite.name for _, rewrite in binding.rewrites)),
            "weight": binding.weight,
            "sample": binding.sample < 1 and binding.sample,
            "unlabelled": binding.reads_unlabelled and "scored",
            "group": self.gathering and self.gathering.group,
            "item": self.gathering and binding.statistic.ranking_depth() and self.gathering.item,
            "extract": extraction and f"#{digest(extraction.pattern)[:12]}",
        }
        for name, value in of_the_run.items():
            if value:  # a metric may have an option of the same name
                conventions[f"--{name}" if name in conventions else name] = value
        conventions["version"] = metric.version + metric.statistic().version - 1
        return "|".join([metric.name, *format_options(conventions)])

    def require_extras(self) -> None:
        """Refuse to run here if an optional install is missing."""
        for label, metric in self.metrics.items():
            for extra in extras(metric.statistic()):
                if not extra.installed():
                    raise InputError(f"{label} needs the {extra.name!r} extra. {extra.remedy}")


def extras(statistic: Statistic) -> list[Extra]:
    return [extra for step in steps(statistic) for extra in step.extras()]


def _use(kind: Kind) -> Use:
    return Use(
        numeric=kind.numeric,
        text=kind.documents or isinstance(kind, Text | Texts),
        ids=not kind.normalized,
        lists=kind.plural,
        maps=not kind.documents and kind.accepts(pa.map_(pa.large_string(), pa.int64())),
        takes_floats=kind.accepts(pa.float64()),
        documents=kind.documents,
    )
