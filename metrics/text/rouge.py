"""ROUGE (Lin, 2004), with the conventions of Google's rouge-score."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from saiten.infra.buffers import Array, list_buffers
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.text.lcs import lcs_lengths, union_hits
from saiten.metrics.text.ngrams import match_ngrams
from saiten.metrics.text.sentences import one_sentence_a_line
from saiten.metrics.text.statistic import TextStatistic, all_texts, tokenize
from saiten.metrics.text.tokenizers import FOR_LANGUAGE, Tokenizer
from saiten.metrics.text.tokens import Pairs

_COCO_BETA = 1.2


class Overlap(TextStatistic):
    """Each row's precision, recall and F, against the reference that has the best F."""

    @abstractmethod
    def overlap(self, batch: Batch) -> tuple[Pairs, Array, int]:
        """The texts, the hits of each reference, and how many tokens a hit spans."""

    def measure(self, batch: Batch) -> Rows:
        pairs, hits, span = self.overlap(batch)
        precision = hits / pairs.spread(np.maximum(pairs.prediction_lengths + 1 - span, 1))
        recall = hits / np.maximum(pairs.reference_lengths + 1 - span, 1)
        f = _f_score(precision, recall)
        best = pairs.best(f)
        columns = {"f": f[best], "precision": precision[best], "recall": recall[best]}
        return Rows(columns)


class NgramOverlap(Overlap):
    order: Literal[1, 2]

    def overlap(self, batch: Batch) -> tuple[Pairs, Array, int]:
        hits = batch.shared(_unigrams_and_bigrams, self.tokenizer)[:, self.order - 1]
        return self.pairs(batch), hits, self.order


class SubsequenceOverlap(Overlap):
    def overlap(self, batch: Batch) -> tuple[Pairs, Array, int]:
        pairs = self.pairs(batch)
        return pairs, lcs_lengths(pairs), 1


class SummaryOverlap(Overlap):
    split_sentences: bool

    def overlap(self, batch: Batch) -> tuple[Pairs, Array, int]:
        texts, references = batch.shared(all_texts)
        texts = one_sentence_a_line(texts) if self.split_sentences else texts
        lines, first_lines = list_buffers(pc.split_pattern(texts, "\n"))
        sentences = self.tokenizer(lines)
        pairs = Pairs(replace(sentences, offsets=sentences.offsets[first_lines]), references)
        return pairs, union_hits(pairs, sentences.offsets, first_lines), 1


class CocoOverlap(TextStatistic):
    def measure(self, batch: Batch) -> Rows:
        pairs = self.pairs(batch)
        predicted, wanted = pairs.spread(pairs.prediction_lengths), pairs.reference_lengths
        # To pycocoevalcap an empty text is one empty word, which another empty text matches.
        hits = lcs_lengths(pairs) + (predicted + wanted == 0)
        precision = pairs.reduce(np.maximum, hits / np.maximum(predicted, 1))
        recall = pairs.reduce(np.maximum, hits / np.maximum(wanted, 1))
        f = _f_score(precision, recall, _COCO_BETA)
        return Rows({"f": f, "precision": precision, "recall": recall})


def _unigrams_and_bigrams(batch: Batch, tokenizer: Tokenizer) -> Array:
    return match_ngrams(batch.shared(tokenize, tokenizer), 2).by_reference


def _f_score(precision: Array, recall: Array, beta: float = 1) -> Array:
    weighed = beta**2 * precision + recall
    return (1 + beta**2) * precision * recall / np.where(weighed, weighed, 1)


class Rouge(Metric):
    equals = "rouge-score"

    measure: Literal["f", "precision", "recall"] = Field(
        "f", description="Which is the value. The details have all three."
    )
    stem: bool = Field(False, description="Compare the Porter stems of English words.")
    tokenize: Literal["unicode", "ascii", "none", "char", "ja-mecab", "ptb"] = Field(
        "unicode",
        description="unicode and ascii ignore case and punctuation; ascii, which is "
        "rouge-score's, drops all other letters. --language ja chooses ja-mecab.",
    )

    def settle(self, context: Context) -> Self:
        return self.defaulting(tokenize="ja-mecab") if context.language == "ja" else self

    def tokenizer(self) -> Tokenizer:
        lowercase = self.tokenize in ("unicode", "ascii")
        return Tokenizer(name=self.tokenize, lowercase=lowercase, stem=self.stem)

    def value(self, totals: Totals) -> Array:
        return totals.mean(self.measure)

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {name: float(totals.mean(name)) for name in ("precision", "recall", "f")}


class Rouge1(Rouge):
    """ROUGE-1: the words that a prediction shares with its best reference, as a mean over rows."""

    name = "rouge1"

    def statistic(self) -> Statistic:
        return NgramOverlap(tokenizer=self.tokenizer(), order=1)


class Rouge2(Rouge):
    """ROUGE-2: the word pairs that a prediction shares with its best reference, mean over rows."""

    name = "rouge2"

    def statistic(self) -> Statistic:
        return NgramOverlap(tokenizer=self.tokenizer(), order=2)


class RougeL(Rouge):
    """ROUGE-L: the longest subsequence of words shared with the best reference, mean over rows.

    The COCO variant takes the best precision and the best recall, each over all references,
    and weighs recall 1.2 times as precision.
    """

    name = "rougeL"
    equals = "rouge-score; pycocoevalcap for variant=coco"

    variant: Literal["standard", "coco"] = Field(
        "standard", description="coco is the ROUGE-L of captioning papers, and tokenizes by ptb."
    )

    def settle(self, context: Context) -> Self:
        if self.variant == "coco" and context.language not in FOR_LANGUAGE:
            return self.defaulting(tokenize="ptb")
        return super().settle(context)

    def statistic(self) -> Statistic:
        kind = CocoOverlap if self.variant == "coco" else SubsequenceOverlap
        return kind(tokenizer=self.tokenizer())


class RougeLsum(Rouge):
    """ROUGE-Lsum: ROUGE-L sentence by sentence, so that their order does not matter.

    Each line is a sentence. Where a column has no line breaks, its sentences are found first.
    """

    name = "rougeLsum"

    split_sentences: bool = Field(
        False,
        description="Split each text that has no line break into sentences. By default that is "
        "done if a column needs it.",
        exclude_if=lambda chosen: not chosen,
    )

    def statistic(self) -> Statistic:
        return SummaryOverlap(tokenizer=self.tokenizer(), split_sentences=self.split_sentences)
