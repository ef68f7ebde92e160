"""Compares each prediction with its references, in memory that the batch size bounds.

Rows are taken a window at a time: its texts are embedded, compared and let go. Another
thread tokenises the later rows meanwhile.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from saiten.infra.buffers import Array
from saiten.infra.errors import RunError
from saiten.metrics.models.encoders import Encoder
from saiten.metrics.models.tokens import ModelTokenizer, TokenIds

Item = TypeVar("Item")

BATCH_TOKENS = {"cpu": 768, "cuda": 16_384}
"""A CPU is fastest while a batch's activations stay in its cache; a GPU, when it is kept full."""
WINDOW = 32
"""How many batches of tokens a window holds. The more, the more alike the lengths in a batch."""
_CHUNK = 128
"""How many rows are tokenised at a time."""


class Pair(NamedTuple):
    row: int
    prediction: TokenIds
    reference: TokenIds

    @property
    def width(self) -> int:
        return max(len(self.prediction), len(self.reference))


Match = Callable[[Sequence[Pair], list[Tensor], list[Tensor]], Tensor]
"""From pairs, and the vectors of their predictions and references, a line of scores for each."""


@dataclass(frozen=True)
class ComparedTexts:
    scores: Array
    """A line for each row. Each score is the best over the references that give one."""
    long_rows: int
    """How many rows had a text with more tokens than the model takes at once."""


def compare(
    encoder: Encoder,
    predictions: Sequence[str],
    references: Sequence[Sequence[str]],
    match: Match,
    batch_tokens: int | None = None,
) -> ComparedTexts:
    repeated = (text for text, count in Counter(predictions).items() if count > 1)
    scorer = _WindowScorer(encoder, match, expected={*repeated, *chain(*references)})
    with encoder.lock, torch.inference_mode(), ThreadPoolExecutor(1) as thread:
        chunks = thread.map(_RowTokenizer(encoder, predictions, references), _chunks(references))
        rows = chain.from_iterable(chunks)
        best = scorer.score(rows, batch_tokens or BATCH_TOKENS[encoder.device])
    scores = np.array([best[row] for row in range(len(predictions))], np.float64)
    return ComparedTexts(scores, len(scorer.long_rows))


def _chunks(references: Sequence[Sequence[str]]) -> list[list[int]]:
    """Rows that share a reference become neighbours. The longest come first, so that a budget
    which is too large fails before much is done."""
    firsts = [texts[0] for texts in references]
    order = sorted(range(len(firsts)), key=lambda row: (-len(firsts[row]), firsts[row]))
    return [order[start : start + _CHUNK] for start in range(0, len(order), _CHUNK)]


@dataclass(frozen=True)
class _RowTokenizer:
    """Gives rows as their pairs. Each distinct text is tokenised once."""

    encoder: Encoder
    predictions: Sequence[str]
    references: Sequence[Sequence[str]]
    tokens: dict[str, TokenIds] = field(default_factory=dict)

    def __call__(self, rows: list[int]) -> list[list[Pair]]:
        tokens, predictions, references = self.tokens, self.predictions, self.references
        texts = (text for row in rows for text in (predictions[row], *references[row]))
        if fresh := [text for text in texts if text not in tokens]:
            tokens.update(self.encoder.tokenizer(fresh))
        return [
            [Pair(row, tokens[predictions[row]], tokens[text]) for text in references[row]]
            for row in rows
        ]


def batches(
    items: Iterable[Item], size: Callable[[Item], int], budget: int
) -> Iterator[list[Item]]:
    """Items of like size, each batch within the budget once padded, or a single item."""
    ordered, start = sorted(items, key=size, reverse=True), 0
    while start < len(ordered):
        count = max(1, budget // max(1, size(ordered[start])))
        yield ordered[start : start + count]
        start += count


@dataclass(frozen=True)
class _WindowScorer:
    encoder: Encoder
    match: Match
    expected: set[str]
    """The texts that are likely to be needed again after their window."""
    long_rows: set[int] = field(default_factory=set)

    def score(self, rows: Iterator[list[Pair]], budget: int) -> dict[int, Array]:
        best: dict[int, Array] = {}
        while window := _window(rows, WINDOW * budget):
            try:
                best |= self._score_window(list(chain(*window)), budget)
                continue
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
            # Only here has the exception let go of the failed batch's tensors.
            budget, rows = self._halve(budget), chain(window, rows)
        return best

    def _score_window(self, pairs: list[Pair], budget: int) -> dict[int, Array]:
        texts = dict.fromkeys(text for p in pairs for text in (p.prediction, p.reference))
        vectors = self._embed(texts, budget)
        self.long_rows.update(p.row for p in pairs if p.prediction.long or p.reference.long)
        best: dict[int, Array] = {}
        for batch in batches(pairs, lambda pair: pair.width, budget):
            predictions = [vectors[pair.prediction] for pair in batch]
            references = [vectors[pair.reference] for pair in batch]
            scores = self.match(batch, predictions, references).cpu().numpy()
            for pair, line in zip(batch, scores, strict=True):
                best[pair.row] = np.fmax(best.get(pair.row, line), line)
        return best

    def _embed(self, texts: Iterable[TokenIds], budget: int) -> dict[TokenIds, Tensor]:
        cache = self.encoder.cache
        vectors = {tokens: cache.get(tokens.text) for tokens in texts}
        for batch in batches([t for t, known in vectors.items() if known is None], len, budget):
            for tokens, embedded in zip(batch, self.encoder.embed(batch), strict=True):
                vectors[tokens] = embedded
                cache.add(tokens.text, embedded, expected=tokens.text in self.expected)
        return vectors

    def _halve(self, budget: int) -> int:
        self.encoder.cache.clear()
        torch.cuda.empty_cache()
        if budget == 1:
            raise RunError(
                f"{self.encoder.weights.model} runs out of memory on the {self.encoder.device} "
                "with one text at a time. Use a smaller model, or a device with more memory."
            )
        return budget // 2


def _window(rows: Iterator[list[Pair]], budget: int) -> list[list[Pair]]:
    """The next rows, up to the one whose distinct texts fill the budget."""
    window = []
    seen: set[TokenIds] = set()
    for row in rows:
        fresh = {row[0].prediction, *(pair.reference for pair in row)} - seen
        budget -= sum(map(len, fresh))
        seen |= fresh
        window.append(row)
        if budget <= 0:
            break
    return window


def _is_out_of_memory(error: Exception) -> bool:
    """Torch has a class for its CUDA allocator alone, not for the CPU's or for cuBLAS."""
    signs = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    known = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return known or any(sign in str(error) for sign in signs)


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
