"""Values that were published or worked by hand, and what the options and languages choose."""

import sys
from unittest.mock import patch

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from sacrebleu import BLEU

from saiten.infra.errors import InputError
from saiten.metrics import registry
from saiten.metrics.base.metric import Totals
from saiten.metrics.text import statistic
from support.data import real
from support.harness import scores, value
from support.texts import sentences

JAPANESE = {"prediction": ["猫がソファで眠っている"], "reference": ["猫がソファで寝ている"]}


def row(prediction, *references):
    return {"prediction": [prediction], "references": [list(references)]}


@pytest.mark.parametrize(
    ("pair", "bleu"),
    [
        ("wmt22_de-en", "bleu"),
        ("wmt23_en-zh", "bleu:tokenize=zh"),
        ("wmt23_en-ja", "bleu:tokenize=char"),
    ],
)
def test_reproduces_the_scores_that_wmt_published(pair, bleu):
    frame = pl.read_parquet(real(f"mt_{pair}.parquet"))
    published = pl.read_parquet(real("mt_published_scores.parquet")).filter(
        pl.col("dataset").str.contains(pair),
        pl.col("reference_indices").list.len() == len(frame["references"][0]),
        ~pl.col("published_as").str.contains("paper"),
    )
    found = {(s["system"], s["metric"][:4]): s["value"] for s in scores(frame, [bleu, "chrf"])}
    expected = {
        (r["system"], r["metric"][:4].lower()): r["published"] / 100 for r in published.to_dicts()
    }
    assert found == pytest.approx(expected, abs=1e-12)


def test_japanese_bleu_uses_mecab():
    frame = pl.read_parquet(real("mt_wmt23_en-ja.parquet")).filter(system="AIRC")
    assert value(frame, "bleu", language="ja") == pytest.approx(0.17615530545084365, abs=1e-12)


def test_rouge_l_by_hand():
    table = row(
        "The cat was under the bed.", "The tiny little cat was found under the big funny bed."
    )
    [found] = scores(table, "rougeL")
    assert found["details"] == pytest.approx({"precision": 1, "recall": 6 / 11, "f": 12 / 17})


def test_rouge_keeps_words_outside_ascii():
    table = {
        "prediction": ["Поезд пришёл поздно", "火车走了"],
        "reference": ["поезд пришёл вовремя", "火车到了"],
    }
    assert value(table, "rouge1") == pytest.approx((2 / 3 + 3 / 4) / 2)


def test_of_two_equally_close_references_bleu_takes_the_shorter():
    [found] = scores(row("a b c", "a b c d", "a b"), "bleu")
    assert found["details"]["reference_length"] == 2


@pytest.mark.parametrize("metric", ["bleu", "chrf:word_order=2", "rouge2", "rougeL", "rougeLsum"])
def test_nothing_but_empty_text_scores_zero(metric):
    assert value(row("", ""), metric) == 0


@pytest.mark.parametrize("smooth", ["exp", "none", "floor", "add-k"])
@given(prediction=sentences(max_words=5), reference=sentences(min_words=1, max_words=5))
def test_a_rows_own_bleu_is_sacrebleus_sentence_score(smooth, prediction, reference):
    [found] = scores(row(prediction, reference), "bleu")
    names = ("matches", "ngrams", "reference_length")
    totals = Totals(np.ones(1), {name: np.array([found["details"][name]], float) for name in names})
    theirs = BLEU(smooth_method=smooth, effective_order=True).sentence_score(
        prediction, [reference]
    )
    with np.errstate(all="ignore"):
        assert registry.parse(f"bleu:smooth={smooth}").per_row(totals) == pytest.approx(
            [theirs.score / 100]
        )


@pytest.mark.parametrize(
    ("metric", "language", "tokenizer"),
    [
        ("bleu", "de", "13a"),
        ("bleu", "zh", "zh"),
        ("bleu:tokenize=char", "ja", "char"),
        ("rouge1", "ja", "ja-mecab"),
        ("rougeL", "zh", "unicode"),
        ("rougeL:variant=coco", None, "ptb"),
        ("rougeL:variant=coco", "ja", "ja-mecab"),
        ("meteor", "ja", "ja-mecab"),
        ("cider", "zh", "zh"),
    ],
)
def test_the_language_chooses_the_tokenizer_unless_an_option_does(metric, language, tokenizer):
    [found] = scores(row("1 2", "1 3"), metric, language=language)
    assert f"|tokenize={tokenizer}|" in found["signature"]


def test_a_missing_mecab_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "ipadic", None)
    with pytest.raises(InputError, match=r"\[ja\]"):
        scores(JAPANESE, "bleu", language="ja")


def test_metrics_with_one_tokenizer_read_the_text_once():
    with patch.object(statistic, "split_on_spaces", wraps=statistic.split_on_spaces) as reading:
        scores(row("a b", "a c"), ["rouge1", "rouge2", "rougeL", "rougeL:measure=recall"])
    assert reading.call_count == 1


@pytest.mark.parametrize("partition_rows", [1, 2])
@pytest.mark.parametrize(("second", "expected"), [(["a", "b"], "2"), (["a", None], "var")])
def test_bleus_signature_names_the_number_of_references(second, expected, partition_rows):
    table = {"prediction": ["a", "a"], "references": [["a", "b"], second]}
    [found] = scores(table, "bleu", partition_rows=partition_rows)
    assert f"|nrefs={expected}|" in found["signature"]


def test_bleus_signature_names_mecabs_dictionary():
    [found] = scores({"prediction": ["猫"], "reference": ["猫"]}, "bleu", language="ja")
    assert "|dictionary=ipadic-1." in found["signature"]
