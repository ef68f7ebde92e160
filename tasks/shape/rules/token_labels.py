"""Tells rows that hold a label for each token from rows that hold a set of labels."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_list, is_text, list_buffers, to_numpy
from saiten.infra.jit import kernel
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.sums import tally
from saiten.metrics.classification.kinds import is_flag, names_of, where
from saiten.metrics.classification.labels import Accuracy, Averaged
from saiten.metrics.classification.sequences import UNSCORED, Tokens, split_tokens
from saiten.metrics.classification.tags import mark_entities, parse_tag
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.label_counts import label_input
from saiten.tasks.shape.rules.rule import BoundMetric, Rule

_COMMON = 0.25
"""The share of the rows that must look like sequences. In the others, sentences are short."""
_PADDING = UNSCORED | {"-1"}


@dataclass(frozen=True)
class TokenLabels(Rule):
    """Sets `unit=`: IOB tags are scored by entity, and other aligned lists by token."""

    reference: Input
    prediction: Input
    both_lists: bool

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        own = metric.metric
        if not isinstance(own, Accuracy | Averaged) or own.unit != "row" or metric.is_set("unit"):
            return
        reference, prediction = label_input(metric, "reference"), label_input(metric, "prediction")
        if reference and prediction:
            types = [metric.type_of(reference), metric.type_of(prediction)]
            if all(is_list(dtype) or is_text(dtype) for dtype in types):
                yield cls(reference, prediction, all(map(is_list, types)))

    def count(self, partition: LoadedPartition) -> Facts:
        values = partition.read(self.reference).values
        if not is_list(values.type) and not _has_joined_tags(values.dictionary):
            return Facts(_count_lone_tags(values))
        truth, predicted = (
            partition.read(replace(side, kind=Tokens())).values
            for side in (self.reference, self.prediction)
        )
        labels, offsets = list_buffers(truth)
        sizes = np.diff(offsets)
        strangers = where(labels, lambda name: name not in UNSCORED and not parse_tag(name))
        untagged = _by_row(strangers, offsets)
        tagged = (sizes > 1) & (2 * untagged < sizes)  # [CLS] or X among tags is an invalid row
        counts: dict[Fact, int] = {"tagged": int(tagged.sum())}
        counts |= _count_lone_tags(labels.take(offsets[:-1][sizes == 1]))
        for side in (truth, predicted):
            counts |= {("tag", tag): 1 for tag in _tags_in(side, tagged)}
        if self.both_lists:
            predicted_sizes = to_numpy(predicted.value_lengths())
            counts["unequal"] = int(((sizes != predicted_sizes) & (predicted_sizes > 0)).sum())
            inside = _by_row(where(labels, "O".__ne__), offsets)
            others = (sizes > 1) & ~((untagged == 0) & (inside < sizes))  # those may be sets
            counts |= _count_repeats(truth.filter(others), predicted_sizes[others])
        return Facts(counts)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        tags = [tag for (tag,) in facts.named("tag")]
        lone = {tag: rows for (tag,), rows in facts.named("lone tag").items()}
        all_tags = facts["tagged"] + sum(lone.values()) > (1 - _COMMON) * facts.rows
        common = facts["tagged"] > _COMMON * facts.rows and mark_entities(tags)
        if common or (facts["tagged"] and all_tags and mark_entities([*tags, *lone])):
            for metric in metrics:
                unit = "entity" if isinstance(metric.metric, Averaged) else "token"
                yield Ruling(metrics=[metric.label], options={"unit": unit})
        elif all_tags and _are_long_form(lone) and any(map(_averages_by_default, metrics)):
            yield Ruling(
                f"Column {self.reference.quoted} holds one IOB tag a row, so tokens were scored "
                "and not entities. For entities, give each sentence a row with a list of tags."
            )
        elif _are_aligned(facts):
            yield Ruling(
                f"The lists in columns {self.reference.quoted} and {self.prediction.quoted} are "
                "equally long and repeat labels, so they were scored by token.",
                options={"unit": "token"},
            )


def _are_long_form(tags: Collection[str]) -> bool:
    """Bare letters may be blood groups or grades, unless B and I are among them."""
    return mark_entities(tags) and (any(len(tag) > 1 for tag in tags) or {"B", "I"} <= set(tags))


def _averages_by_default(metric: BoundMetric) -> bool:
    chosen = metric.is_set("average") or metric.is_set("positive")
    return isinstance(metric.metric, Averaged) and not chosen


def _count_lone_tags(labels: pa.DictionaryArray) -> dict[Fact, int]:
    """The rows of each tag, among rows that hold one label."""
    tags = {code: name for code, name in enumerate(names_of(labels)) if parse_tag(name)}
    if not tags:
        return {}
    sizes = tally(to_numpy(labels.indices), len(labels.dictionary))
    return {("lone tag", name): int(sizes[code]) for code, name in tags.items()}


def _has_joined_tags(texts: pa.LargeStringArray) -> bool:
    words = split_tokens(texts)
    words = words.filter(pc.greater(words.value_lengths(), 1))
    return any(map(parse_tag, pc.unique(words.flatten()).to_pylist()))


def _tags_in(lists: pa.LargeListArray, rows: Array) -> list[str]:
    labels, offsets = list_buffers(lists)
    seen = _codes_in(to_numpy(labels.indices), offsets, rows, len(labels.dictionary))
    return [name for name in compress(names_of(labels), seen) if parse_tag(name)]


@kernel
def _codes_in(codes: Array, offsets: Array, rows: Array, width: int) -> Array:
    """A mask of the codes that occur in a mask of the rows."""
    seen = np.zeros(width, np.bool_)
    for row in np.flatnonzero(rows):
        for code in codes[offsets[row] : offsets[row + 1]]:
            seen[code] = True
    return seen


def _by_row(mask: Array, offsets: Array) -> Array:
    """How many of each row's items are in a mask."""
    if not mask.any():
        return np.zeros(len(offsets) - 1, np.int64)
    return np.diff(np.searchsorted(np.flatnonzero(mask), offsets))


def _count_repeats(truth: pa.LargeListArray, predicted_sizes: Array) -> dict[Fact, int]:
    """Of rows with several labels, those that repeat one and have a prediction for each.

    A row of nothing but 0 and 1 may be multi-hot, and is counted apart, by its length.
    """
    labels, offsets = list_buffers(truth)
    sizes = np.diff(offsets)
    flags = _by_row(where(labels, is_flag), offsets) == sizes
    counts: dict[Fact, int] = {"several": int((~flags).sum())}
    counts |= {("flags", str(size)): 1 for size in np.unique(sizes[flags])}

    width, real = len(labels.dictionary), ~where(labels, _PADDING.__contains__)
    owners = np.repeat(np.arange(len(truth)), sizes)
    mentions = np.sort((owners * width + to_numpy(labels.indices))[real])
    repeats = np.zeros(len(truth), bool)
    repeats[mentions[1:][np.diff(mentions) == 0] // max(width, 1)] = True
    return counts | {"repeats": int((repeats & ~flags & (sizes == predicted_sizes)).sum())}


def _are_aligned(facts: Facts) -> bool:
    """Where only some lengths differ, scoring by token goes on to refuse those rows."""
    if not facts["several"]:
        return len(facts.named("flags")) > 1 and not facts["unequal"]
    if not facts["unequal"]:
        return facts["repeats"] > 0
    return facts["repeats"] > _COMMON * facts["several"] and facts["unequal"] < facts.rows / 2
