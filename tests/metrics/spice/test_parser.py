import json
import shutil
from collections import OrderedDict
from importlib.resources import files

import polars as pl
import pytest

from saiten.infra.errors import InputError
from saiten.metrics import score
from saiten.metrics.spice import parser as parsing
from support.data import real
from support.harness import scores, value

pytestmark = pytest.mark.slow

APPLES = {
    "prediction": ["A red apple and a banana on the table."],
    "reference": ["A red apple is on a wooden table."],
}


@pytest.fixture
def copy(parser, tmp_path):
    [pipeline] = files(parser.source).glob("*/config.cfg")
    return shutil.copytree(pipeline.parent, tmp_path / "parser")


@pytest.fixture
def pipeline(parser, monkeypatch):
    """The loaded pipeline, with nothing remembered."""
    monkeypatch.setattr(parsing._loaded(parser), "_known", OrderedDict())
    return parsing._loaded(parser)


def test_four_of_six_and_five_tuples_match(parser):
    assert value(APPLES, "spice") == pytest.approx(8 / 11)


def test_a_folder_gives_the_score_and_signature_of_the_name(copy):
    named, copied = scores(APPLES, ["spice", f"spice:parser={copy}"])
    assert (copied["value"], copied["signature"]) == (named["value"], named["signature"])
    assert "|parser=en_core_web_sm-3.8" in named["signature"]


def test_other_weights_under_the_same_name_are_another_parser(parser, copy):
    began = parsing.Parser.find(str(copy))
    (copy / "parser" / "model").write_bytes(b"retrained")
    assert parsing.Parser.find(str(copy)).weights != parser.weights
    with pytest.raises(InputError, match="Install the same one everywhere"):
        began.parse(["a dog"])


def test_a_damaged_parser_is_a_clear_error(copy):
    (copy / "parser" / "model").write_bytes(b"cut short")
    with pytest.raises(InputError, match="cannot be loaded"):
        value(APPLES, f"spice:parser={copy}")


@pytest.mark.parametrize("source", ["en_core_web_absent", "no/such/folder", "json"])
def test_an_absent_parser_says_how_to_get_one(source):
    with pytest.raises(InputError, match=f"'{source}'.*spacy download en_core_web_sm"):
        value(APPLES, f"spice:parser={source}")


@pytest.mark.parametrize("change", [{"lang": "de"}, {"pipeline": ["ner"]}])
def test_a_pipeline_that_cannot_parse_english_is_refused(copy, change):
    meta = copy / "meta.json"
    meta.write_text(json.dumps(json.loads(meta.read_bytes()) | change))
    with pytest.raises(InputError, match="needs an English pipeline"):
        value(APPLES, f"spice:parser={copy}")


def test_another_language_is_refused():
    with pytest.raises(InputError, match="only English"):
        value(APPLES, "spice", language="ja")


@pytest.mark.parametrize("side", ["prediction", "reference"])
@pytest.mark.parametrize(
    ("text", "remedy"),
    [("犬が走る", "English"), ("собака бежит", "English"), ("( dog , is , red )", "graphs=true")],
)
def test_a_column_that_holds_no_english_captions_is_refused(parser, side, text, remedy):
    table = {"prediction": ["a red dog"] * 3, "reference": ["a red dog"] * 3, side: [text] * 3}
    with pytest.raises(InputError, match=remedy):
        value(table, "spice", partition_rows=1)


def test_a_stray_prediction_in_another_script_is_scored_as_a_mistake(parser):
    table = {"prediction": ["犬が走る", "a dog", "a dog"], "reference": ["a dog"] * 3}
    result = score(table, "spice", ci=False)
    assert (result["spice"].value, result.warnings) == (pytest.approx(2 / 3), [])


def test_an_empty_caption_scores_zero_and_an_endless_one_is_invalid(parser):
    table = {"prediction": ["", None, "a dog " * 2000, "a dog"], "reference": ["a dog"] * 4}
    [found] = scores(table, ["spice"], on_invalid="skip")
    assert (found["value"], found["skipped"]) == (pytest.approx(1 / 3), 1)


def test_each_distinct_caption_is_parsed_once(pipeline, monkeypatch):
    parsed, tree_of = [], parsing.tree_of
    monkeypatch.setattr(parsing, "tree_of", lambda doc: parsed.append(doc.text) or tree_of(doc))
    table = {"prediction": ["a cat", "A cat.", "a dog"], "references": [["a dog", "a cow"]] * 3}
    value(table, "spice", partition_rows=1)
    assert sorted(parsed) == ["a cat.", "a cow.", "a dog."]


def test_neither_batching_nor_forgetting_changes_a_score(pipeline, monkeypatch):
    monkeypatch.setattr(parsing, "_REMEMBERED", 3)
    table = pl.read_parquet(real("captions_coco_val2014_1k.parquet")).head(60)
    [whole], [split] = (scores(table, ["spice"], partition_rows=size) for size in (60, 1))
    assert split["value"] == pytest.approx(whole["value"], abs=1e-12)
    assert split["details"] == pytest.approx(whole["details"], abs=1e-12)
    assert len(pipeline._known) == 3


def test_cocos_example_results_score_near_the_published_figure(parser):
    table = pl.read_parquet(real("captions_coco_val2014_1k.parquet"))
    assert value(table, "spice") == pytest.approx(0.133, abs=0.015)
