"""Compares each prediction with its references, in memory that the batch size bounds.

A partition's distinct texts are tokenised first, while another partition may have the model. Its
pairs are then taken a window at a time: their texts are embedded, compared and let go.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from saiten.infra.buffers import Array, list_buffers, to_numpy
from saiten.metrics.models.encoders import Encoder
from saiten.metrics.models.inference import WINDOW, batches
from saiten.metrics.models.token_ids import TokenIds
from saiten.metrics.models.tokens import BertScoreTokenizer


class Side(NamedTuple):
    """The predictions of a batch of pairs, or their references."""

    tokens: TokenIds
    vectors: Tensor
    """By pair, vector and dimension. A text is padded with its last vector, which no maximum
    notices."""


class Match(ABC):
    """How the vectors of two texts become scores."""

    width: ClassVar[int]
    """How many scores a pair has."""

    def scores_zero(self, tokens: TokenIds) -> Array:
        """A mask of the texts whose pairs score 0 without meeting the model."""
        return np.zeros(len(tokens), bool)

    @abstractmethod
    def __call__(self, rows: Array, predictions: Side, references: Side) -> Tensor:
        """A line of scores for each pair, on the device. `rows` has the row of each."""


class Scored(NamedTuple):
    scores: Array
    """A line for each row. Each score is the best over the references that give one."""
    long: Array
    """A mask of the rows that have a text with more tokens than the model takes at once."""


def compare(
    encoder: Encoder,
    predictions: pa.LargeStringArray,
    references: pa.LargeListArray,
    match: Match,
    batch_tokens: int | None = None,
) -> Scored:
    flat, offsets = list_buffers(references)
    texts = pa.concat_arrays([predictions, flat]).dictionary_encode()
    tokens = encoder.tokenizer(texts.dictionary.to_pylist())
    of_prediction, of_reference = np.split(to_numpy(texts.indices), [len(predictions)])
    rows = np.repeat(np.arange(len(predictions)), np.diff(offsets))
    pairs = np.column_stack([of_prediction[rows], of_reference])
    expected = np.bincount(of_prediction, minlength=len(tokens)) > 1
    expected[of_reference] = True

    # Rows that share a reference become neighbours. The longest come first, so that a budget
    # which is too large fails before much is done.
    first = of_reference[offsets[rows]]
    order = np.lexsort([first, -tokens.lengths[first]])
    order = order[~match.scores_zero(tokens)[pairs[order]].any(axis=1)]
    scores = np.zeros((len(pairs), match.width))
    if len(order):
        scorer = _WindowScorer(encoder, match, tokens, expected, pairs, rows)
        scores[order] = encoder.in_windows(order, scorer, batch_tokens)
    long = np.logical_or.reduceat(tokens.long[pairs].any(axis=1), offsets[:-1])
    return Scored(np.fmax.reduceat(scores, offsets[:-1]), long)


@dataclass(frozen=True)
class _WindowScorer:
    encoder: Encoder
    match: Match
    tokens: TokenIds
    """Of the distinct texts."""
    expected: Array
    """A mask of the texts that are likely to be needed again after their window."""
    pairs: Array
    """The index of each pair's prediction among the texts, and that of its reference."""
    rows: Array
    """The row of each pair."""

    def __call__(self, waiting: Array, budget: int) -> Tensor:
        """The scores of the first pairs that wait."""
        encoder, window = self.encoder, self._window(waiting, WINDOW * budget)
        texts, indices = np.unique(self.pairs[window], return_inverse=True)
        tokens, pairs = self.tokens.take(texts), indices.reshape(-1, 2)
        vectors, starts = encoder.vectors(tokens, self.expected[texts], budget)
        sizes = encoder.sizes(tokens)

        def side(texts: Array) -> Side:
            within = np.minimum(np.arange(sizes[texts].max()), sizes[texts, None] - 1)
            lines = encoder.tensor((starts[texts, None] + within).ravel())
            return Side(tokens.take(texts), vectors.index_select(0, lines).view(*within.shape, -1))

        scores = vectors.new_empty(len(window), self.match.width)
        for batch in batches(sizes[pairs].max(axis=1), budget):
            matched = self.match(self.rows[window[batch]], *map(side, pairs[batch].T))
            scores.index_copy_(0, encoder.tensor(batch), matched)
        return scores.where(vectors.sum().isfinite(), torch.inf)

    def _window(self, waiting: Array, budget: int) -> Array:
        """The next pairs, up to the one whose distinct texts fill the budget."""
        waiting = waiting[:budget]
        texts, first_use = np.unique(self.pairs[waiting], return_index=True)
        new_tokens = np.bincount(first_use // 2, self.tokens.lengths[texts], len(waiting))
        return waiting[: np.searchsorted(new_tokens.cumsum(), budget) + 1]


class Cosine(Match):
    width = 1

    def __call__(self, rows: Array, predictions: Side, references: Side) -> Tensor:
        return (predictions.vectors * references.vectors).sum(dim=2)


Weigh = Callable[[Array], Array]
"""The weights of some token ids."""
_BLOCK = 1024
"""How many of a prediction's tokens are matched at a time, so that long texts fit in memory."""


@dataclass(frozen=True)
class Greedy(Match):
    """BERTScore's precision, recall and F: each token takes its nearest one in the other text.

    Where no token has any weight, the mean is NaN and F is 0, as in bert-score.
    """

    tokenizer: BertScoreTokenizer
    idf: Sequence[Weigh] | None = None
    """For each row. Without it, only the tokens that open and close a text weigh nothing."""

    width = 3

    def scores_zero(self, tokens: TokenIds) -> Array:
        return self.tokenizer.is_empty(tokens)

    def __call__(self, rows: Array, predictions: Side, references: Side) -> Tensor:
        our_best, their_best = [], []
        for block in predictions.vectors.split(_BLOCK, 1):
            cosines = block @ references.vectors.mT
            our_best.append(cosines.amax(2))
            their_best.append(cosines.amax(1))
        precision = self._mean(torch.cat(our_best, 1), rows, predictions.tokens)
        recall = self._mean(torch.stack(their_best).amax(0), rows, references.tokens)
        f = (2 * precision * recall / (precision + recall)).nan_to_num(0, 0, 0)
        return torch.stack([precision, recall, f], dim=1)

    def _mean(self, cosines: Tensor, rows: Array, tokens: TokenIds) -> Tensor:
        table = tokens.padded(self._weights(rows, tokens))
        weights = torch.from_numpy(table).to(cosines.device, non_blocking=True)
        return (cosines * weights).sum(dim=1) / weights.sum(dim=1)

    def _weights(self, rows: Array, tokens: TokenIds) -> Array:
        if self.idf is None:
            return np.isin(tokens.ids, self.tokenizer.delimiters, invert=True).astype(np.float32)
        distinct, of_row = self._distinct_idf
        of_token = of_row[rows].repeat(tokens.lengths)
        weights = np.empty(len(tokens.ids), np.float32)
        for index in np.unique(of_row[rows]):
            weights[of_token == index] = distinct[index](tokens.ids[of_token == index])
        return weights

    @cached_property
    def _distinct_idf(self) -> tuple[list[Weigh], Array]:
        """Systems with the same references share their weights."""
        indices: dict[Weigh, int] = {}
        of_row = [indices.setdefault(weigh, len(indices)) for weigh in self.idf or ()]
        return list(indices), np.array(of_row)
