"""BLEU (Papineni et al., 2002), with the conventions of sacreBLEU (Post, 2018)."""

from collections.abc import Mapping
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.text.ngrams import MAX_ORDER, count_ngrams, match_ngrams
from saiten.metrics.text.statistic import TextStatistic, reference_count
from saiten.metrics.text.tokenizers import FOR_LANGUAGE, Tokenizer

_FLOOR = 0.1
_K = 1


class ClippedCounts(TextStatistic):
    order: int

    def measure(self, batch: Batch) -> Rows:
        pairs = self.pairs(batch)
        # The reference that is closest in length counts, and of two the shorter.
        excess = pairs.reference_lengths - pairs.spread(pairs.prediction_lengths)
        closest = pairs.best(-2 * np.abs(excess) - (excess > 0))
        columns = {
            "matches": match_ngrams(pairs, self.order).by_row,
            "ngrams": count_ngrams(pairs.prediction_lengths, self.order),
            "reference_length": pairs.reference_lengths[closest],
        }
        conventions = reference_count(pairs) | self.tokenizer.conventions()
        return Rows(columns, conventions=conventions)


class Bleu(Metric):
    """BLEU: the geometric mean of the corpus's n-gram precisions, times a brevity penalty.

    An n-gram matches at most as often as one reference has it. The penalty is
    exp(1 − reference length / prediction length) for output shorter than the closest references.
    A single row's score leaves out the orders that it is too short to have.
    """

    name = "bleu"
    equals = "sacreBLEU / 100"

    order: int = Field(4, ge=1, le=MAX_ORDER, description="The longest n-gram.")
    tokenize: Literal["13a", "none", "char", "intl", "zh", "ja-mecab", "ptb"] = Field(
        "13a", description="How text is split. --language ja and zh choose their own."
    )
    lowercase: bool = Field(False, description="Ignore case.")
    smooth: Literal["exp", "none", "floor", "add-k"] = Field(
        "exp", description="What an order without any match counts (Chen and Cherry, 2014)."
    )

    def settle(self, context: Context) -> Self:
        return self.defaulting(tokenize=FOR_LANGUAGE.get(context.language or "", "13a"))

    def statistic(self) -> Statistic:
        tokenizer = Tokenizer(name=self.tokenize, lowercase=self.lowercase)
        return ClippedCounts(tokenizer=tokenizer, order=self.order)

    def value(self, totals: Totals) -> Array:
        precisions = np.nan_to_num(self._precisions(totals))
        return _brevity_penalty(totals) * np.exp(np.log(precisions).mean(-1))

    def per_row(self, totals: Totals) -> Array:
        logs = np.log(self._precisions(totals))
        present = ~np.isnan(logs)
        return _brevity_penalty(totals) * np.exp(logs.sum(-1, where=present) / present.sum(-1))

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {
            "brevity_penalty": float(_brevity_penalty(totals)),
            "precisions": np.nan_to_num(self._precisions(totals)).tolist(),
            "matches": totals["matches"].tolist(),
            "ngrams": totals["ngrams"].tolist(),
            "prediction_length": totals["ngrams"][0].item(),
            "reference_length": totals["reference_length"].item(),
        }

    def _precisions(self, totals: Totals) -> Array:
        """NaN for an order without n-grams. Where no word matches, nothing is smoothed."""
        matches, ngrams = totals["matches"], totals["ngrams"]
        hopeless = matches[..., :1] == 0
        match self.smooth:
            case "exp":
                matches = np.where(matches, matches, 0.5 ** np.cumsum(matches == 0, axis=-1))
            case "floor":
                matches = np.where(matches, matches, _FLOOR)
            case "add-k":
                added = _K * (np.arange(self.order) > 0)
                matches, ngrams = matches + added, ngrams + added
        return np.where(hopeless, 0, matches / np.where(ngrams, ngrams, np.nan))


def _brevity_penalty(totals: Totals) -> Array:
    length, wanted = totals["ngrams"][..., 0], totals["reference_length"]
    return np.where(length < wanted, np.exp(1 - wanted / length), 1.0)
