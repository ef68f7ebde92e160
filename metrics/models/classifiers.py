"""Models that read a text, or two at once, and give a number for each of their labels."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import torch
from sentence_transformers import CrossEncoder
from torch import Tensor
from transformers import AutoConfig

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.models.hub import loading
from saiten.metrics.models.inference import SEE_PADDING, WINDOW, LibraryModel, Weights
from saiten.metrics.models.token_ids import TokenIds
from saiten.metrics.models.tokens import position_limit, require_words

Activation = Callable[[Tensor], Tensor]
_ACTIVATIONS: dict[str, Activation] = {
    "softmax": partial(torch.softmax, dim=1),
    "sigmoid": torch.sigmoid,
    "none": torch.nn.Identity(),
}
_BY_PROBLEM_TYPE = {"multi_label_classification": "sigmoid", "regression": "none"}
_LISTED_LABELS = 20


class Classifier(LibraryModel):
    def __init__(self, weights: Weights) -> None:
        super().__init__(weights)
        with loading(weights.model, all_weights=True):
            options = self.library_options()
            config = AutoConfig.from_pretrained(weights.model, revision=options["revision"])
            _require_head(weights.model, config.architectures or [])
            module = CrossEncoder(weights.model, **options)
            require_words(module.tokenizer)
            module.max_seq_length = min(module.max_seq_length, position_limit(config))
            self.adopt(module, weights.pairs)
        self.labels = [str(label) for _, label in sorted(config.id2label.items())]
        self._problem_type = getattr(config, "problem_type", None)
        # A decoder reads its score at the last token that is not its own idea of padding.
        same_padding = getattr(config, "pad_token_id", None) == module.tokenizer.pad_token_id
        self._may_pad = same_padding and config.model_type not in SEE_PADDING

    def output_index(self, label: str | None) -> int:
        """By the label's name, in any case if that leaves no doubt, or else by its number."""
        labels = self.labels
        if label is None and len(labels) == 1:
            return 0
        if label is not None:
            numbers = list(map(str, range(len(labels))))
            folded = [name.casefold() for name in labels]
            for names, wanted in (labels, label), (folded, label.casefold()), (numbers, label):
                if names.count(wanted) == 1:
                    return names.index(wanted)
        lacks = f"has {len(labels)} labels" if label is None else f"has no label {label!r}"
        listed = ", ".join(labels[:_LISTED_LABELS]) + ", …" * (len(labels) > _LISTED_LABELS)
        raise InputError(
            f"The model {self.weights.model!r} {lacks}. Set label= to one of: {listed}."
        )

    def activation(self, name: str | None) -> Activation:
        """By default the one that the model was saved with, or else the one it was trained with."""
        if name == "softmax" and len(self.labels) == 1:
            raise InputError(
                f"The model {self.weights.model!r} has one output, whose softmax is always 1. "
                "Use activation=sigmoid or activation=none."
            )
        saved = self.module.activation_fn
        if name is None and (len(self.labels) == 1 or not isinstance(saved, torch.nn.Identity)):
            return saved
        return _ACTIVATIONS[name or _BY_PROBLEM_TYPE.get(self._problem_type or "", "softmax")]

    def scores(
        self, tokens: TokenIds, output: int, activation: Activation, batch_tokens: int | None
    ) -> Array:
        """One output for each text."""
        sizes = np.minimum(tokens.lengths, self.tokenizer.limit)
        alone = self._has_stray_end(tokens) | (not self._may_pad)

        def score_window(waiting: Array, budget: int) -> Tensor:
            window = waiting[: max(1, WINDOW * budget // max(1, sizes[waiting[0]]))]
            logits = self.forward(tokens.take(window), "scores", budget, alone[window])
            logits = logits.view(len(window), -1)
            return activation(logits)[:, output].where(logits.isfinite().all(), torch.inf)

        order, scores = np.argsort(-sizes, kind="stable"), np.empty(len(tokens))
        scores[order] = self.in_windows(order, score_window, batch_tokens)
        return scores

    def _has_stray_end(self, tokens: TokenIds) -> Array:
        """BART and T5 refuse a batch whose texts differ in how often they spell out `</s>`."""
        owners = np.arange(len(tokens)).repeat(tokens.lengths)
        is_end = tokens.ids == self.tokenizer.backend.eos_token_id
        counts = np.bincount(owners[is_end], minlength=len(tokens))
        return counts > counts.min()


def _require_head(model: str, architectures: Sequence[str]) -> None:
    """Another head may have weights of the same names and shapes, as a tagger's has."""
    if architectures and not any("SequenceClassification" in name for name in architectures):
        raise InputError(
            f"The model {model!r} is a {architectures[0]}, which has no trained head for "
            "classifying texts. Set model= to a sequence classifier, or compare this model's "
            "vectors with bertscore or embedding_similarity."
        )
