"""Models that turn a batch of texts into unit vectors.

This module and `comparing` need only torch, sentence-transformers, cachetools, NumPy and PyArrow.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from operator import attrgetter
from threading import Lock
from typing import Any, TypeVar, cast

import torch
from cachetools import LRUCache
from sentence_transformers import SentenceTransformer
from torch import Tensor
from torch.nn.functional import normalize
from torch.nn.utils.rnn import pad_sequence
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    PreTrainedConfig,
    PreTrainedTokenizerBase,
    PreTrainedTokenizerFast,
)

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.models.hub import loading, pinned
from saiten.metrics.models.tokens import ModelTokenizer, TokenIds, load_tokenizer

CACHE_BYTES = 512 << 20
"""For the vectors of texts that are expected again: about 5,000 sentences under roberta-large."""


_SEE_PADDING = {"convbert", "fnet"}
"""Their convolutions and transforms ignore the mask, so a text must not be padded."""
_BY_LAYER = ("attention_window", "layer_types")
"""Lists with an item for each layer, whose length is checked. Longformer and LED have the first."""


class VectorCache:
    """The vectors of recent texts, since systems share references and some predictions.

    Texts that are not expected again have half as much room, apart, so that they evict no others.
    """

    def __init__(self) -> None:
        self._expected, self._others = (
            LRUCache[str, Tensor](size, attrgetter("nbytes"))
            for size in (CACHE_BYTES, CACHE_BYTES // 2)
        )

    def get(self, text: str) -> Tensor | None:
        return self._expected[text] if text in self._expected else self._others.get(text)

    def add(self, text: str, vectors: Tensor, *, expected: bool) -> None:
        cache = self._expected if expected else self._others
        if vectors.nbytes <= cache.maxsize:
            cache[text] = vectors

    def clear(self) -> None:
        self._expected.clear()
        self._others.clear()


@dataclass(frozen=True)
class Weights:
    """What to load, and where to."""

    model: str
    layer: int | None = None
    """The last layer that is needed. None keeps them all."""
    dtype: str = "float32"
    device: str = "auto"
    revision: str = ""
    """As `hub.revision` gave it. Empty for the newest."""
    truncate: bool = False
    """Whether a text that is too long loses its end, and is not encoded in windows."""


class Encoder(ABC):
    tokenizer: ModelTokenizer

    def __init__(self, weights: Weights) -> None:
        self.weights, self.device = weights, _device(weights.device)
        self.cache, self.lock = VectorCache(), Lock()

    @abstractmethod
    def embed(self, batch: Sequence[TokenIds]) -> list[Tensor]:
        """Each text's float32 unit vectors, on the device, in a tensor that owns its memory."""

    def _unit(self, vectors: Tensor) -> Tensor:
        if not vectors.isfinite().all():
            raise InputError(
                f"The model {self.weights.model!r} gave numbers that are not finite in "
                f"{self.weights.dtype}. Use dtype=float32, or another model."
            )
        return normalize(vectors.float(), dim=-1)


class TokenEncoder(Encoder):
    """A vector for each token, from a model that ends at the chosen layer."""

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        self.tokenizer = load_tokenizer(weights.model, weights.revision, weights.truncate)
        with loading(weights.model):
            commit, dtype = pinned(weights.model, weights.revision), getattr(torch, weights.dtype)
            module = _load_encoder(weights.model, commit, weights.layer, dtype)
        self.module = module.to(self.device).eval()
        self._may_pad = module.config.model_type not in _SEE_PADDING

    def embed(self, batch: Sequence[TokenIds]) -> list[Tensor]:
        texts = [self.tokenizer.windows(tokens) for tokens in batch]
        windows = [window.ids for text in texts for window in text]
        # No more windows at a time than there are texts, since those fit the budget of tokens.
        size = len(batch) if self._may_pad else 1
        groups = (windows[start : start + size] for start in range(0, len(windows), size))
        vectors = chain.from_iterable(map(self._embed_ids, groups))
        return [torch.cat([next(vectors)[window.kept] for window in text]) for text in texts]

    def _embed_ids(self, windows: Sequence[Array]) -> list[Tensor]:
        # A model without special tokens has no token for an empty text, so it is given padding.
        padding = self.tokenizer.backend.pad_token_id or 0
        rows = [torch.from_numpy(ids) if len(ids) else torch.tensor([padding]) for ids in windows]
        ids = pad_sequence(rows, batch_first=True, padding_value=padding)
        mask = torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]
        features = {"input_ids": ids.to(self.device), "attention_mask": mask.long().to(self.device)}
        vectors = self._unit(self.module(**features, return_dict=True).last_hidden_state)
        return [text[: len(row)] for text, row in zip(vectors, rows, strict=True)]


class SentenceEncoder(Encoder):
    """One vector for each text, with the model's own prompt and pooling.

    That of a long text is the mean of its pieces' vectors, weighted by their tokens.
    """

    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        with loading(weights.model):
            self.module = SentenceTransformer(
                weights.model,
                device=self.device,
                revision=pinned(weights.model, weights.revision),
                model_kwargs={"dtype": getattr(torch, weights.dtype)},
            )
        backend = deepcopy(self.module.tokenizer)  # it runs while the module uses its own
        if not isinstance(backend, PreTrainedTokenizerBase):  # static embeddings
            backend = PreTrainedTokenizerFast(tokenizer_object=backend)
        limit = self.module.max_seq_length or math.inf
        prompt = self.module.prompts.get(self.module.default_prompt_name or "") or ""
        self.tokenizer = ModelTokenizer(backend, limit, weights.truncate, prompt)

    def embed(self, batch: Sequence[TokenIds]) -> list[Tensor]:
        texts = [self.tokenizer.pieces(tokens) for tokens in batch]
        pieces = list(chain.from_iterable(texts))
        vectors = self.module.encode(
            [piece.text for piece in pieces],
            batch_size=len(batch),
            convert_to_tensor=True,
            show_progress_bar=False,
        )
        lengths = torch.tensor([len(piece) for piece in pieces], device=vectors.device)
        weighted = (self._unit(vectors) * lengths[:, None]).split(list(map(len, texts)))
        return [normalize(text.sum(dim=0), dim=0) for text in weighted]


Loaded = TypeVar("Loaded", bound=Encoder)
_loading = Lock()


def load(kind: type[Loaded], weights: Weights) -> Loaded:
    """Loads once in a process, whichever thread asks first."""
    with _loading:
        return cast(Loaded, _loaded(kind, weights))


@lru_cache(maxsize=4)
def _loaded(kind: type[Encoder], weights: Weights) -> Encoder:
    return kind(weights)


def _device(requested: str) -> str:
    if requested != "cpu" and torch.cuda.is_available():
        return "cuda"
    if requested == "cuda":
        raise InputError(
            f"device=cuda is set, but torch {torch.__version__} on the worker finds no GPU. "
            "Install a CUDA build of torch there, or use device=auto."
        )
    return "cpu"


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
