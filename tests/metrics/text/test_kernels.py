"""Rows long enough to cross the kernels' windows, blocks and choice of method."""

import math
import random

import numba
import numpy as np
import pytest
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU, CHRF

from saiten.metrics.text.bits import blanks_at, octet_at
from support.harness import scores, value

ROUGES = ["rouge1", "rouge2", "rougeL", "rougeLsum"]


def random_text(rng, length, words, breaks=0.0):
    spaced = (rng.choice(words) + ("\n" if rng.random() < breaks else " ") for _ in range(length))
    return "".join(spaced)


def random_row(seed, length, breaks=0.0):
    rng = random.Random(seed)
    words = [f"w{number}" for number in range(rng.choice([2, 3, 8, 60]))]
    lengths = [length, rng.randint(1, 2 * length), rng.randint(1, 70)]
    return random_text(rng, length, words, breaks), [
        random_text(rng, n, words, breaks) for n in lengths
    ]


@pytest.mark.parametrize("order", [4, 32])
def test_ngram_counts_are_sacrebleus_at_every_length(order):
    rows = [random_row(n, n) for n in (1, 33, 61, 63, 64, 65, 66, 125, 126, 300, 512, 513, 900)]
    predictions, references = zip(*rows, strict=True)
    streams = list(zip(*references, strict=True))
    table = {"prediction": list(predictions), "references": list(references)}
    bleu, chrf = scores(table, [f"bleu:order={order}", f"chrf:word_order={order}"])
    counted = BLEU(max_ngram_order=order).corpus_score(predictions, streams)
    assert (bleu["details"]["matches"], bleu["details"]["ngrams"]) == (
        counted.counts,
        counted.totals,
    )
    expected = CHRF(word_order=order).corpus_score(predictions, streams).score / 100
    assert chrf["value"] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("breaks", [0, 0.01, 0.2])
@pytest.mark.parametrize("length", [5, 63, 64, 65, 128, 129, 257, 600])
def test_rouge_is_rouge_scores_across_blocks(length, breaks):
    prediction, references = random_row(length + breaks, length, breaks)
    table = {"prediction": [prediction] * 3, "reference": references}
    expected = [RougeScorer(ROUGES).score(reference, prediction) for reference in references]
    for found in scores(table, ROUGES):
        mean = sum(row[found["metric"]].fmeasure for row in expected) / 3
        assert found["value"] == pytest.approx(mean, abs=1e-12)


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_a_document_of_100_000_words_is_scored(separator):
    words = [f"w{number}" for number in range(100_000)]
    table = {"prediction": [separator.join(words[:-1000])], "reference": [separator.join(words)]}
    bleu, chrf, *rouges = scores(table, ["bleu", "chrf", *ROUGES])
    assert bleu["value"] == pytest.approx(math.exp(1 - 100 / 99))
    assert chrf["details"]["precision"] == 1
    assert [found["details"]["recall"] for found in rouges] == pytest.approx([0.99] * 4)


@pytest.mark.parametrize("separator", [" ", "\n"])
def test_a_model_stuck_on_one_word_is_scored(separator):
    table = {"prediction": [f"the{separator}" * 100_000], "reference": ["the cat on the mat"]}
    assert value(table, "bleu:order=1") == pytest.approx(2e-5)
    assert value(table, "rougeL:measure=recall") == pytest.approx(0.4)
    assert value(table, "rougeLsum:measure=precision") == pytest.approx(
        1e-5 if "\n" in separator else 2e-5
    )


def test_japanese_too_long_for_mecab_is_analysed_in_parts():
    table = {"prediction": ["彁 x " * 150_000], "reference": ["猫が寝た。"]}
    [found] = scores(table, "bleu", language="ja")
    assert found["details"]["prediction_length"] == 300_000


@pytest.mark.parametrize(("load", "width"), [(octet_at, 8), (blanks_at, 64)])
def test_a_load_of_many_bytes_is_bounds_checked(load, width):
    load_at, data = numba.njit(lambda data, at: load(data, at)), np.zeros(100, np.uint8)
    assert load_at(data, 100 - width) == 0
    with pytest.raises(IndexError):
        load_at(data, 101 - width)
