"""METEOR: NLTK's form of Lavie and Agarwal (2007), or Meteor 1.5 (Denkowski and Lavie, 2014)."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.captions.alignment import Alignment
from saiten.metrics.captions.meteor15.statistic import WeightedMatches, meteor_parts, meteor_score
from saiten.metrics.text.porter import stem
from saiten.metrics.text.statistic import TextStatistic
from saiten.metrics.text.tokenizers import FOR_LANGUAGE, Tokenizer
from saiten.metrics.text.tokens import Pairs, Tokens
from saiten.metrics.wordnet.lexicon import wordnet

_ALPHA, _BETA, _GAMMA = 0.9, 3, 0.5
_NLTK_ONLY = {"synonyms", "stages"}

Stages = Literal["exact+stem+synonym", "exact+stem", "exact"]


class BestAlignment(TextStatistic):
    stages: Stages
    synonyms: Literal["stems", "words"]

    def measure(self, batch: Batch) -> Rows:
        pairs = self.pairs(batch)
        matches, chunks = self._align(pairs).matches_and_chunks()
        predicted, wanted = pairs.spread(pairs.prediction_lengths), pairs.reference_lengths
        harmonic_mean = matches / np.where(matches, _ALPHA * wanted + (1 - _ALPHA) * predicted, 1)
        penalty = _GAMMA * (chunks / np.maximum(matches, 1)) ** _BETA
        scores = pairs.reduce(np.maximum, harmonic_mean * (1 - penalty))
        return Rows({"score": scores})

    def _align(self, pairs: Pairs) -> Alignment:
        alignment, words = Alignment(pairs), pairs.tokens
        alignment.link(words)
        if "stem" in self.stages:
            stems = words.mapped(stem)
            alignment.link(stems)
            if "synonym" in self.stages:
                forms = stems if self.synonyms == "stems" else words
                alignment.link(forms, _synonym_ids(forms, alignment.wanting(forms)))
        return alignment


class Meteor(Metric):
    """METEOR: words matched exactly, by stem or as synonyms, less a penalty for their order.

    In NLTK's variant a row scores PR / (0.9 P + 0.1 R) × (1 − 0.5 (chunks / matches)³) against its
    best reference, and the value is the mean over rows. Captioning papers print Meteor 1.5, whose
    figures are not comparable: it also matches paraphrases, weighs content words more, and takes
    PR / (0.85 P + 0.15 R) × (1 − 0.6 (chunks / matches)^0.2) of the corpus's totals.
    """

    name = "meteor"
    equals = "NLTK's meteor_score; Meteor 1.5 within 0.001 for variant=1.5"

    variant: Literal["nltk", "1.5"] = Field(
        "nltk", description="1.5 is the METEOR of captioning papers, and tokenizes by ptb."
    )
    synonyms: Literal["stems", "words"] = Field(
        "stems",
        description="What is looked up in WordNet. NLTK looks up stems, and so misses "
        "car/automobile.",
    )
    stages: Stages = Field(
        "exact+stem+synonym",
        description="How words may match. Stems and synonyms are English, so any other "
        "--language chooses exact.",
    )
    tokenize: Literal["13a", "none", "char", "ptb", "zh", "ja-mecab"] = Field(
        "13a",
        description="How the lower-cased text is split. --language ja and zh choose their own.",
    )

    @model_validator(mode="after")
    def _options_suit_the_variant(self) -> Self:
        if self.variant == "1.5" and (foreign := self.model_fields_set & _NLTK_ONLY):
            raise ValueError(f"{min(foreign)} is an option of variant=nltk, so leave it out")
        if self.variant == "1.5" and self.tokenize not in ("13a", "none", "ptb"):
            raise ValueError("variant=1.5 is for English. Use variant=nltk with this tokenizer")
        return self

    def settle(self, context: Context) -> Self:
        if self.variant == "1.5":
            if context.language not in (None, "en"):
                raise InputError(
                    f"meteor:variant=1.5 has word lists for English, and --language is "
                    f"{context.language}. Use meteor, which then matches words exactly."
                )
            return self.defaulting(tokenize="ptb")
        if context.language in (None, "en"):
            return self
        return self.defaulting(stages="exact", tokenize=FOR_LANGUAGE.get(context.language, "13a"))

    def statistic(self) -> Statistic:
        tokenizer = Tokenizer(name=self.tokenize, lowercase=self.tokenize != "ptb")
        if self.variant == "1.5":
            return WeightedMatches(tokenizer=tokenizer)
        return BestAlignment(tokenizer=tokenizer, stages=self.stages, synonyms=self.synonyms)

    def value(self, totals: Totals) -> Array:
        return meteor_score(totals.columns) if self.variant == "1.5" else totals.mean("score")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        parts = meteor_parts(totals.columns) if self.variant == "1.5" else {}
        return {name: float(part) for name, part in parts.items()}

    def conventions(self) -> Mapping[str, Any]:
        unused = _NLTK_ONLY if self.variant == "1.5" else ()
        return {
            name: set_to for name, set_to in super().conventions().items() if name not in unused
        }


def _synonym_ids(forms: Tokens, wanted: list[int]) -> dict[int, list[int]]:
    words = forms.words()
    ids = {word: number for number, word in enumerate(words)}
    return {one: [ids[other] for other in synonyms(words[one]) if other in ids] for one in wanted}


@lru_cache(1 << 17)
def synonyms(word: str) -> tuple[str, ...]:
    return tuple(wordnet().synonyms(word))
