"""Facts about rows. They add up over partitions, and the rules are decided from their totals."""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import TypeAlias

Fact: TypeAlias = str | tuple[str, ...]
"""A name, alone or followed by what it is about: "empty", or ("label", "prediction", "cat")."""

MEASURED = "measured"
"""Counts the rows that a statistic was given. A sample, or a lack of labels, leaves out others."""
MAX_FACTS = 200_000
"""Of the facts that share a name, this many are kept: those that sort first."""
_EXAMPLE_LENGTH = 200


@dataclass(frozen=True)
class Facts:
    """How many rows each fact is true of. Nothing here depends on their order or partitioning.

    >>> part = Facts({"empty": 1, ("label", "cat"): 2}, {"empty": "b"}, rows=3)
    >>> whole = Facts.merge([part, Facts({"empty": 2}, {"empty": "a"}, rows=2)])
    >>> whole["empty"], whole.examples["empty"], whole.named("label"), whole.rows
    (3, 'a', {('cat',): 2}, 5)
    """

    counts: Mapping[Fact, int] = field(default_factory=dict)
    examples: Mapping[Fact, str] = field(default_factory=dict)
    """For a message, a value that the fact is true of: the one that sorts first."""
    rows: int = 0
    """How many rows were looked at. The pipeline fills it in."""

    def __getitem__(self, fact: Fact) -> int:
        return self.counts.get(fact, 0)

    def named(self, name: str) -> dict[tuple[str, ...], int]:
        """The counts of the facts with this name, by what they are about, in sorted order."""
        keys = ((_as_tuple(fact), count) for fact, count in self.counts.items() if count)
        return dict(sorted((key[1:], count) for key, count in keys if key[0] == name))

    @staticmethod
    def merge(parts: Sequence["Facts"]) -> "Facts":
        counts: Counter[Fact] = Counter()
        examples: dict[Fact, str] = {}
        for part in parts:
            counts.update({fact: int(count) for fact, count in part.counts.items() if count})
            for fact, example in part.examples.items():
                example = example[:_EXAMPLE_LENGTH]
                examples[fact] = min(example, examples.get(fact, example))
        kept = _first_of_each_name(counts) if len(counts) > MAX_FACTS else dict(counts)
        return Facts(kept, examples, sum(part.rows for part in parts))

    def to_bytes(self) -> bytes:
        merged = Facts.merge([self])
        pairs = [list(merged.counts.items()), list(merged.examples.items())]
        return json.dumps([*pairs, self.rows]).encode()

    @staticmethod
    def from_bytes(data: bytes) -> "Facts":
        *tables, rows = json.loads(data)
        counts, examples = (
            {fact if isinstance(fact, str) else tuple(fact): value for fact, value in pairs}
            for pairs in tables
        )
        return Facts(counts, examples, rows)


def _as_tuple(fact: Fact) -> tuple[str, ...]:
    return (fact,) if isinstance(fact, str) else fact


def _first_of_each_name(counts: Mapping[Fact, int]) -> dict[Fact, int]:
    by_name = groupby(sorted(counts, key=_as_tuple), key=lambda fact: _as_tuple(fact)[0])
    return {fact: counts[fact] for _, facts in by_name for fact in islice(facts, MAX_FACTS)}
