"""chrF and chrF++ (Popović, 2015 and 2017), with the conventions of sacreBLEU."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.text.ngrams import MAX_ORDER, count_ngrams, match_ngrams
from saiten.metrics.text.statistic import TextStatistic, tokenize
from saiten.metrics.text.tokenizers import Tokenizer

_CHARACTER_ORDER = 6
_BETA = 2


class BestReferenceCounts(TextStatistic):
    """N-gram counts against the reference that gives the row its highest score."""

    tokenizer: Tokenizer = Tokenizer(name="char")
    word_order: int

    def measure(self, batch: Batch) -> Rows:
        counts = batch.shared(_counts, self.tokenizer, _CHARACTER_ORDER)
        if self.word_order:
            words = _counts(batch, Tokenizer(name="chrf-words"), self.word_order)
            counts = {name: np.hstack([counts[name], words[name]]) for name in counts}
        if len(counts["matches"]) == len(batch):
            return Rows(counts)
        # Rounding decides between references that tie, so this follows sacreBLEU's arithmetic.
        best = self.pairs(batch).best(100 * _f_score(*_precision_and_recall(counts)))
        return Rows({name: column[best] for name, column in counts.items()})


class ChrF(Metric):
    """chrF: the F-score of character n-grams up to 6, with recall weighed twice as precision.

    White space is ignored, so it needs no tokenizer. Precision and recall are means over the
    orders that both sides have, and each row counts against its best reference.
    """

    name = "chrf"
    equals = "sacreBLEU / 100"

    word_order: int = Field(
        0, ge=0, le=MAX_ORDER, description="Also count word n-grams up to this: 2 is chrF++."
    )

    def statistic(self) -> Statistic:
        return BestReferenceCounts(word_order=self.word_order)

    def value(self, totals: Totals) -> Array:
        return _f_score(*_precision_and_recall(totals.columns))

    def details(self, totals: Totals) -> Mapping[str, Any]:
        precision, recall = _precision_and_recall(totals.columns)
        return {"precision": float(precision), "recall": float(recall)}


def _counts(batch: Batch, tokenizer: Tokenizer, order: int) -> dict[str, Array]:
    """By reference. An order that a reference is too short for costs the prediction nothing."""
    pairs = batch.shared(tokenize, tokenizer)
    wanted = count_ngrams(pairs.reference_lengths, order)
    predicted = count_ngrams(pairs.spread(pairs.prediction_lengths), order) * (wanted > 0)
    matches = match_ngrams(pairs, order).by_reference
    return {"matches": matches, "predicted": predicted, "wanted": wanted}


def _precision_and_recall(counts: Mapping[str, Array]) -> tuple[Array, Array]:
    matches, predicted, wanted = (counts[name].T for name in ("matches", "predicted", "wanted"))
    orders = np.maximum(sum(predicted > 0), 1)
    precision, recall = (sum(matches / np.maximum(n, 1)) / orders for n in (predicted, wanted))
    return precision.T, recall.T


def _f_score(precision: Array, recall: Array) -> Array:
    weighed = _BETA**2 * precision + recall
    return (1 + _BETA**2) * precision * recall / np.where(weighed, weighed, 1)
