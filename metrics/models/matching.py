"""Scores a batch of pairs from their vectors, on the device that holds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from saiten.infra.buffers import Array
from saiten.metrics.models.comparing import Pair
from saiten.metrics.models.tokens import ModelTokenizer

Weigh = Callable[[Array], Array]
"""The weights of some token ids."""
_BLOCK = 1024
"""How many of a prediction's tokens are matched at a time, so that long texts fit in memory."""


def cosine(pairs: Sequence[Pair], predictions: list[Tensor], references: list[Tensor]) -> Tensor:
    return (torch.stack(predictions) * torch.stack(references)).sum(dim=1, keepdim=True)


@dataclass(frozen=True)
class Greedy:
    """BERTScore's precision, recall and F: each token takes its nearest one in the other text.

    Where no token has any weight, the mean is NaN and F is 0, as in bert-score.
    """

    weights: Sequence[Weigh]
    """For each row."""

    def __call__(
        self, pairs: Sequence[Pair], predictions: list[Tensor], references: list[Tensor]
    ) -> Tensor:
        ours, theirs = _best_cosines(predictions, references)
        precision = _mean(ours, [self.weights[p.row](p.prediction.ids) for p in pairs])
        recall = _mean(theirs, [self.weights[p.row](p.reference.ids) for p in pairs])
        f = (2 * precision * recall / (precision + recall)).nan_to_num(0, 0, 0)
        empty = torch.tensor([p.prediction.empty or p.reference.empty for p in pairs])
        return torch.stack([precision, recall, f], dim=1).masked_fill(
            empty.to(f.device)[:, None], 0
        )


def evenly(tokenizer: ModelTokenizer) -> Weigh:
    """The tokens that open and close a text can be matched, but weigh nothing."""
    weights = np.ones(len(tokenizer.backend), np.float32)
    weights[tokenizer.delimiters] = 0
    return weights.__getitem__


def _best_cosines(predictions: list[Tensor], references: list[Tensor]) -> tuple[Tensor, Tensor]:
    """For each token of the predictions, and for each of the references."""
    (ours, our_padding), (theirs, their_padding) = _padded(predictions), _padded(references)
    our_best, their_best = [], []
    for block, padding in zip(ours.split(_BLOCK, 1), our_padding.split(_BLOCK, 1), strict=True):
        # Padding gets a cosine that no token can fall below.
        cosines = (block @ theirs.mT).masked_fill_(padding[:, :, None] | their_padding[:, None], -1)
        our_best.append(cosines.amax(2))
        their_best.append(cosines.amax(1))
    return torch.cat(our_best, 1), torch.stack(their_best).amax(0)


def _padded(texts: list[Tensor]) -> tuple[Tensor, Tensor]:
    vectors = pad_sequence(texts, batch_first=True)
    lengths = torch.tensor([len(text) for text in texts], device=vectors.device)
    return vectors, torch.arange(vectors.shape[1], device=vectors.device) >= lengths[:, None]


def _mean(values: Tensor, weights: list[Array]) -> Tensor:
    table = np.zeros(values.shape, np.float32)
    for line, text in zip(table, weights, strict=True):
        line[: len(text)] = text
    padded = torch.from_numpy(table).to(values.device)
    return (values * padded).sum(dim=1) / padded.sum(dim=1)
