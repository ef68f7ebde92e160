"""Texts as the token ids that a model sees, in several windows if they are longer than it takes."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain, pairwise
from threading import Lock
from typing import Any, NamedTuple, cast

import numpy as np
from transformers import AutoConfig, AutoTokenizer

from saiten.infra.buffers import Array
from saiten.metrics.models.hub import loading, pinned
from saiten.metrics.models.token_ids import TokenIds, spans
from saiten.metrics.models.words import WordTokenizer, splits_at_spaces

Text = str | tuple[str, str]
"""What a model reads at once: a text, or for a cross-encoder two."""

NO_LIMIT = 2**31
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


def token_windows(ids: Array, limit: int, opening: int, closing: int) -> list[Window]:
    """Full windows that overlap. Each token is kept from the one in which it is most central.

    `opening` and `closing` count the special tokens around the text, which every window gets.

    >>> windows = token_windows(np.array([-1, 1, 2, 3, 4, 5, 6, -2]), 6, 1, 1)
    >>> [(window.ids.tolist(), window.ids[window.kept].tolist()) for window in windows]
    [([-1, 1, 2, 3, 4, -2], [-1, 1, 2, 3]), ([-1, 3, 4, 5, 6, -2], [4, 5, 6, -2])]
    """
    if len(ids) <= limit:
        return [Window(ids, slice(None))]
    head, body, tail = np.split(ids, [opening, len(ids) - closing])
    width = limit - opening - closing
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


class ModelTokenizer:
    """Threads may share it, since nothing changes the backend's settings once it is made."""

    def __init__(self, backend: Any, limit: int, prefix: str = "") -> None:
        """`limit` is the most tokens that the model takes, and `prefix` goes before each text."""
        self.backend, self.limit, self.prefix = backend, limit, prefix
        # This call also switches off any padding and truncation that the files have set.
        probe = backend("a", return_special_tokens_mask=True)
        ids, mask = np.array(probe["input_ids"]), probe["special_tokens_mask"]
        self.opening, self.closing = mask.index(0), mask[::-1].index(0)
        self._specials = np.r_[ids[: self.opening], ids[len(ids) - self.closing :]]
        self._lock = Lock()
        self.padding = backend.pad_token_id or 0
        by_word = backend.is_fast and splits_at_spaces(backend.backend_tokenizer)
        self._words = WordTokenizer(backend.backend_tokenizer) if by_word else None

    def __call__(self, texts: Sequence[Text]) -> TokenIds:
        given, segments = list(map(self._as_given, texts)), None
        if self._words and isinstance(given[0], str):
            ids, lengths = self._with_specials(*self._words(cast(list[str], given)))
        else:
            lists, segment_lists = self._encode(given)
            ids, lengths = _flat(lists), np.fromiter(map(len, lists), np.int64)
            segments = _flat(segment_lists) if segment_lists else None
        return TokenIds(np.fromiter(texts, object), lengths, lengths > self.limit, ids, segments)

    def _as_given(self, text: Text) -> Text:
        return self.prefix + text if isinstance(text, str) else text

    def _with_specials(self, ids: Array, offsets: Array) -> tuple[Array, Array]:
        """The ids with each text's special tokens, and the texts' lengths."""
        ends = np.column_stack([offsets[:-1], offsets[1:]])
        indices = ends.repeat([self.opening, self.closing], axis=1).ravel()
        ids = np.insert(ids, indices, np.tile(self._specials, len(ends)))
        return ids, np.diff(offsets) + len(self._specials)

    def _encode(self, texts: list[Text]) -> tuple[list[list[int]], list[list[int]] | None]:
        pairs = isinstance(texts[0], tuple)
        if not self.backend.is_fast:
            with self._lock:  # it may split words with a library that is not thread-safe
                encoded = self.backend(texts, return_token_type_ids=pairs, verbose=False)
            return encoded["input_ids"], encoded.get("token_type_ids")
        # This runs on several threads without the GIL, and works out no character offsets.
        encodings = self.backend.backend_tokenizer.encode_batch_fast(texts)
        segments = [encoding.type_ids for encoding in encodings] if pairs else None
        return [encoding.ids for encoding in encodings], segments

    def pieces(self, tokens: TokenIds) -> tuple[TokenIds, Array]:
        """The texts in shorter ones that the model takes whole, and the text of each piece."""
        owners = np.arange(len(tokens))
        while tokens.long.any():
            parts = [
                halves(text) if long and len(text) > 1 else (text,)
                for text, long in zip(tokens.texts, tokens.long, strict=True)
            ]
            if all(len(part) == 1 for part in parts):
                break
            tokens, owners = self(list(chain(*parts))), owners.repeat(list(map(len, parts)))
        return tokens, owners


class BertScoreTokenizer(ModelTokenizer):
    """Tokenises as bert-score does under transformers 4."""

    def __init__(self, backend: Any, limit: int, prefix: str, truncate: bool) -> None:
        super().__init__(backend, limit, prefix)
        self.truncate = truncate
        delimiters = backend.cls_token_id, backend.sep_token_id
        self.delimiters = [token for token in delimiters if token is not None]

    def __call__(self, texts: Sequence[Text]) -> TokenIds:
        tokens = super().__call__(texts)
        return self._truncated(tokens) if self.truncate and tokens.long.any() else tokens

    def _as_given(self, text: Text) -> Text:
        bare = str(text).strip()
        return bare and self.prefix + bare

    def _truncated(self, tokens: TokenIds) -> TokenIds:
        excess = np.maximum(tokens.lengths - self.limit, 0)
        left = self.backend.truncation_side == "left"
        cuts = tokens.starts + (self.opening if left else self.limit - self.closing)
        ids = np.delete(tokens.ids, spans(cuts, excess))
        return TokenIds(tokens.texts, tokens.lengths - excess, tokens.long, ids)

    def is_empty(self, tokens: TokenIds) -> Array:
        return tokens.lengths <= self.opening + self.closing

    def windows(self, tokens: TokenIds) -> tuple[TokenIds, Array]:
        """The texts in windows that the model takes, and which of those tokens are the texts'."""
        texts = [
            token_windows(ids, self.limit, self.opening, self.closing) for ids in tokens.split()
        ]
        windows, counts = list(chain(*texts)), list(map(len, texts))
        lengths = np.array([len(window.ids) for window in windows])
        ids = np.concatenate([window.ids for window in windows])
        flat = TokenIds(tokens.texts.repeat(counts), lengths, np.zeros(len(windows), bool), ids)
        kept = [
            start + np.arange(len(window.ids))[window.kept]
            for start, window in zip(flat.starts, windows, strict=True)
        ]
        return flat, np.concatenate(kept)


def _flat(lists: list[list[int]]) -> Array:
    return np.fromiter(chain.from_iterable(lists), np.int64)


def position_limit(config: Any) -> int:
    """The most tokens that a model has positions for."""
    if (positions := getattr(config, "max_position_embeddings", 0)) > 0:
        return positions - 2 * (config.model_type in _POSITIONS_FROM_TWO)
    return NO_LIMIT


def require_words(backend: Any) -> None:
    """In a folder without a tokenizer, transformers makes one that knows no word."""
    if len(backend) <= len(backend.all_special_ids):
        raise ValueError("it has no tokenizer files")


@lru_cache(maxsize=4)
def load_tokenizer(model: str, revision: str, truncate: bool) -> BertScoreTokenizer:
    with loading(model):
        commit = pinned(model, revision)
        config = AutoConfig.from_pretrained(model, revision=commit)
        backend = AutoTokenizer.from_pretrained(model, revision=commit)
        require_words(backend)
    limit = min(int(backend.model_max_length), position_limit(config))
    space_first = (config.model_type, type(backend).__name__) in _SPACE_FIRST
    return BertScoreTokenizer(backend, limit, " " if space_first else "", truncate)
