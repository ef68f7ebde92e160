"""The model and the layer that a metric runs when the user names none."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.models.bertscore import BertScore
from saiten.metrics.models.defaults import MULTILINGUAL, full_name
from saiten.metrics.models.neural import EncoderMetric
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of

_STRAY_ROWS = 0.01
"""Up to this share of the rows in another script, a table still counts as English."""
_ENOUGH_ROWS = 10
"""Fewer rows in another script do not show that a slice is of another language."""
# A Greek letter by itself is a symbol, as in "2π".
_OTHER_LETTER = r"[^\P{L}\p{Latin}\p{Common}\p{Greek}]|\p{Greek}{2}"
_LATIN_PER_OTHER = 3
"""Japanese with English terms may have this many Latin letters to each of its own. English that
quotes a foreign name has more."""


@dataclass(frozen=True)
class OtherScript(Rule):
    """An English model reads another script as unknown tokens, and finds any two such texts alike.

    The references decide, so that every system and every night get the same model. Slices never
    choose it, since asking for one must not change the corpus's score.
    """

    reference: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if not isinstance(metric.metric, EncoderMetric):
            return
        chosen = metric.is_set("model") or metric.plan.settings.language
        if not chosen and (reference := metric.input("reference")):
            yield cls(reference)

    def count(self, partition: LoadedPartition) -> Facts:
        references = partition.read(self.reference).values
        owners = to_numpy(pc.list_parent_indices(references))
        is_other = np.zeros(len(references), bool)
        is_other[owners[_in_other_script(references.flatten())]] = True
        counts: Counter[Fact] = Counter({"other_script": int(is_other.sum())})
        for grouping in partition.groupings:
            groups = grouping.keys["group"]
            counts.update(("rows_of", group) for group in groups.to_pylist())
            others = groups.filter(grouping.of_members(is_other))
            counts.update(("other_script_in", group) for group in others.to_pylist())
        return Facts(counts)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        cause = (
            f"Column {self.reference.quoted} is not in the Latin script in "
            f"{facts['other_script']:,} of {facts.rows:,} rows"
        )
        if facts["other_script"] <= _STRAY_ROWS * facts.rows:
            for (group,), rows in facts.named("other_script_in").items():
                if rows >= _ENOUGH_ROWS and 2 * rows > facts["rows_of", group]:
                    raise _model_needed(f"{cause}, which fill a slice or a system", metrics[0])
            return
        by_model: dict[str, list[BoundMetric]] = {}
        for bound in metrics:
            if bound.is_set("layer") or bound.is_set("baseline"):
                doubt = "and layer= or baseline= may be meant for the English model"
                raise _model_needed(f"{cause}, {doubt}", bound)
            # An inferred language may have chosen another model already, and has said so.
            if _encoder(bound).model == _default_model(bound, "en"):
                by_model.setdefault(_default_model(bound, MULTILINGUAL), []).append(bound)
        for model, users in by_model.items():
            note = f"{cause}, so the model of {labels_of(users)} is {model}."
            yield Ruling(note, [bound.label for bound in users], options={"model": model})


@dataclass(frozen=True)
class UntunedLayer(Rule):
    """Says which layer was taken of a model that bert-score has no default for."""

    model: str

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if isinstance(metric.metric, BertScore) and metric.metric.layer is None:
            yield cls(str(metric.metric.model))

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        yield Ruling(f"bertscore uses layer=last of {self.model}, which has no tuned layer.")


def _in_other_script(texts: pa.LargeStringArray) -> Array:
    """A mask of the texts that are written in another script than the Latin."""
    other = to_numpy(pc.count_substring_regex(texts.fill_null(""), _OTHER_LETTER))
    if not other.any():
        return other > 0
    latin = to_numpy(pc.count_substring_regex(texts.fill_null(""), r"\p{Latin}"))
    return other * _LATIN_PER_OTHER > latin


def _encoder(bound: BoundMetric) -> EncoderMetric:
    assert isinstance(bound.metric, EncoderMetric)
    return bound.metric


def _default_model(bound: BoundMetric, language: str) -> str:
    return full_name(_encoder(bound).default_model(language))


def _model_needed(cause: str, bound: BoundMetric) -> InputError:
    return InputError(
        f"{cause}. The English default of {bound.label} cannot read those rows, so name a model: "
        f"model={_default_model(bound, MULTILINGUAL)} for any script, or "
        f"model={_default_model(bound, 'en')} for English."
    )
