import random

import polars as pl
import pytest
from hypothesis import given
from sacrebleu import TER

from saiten.metrics import InputError
from support.data import real
from support.harness import scores, value
from support.rows import row_values
from support.texts import rows_of, streams, text_tables

AWKWARD = "It's it 's a- -b 3.5 1-2 5., ,.5 (x) &amp;amp;lt; [y] 猫が。 犬，の ㈱ “q” x.y's"


def assert_equal_by_row(frame):
    expected = [
        TER().sentence_score(*row).score / 100 for row in rows_of(frame.to_dict(as_series=False))
    ]
    assert row_values(frame, "ter") == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "step"),
    [("mt_wmt22_de-en", 120), pytest.param("mt_wmt23_en-de", 330, marks=pytest.mark.slow)],
    ids=["sentences", "paragraphs"],
)
def test_each_row_equals_sacrebleus(name, step):
    assert_equal_by_row(pl.read_parquet(real(f"{name}.parquet"))[::step])


@pytest.mark.parametrize(
    ("predicted", "wanted"), [(1, 60), (2, 150), (3, 149), (90, 2), (30, 95), (70, 35), (28, 28)]
)
def test_the_band_and_the_limit_on_trials_are_sacrebleus(predicted, wanted):
    draw = random.Random(predicted).choices
    texts = [
        [" ".join(draw("abcdefghijklmnopqrstuvwxyz"[:letters], k=size)) for letters in (3, 26)]
        for size in (predicted, wanted)
    ]
    assert_equal_by_row(
        pl.DataFrame({"prediction": texts[0], "references": [[t] for t in texts[1]]})
    )


@pytest.mark.parametrize(
    "options",
    ["normalized", "no_punct case_sensitive", "normalized asian_support", "no_punct asian_support"],
)
@given(text_tables(AWKWARD.split(), (" ", " ", "", "\t", "\n"), max_rows=2))
def test_options_equal_sacrebleus(options, table):
    peer = TER(**dict.fromkeys(options.split(), True))
    expected = peer.corpus_score(table["prediction"], streams(table["references"])).score / 100
    metric = "ter:" + ",".join(f"{option}=true" for option in options.split())
    assert value(table, metric, as_is="language") == pytest.approx(expected, abs=1e-12)


def test_moving_a_phrase_is_one_edit():
    table = {"prediction": ["on monday we left the town"], "reference": ["We left town on Monday"]}
    [found] = scores(table, "ter")
    edits = {"shifts": 1, "substitutions": 0, "deletions": 0, "insertions": 1}
    assert (found["value"], found["details"]) == (2 / 5, {**edits, "reference_length": 5})


def test_chinese_is_split_into_characters_unless_an_option_says_otherwise():
    table = {"prediction": ["我爱猫"], "reference": ["我爱狗"]}
    assert (value(table, "ter:asian_support=false"), value(table, "ter")) == (1, 1 / 3)
    with pytest.raises(InputError, match="normalized=true"):
        value(table, "ter:asian_support=true")


def test_a_row_of_100_000_words_is_scored():
    words = [f"w{number}" for number in range(100_000)]
    moved = [*words[:500], *words[503:520], *words[500:503], *words[520:]]
    assert value({"prediction": [" ".join(moved)], "reference": [" ".join(words)]}, "ter") == 1e-5
