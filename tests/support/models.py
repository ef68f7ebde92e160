"""Small pretrained models, and the reference tools for them."""

import os
from functools import cache

import numpy as np
import pyarrow as pa
import pytest

MINI = "sentence-transformers/all-MiniLM-L6-v2"
BERT = "distilbert/distilbert-base-uncased"
ROBERTA = "FacebookAI/roberta-base"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"


@cache
def downloaded(model):
    """The model's folder. Where it cannot be had a test skips, except in CI."""
    import torch
    from huggingface_hub import snapshot_download

    torch.set_num_threads(1)  # tests run side by side, where torch's threads would only spin
    try:
        return snapshot_download(model, allow_patterns=["*.json", "*.txt", "model.safetensors"])
    except Exception as error:
        reason = f"{model} cannot be downloaded: {type(error).__name__}"
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@cache
def _scorer(folder, layer, **options):
    """Under transformers 5, bert-score loses RoBERTa's prefix space and fails on empty text."""
    from bert_score import BERTScorer
    from transformers import AutoTokenizer

    scorer = BERTScorer(model_type=folder, num_layers=layer, nthreads=0, lang="en", **options)
    tokenizer = AutoTokenizer.from_pretrained(folder, add_prefix_space=True)
    tokenizer.build_inputs_with_special_tokens = lambda _: tokenizer.encode("")
    scorer._tokenizer = tokenizer
    return scorer


def bert_score(table, folder, layer, batch_size=8, **options):
    """Each row's precision, recall and F."""
    scorer = _scorer(str(folder), layer, **options)
    if scorer.idf:
        scorer._idf_dict = None
        scorer.compute_idf([text for texts in table["references"] for text in texts])
    found = scorer.score(table["prediction"], table["references"], batch_size=batch_size)
    return dict(zip(("precision", "recall", "f"), np.array(found, np.float64), strict=True))


@cache
def _sentence_model(model):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(model, device="cpu")


def cosines(table, model):
    from sentence_transformers.util import cos_sim

    encode = _sentence_model(model).encode
    rows = zip(table["prediction"], table["references"], strict=True)
    return np.array([cos_sim(encode([one]), encode(others)).max() for one, others in rows], float)


@cache
def _cross_encoder(folder):
    from sentence_transformers import CrossEncoder

    return CrossEncoder(folder, device="cpu")


def cross_encoder(folder, texts, **options):
    """`CrossEncoder`'s outputs for some pairs, or for one text."""
    return _cross_encoder(str(folder)).predict(texts, **options).astype(float)


def row_scores(encoder, predictions, references, batch_tokens=None):
    """Each row's precision, recall and F, from an encoder that the test has made."""
    from saiten.metrics.models.comparing import Greedy, compare

    text = pa.large_string()
    columns = pa.array(predictions, text), pa.array(references, pa.large_list(text))
    return compare(encoder, *columns, Greedy(encoder.tokenizer), batch_tokens).scores
