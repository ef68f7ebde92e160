"""Texts as the token ids that a model sees, in several windows if they are longer than it takes."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import pairwise
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from transformers import AutoConfig, AutoTokenizer

from saiten.infra.buffers import Array
from saiten.metrics.models.hub import loading, pinned

_OVERLAP = 0.25
"""The least share of a window that it has in common with the next."""


# bert-score puts a space before the text for these, so that its first word is like any other.
_SPACE_FIRST = {("roberta", "RobertaTokenizer"), ("gpt2", "GPT2Tokenizer")}
# These keep their first two positions for padding.
_POSITIONS_FROM_TWO = {"roberta", "xlm-roberta", "camembert", "longformer", "mpnet"}


class Window(NamedTuple):
    ids: Array
    """With the model's special tokens."""
    kept: slice
    """The tokens whose vectors are taken from this window. All of those together are the text."""


def token_windows(ids: Array, limit: float, opening: int, closing: int) -> list[Window]:
    """Full windows that overlap. Each token is kept from the one in which it is most central.

    `opening` and `closing` count the special tokens around the text, which every window gets.

    >>> windows = token_windows(np.array([-1, 1, 2, 3, 4, 5, 6, -2]), 6, 1, 1)
    >>> [(window.ids.tolist(), window.ids[window.kept].tolist()) for window in windows]
    [([-1, 1, 2, 3, 4, -2], [-1, 1, 2, 3]), ([-1, 3, 4, 5, 6, -2], [4, 5, 6, -2])]
    """
    if len(ids) <= limit:
        return [Window(ids, slice(None))]
    head, body, tail = np.split(ids, [opening, len(ids) - closing])
    width = int(limit) - opening - closing
    steps = math.ceil((len(body) - width) / math.floor(max(1, width * (1 - _OVERLAP))))
    starts = [step * (len(body) - width) // steps for step in range(steps + 1)]
    # As indices of `ids`: the middle of each overlap, and the two ends.
    seams = [
        0,
        *(opening + (one + width + other) // 2 for one, other in pairwise(starts)),
        len(ids),
    ]
    return [
        Window(np.r_[head, body[start : start + width], tail], slice(first - start, last - start))
        for start, (first, last) in zip(starts, pairwise(seams), strict=True)
    ]


def halves(text: str) -> tuple[str, str]:
    """Cut near the middle: after a sentence if one ends there, else between words, else anywhere.

    >>> halves("It rained all day. So we stayed at home.")
    ('It rained all day.', ' So we stayed at home.')
    """
    middle, margin = len(text) // 2, max(1, len(text) // 3)
    for boundary in (r"[.!?](?=\s)|[。！？\n]", r"\s"):
        matches = re.compile(boundary).finditer(text, margin, len(text) - margin)
        if cuts := [match.end() for match in matches]:
            middle = min(cuts, key=lambda cut: abs(2 * cut - len(text)))
            break
    return text[:middle], text[middle:]


@dataclass(frozen=True, eq=False)
class TokenIds:
    text: str
    ids: Array
    """With the model's special tokens."""
    empty: bool
    long: bool
    """Whether the text has more tokens than the model takes at once."""

    def __len__(self) -> int:
        return len(self.ids)


@dataclass(frozen=True)
class ModelTokenizer:
    backend: Any
    limit: float
    """The most tokens that the model takes."""
    truncate: bool
    prefix: str = ""
    _lock: Lock = field(default_factory=Lock)

    def __call__(self, texts: Iterable[str]) -> dict[str, TokenIds]:
        """The tokens of each distinct text."""
        distinct = list(dict.fromkeys(texts))
        prefixed = [bare and self.prefix + bare for bare in map(str.strip, distinct)]
        specials = self.backend.num_special_tokens_to_add()
        tokenized = {}
        with self._lock:  # the backend keeps its truncation setting between calls
            all_ids = self.backend(prefixed, return_attention_mask=False, verbose=False)[
                "input_ids"
            ]
            for text, given, ids in zip(distinct, prefixed, all_ids, strict=True):
                if (long := len(ids) > self.limit) and self.truncate:
                    ids = self.backend.encode(given, truncation=True, max_length=self.limit)
                tokenized[text] = TokenIds(
                    text, np.array(ids, np.int64), len(ids) <= specials, long
                )
        return tokenized

    def windows(self, tokens: TokenIds) -> list[Window]:
        """For a model that gives each token a vector. Most texts are one window."""
        return token_windows(tokens.ids, self.limit, *self._special_counts)

    def pieces(self, tokens: TokenIds) -> list[TokenIds]:
        """For a model that tokenises by itself: the text in shorter ones that it takes whole."""
        if len(tokens) <= self.limit or len(tokens.text) < 2:
            return [tokens]
        parts = self(texts := halves(tokens.text))
        return [piece for text in texts for piece in self.pieces(parts[text])]

    @cached_property
    def _special_counts(self) -> tuple[int, int]:
        """How many special tokens stand before a text, and how many after it."""
        with self._lock:
            mask = self.backend("a", return_special_tokens_mask=True)["special_tokens_mask"]
        return mask.index(0), mask[::-1].index(0)

    @property
    def delimiters(self) -> list[int]:
        """The ids of the tokens that open and close a text."""
        ids = self.backend.cls_token_id, self.backend.sep_token_id
        return [token for token in ids if token is not None]


@lru_cache(maxsize=4)
def load_tokenizer(model: str, revision: str, truncate: bool) -> ModelTokenizer:
    """Tokenises as bert-score does under transformers 4."""
    with loading(model):
        commit = pinned(model, revision)
        config = AutoConfig.from_pretrained(model, revision=commit)
        backend = AutoTokenizer.from_pretrained(model, revision=commit)
        # In a folder without a tokenizer, transformers makes one that knows no word.
        if len(backend) <= len(backend.all_special_ids):
            raise ValueError("it has no tokenizer files")
    limit = backend.model_max_length
    if (positions := getattr(config, "max_position_embeddings", 0)) > 0:
        limit = min(limit, positions - 2 * (config.model_type in _POSITIONS_FROM_TWO))
    space_first = (config.model_type, type(backend).__name__) in _SPACE_FIRST
    return ModelTokenizer(backend, limit, truncate, " " if space_first else "")
