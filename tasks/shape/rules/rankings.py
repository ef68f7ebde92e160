"""The rules about rankings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_list, is_text, list_buffers, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.hashing import hash_rows
from saiten.infra.parsing import as_floats
from saiten.infra.quoting import such_as
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.retrieval.kinds import JUDGEMENTS, RANKING, graded_lists, id_lists
from saiten.metrics.retrieval.matching import match
from saiten.metrics.retrieval.query_mean import QueryMean
from saiten.metrics.retrieval.ranking import Hit
from saiten.tasks.plan.plan import Binding, Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of
from saiten.tasks.table import ROLES

_NEARLY_ALL = 0.99
_HIGHEST_GRADE = 5
"""Clicks are 0 or 1, TREC's grades go up to 4, and ratings up to 5."""
_ORDERING_COLUMNS = {*ROLES["score"], "rank"}

_MANY_MATCHES = 1000
"""A system that finds something for more queries than this spells its ids as the truth does."""
_LOST_FOR_EACH_MATCH = 4
_BY_CHANCE = 0.001
"""Up to this share of the queries may match in another spelling by chance."""


@dataclass(frozen=True)
class LongTable(Rule):
    """Refuses a table with a row for each query and item, where each row is taken for a query.

    A system may also return one result for each query. What marks a long table is a reference
    that is a grade and no id, or a score or rank by which the rows would be ordered.
    """

    name = "long-table"
    prediction: Input
    reference: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if _reads_rankings(metric):
            prediction, reference = metric.inputs()
            if not is_list(metric.type_of(prediction)):
                yield cls(prediction, reference)

    def count(self, partition: LoadedPartition) -> Facts:
        single = to_numpy(partition.read(self.prediction).values.value_lengths()) == 1
        counts: dict[Fact, int] = {"single results": int(single.sum())}
        for side in (self.prediction, self.reference) if single.any() else ():
            counts["grades", side.name] = _count_grades(partition.values(side).filter(single))
        return Facts(counts)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        single = facts["single results"]
        if single <= _NEARLY_ALL * facts.rows:
            return
        plan = metrics[0].plan
        unread = sorted(plan.types.keys() - plan.own_columns().keys())
        deep = any(isinstance(own.metric, QueryMean) and own.metric.k > 1 for own in metrics)
        ordering = [name for name in unread if name.lower() in _ORDERING_COLUMNS]
        # Where both sides are small numbers they may be classes, of which one is predicted.
        classes = facts["grades", "prediction"] == single and not (deep or ordering)
        if facts["grades", "reference"] == single and not classes:
            sign = f"column {self.reference.quoted} holds grades rather than ids"
        elif deep and ordering:
            sign = f"nothing is ordered by column {ordering[0]!r}"
        else:
            sign = None
        found = f"Column {self.prediction.quoted} holds a single result in {single:,} rows"
        remedy = "name the query's column with --group and the item's with --item"
        if sign:
            raise InputError(
                f"{found}, and {sign}. {labels_of(metrics)} would take each row for a whole "
                f"ranking. If a row is one item of a query or user, {remedy}. If it is a query, "
                "pass --as-is long-table."
            )
        if deep:
            yield Ruling(f"{found}, each scored as a whole ranking. For rows of items, {remedy}.")


@dataclass(frozen=True)
class RespelledIds(Rule):
    """Refuses a system whose ids hardly ever match the judged ones, but would in another case,
    without leading zeros, or split at commas. Ids are keys, so Saiten never respells them."""

    name = "id-spelling"
    binding: Binding
    """That of any ranking metric of these columns, whose matching of ids it shares."""

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if _reads_rankings(metric):
            binding = metric.plan.binding(metric.label)
            yield cls(
                replace(
                    binding, step=Hit(k=1, min_grade=1, no_relevant="zero").statistic(), per=None
                )
            )

    @property
    def sides(self) -> tuple[Input, Input]:
        return self.binding.input("prediction", RANKING), self.binding.input(
            "reference", JUDGEMENTS
        )

    def columns(self) -> list[str]:
        return [column for column, _ in self.binding.kinds()]

    def count(self, partition: LoadedPartition) -> Facts:
        if not len(batch := partition.select(self.binding)):
            return Facts()
        names = [name or "" for name in batch.systems.dictionary.to_pylist()]
        systems, queries = to_numpy(batch.systems.indices), batch.shared(match)
        matched = queries.retrieved.count() > 0
        sizes = np.bincount(systems[matched], minlength=len(names))
        # A system with many matches here has many in all, so its other rows decide nothing.
        open_rows = ~matched & (queries.judged.count() > 0) & (sizes <= _MANY_MATCHES)[systems]
        rows = np.flatnonzero(open_rows)
        positions = rows if batch.positions is None else batch.positions[rows]
        lost, example = _respelled_matches(
            *(partition.values(s).take(positions) for s in self.sides)
        )
        members = {"queries": systems, "matched": systems[matched], "lost": systems[rows[lost]]}
        counts: dict[Fact, int] = {
            (f"{what} ids", name): size
            for what, own in members.items()
            for name, size in zip(names, np.bincount(own, minlength=len(names)), strict=True)
        }
        return Facts(counts, {"lost ids": example} if example else {})

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        prediction, reference = self.sides
        for (system,), lost in facts.named("lost ids").items():
            matched, queries = facts["matched ids", system], facts["queries ids", system]
            by_chance = max(_LOST_FOR_EACH_MATCH * matched, _BY_CHANCE * queries)
            if matched <= _MANY_MATCHES and lost > by_chance:
                whose = f" of the system {system!r}" if system else ""
                raise InputError(
                    f"In {lost:,} of the {queries:,} rows{whose}, column {prediction.quoted} "
                    f"matches {reference.quoted} only in another case, without leading zeros, or "
                    f"once split at commas{such_as(facts.examples['lost ids'])}. Rows that match "
                    f"as they are: {matched:,}. Have both sides spell ids alike, in lists or "
                    "separated by spaces. If those ids do differ, pass --as-is id-spelling."
                )
        return ()


def _reads_rankings(metric: BoundMetric) -> bool:
    """With `--group`, Saiten makes the rankings and the judgements itself."""
    return isinstance(metric.metric, QueryMean) and not metric.plan.gathering


def _count_grades(values: pa.Array) -> int:
    """How many values could be a click, a grade or a rating. Null is an item without one."""
    if pa.types.is_nested(values.type):
        return 0
    numbers = to_numpy(as_floats(values))
    return int(np.count_nonzero((numbers >= -1) & (numbers <= _HIGHEST_GRADE))) + values.null_count


def _respelled_matches(rankings: pa.Array, judgements: pa.Array) -> tuple[Array, str | None]:
    """The rows in which a result is relevant once both are respelled, and one such result."""
    results, result_offsets = id_lists(rankings)
    judged, grades, offsets = graded_lists(judgements)
    if not (len(results) and len(judged) and (is_text(results.type) or is_text(judged.type))):
        return np.empty(0, np.int64), None
    result_rows, judged_rows = (
        np.repeat(np.arange(len(rankings)), np.diff(own)) for own in (result_offsets, offsets)
    )
    keys, sources = _respelled(results, result_rows)
    wanted, _ = _respelled(judged.filter(grades > 0), judged_rows[grades > 0])
    found = sources[to_numpy(pc.is_in(keys, wanted))]
    example = pc.min(results.take(found).cast(pa.large_string())).as_py()
    return np.unique(result_rows[found]), example


def _respelled(ids: pa.Array, rows: Array) -> tuple[pa.Array, Array]:
    """A hash of each plainly spelled id with its row, and the index of the id that it is from."""
    texts = pc.utf8_lower(ids.cast(pa.large_string()).fill_null(""))
    pieces, offsets = list_buffers(plain(pc.split_pattern_regex(texts, "[,;|]")))
    pieces = pc.utf8_trim_whitespace(pieces)
    real = to_numpy(pc.binary_length(pieces)) > 0
    sources = np.repeat(np.arange(len(ids)), np.diff(offsets))[real]
    bare = pc.replace_substring_regex(pieces.filter(real), r"(^|\D)0+(\d)", r"\1\2")
    return pa.array(hash_rows([pa.array(rows[sources]), bare])), sources
