"""Loads a model up to a layer, and handles the architectures that need more than that."""

from typing import Any

import torch
from transformers import (
    MODEL_FOR_TEXT_ENCODING_MAPPING,
    AutoConfig,
    AutoModel,
    AutoModelForTextEncoding,
    PreTrainedConfig,
)

from saiten.infra.errors import InputError

SEE_PADDING = {"convbert", "fnet"}
"""Their convolutions and transforms ignore the mask, so a text must not be padded."""
_BY_LAYER = ("attention_window", "layer_types")
"""Lists with an item for each layer, whose length is checked. Longformer and LED have the first."""


def load_encoder(model: str, commit: str | None, layer: int | None, dtype: torch.dtype) -> Any:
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
