"""Tokenises each distinct word once, for tokenizers that never look across a space.

Tokenising takes most of the host's time beside a GPU, and nearly all words have been seen before.
"""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa
from tokenizers import normalizers, pre_tokenizers

from saiten.infra.buffers import Array, offsets_of, text_buffers, to_numpy
from saiten.metrics.models.token_ids import spans

_MOST_WORDS, _LONGEST_WORD = 200_000, 40
"""These hold the remembered words to about 50 MB."""


def splits_at_spaces(backend: Any) -> bool:
    """Whether a `tokenizers.Tokenizer` gives a text the tokens of its words, one after another.

    BERT's does, and that of GPT-2 and RoBERTa, unless an added token can take in a space.
    """
    splitter, normalizer = backend.pre_tokenizer, backend.normalizer
    if isinstance(splitter, pre_tokenizers.BertPreTokenizer):
        by_word = isinstance(normalizer, normalizers.BertNormalizer | None)
    else:
        by_word = isinstance(splitter, pre_tokenizers.ByteLevel) and splitter.use_regex
        by_word = by_word and normalizer is None
    return by_word and not any(
        token.rstrip or " " in token.content or not token.content.isascii()
        for token in backend.get_added_tokens_decoder().values()
    )


def split_words(texts: Sequence[str]) -> tuple[pa.LargeStringArray, Array]:
    """All the words, each with the space before it, and the index of each text's first.

    A cut follows a visible ASCII character, so that none divides a run of white space.

    >>> words, firsts = split_words(["a cat  sat", "", "café au lait"])
    >>> words.to_pylist(), firsts.tolist()
    (['a', ' cat', '  sat', 'café au', ' lait'], [0, 3, 3, 5])
    """
    data, offsets = text_buffers(pa.array(texts, pa.large_string()))
    data = data[: offsets[-1]]
    is_cut = np.zeros(len(data) + 1, bool)
    is_cut[1:-1] = (data[1:] == ord(" ")) & (data[:-1] >= ord("!")) & (data[:-1] <= ord("~"))
    is_cut[offsets] = True
    cuts = np.flatnonzero(is_cut)
    words = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts), pa.py_buffer(data))
    return words, np.searchsorted(cuts, offsets)


class WordTokenizer:
    """Threads may share it."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._known: dict[str, list[int]] = {}

    def __call__(self, texts: Sequence[str]) -> tuple[Array, Array]:
        """The ids of one text after those of another, without special tokens, and their offsets."""
        words, firsts = split_words(texts)
        encoded = words.dictionary_encode()
        lists, indices = self._ids_of(encoded.dictionary.to_pylist()), to_numpy(encoded.indices)
        sizes = np.fromiter(map(len, lists), np.int64)
        ids = np.fromiter(chain.from_iterable(lists), np.int64)
        chosen = spans(offsets_of(sizes)[indices], sizes[indices])
        return ids[chosen], offsets_of(sizes[indices])[firsts]

    def _ids_of(self, words: list[str]) -> list[list[int]]:
        if len(self._known) > _MOST_WORDS:
            self._known = {}  # not cleared, as another thread may be reading it
        known = self._known
        new = [word for word in words if word not in known]
        encodings = self._backend.encode_batch_fast(new, add_special_tokens=False)
        fresh = {word: encoding.ids for word, encoding in zip(new, encodings, strict=True)}
        known.update((word, ids) for word, ids in fresh.items() if len(word) <= _LONGEST_WORD)
        return [fresh[word] if word in fresh else known[word] for word in words]
