"""Models that turn texts into unit vectors."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    PreTrainedConfig,
)

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.models.hub import loading, pinned
from saiten.metrics.models.inference import SEE_PADDING, LibraryModel, Model, Weights, batches
from saiten.metrics.models.token_ids import TokenIds, spans
from saiten.metrics.models.tokens import BertScoreTokenizer, load_tokenizer

CACHE_BYTES = 512 << 20
"""For the vectors of texts that are expected again: about 5,000 sentences under roberta-large."""

_BY_LAYER = ("attention_window", "layer_types")
"""Lists with an item for each layer, whose length is checked. Longformer and LED have the first."""


class VectorCache:
    """The vectors of recent texts. Those that came together are one tensor, and go together."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.nbytes = capacity, 0
        self.vectors: dict[str, Tensor] = {}
        self._blocks: deque[tuple[Sequence[str], int]] = deque()

    def add(self, texts: Sequence[str], block: Tensor, sizes: Sequence[int]) -> None:
        """Keeps some new texts, each of which has its size in lines of the block."""
        self.vectors.update(zip(texts, block.split(list(sizes)), strict=True))
        self._blocks.append((texts, block.nbytes))
        self.nbytes += block.nbytes
        self.shrink(self.capacity)

    def shrink(self, capacity: int) -> None:
        while self.nbytes > capacity:
            texts, nbytes = self._blocks.popleft()
            self.nbytes -= nbytes
            for text in texts:
                del self.vectors[text]


class Encoder(Model, ABC):
    """Remembers vectors, since systems share references and some predictions.

    Texts that are not expected again have half as much room, apart, so that they evict no others.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.expected, self.others = VectorCache(CACHE_BYTES), VectorCache(CACHE_BYTES // 2)

    @abstractmethod
    def sizes(self, tokens: TokenIds) -> Array:
        """How many vectors each text has."""

    @abstractmethod
    def embed(self, tokens: TokenIds, budget: int) -> Tensor:
        """The float32 unit vectors of one text after those of another, on the device."""

    def vectors(self, tokens: TokenIds, expected: Array, budget: int) -> tuple[Tensor, Array]:
        """The vectors of distinct texts, of which only the new are embedded, and each text's start.

        `expected` is a mask of the texts that are likely to be needed again.
        """
        first, second = self.expected.vectors, self.others.vectors
        found = [first.get(text, second.get(text)) for text in tokens.texts.tolist()]
        is_new = np.array([vectors is None for vectors in found])
        blocks = [vectors for vectors in found if vectors is not None]
        if is_new.any():
            new = tokens.take(np.flatnonzero(is_new))
            blocks.append(self.embed(new, budget))
            self._remember(self.expected, new, blocks[-1], np.flatnonzero(expected[is_new]))
            self._remember(self.others, new, blocks[-1], np.flatnonzero(~expected[is_new]))
        order = np.argsort(is_new, kind="stable")
        sizes, starts = self.sizes(tokens)[order], np.empty_like(order)
        starts[order] = sizes.cumsum() - sizes
        return torch.cat(blocks), starts

    def _remember(self, cache: VectorCache, new: TokenIds, vectors: Tensor, texts: Array) -> None:
        """Copies as many of the texts as the cache has room for."""
        sizes = self.sizes(new)
        starts = sizes.cumsum() - sizes
        texts = texts[sizes[texts].cumsum() * vectors[0].nbytes <= cache.capacity]
        if len(texts):
            block = vectors.index_select(0, self.tensor(spans(starts[texts], sizes[texts])))
            cache.add(new.texts[texts].tolist(), block, sizes[texts].tolist())

    def free_memory(self) -> None:
        self.expected.shrink(0)
        self.others.shrink(0)
        super().free_memory()


class TokenEncoder(Encoder):
    """A vector for each token, from a model that ends at the chosen layer."""

    tokenizer: BertScoreTokenizer

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.tokenizer = load_tokenizer(weights.model, weights.revision, weights.truncate)
        with loading(weights.model):
            commit, dtype = pinned(weights.model, weights.revision), getattr(torch, weights.dtype)
            module = _load_encoder(weights.model, commit, weights.layer, dtype)
        self.module = module.to(self.device).eval()
        self._may_pad = module.config.model_type not in SEE_PADDING

    def sizes(self, tokens: TokenIds) -> Array:
        return tokens.lengths

    def embed(self, tokens: TokenIds, budget: int) -> Tensor:
        if (tokens.lengths > self.tokenizer.limit).any():
            windows, kept = self.tokenizer.windows(tokens)
            return self.embed(windows, budget).index_select(0, self.tensor(kept))
        vectors = None
        for texts in batches(tokens.lengths, budget if self._may_pad else 1):
            batch = tokens.take(texts)
            states = self.module(**self.features(batch), return_dict=True).last_hidden_state
            states = states.flatten(0, 1).index_select(0, self.tensor(np.flatnonzero(batch.mask)))
            if vectors is None:
                vectors = states.new_empty(len(tokens.ids), states.shape[1], dtype=torch.float32)
            lines = self.tensor(spans(tokens.starts[texts], batch.lengths))
            vectors.index_copy_(0, lines, normalize(states.float(), dim=1))
        return vectors


class SentenceEncoder(Encoder, LibraryModel):
    """One vector for each text, with the model's own prompt and pooling.

    That of a long text is the mean of its pieces' vectors, weighted by their tokens.
    """

    def __init__(self, weights: Weights) -> None:
        from sentence_transformers import SentenceTransformer

        super().__init__(weights)
        with loading(weights.model):
            self.adopt(SentenceTransformer(weights.model, **self.library_options()), pairs=False)

    def sizes(self, tokens: TokenIds) -> Array:
        return np.ones(len(tokens), np.int64)

    def embed(self, tokens: TokenIds, budget: int) -> Tensor:
        whole = tokens, np.arange(len(tokens))
        pieces, owners = whole if self.weights.truncate else self.tokenizer.pieces(tokens)
        vectors = self.forward(pieces, "sentence_embedding", budget)[:, : self.module.truncate_dim]
        weighted = normalize(vectors, dim=1) * self.tensor(pieces.lengths)[:, None]
        sums = weighted.new_zeros(len(tokens), weighted.shape[1])
        return normalize(sums.index_add_(0, self.tensor(owners), weighted), dim=1)


def _load_encoder(model: str, commit: str | None, layer: int | None, dtype: torch.dtype) -> Any:
    """The part of a model that encodes. The layers after `layer` are never read."""
    config = AutoConfig.from_pretrained(model, revision=commit)
    if layer is not None:
        config.update(_ending_at(layer, config, model))
    if config.model_type == "big_bird":  # else it turns to this for good, at its first short text
        config.attention_type = "original_full"
    has_encoder_class = type(config) in MODEL_FOR_TEXT_ENCODING_MAPPING  # as T5 has
    loader = AutoModelForTextEncoding if has_encoder_class else AutoModel
    loaded = loader.from_pretrained(model, revision=commit, config=config, dtype=dtype)
    if config.model_type == "xlnet":  # its attention's weights are float32, whatever is asked for
        loaded.to(dtype)
    return loaded.encoder if hasattr(loaded, "decoder") and hasattr(loaded, "encoder") else loaded


def _ending_at(layer: int, config: PreTrainedConfig, model: str) -> dict[str, Any]:
    """The changes to the configuration that make `layer` the last."""
    depth = config.attribute_map.get("num_hidden_layers", "num_hidden_layers")
    depth = "num_encoder_layers" if hasattr(config, "num_encoder_layers") else depth
    lists = [name for name in _BY_LAYER if isinstance(getattr(config, name, None), list)]
    # Such a list must not be empty, and a layer that the files lack would get random numbers.
    lowest, highest = 1 if lists else 0, getattr(config, depth)
    if not lowest <= layer <= highest:
        raise InputError(
            f"The model {model!r} has no layer {layer}. "
            f"Choose one from {lowest} to {highest} with layer=."
        )
    return {depth: layer, **{name: getattr(config, name)[:layer] for name in lists}}
