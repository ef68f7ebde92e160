"""Whether each row's prediction is one of its references."""

from collections.abc import Mapping
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field, PrivateAttr, model_validator

from saiten.infra.buffers import Array, is_list, is_number, list_buffers, to_numpy
from saiten.metrics.answers.kinds import Answer, Answers
from saiten.metrics.answers.squad import SharedTokens, rules_for
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.text.cleaning import Cleaned, VerbatimMetric, cleaned, literal_option, respaced
from saiten.metrics.text.unicode import rewrite

_WHOLE_FLOAT = r"^(-?(?:0|[1-9]\d*))\.0$"


class ExactMatches(Statistic):
    ignore_case: bool
    ignore_punctuation: bool
    literal: bool
    numbers: bool
    """Whether a side holds numbers, or comes from a format that cannot tell them from text."""

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": Answer(self.literal), "reference": Answers(self.literal)}

    def measure(self, batch: Batch) -> Rows:
        references, offsets = list_buffers(batch["reference"])
        sides = batch["prediction"], references
        given, wanted = map(self._cleaned, sides)
        strict = loose = self._matches(given, wanted, offsets)
        marked = given.kept_marks | np.logical_or.reduceat(wanted.kept_marks, offsets[:-1])
        facts: dict[Fact, int] = {"kept_marks": int(marked.sum())}
        floats = [to_numpy(pc.ends_with(side, ".0")) for side in sides]
        if any(mask.any() for mask in floats):
            given, wanted = (
                self._cleaned(rewrite(side, mask, _as_integers))
                for side, mask in zip(sides, floats, strict=True)
            )
            loose = strict | self._matches(given, wanted, offsets)
        if self.numbers:
            return Rows({"matches": loose}, facts=facts)
        if not self.literal:
            facts |= _by_system("equal", strict, batch)
            facts |= _by_system("equal_as_floats", loose & ~strict, batch)
        return Rows({"matches": strict}, facts=facts)

    def _matches(self, predictions: Cleaned, references: Cleaned, offsets: Array) -> Array:
        owners = np.repeat(np.arange(len(predictions.texts)), np.diff(offsets))
        equal = pc.equal(self._compared(predictions).take(owners), self._compared(references))
        return np.logical_or.reduceat(to_numpy(equal), offsets[:-1])

    def _cleaned(self, texts: pa.Array) -> Cleaned:
        return cleaned(texts, self.ignore_case, self.ignore_punctuation, self.literal)

    def _compared(self, side: Cleaned) -> pa.Array:
        return respaced(side.texts, shortest_run=1) if self.ignore_punctuation else side.texts


class ExactMatch(VerbatimMetric):
    """The share of rows whose prediction is one of their references, character for character.

    Numbers compare as the text that spells them, and a whole one as an integer: 48.0 is 48.
    With `ignore_punctuation`, the amount of white space is ignored too, and the marks inside a
    number stay. Reasoning up to </think> is no part of an answer.
    """

    name = "exact_match"
    equals = "Python's == on strings; the official scripts for normalizer=squad"
    is_share = is_fraction = True

    normalizer: Literal["none", "squad", "jsquad"] = Field(
        "none",
        description="squad ignores case, ASCII punctuation and articles. With --language ja or zh "
        "it becomes jsquad, which ignores case and a closing 。.",
        exclude_if=lambda name: name == "none",
    )
    literal: bool = literal_option(
        "Keep reasoning and the references that a normalizer empties, let ignore_punctuation "
        "delete the marks inside numbers, and take the text 48.0 for another answer than 48."
    )
    _numbers: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _one_set_of_rules(self) -> Self:
        if self.normalizer != "none" and (self.ignore_case or self.ignore_punctuation):
            raise ValueError("a normalizer has its own rules, so leave out the ignore_ options")
        return self

    def settle(self, context: Context) -> Self:
        normalizer = rules_for(context) if self.normalizer == "squad" else self.normalizer
        settled = self.model_copy(update={"normalizer": normalizer})
        settled._numbers = any(_may_be_numbers(context, r) for r in ("prediction", "reference"))
        return settled

    def statistic(self) -> Statistic:
        if self.normalizer != "none":
            return SharedTokens(normalizer=self.normalizer, literal=self.literal)
        return ExactMatches(
            ignore_case=self.ignore_case,
            ignore_punctuation=self.ignore_punctuation,
            literal=self.literal,
            numbers=self._numbers,
        )

    def share_column(self) -> str | None:
        return "matches"

    def value(self, totals: Totals) -> Array:
        return totals.mean("matches")


def _by_system(fact: str, rows: Array, batch: Batch) -> dict[Fact, int]:
    names = batch.systems.dictionary.to_pylist()
    counts = np.bincount(to_numpy(batch.systems.indices)[rows], minlength=len(names))
    return {(fact, name or ""): int(count) for name, count in zip(names, counts, strict=True)}


def _may_be_numbers(context: Context, role: str) -> bool:
    dtype = context.types.get(role, pa.null())
    return role in context.untyped or is_number(dtype.value_type if is_list(dtype) else dtype)


def _as_integers(texts: pa.Array) -> pa.Array:
    """The texts, with each one such as 48.0 spelled 48."""
    return pc.replace_substring_regex(texts, _WHOLE_FLOAT, r"\1")
