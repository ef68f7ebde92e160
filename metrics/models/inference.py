"""Runs a model on its device: loaded once, in batches of like length, within the memory there is.

The host never waits for a GPU within a window of batches. It sends arrays without blocking, works
out every index itself, and reads the scores back once.

This module and those that build on it need only torch, sentence-transformers, NumPy and PyArrow.
"""

from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from threading import Lock
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor
from transformers import PreTrainedTokenizerBase, PreTrainedTokenizerFast

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError, RunError
from saiten.infra.gpus import torch_failure
from saiten.infra.threads import stop_if_interrupted
from saiten.metrics.models.hub import pinned
from saiten.metrics.models.token_ids import TokenIds
from saiten.metrics.models.tokens import NO_LIMIT, ModelTokenizer

BATCH_TOKENS = {"cpu": 768, "cuda": 16_384}
"""A CPU is fastest while a batch's activations stay in its cache; a GPU, when it is kept full."""
WINDOW = 32
"""How many batches of tokens a window holds. The more, the more alike the lengths in a batch."""
SEE_PADDING = {"convbert", "fnet"}
"""Their convolutions and transforms ignore the mask, so a text must not be padded."""
_PROBE = " A probe, of Ünïcode and CASE.\n"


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
    """Whether a text that is too long loses its end."""
    pairs: bool = False
    """Whether the model reads two texts at once."""


def batches(sizes: Array, budget: int) -> Iterator[Array]:
    """The indices of items of like size: as many as fit the budget once padded, or a single one.

    >>> [batch.tolist() for batch in batches(np.array([2, 9, 3, 2, 1]), 6)]
    [[1], [2, 0], [3, 4]]
    """
    order, start = np.argsort(-sizes, kind="stable"), 0
    while start < len(order):
        stop_if_interrupted()
        count = max(1, budget // max(1, sizes[order[start]]))
        yield order[start : start + count]
        start += count


class Model:
    """A loaded model. Threads tokenise side by side, and take turns at the device."""

    tokenizer: ModelTokenizer

    def __init__(self, weights: Weights) -> None:
        self.weights, self.device = weights, _device(weights.device)
        self._turn = Lock()

    def tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device, non_blocking=True)

    def features(self, batch: TokenIds) -> dict[str, Any]:
        """The model's input for a batch."""
        return {
            "input_ids": self.tensor(batch.padded(batch.ids, self.tokenizer.padding)),
            "attention_mask": self.tensor(batch.mask.astype(np.int64)),
        }

    def in_windows(
        self, items: Array, score: Callable[[Array, int], Tensor], batch_tokens: int | None
    ) -> Array:
        """A line of scores for each item. When memory runs out, the batch is halved.

        `score` gets the items that are left and the tokens in a batch, and scores the first few.
        """
        budget, done = batch_tokens or BATCH_TOKENS[self.device], []
        with self._turn, torch.inference_mode():
            while len(items):
                try:
                    done.append(self.to_host(score(items, budget)))
                    items = items[len(done[-1]) :]
                    continue
                except (MemoryError, RuntimeError) as error:
                    if not _is_out_of_memory(error):
                        raise
                # Only here has the exception let go of the failed batch's tensors.
                budget = self._halve(budget)
        return np.concatenate(done, dtype=np.float64)

    def to_host(self, scores: Tensor) -> Array:
        """Infinity marks scores that came from an overflow, as NaN can be a true result."""
        if np.isinf(lines := scores.cpu().numpy()).any():
            raise InputError(
                f"The model {self.weights.model!r} gave numbers that are not finite in "
                f"{self.weights.dtype}. Use dtype=float32, or another model."
            )
        return lines

    def free_memory(self) -> None:
        torch.cuda.empty_cache()

    def _halve(self, budget: int) -> int:
        self.free_memory()
        if budget == 1:
            raise RunError(
                f"{self.weights.model} runs out of memory on the {self.device} with one text at a "
                "time. Use a smaller model, or a device with more memory."
            )
        return budget // 2


class LibraryModel(Model):
    """A model that sentence-transformers loads, with whatever modules it was saved with.

    Most take nothing but their tokenizer's ids, and are fed those that were made ahead. One with a
    prompt or a chat template has the library prepare each batch.
    """

    def library_options(self) -> dict[str, Any]:
        return {
            "device": self.device,
            "revision": pinned(self.weights.model, self.weights.revision),
            "model_kwargs": {"dtype": getattr(torch, self.weights.dtype)},
        }

    def adopt(self, module: Any, pairs: bool) -> None:
        self.module = module.eval()
        self._prompt = module.prompts.get(module.default_prompt_name or "") or None
        backend = deepcopy(module.tokenizer)  # the module changes the settings of its own
        if not isinstance(backend, PreTrainedTokenizerBase):  # static embeddings
            backend = PreTrainedTokenizerFast(tokenizer_object=backend)
        limit = int(min(module.max_seq_length or NO_LIMIT, NO_LIMIT))
        self.tokenizer = ModelTokenizer(backend, limit, self._prompt or "")
        probe = self.tokenizer([(_PROBE, _PROBE) if pairs else _PROBE])
        theirs = module.preprocess(probe.texts.tolist(), prompt=self._prompt)
        self.tokenizer.limit -= max(0, theirs["input_ids"].numel() - len(probe.ids))  # a template's
        self._has_segments = "token_type_ids" in theirs
        self._takes_ids = (
            theirs.keys() <= {"input_ids", "attention_mask", "token_type_ids", "modality"}
            and theirs["input_ids"].tolist() == [probe.ids.tolist()]
            and backend.padding_side == "right"
        )

    def features(self, batch: TokenIds) -> dict[str, Any]:
        if batch.long.any() or not self._takes_ids:  # the library also truncates
            features = self.module.preprocess(batch.texts.tolist(), prompt=self._prompt)
            return {
                name: value.to(self.device, non_blocking=True) if torch.is_tensor(value) else value
                for name, value in features.items()
            }
        features = super().features(batch)
        if self._has_segments and batch.segments is not None:
            features["token_type_ids"] = self.tensor(batch.padded(batch.segments))
        return features

    def forward(
        self, tokens: TokenIds, output: str, budget: int, alone: Array | bool = False
    ) -> Tensor:
        """A float32 line of that output for each text. Those that are `alone` share no batch."""
        sizes = np.where(alone, budget, np.minimum(tokens.lengths, self.tokenizer.limit))
        groups, lines = [], []
        for texts in batches(sizes, budget):
            groups.append(texts)
            lines.append(self.module(self.features(tokens.take(texts)))[output].float())
        return torch.cat(lines).index_select(0, self.tensor(np.concatenate(groups).argsort()))


Loaded = TypeVar("Loaded", bound=Model)


def load(kind: Callable[[Weights], Loaded], weights: Weights) -> Loaded:
    """The model, which a process keeps until it has used four others."""
    return cast(Loaded, _loaded(kind, weights))


@lru_cache(maxsize=4)
def _loaded(kind: Callable[[Weights], Model], weights: Weights) -> Model:
    return kind(weights)


def _device(requested: str) -> str:
    """A GPU must pass the trial that a cluster's GPUs pass, also where no cluster was started."""
    if requested == "cpu":
        return "cpu"
    failure = torch_failure() if torch.cuda.is_available() else "it finds none"
    if failure and requested == "cuda":
        raise InputError(
            f"device=cuda is set, but torch {torch.__version__} on the worker cannot use a GPU: "
            f"{failure}. Install a CUDA build of torch that suits the card, or use device=auto."
        )
    return "cpu" if failure else "cuda"


def _is_out_of_memory(error: Exception) -> bool:
    """Torch has a class for its CUDA allocator alone, not for the CPU's or for cuBLAS."""
    signs = ("out of memory", "can't allocate memory", "not enough memory", "ALLOC_FAILED")
    known = isinstance(error, MemoryError | torch.OutOfMemoryError)
    return known or any(sign in str(error) for sign in signs)
