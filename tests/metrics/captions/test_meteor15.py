import gzip
import shutil
import sys

import numpy as np
import polars as pl
import pyarrow as pa
import pytest

from saiten.metrics import InputError
from saiten.metrics.captions.meteor15 import paraphrases, word_lists
from saiten.metrics.captions.meteor15.normalizing import normalized
from saiten.metrics.presets import PRESETS
from saiten.metrics.text.tokenizers import Tokenizer
from support.captions import MeteorJar
from support.data import real
from support.harness import scores, value
from support.rows import row_values
from support.texts import tokenized

METEOR = "meteor:variant=1.5"
needs_table = pytest.mark.slow  # a new machine first indexes the paraphrases


def one(prediction, reference, metric=METEOR, **settings):
    return value({"prediction": [prediction], "reference": [reference]}, metric, **settings)


@needs_table
@pytest.mark.parametrize("partition_rows", [None, 300])
def test_cocos_example_results_get_the_published_score(partition_rows):
    table = pl.read_parquet(real("captions_coco_val2014_1k.parquet"))
    found = value(table, METEOR, partition_rows=partition_rows)
    assert found == pytest.approx(0.19525467177780284, abs=1e-9)


@needs_table
@pytest.mark.skipif(not shutil.which("java"), reason="the reference tool needs Java")
def test_rows_and_corpus_agree_with_the_jar():
    def spaced(texts):
        return [" ".join(words) for words in tokenized(Tokenizer(name="ptb"), texts)]

    coco = pl.read_parquet(real("captions_coco_val2014_1k.parquet"))
    news = pl.read_parquet(real("mt_wmt22_de-en.parquet"))[::60]
    with MeteorJar() as jar:
        for frame in (coco, news):
            references = list(map(spaced, frame["references"].to_list()))
            table = {"prediction": spaced(frame["prediction"]), "references": references}
            corpus, rows = jar.scores(table)
            ours = row_values(pl.DataFrame(table), f"{METEOR},tokenize=none")
            assert np.corrcoef(ours, rows)[0, 1] >= 0.995
            assert np.isclose(ours, rows, rtol=0, atol=1e-9).mean() >= 0.99
            assert value(frame.drop("system"), METEOR) == pytest.approx(corpus, abs=0.001)


@needs_table
def test_a_worked_example():
    """Of the weights 1 + 3 + 3, a matches exactly, dog by its stem (0.6) and runs not at all."""
    [found] = scores({"prediction": ["A dog runs."], "reference": ["a dogs"]}, METEOR)
    precision, recall, penalty = 2.8 / 7, 2.8 / 4, 0.6 * (1 / 2) ** 0.2
    assert list(found["details"].values()) == pytest.approx([precision, recall, penalty])
    mean = precision * recall / (0.85 * precision + 0.15 * recall)
    assert found["value"] == pytest.approx(mean * (1 - penalty))
    assert found["signature"] == "meteor|variant=1.5|tokenize=ptb|version=1"


@needs_table
def test_equal_empty_and_overlong_texts():
    assert one("word " * 300, "word " * 300) == 1
    assert one("", "a dog") == one("a dog", ".") == one("", "") == 0
    with pytest.raises(InputError, match="over 2,000 words"):
        one("a", "a " * 2001)


def test_tokens_are_normalised_as_by_the_jar():
    printed = {
        "u.s. mr. smith well-known 1-2-3 -lrb-": "us mr. smith well known 1 2-3 -lrb-",
        "ca n't 's o'clock 1990's": "ca n 't ' s o 'clock 1990 's",
        "3,000 a,b 3:30 at&t 東京": "3,000 a , b 3 : 30 at & t 東 京",
        "no. 5 pp. 5 etc.": "no . 5 pp. 5 etc .",
    }
    found = tokenized(lambda texts: normalized(Tokenizer(name="none")(texts)), list(printed))
    assert [" ".join(words) for words in found] == list(printed.values())


@pytest.mark.parametrize("cache", ["new", "damaged", "unwritable"])
def test_the_index_is_made_wherever_there_is_no_good_one(cache, tmp_path, monkeypatch):
    source = tmp_path / "table.gz"
    source.write_bytes(gzip.compress(b"0.5\nzyx wvu\nqpo\n0.1\nqpo\nnml\n"))
    monkeypatch.setattr(paraphrases, "installed_file", lambda _: source)
    monkeypatch.setattr(paraphrases, "_load", paraphrases._load.__wrapped__)
    monkeypatch.setenv("XDG_CACHE_HOME", str(source if cache == "unwritable" else tmp_path))
    paraphrases.paraphrases_for(pa.array(["qpo"], pa.large_string()))
    if cache == "damaged":
        [index] = tmp_path.glob("saiten/*.arrow")
        index.write_bytes(index.read_bytes()[:100])
    assert [one("zyx wvu", other) for other in ("qpo", "nml")] == [pytest.approx(0.6), 0]


def test_missing_word_lists_say_how_to_install_them(monkeypatch):
    with pytest.raises(InputError, match=r"pip install .*pycocoevalcap"):
        word_lists.installed_file("absent")
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    with pytest.raises(InputError, match=r"pip install .*\[meteor\]"):
        one("a", "a")


def test_other_languages_and_nltks_options_are_refused():
    with pytest.raises(InputError, match="word lists for English"):
        one("a", "a", language="de")
    with pytest.raises(InputError, match="option of variant=nltk"):
        one("a", "a", f"{METEOR},stages=exact")


def test_references_in_another_script_are_refused():
    with pytest.raises(InputError, match="Only English"):
        one("собака бежит по пляжу", "собака бежит по песку")


@pytest.mark.parametrize("preset", ["coco", "coco-paper"])
def test_the_coco_presets_have_the_papers_meteor_and_plain_meteor_is_nltks(preset):
    assert [metric for metric in PRESETS[preset] if metric.startswith("meteor")] == [METEOR]
    [released] = scores({"prediction": ["a"], "reference": ["a"]}, "meteor")
    assert "|variant=nltk|" in released["signature"]
