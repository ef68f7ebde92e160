"""Tokenising word by word gives the ids that the tokenizer gives the whole text."""

from functools import cache

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import AddedToken
from transformers import AutoTokenizer, ByT5Tokenizer

from saiten.metrics.models import words
from saiten.metrics.models.tokens import NO_LIMIT, BertScoreTokenizer, ModelTokenizer
from support.data import real
from support.models import BERT, MULTILINGUAL, ROBERTA, downloaded

pytestmark = pytest.mark.slow

PARTS = [
    *(" ", " ", " ", "  ", "\n", "\t", "\xa0", "\u3000", "\x00", "\u0301", "\u200b"),
    *("a", "The", "'s", "'", "12", ".", "##", "é", "ΟΣ", "猫", "😀", "x" * 101),
    *("[SEP]", "[MASK]", "<mask>", "</s>"),
]
TEXTS = st.lists(st.lists(st.sampled_from(PARTS), max_size=12).map("".join), min_size=1, max_size=5)


@cache
def tokenizer_of(model, **options):
    return ModelTokenizer(AutoTokenizer.from_pretrained(downloaded(model), **options), NO_LIMIT)


def assert_same_ids(tokenizer, texts):
    ours = [ids.tolist() for ids in tokenizer(texts).split()]
    assert ours == tokenizer.backend(texts, verbose=False)["input_ids"]


@pytest.mark.parametrize(
    ("model", "options"), [(BERT, {}), (ROBERTA, {}), (ROBERTA, {"add_prefix_space": True})]
)
def test_odd_spacing_and_special_tokens_change_nothing(model, options):
    tokenizer = tokenizer_of(model, **options)
    assert words.splits_at_spaces(tokenizer.backend.backend_tokenizer)
    given(TEXTS)(lambda texts: assert_same_ids(tokenizer, texts))()


@pytest.mark.parametrize("model", [BERT, ROBERTA, MULTILINGUAL])
def test_real_texts_get_the_same_ids_though_the_memory_of_words_overflows(model, monkeypatch):
    monkeypatch.setattr(words, "_MOST_WORDS", 1000)
    for file in ("mt_wmt23_en-de.parquet", "mt_wmt23_en-ja.parquet", "gsm8k_solutions.parquet"):
        texts = pl.read_parquet(real(file), n_rows=200)["prediction"].to_list()
        assert_same_ids(tokenizer_of(model), texts)


@pytest.mark.parametrize("token", [AddedToken("New York"), AddedToken("New", rstrip=True)])
def test_an_added_token_may_take_in_a_space(token):
    backend = AutoTokenizer.from_pretrained(downloaded(ROBERTA))
    backend.add_tokens([token])
    assert_same_ids(ModelTokenizer(backend, NO_LIMIT), ["in New York now"])


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_tokenizer_in_python_is_truncated_on_its_own_side(side):
    backend, texts = ByT5Tokenizer(truncation_side=side), ["a long text", "cat", "another one"]
    ours = [ids.tolist() for ids in BertScoreTokenizer(backend, 6, "", True)(texts).split()]
    assert ours == backend(texts, truncation=True, max_length=6)["input_ids"]
