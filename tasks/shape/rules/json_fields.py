"""The fields of JSON references, whose accuracy `json_match` and `json_f1` report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import to_numpy
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.structured.json_match import MAX_FIELDS
from saiten.metrics.structured.parsing import parse
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule

_COMMON = 0.01
"""A field with fewer leaves for each row is left out: its key may be data, such as a name."""
_LONGEST_NAME = 200


@dataclass(frozen=True)
class CommonFields(Rule):
    """Fills in `fields=` with those that have the most leaves."""

    reference: Input
    drop_nulls: bool

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if (reference := metric.input("reference")) and not metric.is_set("fields"):
            yield cls(reference, getattr(metric.metric, "nulls", None) == "absent")

    def count(self, partition: LoadedPartition) -> Facts:
        documents = parse(partition.read(self.reference).values, self.drop_nulls)
        leaves = np.flatnonzero(documents.nodes["children"] == 0)
        fields = pa.array(documents.nodes["field"][leaves]).dictionary_encode()
        codes, examples = to_numpy(fields.indices), np.empty(len(fields.dictionary), np.int64)
        examples[codes] = leaves
        counts = Counter[Fact]()
        for example, size in zip(examples.tolist(), np.bincount(codes).tolist(), strict=True):
            name = documents.field_name(example)
            if 0 < len(name) <= _LONGEST_NAME and name.isprintable():
                counts["field", name] += size
        return Facts(counts)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        sizes = Counter({name: size for (name,), size in facts.named("field").items()})
        common = [name for name, size in sizes.most_common() if size >= _COMMON * facts.rows]
        # A list that is sometimes empty is a leaf only then, which says nothing of its accuracy.
        holders = {name[:end] for name in common for end, mark in enumerate(name) if mark == "."}
        fields = [name for name in common if name not in holders]
        yield Ruling(options={"fields": tuple(sorted(fields[:MAX_FIELDS]))})
