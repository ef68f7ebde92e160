"""Refuses texts that SPICE's parser or Meteor 1.5's word lists would take for English captions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.kinds import Text, Texts
from saiten.metrics.spice.notation import read_graph
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.language import Group, first_texts
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of
from saiten.tasks.slices import SliceKey

_NOT_LATIN = r"[^\PL\p{Latin}]"


@dataclass(frozen=True)
class EnglishCaptions(Rule):
    """A few such rows are a system's mistakes or the data's, and are scored. So the rule takes a
    sizeable part of the references, or most of a system's predictions."""

    name = "captions"

    prediction: Input
    reference: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        name, options = metric.metric.name, vars(metric.metric)
        parses = name == "spice" and not options.get("graphs")
        if not parses and not (name == "meteor" and options.get("variant") == "1.5"):
            return ()
        prediction, reference = metric.input("prediction", Text), metric.input("reference", Texts)
        return [cls(prediction, reference)] if prediction and reference else ()

    def count(self, partition: LoadedPartition) -> Facts:
        sides = {
            "prediction": partition.read(self.prediction).values,
            "reference": first_texts(partition.read(self.reference).values),
        }
        masks = {("rows", ""): np.ones(partition.size, np.bool_)}
        for side, texts in sides.items():
            masks["graphs", side], masks["not_latin", side] = _graphs(texts), _not_latin(texts)
        counts: dict[Fact, int] = {}
        for grouping in partition.groupings:
            groups = grouping.keys["group"]
            keys, codes = groups.dictionary.to_pylist(), to_numpy(groups.indices)
            for fact, mask in masks.items():
                by_group = np.bincount(codes[grouping.of_members(mask)]).tolist()
                counts |= {(*fact, key): n for key, n in zip(keys, by_group, strict=False) if n}
        return Facts(counts)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        parsing = [metric for metric in metrics if metric.metric.name == "spice"]
        if parsing and (where := self._find(facts, "graphs")):
            raise InputError(
                f"{labels_of(parsing)} parses captions, and {where} holds scene graphs. Use "
                "spice:graphs=true, with graphs on both sides."
            )
        if where := self._find(facts, "not_latin"):
            raise InputError(
                f"Only English can be scored by {labels_of(metrics)}, and {where} holds text in "
                "another script. Use cider or meteor, select the English rows with --where, or "
                "pass --as-is captions."
            )
        return ()

    def _find(self, facts: Facts, fact: str) -> str | None:
        for (side, key), count in facts.named(fact).items():
            group = Group(SliceKey.parse(key), facts["rows", "", key])
            if side == "reference":
                source, applies = self.reference, group.is_sizeable(count)
            else:
                source, applies = self.prediction, not group.key.slice and 2 * count > group.rows
            if applies:
                rows = f"{count:,} of the {group.rows:,} rows{group.name}"
                return f"in {rows}, column {source.quoted}"
        return None


def _graphs(texts: pa.LargeStringArray) -> Array:
    found = to_numpy(pc.match_substring_regex(texts, r"^\s*\(")).copy()
    found[found] = [bool(read_graph(text)) for text in texts.filter(found).to_pylist()]
    return found


def _not_latin(texts: pa.LargeStringArray) -> Array:
    """A mask of the texts with more letters of other scripts than Latin ones."""
    found = ~to_numpy(pc.string_is_ascii(texts))
    some = texts.filter(found)
    others, latin = (pc.count_substring_regex(some, kind) for kind in (_NOT_LATIN, r"\p{Latin}"))
    found[found] = to_numpy(pc.greater(others, latin))
    return found
