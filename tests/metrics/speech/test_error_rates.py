import tracemalloc
from importlib.metadata import version

import jiwer
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Levenshtein

from saiten.infra.errors import InputError
from saiten.metrics import score
from support.data import real
from support.harness import scores, value

EDITS = ("substitutions", "deletions", "insertions")


def row(prediction, references):
    return {"prediction": [prediction], "references": [references]}


def test_librispeech_gives_the_published_error_rates():
    table = pl.read_parquet(real("asr_librispeech_test-clean.parquet"))
    found = {each["system"]: each["value"] for each in scores(table, "wer", partition_rows=999)}
    assert found == {
        "b1.rnnt_baseline": pytest.approx(0.036537583688374924),
        "b2.b1+nnlm": pytest.approx(0.027902465003043213),
        "s2.b1+wfst.biasing_100": pytest.approx(0.0306223371880706),
        "s5.s3+db-nnlm.biasing_100": pytest.approx(0.019818928788800974),
    }


@pytest.mark.parametrize("file", ["asr_librispeech_test-clean", "mt_wmt23_en-de"])
@pytest.mark.parametrize(
    ("metric", "process"), [("wer", jiwer.process_words), ("cer", jiwer.process_characters)]
)
def test_each_kind_of_edit_is_counted_as_jiwer_counts_it(file, metric, process):
    table = pl.read_parquet(real(f"{file}.parquet"), columns=["prediction", "references"])[:1500]
    expected = process(table["references"].list.first().to_list(), table["prediction"].to_list())
    [found] = scores(table, metric)
    assert found["value"] == pytest.approx(getattr(expected, metric), abs=1e-12)
    assert [found["details"][edit] for edit in EDITS] == [getattr(expected, e) for e in EDITS]


def test_rates_are_corpus_totals_and_not_means_of_rows():
    sentence = "please close the side door before you leave tonight"
    table = {"prediction": ["go", sentence], "reference": ["stop", sentence]}
    assert [each["value"] for each in scores(table, ["wer", "cer"])] == [1 / 10, 3 / 55]


@pytest.mark.parametrize("order", [1, -1])
def test_the_nearest_reference_counts_and_of_two_the_longer(order):
    [found] = scores(row("a b c", ["a b", "x y z w v", "a b c d"][::order]), "wer")
    assert (found["value"], found["details"]["deletions"]) == (1 / 4, 1)


@given(st.lists(st.text("ab ", max_size=12).filter(str.strip), min_size=2, max_size=4))
def test_words_that_several_references_share_are_still_counted(texts):
    prediction, *references = (text.split() for text in texts)
    errors, length = min((Levenshtein.distance(r, prediction), -len(r)) for r in references)
    assert value(row(texts[0], texts[1:]), "wer") == errors / -length


def test_a_null_prediction_deletes_everything_and_silence_counts_insertions():
    assert value(row(None, "a b"), "wer") == 1
    assert value({"prediction": ["uh oh", "a"], "reference": ["", "a"]}, "wer") == 2


@pytest.mark.parametrize("space", ["\t", "\n", "\u00a0", "\u3000"])
def test_any_white_space_parts_words_unless_jiwers_reading_is_asked_for(space):
    table = row(f"we left{space}at dawn", "we left at noon")
    assert value(table, "wer") == 1 / 4
    assert value(table, "wer:literal=true") == jiwer.wer("we left at noon", table["prediction"])


def test_ignoring_punctuation_changes_no_number():
    table = row("it fell to -1.5, he said", "it fell to 15 he said")
    assert value(table, "wer:ignore_punctuation=true") == 1 / 6
    assert value(table, "wer:ignore_punctuation=true,literal=true") == 0


@pytest.mark.parametrize("language", [None, "ja"])
def test_spaces_in_japanese_are_no_errors_unless_they_are_asked_for(language):
    table = row("明日 は 雨 です", "明日は雪です")
    assert value(table, "cer", language=language) == 1 / 6
    assert value(table, "cer:ignore_spaces=false", language=language) == 4 / 6


@pytest.mark.parametrize("partition_rows", [1, 2])
def test_beside_japanese_the_spaces_of_english_still_count(partition_rows):
    table = {
        "prediction": ["明日 は 雪 です", "we ate icecream"],
        "reference": ["明日は雪です", "we ate ice cream"],
    }
    result = score(table, "cer", ci=False, partition_rows=partition_rows)
    assert result.scores["value"].item() == 1 / 22
    assert list(result.warnings) == ["Rows of Japanese or Chinese whose spaces cer left out: 1."]


def test_the_language_chooses_the_words():
    table = row("猫が走る", "犬が走る")
    assert value(table, "wer", language="ja") == 1 / 3
    assert value(row("我用 python", "我爱 python"), "wer", language="zh") == 1 / 3


@pytest.mark.slow
def test_a_row_of_100_000_words_needs_little_memory():
    random = np.random.default_rng(0)
    reference = random.integers(20_000, size=100_000)
    prediction = np.where(random.random(100_000) < 0.05, 7, reference)[
        random.random(100_000) > 0.01
    ]
    table = row(*(" ".join(map(str, words)) for words in (prediction, reference)))
    value(row("a", "b"), "wer")  # compiling takes memory of its own
    tracemalloc.start()
    found = value(table, "wer")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert found == Levenshtein.distance(reference.tolist(), prediction.tolist()) / 100_000
    assert peak < 30e6


def test_whispers_rules_for_english_forgive_spelling_numbers_and_fillers():
    table = row("Um, Mr. Grey's colour costs twenty one dollars.", "mister gray is color costs $21")
    assert value(table, "wer:normalizer=whisper") == 0
    with pytest.raises(InputError, match="whisper-basic"):
        value(table, "wer:normalizer=whisper", language="de")


def test_a_text_that_whispers_normaliser_cannot_read_is_an_invalid_row():
    table = {"prediction": ["a", "9" * 5000, "b"], "reference": ["a"] * 3}
    [found] = scores(table, "wer:normalizer=whisper", on_invalid="skip")
    assert (found["value"], found["skipped"]) == (1 / 2, 1)


@pytest.mark.parametrize(
    ("said", "meant"),
    [("cause", "because"), ("kinda", "kind of"), ("sorta", "sort of"), ("dunno", "do not know")],
)
def test_whispers_rules_are_openais_without_those_that_the_package_adds(said, meant):
    metrics = ["wer:normalizer=whisper", "wer:normalizer=whisper,openai_rules=false"]
    openai, package = scores(row(said, meant), metrics)
    assert (openai["value"], package["value"]) == (1, 0)
    assert "|openai_rules=true|" in openai["signature"]
    assert f"|whisper-normalizer={version('whisper-normalizer')}|" in openai["signature"]


def test_a_literal_reading_has_the_released_signatures():
    wer, cer = scores(row("a", "a"), ["wer:literal=true", "cer:literal=true"])
    common = "ignore_case=false|ignore_punctuation=false"
    assert wer["signature"] == f"wer|{common}|tokenize=none|version=1"
    assert cer["signature"] == f"cer|{common}|version=1"
