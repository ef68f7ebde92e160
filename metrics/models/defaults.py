"""The default models, and the full names of those that are known by short ones."""

from fnmatch import fnmatch
from pathlib import Path

from saiten.metrics.models.layers import TUNED_LAYERS

_OWNERS = {name: owner for owner, models in TUNED_LAYERS.items() for name in models}
# The hub itself resolves these short names, and stored signatures have them as they were typed.
_SIGNED_SHORT = ("albert-*-v1", "xlm-mlm-*", "*-openai-detector")
MULTILINGUAL = "mul"
"""ISO 639's code for several languages."""
_BY_LANGUAGE = {"en": "roberta-large", "zh": "bert-base-chinese", "tr": "bert-base-turkish-cased"}


def token_model(language: str | None) -> str:
    return _BY_LANGUAGE.get(language or "en", "bert-base-multilingual-cased")


def sentence_model(language: str | None) -> str:
    if language in (None, "en"):
        return "sentence-transformers/all-MiniLM-L6-v2"
    return "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def full_name(model: str) -> str:
    """A name that means the same on every worker: an absolute folder, or a name with its owner."""
    if (folder := Path(model).expanduser()).is_dir():
        return str(folder.absolute())
    if model not in _OWNERS or any(fnmatch(model, pattern) for pattern in _SIGNED_SHORT):
        return model
    return f"{_OWNERS[model]}/{model}"
