import random

import pyarrow.parquet as pq
import pytest

from saiten.metrics.wordnet import build
from saiten.metrics.wordnet.lexicon import DATA, wordnet
from support.wordnet import DATABASE, nltk_wordnet

AWKWARD = [
    *("", "s", "es", "ing", "a", "A", "Dogs", "hot_dogs", "hot dog", "galore", "'hood", ".22"),
    *("axes", "bases", "better", "was", "aurar", "involucra", "diastemata", "sudatoria"),
    *("offer", "men", "zzzz", "zyrian", "naïve", "İstanbul", "犬", "9/11", "ddc", "earth"),
]


@pytest.fixture(scope="module")
def words():
    draw = random.Random(0)
    entries = draw.sample(sorted(nltk_wordnet().all_lemma_names()), 1500)
    endings = ["s", "es", "ies", "ves", "ed", "ing", "er", "est", "men"]
    inflected = [word[: -draw.randint(0, 1) or None] + draw.choice(endings) for word in entries]
    irregular = draw.sample(pq.read_table(DATA / "irregular.parquet")["form"].to_pylist(), 500)
    return AWKWARD + entries + inflected + irregular


def test_synsets_and_their_names_equal_nltks(words):
    for word in words:
        theirs = dict.fromkeys(nltk_wordnet().synsets(word))
        ours = [sorted(wordnet().lemma_names(synset)) for synset in wordnet().synsets(word)]
        assert ours == [sorted(synset.lemma_names()) for synset in theirs], word


@pytest.mark.parametrize(("part", "code"), [("noun", "n"), ("verb", "v"), ("adj", "a")])
def test_base_forms_equal_nltks(words, part, code):
    for word in words:
        assert wordnet().base_forms(word, part) == nltk_wordnet()._morphy(word.lower(), code), word


def test_synonyms_are_single_words_with_their_capitals():
    assert {"car", "automobile"} <= wordnet().synonyms("cars")
    assert "cable_car" not in wordnet().synonyms("cars")
    assert "Earth" in wordnet().synonyms("globe")
    assert wordnet().synonyms("the") == set()


def test_the_shipped_tables_are_what_the_script_builds():
    nltk_wordnet()
    assert build.senses(DATABASE).equals(pq.read_table(DATA / "senses.parquet"))
    assert build.irregular(DATABASE).equals(pq.read_table(DATA / "irregular.parquet"))


def test_people_and_animals_are_beings():
    assert all(map(wordnet().is_being, ["woman", "surfer", "zebra", "person", "people", "animal"]))
    assert not any(map(wordnet().is_being, ["table", "grass", "quickly", "zzzz"]))


@pytest.mark.parametrize(("word", "stem"), [("skier", "ski"), ("geese", "goose"), ("cars", "car")])
def test_loose_synsets_include_the_stems_in_every_part_of_speech(word, stem):
    assert wordnet().loose_synsets(word) >= set(wordnet().synsets(stem)) != set()
