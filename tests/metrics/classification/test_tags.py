"""A label for each token: entities as seqeval counts them, and other sequences by token."""

import random

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from seqeval import metrics as seqeval
from seqeval import scheme as schemes
from sklearn import metrics as sk

from saiten.metrics import InputError, score
from support.data import real
from support.harness import scores, value

TAGGED = {
    "label": [["B-PER", "I-PER", "O", "B-LOC"], ["B-ORG", "O", "O"], ["O"]],
    "prediction": [["B-PER", "O", "O", "B-LOC"], ["B-ORG", "O", "B-LOC"], ["O"]],
}
FIGURES = ["precision", "recall", "f1"]


def random_tags(letters):
    """Mostly ill-formed sequences, of which the predictions copy four tags in five."""
    draw = random.Random(letters)
    tags = ["O", *(f"{letter}-{kind}" for letter in letters for kind in ("PER", "work-of-art"))]
    truth = [draw.choices(tags, k=draw.randint(1, 8)) for _ in range(300)]
    said = [[tag if draw.random() < 0.8 else draw.choice(tags) for tag in row] for row in truth]
    return {"label": truth, "prediction": said}


def of_seqeval(data, **options):
    functions = (getattr(seqeval, f"{figure}_score") for figure in FIGURES)
    return pytest.approx([function(*data.values(), **options) for function in functions])


@pytest.mark.parametrize("letters", ["BI", "IE", "BIES"])
@pytest.mark.parametrize("average", [None, "macro", "weighted"])
def test_entities_are_those_of_seqeval(letters, average):
    data = random_tags(letters)
    metrics = [f"{figure}:average={average}" if average else figure for figure in FIGURES]
    found = scores(data, metrics, partition_rows=70)
    assert [one["value"] for one in found] == of_seqeval(data, average=average or "micro")


@pytest.mark.parametrize(
    ("scheme", "letters"), [("iob2", "BI"), ("ioe2", "IE"), ("iobes", "BIES"), ("bilou", "BILU")]
)
def test_a_scheme_is_the_strict_mode_of_seqeval(scheme, letters):
    data = random_tags(letters)
    found = scores(data, [f"{figure}:scheme={scheme}" for figure in FIGURES])
    strict = {"mode": "strict", "scheme": getattr(schemes, scheme.upper())}
    assert [one["value"] for one in found] == of_seqeval(data, **strict)


@pytest.mark.parametrize("joined", [[], ["prediction"], ["label", "prediction"]])
def test_tags_in_lists_or_with_spaces_give_entity_f1_and_token_accuracy(joined):
    data = TAGGED | {side: list(map(" ".join, TAGGED[side])) for side in joined}
    result = score(data, ["f1", "accuracy"], ci=False, partition_rows=1)
    f1, accuracy = result.score_list
    assert (f1.value, accuracy.value, result.warnings) == (pytest.approx(4 / 7), 0.75, [])
    assert f1.signature == "f1|average=micro|unit=entity|version=1"
    assert f1.details["per_class"]["LOC"] == pytest.approx(
        {"precision": 0.5, "recall": 1, "f1": 2 / 3, "support": 1}
    )


def test_the_winner_of_wnut17_gets_its_published_f1():
    table = pq.read_table(real("ner_wnut17.parquet"))
    result = score(table.filter(pc.field("system") == "uh_ritual"), "f1", ci=False)
    assert (result.score_list[0].value, result.warnings) == (pytest.approx(0.4186, abs=5e-5), [])


def test_one_type_of_entity_can_be_singled_out():
    assert value(TAGGED, "precision:positive=LOC") == 0.5


def test_tags_can_be_scored_as_sets_on_request():
    assert value(TAGGED, "accuracy:unit=row") == pytest.approx(1 / 3)


def test_a_tag_in_another_case_is_the_true_tag():
    data = {"label": ["B-PER I-PER O"], "prediction": ["b-per i-per O"]}
    assert value(data, "f1") == 1


def test_a_missing_prediction_misses_every_entity_of_its_row():
    data = {"label": [["B-X", "O"], ["O", "B-X"]], "prediction": [["B-X", "O"], None]}
    assert (value(data, "recall"), value(data, "accuracy")) == (0.5, 0.5)


@pytest.mark.parametrize(
    ("said", "message"), [(["B-X"], "not as many labels"), (["B-X", "Paris"], "no IOB tag")]
)
def test_a_prediction_that_is_no_tag_for_each_token_is_invalid(said, message):
    data = {"label": [["B-X", "O"]] * 2, "prediction": [["B-X", "O"], said]}
    with pytest.raises(InputError, match=f"Row 1.*{message}"):
        value(data, "f1")


def test_aligned_lists_that_repeat_labels_are_scored_by_token_without_their_padding():
    data = {"label": [[3, 2, 3, -100], [2, 5]], "prediction": [[3, 3, 2, 2], [2, 5]]}
    result = score(data, ["accuracy", "f1"], ci=False, partition_rows=1)
    by_token = sk.f1_score([3, 2, 3, 2, 5], [3, 3, 2, 2, 5], average="macro")
    assert result.scores["value"].to_list() == pytest.approx([0.6, by_token])
    [note] = result.warnings
    assert "scored by token" in note


@pytest.mark.parametrize(
    "truth",
    [
        [["rock", "B-side"], ["jazz", "folk"]],
        [["B-movie", "B-side"]],
        [["S", "M"], ["M", "L"]],
        [["a", "b", "", ""], ["c", "a", "", ""]],
    ],
)
def test_lists_that_neither_tag_nor_repeat_stay_sets(truth):
    data = {"label": truth, "prediction": [row[::-1] for row in truth]}
    assert value(data, "f1") == value(data, "accuracy") == 1


def test_a_type_in_a_list_may_have_spaces():
    data = {
        "label": [["B-first name", "I-first name", "O", "B-city"]] * 2,
        "prediction": [["B-first name", "O", "O", "B-city"]] * 2,
    }
    assert score(data, "f1", ci=False)["f1"].value == seqeval.f1_score(*data.values()) == 0.5


def test_special_tokens_among_tags_are_refused():
    data = {side: [["[CLS]", *row, "O", "O", "[SEP]"] for row in TAGGED[side]] for side in TAGGED}
    with pytest.raises(InputError, match=r"no IOB tag.*unit=token"):
        score(data, "f1", ci=False)
