import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rouge_score import tokenize as rouge_score
from sacrebleu import BLEU, CHRF

from saiten.metrics.text.tokenizers import Tokenizer
from saiten.metrics.text.tokens import number_words
from saiten.metrics.text.unicode import WHITE_SPACE, alphabet, lower
from support.data import real
from support.texts import tokenized

TRICKY = [
    *"..,,--11a'( \n\x1c\x85\xa0\u3000\u200b\x00Σσİ\u212aȺ٣½。猫が—€\U00020000",
    *("<skipped>", "-\n", "&amp;", "&quot;", "lt;", "&gt;", "eight-bytes", "eightbytesandmore"),
]
TEXTS = st.lists(
    st.lists(st.sampled_from(TRICKY) | st.characters(codec="utf-8"), max_size=12).map("".join)
    | st.text(".,-1a ", max_size=8),
    max_size=12,
)
SIZED = [" ", " ", " " * 63, "\x00", "a", "b", *("a" * size for size in (7, 8, 15, 16, 63, 64))]
JAPANESE_RUNS = st.builds(
    str.__mul__,
    st.sampled_from("あいのはアイー・東京一〇々１1aZ.。 \t\n　Ð😀Ωдｱ"),
    st.sampled_from([1, 1, 1, 2, 3, 24, 25, 26]),
)
EVERY_CHARACTER = [c for c in alphabet() if not "\ud800" <= c <= "\udfff"]


def sacrebleu(name, lowercase=False):
    prepare = BLEU(tokenize=name, lowercase=lowercase)._preprocess_segment
    return lambda text: prepare(text).split()


REFERENCES = {
    **{
        Tokenizer(name=name): sacrebleu(name)
        for name in ("13a", "none", "char", "intl", "zh", "ja-mecab")
    },
    Tokenizer(name="13a", lowercase=True): sacrebleu("13a", lowercase=True),
    Tokenizer(name="ascii", lowercase=True): lambda text: rouge_score.tokenize(text, None),
    Tokenizer(name="chrf-words"): CHRF()._remove_punctuation,
    Tokenizer(name="char-and-space"): list,
}


@pytest.mark.parametrize("tokenizer", REFERENCES, ids=str)
@settings(max_examples=60)
@given(texts=TEXTS)
def test_agrees_with_its_reference_on_any_text(tokenizer, texts):
    assert tokenized(tokenizer, texts) == list(map(REFERENCES[tokenizer], texts))


@pytest.mark.parametrize("name", ["intl", "zh"])
def test_gives_every_character_the_role_that_sacrebleu_does(name):
    text = "1".join(EVERY_CHARACTER[:0x20100]) + " " + "a".join(EVERY_CHARACTER[:0x20100])
    assert tokenized(Tokenizer(name=name), [text]) == [sacrebleu(name)(text)]


def test_white_space_is_pythons():
    assert "".join(filter(str.isspace, EVERY_CHARACTER)) == WHITE_SPACE


def test_lower_case_is_pythons_for_every_character():
    texts = [*EVERY_CHARACTER, "ΟΔΟΣ", "ΟΔΟΣ.Α", "Σ Σ", "ÄΣ'", "İSTANBUL"]
    assert lower(pa.array(texts, pa.large_string())).to_pylist() == [t.lower() for t in texts]


def test_unicode_tokens_are_runs_of_letters_and_single_han_or_kana():
    [tokens] = tokenized(Tokenizer(name="unicode", lowercase=True), ["Été_2x, हिन्दी! 猫がPCーー。"])
    assert tokens == ["été", "2x", "हिन्दी", "猫", "が", "pc", "ー", "ー"]


def test_a_vocabulary_that_outgrows_its_table_keeps_words_apart():
    words = [
        f"{prefix}{number}"
        for number in range(6000)
        for prefix in ("", "same-begin", "the-same-long-beginning")
    ]
    tokens = Tokenizer(name="none")(pa.array([" ".join(words)] * 2, pa.large_string()))
    assert tokens.words() == words
    assert tokens.ids.tolist() == 2 * list(range(len(words)))


@pytest.mark.parametrize("name", ["none", "char"])
def test_broken_utf8_is_read_within_its_buffers(name):
    broken = pa.array([b"a \xf7\xbf\xbf\xbf", b"\xc3", b"\x80\xe3\x81"], pa.large_binary())
    texts = broken.view(pa.large_string())
    tokens = Tokenizer(name=name, lowercase=True)(texts, lambda: number_words(texts))
    assert tokens.lengths[:2].tolist() == [2, 1]


@given(st.lists(st.lists(st.sampled_from(SIZED), max_size=9).map("".join), max_size=60))
def test_words_of_any_length_are_found_across_blocks_and_groups(texts):
    texts = [*texts, "ab " * 1030 + "".join(texts), *texts]
    assert tokenized(number_words, texts) == [list(filter(None, t.split(" "))) for t in texts]


@settings(max_examples=60)
@given(st.lists(st.lists(JAPANESE_RUNS, max_size=8).map("".join), max_size=8))
def test_unknown_japanese_words_are_grouped_as_mecab_groups_them(texts):
    tokenizer = Tokenizer(name="ja-mecab")
    assert tokenized(tokenizer, texts) == list(map(REFERENCES[tokenizer], texts))


def test_real_japanese_has_mecabs_words():
    texts = pl.read_parquet(real("mt_wmt23_en-ja.parquet"))["prediction"][::8].to_list()
    texts.append("".join(texts[:300]))
    tokenizer = Tokenizer(name="ja-mecab")
    assert tokenized(tokenizer, texts) == list(map(REFERENCES[tokenizer], texts))
