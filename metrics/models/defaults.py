"""What is known of models by name: the defaults, their owners, and the layers that bert-score's
authors tuned on WMT16.
"""

import re
from fnmatch import fnmatch
from pathlib import Path, PurePath

TUNED_LAYERS = {
    "google-bert": {
        "bert-base-uncased": 9,
        "bert-large-uncased": 18,
        "bert-base-cased-finetuned-mrpc": 9,
        "bert-base-multilingual-cased": 9,
        "bert-base-chinese": 8,
    },
    "FacebookAI": {
        "roberta-base": 10,
        "roberta-large": 17,
        "roberta-large-mnli": 19,
        "xlm-mlm-en-2048": 6,
        "xlm-mlm-100-1280": 10,
        "xlm-roberta-base": 9,
        "xlm-roberta-large": 17,
    },
    "openai-community": {"roberta-base-openai-detector": 7, "roberta-large-openai-detector": 15},
    "xlnet": {"xlnet-base-cased": 5, "xlnet-large-cased": 7},
    "allenai": {
        "scibert_scivocab_uncased": 8,
        "scibert_scivocab_cased": 9,
        "led-base-16384": 6,
        "longformer-base-4096": 7,
        "longformer-large-4096": 14,
        "longformer-large-4096-finetuned-triviaqa": 14,
    },
    "nfliu": {"scibert_basevocab_uncased": 9},
    "distilbert": {
        "distilroberta-base": 5,
        "distilbert-base-uncased": 5,
        "distilbert-base-uncased-distilled-squad": 4,
        "distilbert-base-multilingual-cased": 5,
    },
    "albert": {
        "albert-base-v1": 10,
        "albert-large-v1": 17,
        "albert-xlarge-v1": 16,
        "albert-xxlarge-v1": 8,
        "albert-base-v2": 9,
        "albert-large-v2": 14,
        "albert-xlarge-v2": 13,
        "albert-xxlarge-v2": 8,
    },
    "google": {
        "electra-small-generator": 9,
        "electra-small-discriminator": 11,
        "electra-base-generator": 10,
        "electra-base-discriminator": 9,
        "electra-large-generator": 18,
        "electra-large-discriminator": 14,
        "bert_uncased_L-2_H-128_A-2": 1,
        "bert_uncased_L-2_H-256_A-4": 1,
        "bert_uncased_L-2_H-512_A-8": 1,
        "bert_uncased_L-2_H-768_A-12": 2,
        "bert_uncased_L-4_H-128_A-2": 3,
        "bert_uncased_L-4_H-256_A-4": 3,
        "bert_uncased_L-4_H-512_A-8": 3,
        "bert_uncased_L-4_H-768_A-12": 3,
        "bert_uncased_L-6_H-128_A-2": 5,
        "bert_uncased_L-6_H-256_A-4": 5,
        "bert_uncased_L-6_H-512_A-8": 5,
        "bert_uncased_L-6_H-768_A-12": 5,
        "bert_uncased_L-8_H-128_A-2": 7,
        "bert_uncased_L-8_H-256_A-4": 7,
        "bert_uncased_L-8_H-512_A-8": 6,
        "bert_uncased_L-8_H-768_A-12": 7,
        "bert_uncased_L-10_H-128_A-2": 8,
        "bert_uncased_L-10_H-256_A-4": 8,
        "bert_uncased_L-10_H-512_A-8": 9,
        "bert_uncased_L-10_H-768_A-12": 8,
        "bert_uncased_L-12_H-128_A-2": 10,
        "bert_uncased_L-12_H-256_A-4": 11,
        "bert_uncased_L-12_H-512_A-8": 10,
        "bert_uncased_L-12_H-768_A-12": 9,
        "pegasus-large": 8,
        "pegasus-xsum": 11,
        "mt5-small": 8,
        "mt5-base": 11,
        "mt5-large": 19,
        "mt5-xl": 24,
        "bigbird-roberta-base": 10,
        "bigbird-roberta-large": 14,
        "bigbird-base-trivia-itc": 8,
        "byt5-small": 1,
        "byt5-base": 17,
        "byt5-large": 30,
    },
    "amazon": {"bort": 0},
    "facebook": {
        "bart-base": 6,
        "bart-large": 10,
        "bart-large-cnn": 10,
        "bart-large-mnli": 11,
        "bart-large-xsum": 9,
        "mbart-large-cc25": 12,
        "mbart-large-50": 12,
        "mbart-large-en-ro": 12,
        "mbart-large-50-many-to-many-mmt": 12,
        "mbart-large-50-one-to-many-mmt": 12,
        "blenderbot_small-90M": 7,
        "blenderbot-400M-distill": 2,
    },
    "google-t5": {"t5-small": 6, "t5-base": 11, "t5-large": 23},
    "vinai": {"bertweet-base": 9},
    "microsoft": {
        "deberta-base": 9,
        "deberta-base-mnli": 9,
        "deberta-large": 16,
        "deberta-large-mnli": 18,
        "deberta-xlarge": 18,
        "deberta-xlarge-mnli": 40,
        "mpnet-base": 8,
        "prophetnet-large-uncased": 4,
        "prophetnet-large-uncased-cnndm": 7,
        "xprophetnet-large-wiki100-cased": 7,
        "deberta-v2-xlarge": 10,
        "deberta-v2-xlarge-mnli": 17,
        "deberta-v2-xxlarge": 21,
        "deberta-v2-xxlarge-mnli": 22,
        "deberta-v3-xsmall": 10,
        "deberta-v3-small": 4,
        "deberta-v3-base": 9,
        "mdeberta-v3-base": 10,
        "deberta-v3-large": 12,
    },
    "YituTech": {"conv-bert-base": 10, "conv-bert-small": 10, "conv-bert-medium-small": 9},
    "squeezebert": {
        "squeezebert-uncased": 9,
        "squeezebert-mnli": 9,
        "squeezebert-mnli-headless": 9,
    },
    "tuner007": {"pegasus_paraphrase": 15},
    "sshleifer": {"tiny-mbart": 2},
    "SpanBERT": {"spanbert-base-cased": 8, "spanbert-large-cased": 17},
    "ProsusAI": {"finbert": 10},
    "Vamsi": {"T5_Paraphrase_Paws": 12},
    "ramsrigouthamg": {"t5_paraphraser": 11},
    "zhiheng-huang": {
        "bert-base-uncased-embedding-relative-key": 4,
        "bert-base-uncased-embedding-relative-key-query": 7,
        "bert-large-uncased-whole-word-masking-embedding-relative-key-query": 19,
    },
    "princeton-nlp": {
        "unsup-simcse-bert-base-uncased": 10,
        "unsup-simcse-bert-large-uncased": 18,
        "unsup-simcse-roberta-base": 8,
        "unsup-simcse-roberta-large": 13,
        "sup-simcse-bert-base-uncased": 10,
        "sup-simcse-bert-large-uncased": 18,
        "sup-simcse-roberta-base": 10,
        "sup-simcse-roberta-large": 16,
    },
    "dbmdz": {"bert-base-turkish-cased": 10, "distilbert-base-turkish-cased": 4},
    "khalidalt": {"DeBERTa-v3-large-mnli": 18},
}
_BY_NAME = {
    name.lower(): (owner.lower(), layer)
    for owner, models in TUNED_LAYERS.items()
    for name, layer in models.items()
}
_IN_HUB_CACHE = re.compile(r"models--([^/]+?)--([^/]+)/snapshots/")


def tuned_layer(model: str) -> int | None:
    """For a name on the hub, with or without its owner, or for a folder that is named after one."""
    path = PurePath(model.lower())
    if cached := _IN_HUB_CACHE.search(path.as_posix()):
        path = PurePath(*cached.groups())
    owner, layer = _BY_NAME.get(path.name, (None, None))
    return layer if path.is_absolute() or path.parent.name in ("", owner) else None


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
