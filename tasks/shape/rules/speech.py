"""The rules about transcripts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_text, text_buffers
from saiten.infra.errors import InputError
from saiten.infra.hashing import hash_rows
from saiten.infra.jit import kernel
from saiten.infra.quoting import such_as
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.speech.error_rates import ErrorRate
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of, leaves


@dataclass(frozen=True)
class IdForm:
    """A way in which a line of a transcript holds its utterance's id."""

    pattern: str
    format: str
    """The `--format` that reads it."""
    fewest_rows: int


_ID_FORMS = {
    # utt_001, 1089-134686-0000, 84a0101 or 0001, but neither 1st nor 1984, nor a code alone
    "begin with an utterance id": IdForm(
        r"^(?P<id>(?:[A-Za-z][A-Za-z_./-]*\d|\d+[A-Za-z_-]+\d|0\d)[\w./-]*)\s+\S", "kaldi", 2
    ),
    # A few sentences may well begin with a year or an amount.
    "begin with a number, as if it were their id": IdForm(r"^(?P<id>\d+)\s+[^\d\s]", "kaldi", 20),
    "end with an utterance id in brackets": IdForm(r"\((?P<id>[\w.-]*\d[\w.-]*)\)\s*$", "trn", 2),
}
_NEARLY_ALL = 0.9
_SPACE, _ZERO, _NINE, _BRACKET = b" 09)"
_HASH_BINS = 1024
"""Ids are counted by their hashes' bins. That shows whether they vary, in bounded memory."""


@dataclass(frozen=True)
class UtteranceIds(Rule):
    """Refuses transcripts in Kaldi's or sclite's format that were read as plain lines. Their ids
    would count as speech, and their lines would be paired by position."""

    name = "utterance-ids"
    side: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if isinstance(metric.metric, ErrorRate) and not metric.plan.layout.ids:
            yield from map(cls, metric.inputs())

    def count(self, partition: LoadedPartition) -> Facts:
        texts, _ = leaves(partition.values(self.side))
        counts: dict[Fact, int] = {"transcripts": len(texts)}
        examples: dict[Fact, str] = {}
        if not is_text(texts.type) or not (suspects := _may_hold_id(*text_buffers(texts))).any():
            return Facts(counts)
        texts = texts.filter(suspects)
        for name, form in _ID_FORMS.items():
            if len(ids := pc.extract_regex(texts, form.pattern).drop_null().field("id")):
                bins = (hash_rows([ids]) % _HASH_BINS).astype(np.int64)
                counts |= {(name, str(n)): size for n, size in enumerate(np.bincount(bins)) if size}
                examples[name] = pc.min(ids).as_py()
        return Facts(counts, examples)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        for name, form in _ID_FORMS.items():
            bins = facts.named(name).values()
            count = sum(bins)
            enough = count >= form.fewest_rows and count > _NEARLY_ALL * facts["transcripts"]
            if enough and max(bins) <= count / 2:
                raise InputError(
                    f"{count:,} of the {facts['transcripts']:,} texts in column {self.side.quoted} "
                    f"{name}{such_as(facts.examples[name])}, which {labels_of(metrics)} would "
                    f"count as speech. Pass --format {form.format} to join files of lines by those "
                    "ids, or --as-is utterance-ids if they were spoken."
                )
        return ()


@kernel
def _may_hold_id(data: Array, offsets: Array) -> Array:
    """A mask of the texts with a digit in their first word, or a bracket at their end."""
    found = np.zeros(len(offsets) - 1, np.bool_)
    for text in range(len(found)):
        start, end = offsets[text], offsets[text + 1]
        while start < end and data[end - 1] <= _SPACE:
            end -= 1
        found[text] = start < end and data[end - 1] == _BRACKET
        while start < end and data[start] > _SPACE and not _ZERO <= data[start] <= _NINE:
            start += 1
        found[text] |= start < end and data[start] > _SPACE
    return found
