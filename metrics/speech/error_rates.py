"""How much of a transcript is wrong, with the conventions of jiwer."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.speech.edits import EDITS, Edits, NormalizedEdits
from saiten.metrics.speech.whisper import TranscriptNormalizer
from saiten.metrics.text.cleaning import VerbatimMetric, literal_option
from saiten.metrics.text.tokenizers import FOR_LANGUAGE, Tokenizer


class ErrorRate(VerbatimMetric):
    higher_is_better = False
    unbounded = True

    normalizer: TranscriptNormalizer = Field(
        "none",
        description="Whisper's rules for English (numbers, spelling, contractions), or its basic "
        "ones for any language (case, punctuation, brackets).",
        exclude_if=lambda name: name == "none",
    )
    openai_rules: bool | None = Field(
        None,
        description="With normalizer=whisper, false adds the rules of the whisper-normalizer "
        "package for cause, dunno, kinda and sorta.",
        exclude_if=lambda chosen: not chosen,
    )
    literal: bool = literal_option("Treat white space and the marks in numbers as jiwer does.")

    @model_validator(mode="after")
    def _rules_of_a_normalizer(self) -> Self:
        if self.openai_rules is not None and self.normalizer != "whisper":
            raise ValueError("openai_rules needs normalizer=whisper")
        return self

    def settle(self, context: Context) -> Self:
        if self.normalizer == "whisper" and context.language not in (None, "en"):
            raise InputError(
                f"normalizer=whisper has rules for English, and the language is "
                f"{context.language}. Use normalizer=whisper-basic."
            )
        return self.defaulting(openai_rules=True) if self.normalizer == "whisper" else self

    def edits_of(self, tokens: str, unspaced_rows: bool = False) -> Edits:
        return (Edits if self.normalizer == "none" else NormalizedEdits)(
            tokenizer=Tokenizer(name=tokens),
            ignore_case=self.ignore_case,
            ignore_punctuation=self.ignore_punctuation,
            normalizer=self.normalizer,
            openai_rules=self.openai_rules is not False,
            literal=self.literal,
            unspaced_rows=unspaced_rows,
        )

    def value(self, totals: Totals) -> Array:
        # Against nothing but empty references, jiwer gives the number of insertions.
        return sum(totals[edit] for edit in EDITS) / np.maximum(totals["reference_length"], 1)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {name: totals[name].item() for name in (*EDITS, "reference_length")}


class WordErrorRate(ErrorRate):
    """Word error rate: (substitutions + deletions + insertions) / reference words.

    Both are totals over the corpus, so long rows weigh more, and insertions can take it above 1.
    A row with several references counts against the one that needs the fewest edits.
    """

    name = "wer"
    equals = "jiwer"
    is_fraction = True

    tokenize: Literal["none", "zh", "ja-mecab"] = Field(
        "none", description="none splits at white space. --language ja and zh choose their own."
    )

    def settle(self, context: Context) -> Self:
        usual = FOR_LANGUAGE.get(context.language or "", "none")
        return super().settle(context).defaulting(tokenize=usual)

    def statistic(self) -> Statistic:
        return self.edits_of(self.tokenize)


class CharacterErrorRate(ErrorRate):
    """Character error rate: (substitutions + deletions + insertions) / reference characters.

    A character is a code point. White space counts, except at either end of a text and in
    Japanese or Chinese.
    A row with several references counts against the one that needs the fewest edits.
    """

    name = "cer"
    equals = "jiwer"
    is_fraction = True

    ignore_spaces: bool | Literal["auto"] = Field(
        "auto",
        description="Leave out all white space. auto does so in Japanese and Chinese.",
        exclude_if=lambda chosen: not chosen,
    )

    def settle(self, context: Context) -> Self:
        settled = super().settle(context)
        if self.ignore_spaces == "auto" and (self.literal or context.language in ("ja", "zh")):
            return settled.model_copy(update={"ignore_spaces": not self.literal})
        return settled

    def statistic(self) -> Statistic:
        if self.ignore_spaces == "auto":
            return self.edits_of("char-and-space", unspaced_rows=True)
        return self.edits_of("char" if self.ignore_spaces else "char-and-space")
