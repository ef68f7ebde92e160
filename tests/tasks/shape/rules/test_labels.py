"""Labels and class scores get their one reading, or a refusal that names the setting."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics as sk

import saiten
from saiten.flows.run import run_evaluation
from saiten.infra.quoting import redacted, revealed
from saiten.metrics import InputError
from saiten.tasks.settings.run import Settings


def run(truth, said, metric, column="prediction", **settings):
    settings = {"ci": False, "partition_rows": max(1, len(truth) // 3), **settings}
    return saiten.score({"label": truth, column: said}, metric, **settings)


def value(*arguments, **settings):
    return run(*arguments, **settings).score_list[0].value


def refusal(*arguments, **settings):
    with pytest.raises(InputError) as raised:
        run(*arguments, **settings)
    return revealed(str(raised.value))


@pytest.mark.parametrize(
    ("truth", "said"),
    [
        (["cat", "New York", "owl"], ["CAT", "newyork ", "cat"]),
        (["007", "010", "003"], [7, 10, 7]),
        ([7, 10, 3], ["007", "+10", "7"]),
        ([0, 1, 2], ["LABEL_0", "LABEL_1", "LABEL_0"]),
        ([["a", "b"], ["c"], ["a"]], [["B", "A"], ["c "], []]),
    ],
)
def test_a_prediction_is_the_one_true_label_that_it_respells(truth, said):
    result = run(truth, said, ["accuracy", "f1"])
    assert result.score_list[0].value == pytest.approx(2 / 3)
    assert "|read=labels|" in result.score_list[0].signature
    [note] = result.warnings
    assert "other spellings" in note


def test_spellings_can_be_kept_apart():
    assert value(["a", "b", "c"], ["A", "b", "c"], "accuracy", as_is="spellings") == 2 / 3


def test_a_stored_note_quotes_no_label():
    [note] = run(["secret", "b"], ["SECRET", "b"], "accuracy").warnings
    assert "secret" not in redacted(note).lower()


@pytest.mark.parametrize(("truth", "labels"), [([1, 2, 3], "1,2,3"), ([-1, 0, 1], "-1,0,1")])
def test_numbered_classes_need_the_order_of_labels_that_do_not_count_from_zero(truth, labels):
    said = ["LABEL_0", "LABEL_1", "LABEL_2"]
    assert "labels=" in refusal(truth, said, "accuracy")
    assert value(truth, said, "accuracy", labels=labels) == 1


def test_true_labels_in_two_spellings_are_merged_or_kept_apart_by_labels():
    truth, said = ["cat", "Cat", "dog", "dog"], ["cat", "cat", "dog", "dog"]
    assert "differ only in spelling" in refusal(truth, said, "accuracy")
    assert value(truth, said, "accuracy", labels="cat,dog") == 1
    assert value(truth, said, "accuracy", labels="cat,Cat,dog") == 0.75
    assert "spelling" in refusal(["yes", "Yes", "no"], [1, 1, 0], "auc:positive=yes", "score")


def test_spellings_that_the_model_tells_apart_are_classes():
    result = run(list("aAoO"), list("aAOO"), "accuracy")
    assert (result.score_list[0].value, result.warnings) == (0.75, [])


@pytest.mark.parametrize("mark", ["NA", "\\N", "null"])
def test_a_mark_among_numbers_is_a_missing_label(mark):
    truth, said = ["1", "0", mark, "1"], [1, 0, 1, 0]
    assert "on_invalid=" in refusal(truth, said, "f1")
    assert value(truth, said, "f1", on_invalid="skip") == pytest.approx(2 / 3)


@pytest.mark.parametrize("mark", ["NA", "", " ", None])
def test_a_missing_prediction_is_wrong_and_no_class_of_an_average(mark):
    f1, accuracy = run([0, 1, 2, 2], ["0", "1", "2", mark], ["f1", "accuracy"]).score_list
    assert (f1.value, accuracy.value) == (pytest.approx(8 / 9), 0.75)
    assert "|read=" in f1.signature


def test_na_among_names_is_a_class():
    result = run(["NA", "EU"], ["NA", "EU"], "accuracy")
    assert (result.score_list[0].value, result.warnings) == (1, [])


@pytest.mark.parametrize(
    ("truth", "said", "words"),
    [
        ([0, 1, 1], ["neg", "pos", "pos"], "column="),
        ([-1, -1], [0, 1], "is -1"),
        ([1, 0], ["0.93", "1e-05"], "threshold="),
        (["0.3", "0.8"], [0, 1], "fractions"),
        ([f"{n} miles" for n in range(30)], [f"some {n} miles" for n in range(30)], "token_f1"),
        (["yes", "no"] * 15, ["yes", *(f"I say {n}" for n in range(29))], "token_f1"),
        (list(range(30)), [0, 1] * 15, "reference="),
        ([0, 1] * 15, list(range(30)), "prediction="),
        ([[1, 0], [0, 1]], [[0, 1], [1, 0]], "two flags"),
    ],
)
def test_columns_that_hold_no_common_classes_are_refused(truth, said, words):
    assert words in refusal(truth, said, "f1")


def test_hidden_ratings_are_refused():
    assert "is -1" in refusal([-1, -1], [2, 3], "qwk")


@pytest.mark.parametrize(
    ("truth", "said", "expected"),
    [
        ([1, 1], [0, 0], 0),
        ([-1, -1], [-1, 1], 0.5),
        (["3.5", "4", "4.5", "3.5"], ["3.5", "4", "3.5", "3.5"], 0.75),
        ([f"bird {n}" for n in range(40)], [f"bird {n or 1}" for n in range(40)], 0.975),
        (list(range(40)), [n + 100 * (n % 4 > 0) for n in range(40)], 0.25),
    ],
)
def test_what_only_resembles_a_mistake_is_scored_without_a_note(truth, said, expected):
    result = run(truth, said, "accuracy")
    assert (result.score_list[0].value, result.warnings) == (expected, [])


@pytest.mark.parametrize(
    ("no", "yes"), [(0, 1), (-1, 1), (False, True), ("no", "Yes"), ("not_hate", "hate")]
)
def test_a_task_with_a_positive_class_is_scored_by_that_class(no, yes):
    truth, said = [no, no, no, yes, yes, yes], [no, no, yes, yes, no, no]
    result = run(truth, said, ["f1", "precision", "f1:average=macro"])
    assert result.scores["value"].to_list() == pytest.approx([0.4, 0.5, (0.4 + 4 / 7) / 2])
    assert result.warnings == []
    chances = [0.1, 0.2, 0.6, 0.9, 0.3, 0.4]
    assert value(truth, chances, "f1:threshold=0.5", "score") == pytest.approx(0.4)
    assert value(truth, chances, "auc", "score") == pytest.approx(7 / 9)


def test_the_binary_default_is_signed_as_the_option_is():
    default, explicit = run([0, 1], [1, 1], ["f1", "f1:average=binary"]).score_list
    assert default.signature == explicit.signature == "f1|average=binary|version=1"


@pytest.mark.parametrize("truth", [["cat", "dog", "dog"], [1, 2, 2], [0, 1, 2]])
def test_other_labels_keep_the_macro_average(truth):
    said = [truth[0], truth[0], truth[1]]
    assert value(truth, said, "f1") == pytest.approx(sk.f1_score(truth, said, average="macro"))


def test_a_third_class_in_the_last_row_of_many_keeps_the_macro_average():
    truth, said = [0, 1] * 9000 + [2], [0, 1] * 9000 + [1]
    assert value(truth, said, "f1") == pytest.approx(sk.f1_score(truth, said, average="macro"))


def test_a_night_that_lacks_a_class_of_its_baseline_keeps_the_macro_average(tmp_path):
    def night(labels, **settings):
        pq.write_table(pa.table({"label": labels, "prediction": labels}), tmp_path / "a.parquet")
        given = {"input": tmp_path / "a.parquet", "metrics": "f1", "out": tmp_path / "out"}
        return run_evaluation(Settings.parse(given | settings)).score_list[0].signature

    assert (
        night([0, 1, 2])
        == night([0, 1], baseline="last", unpaired=True)
        == "f1|average=macro|version=1"
    )


@pytest.mark.parametrize("truth", [["fraud", "legit"], [1, 2]])
@pytest.mark.parametrize("metric", ["auc", "log_loss", "accuracy:threshold=0.5", "best_f1"])
def test_no_class_is_positive_by_its_order(truth, metric):
    assert "positive=" in refusal(truth, [0.9, 0.1], metric, "score")
    assert value(truth, [0.9, 0.1], metric, "score", labels=f"{truth[1]},{truth[0]}") > 0


def test_a_score_for_each_class_needs_a_positive_one_only_where_it_matters():
    truth, chances = ["cat", "dog"], [[0.9, 0.1], [0.2, 0.8]]
    assert value(truth, chances, "auc", "score") == 1
    assert "positive=" in refusal(truth, chances, "average_precision", "score")


def peaked(tops, width):
    return (0.4 / width + 0.6 * np.eye(width)[tops]).tolist()


NUMERALS = [str(n) for n in range(11)] * 3
IN_TEXT_ORDER = [sorted(NUMERALS[:11]).index(label) for label in NUMERALS]


@pytest.mark.parametrize(
    ("truth", "tops", "width"),
    [(NUMERALS, IN_TEXT_ORDER, 11), (NUMERALS, [0] * 33, 11), ([1, 2, 1], [0, 1, 0], 3)],
)
def test_scores_whose_class_order_is_in_doubt_are_refused(truth, tops, width):
    assert "labels=" in refusal(truth, peaked(tops, width), "log_loss", "score")


@pytest.mark.parametrize(
    ("truth", "tops", "width"),
    [(NUMERALS, [*range(11)] * 3, 11), ([1, 2, 1], [1, 2, 1], 3), ([1, 2, 3], [0, 1, 2], 3)],
)
def test_scores_that_rule_out_another_order_are_read_by_value(truth, tops, width):
    result = run(truth, peaked(tops, width), "accuracy@1", "score")
    assert (result.score_list[0].value, result.warnings) == (1, [])


def test_integers_in_a_csv_file_are_refused_only_if_the_scores_have_text_order(of_file):
    def csv(tops):
        rows = zip(NUMERALS, peaked(tops, 11), strict=True)
        return "label,score\n" + "".join(f'{label},"{row}"\n' for label, row in rows)

    assert of_file("a.csv", csv([0] * 33), "accuracy@1").score_list[0].value == 1 / 11
    with pytest.raises(InputError, match="--labels"):
        of_file("a.csv", csv(IN_TEXT_ORDER), "accuracy@1")


@pytest.mark.parametrize("positives", [0.1, 0.5, 0.9])
def test_the_confidence_in_the_predicted_label_is_no_score_of_the_positive_class(positives):
    draw = np.random.default_rng(0)
    truth = draw.random(600) < positives
    logits = 3 * draw.normal(3 * truth - 1.5) + np.log(positives / (1 - positives))
    chances = 1 / (1 + np.exp(-logits))
    confidence = np.maximum(chances, 1 - chances)
    assert "confidence" in refusal(truth, confidence, "auc", "score")
    as_it_is = sk.roc_auc_score(truth, confidence)
    assert value(truth, confidence, "auc", "score", as_is="confidence") == pytest.approx(as_it_is)
    assert value(truth, chances, "auc", "score") > 0.9


def test_high_scores_that_part_the_classes_are_scored():
    assert value([0, 1] * 15, [0.74, 0.86] * 15, "auc", "score") == 1


def with_class_label(path, names, truth, said):
    feature = {"_type": "ClassLabel", "names": names}
    if isinstance(truth[0], list):
        feature = {"_type": "Sequence", "feature": feature}
    metadata = {"huggingface": json.dumps({"info": {"features": {"label": feature}}})}
    pq.write_table(pa.table({"label": truth, "prediction": said}, metadata=metadata), path)


@pytest.mark.parametrize(
    ("names", "truth", "said", "metric", "expected"),
    [
        (list("12345"), [0, 1, 4, 0], list("1250"), "accuracy", 0.75),
        (["negative", "positive"], [0, 1], ["NEGATIVE", "Positive"], "accuracy", 1),
        (["O", "B-X", "I-X"], [[1, 2, 0, 1]], [[1, 0, 0, 1]], "f1", 0.5),
    ],
)
def test_the_names_of_a_class_label_are_used(
    of_file, tmp_path, names, truth, said, metric, expected
):
    with_class_label(tmp_path / "a.parquet", names, truth, said)
    result = of_file("a.parquet", None, metric)
    assert (result.score_list[0].value, result.warnings) == (expected, [])


@pytest.mark.parametrize("padding", [(-1, 0), (None, -100)])
def test_padding_of_weight_0_is_no_third_class(padding):
    rows = [(0, 0, 1), (1, 1, 1), (0, 1, 1), (1, 1, 1), (*padding, 0)]
    data = dict(zip(["label", "prediction", "w"], map(list, zip(*rows, strict=True)), strict=True))
    assert saiten.score(data, "f1", weight="w", ci=False)["f1"].value == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("truth", "said"),
    [
        ([["a", "b"], ["c"], ["a"]], [["b", "a"], ["c"], []]),
        ([["a"], ["c"], ["a"]], [["a", "b"], ["c"], ["a"]]),
        ([["B-PER", "I-PER", "O"], ["O", "B-LOC"]], [["B-PER", "O", "O"], ["O", "B-LOC"]]),
    ],
)
@pytest.mark.parametrize("metric", ["accuracy", "f1"])
def test_printed_lists_of_labels_score_as_the_lists_do(truth, said, metric):
    assert value(list(map(str, truth)), list(map(str, said)), metric) == value(truth, said, metric)


@pytest.mark.parametrize(
    ("no", "yes"), [("no", "yes"), ("no", "Yes"), (0, 1), (False, True), ("negative", "positive")]
)
def test_a_stray_prediction_is_wrong_and_the_average_stays_binary(no, yes):
    truth = [no, yes] * 50
    said = [*map(str, truth[:-1]), "I cannot tell"]
    result = run(truth, said, ["f1", "recall", "f1:average=binary"])
    assert result.scores["value"].to_list() == pytest.approx([98 / 99, 0.98, 98 / 99])
    [note] = result.warnings
    assert note.endswith("neither of the two classes, scored as wrong and as not positive: 1.")


def test_a_stray_prediction_of_one_system_does_not_move_another():
    rows = {"system": list("aaaabbbb"), "label": [0, 0, 1, 1] * 2}
    rows["prediction"] = [*"0111", *"011", "unsure"]
    assert saiten.score(rows, "f1", ci=False)["f1", "a"].value == pytest.approx(0.8)


@pytest.mark.parametrize(
    "labels", [("0", "1", "2"), ("0", "1", "-1"), ("negative", "positive", "neutral")]
)
def test_a_prediction_that_may_be_a_third_class_keeps_the_macro_average(labels):
    no, yes, third = labels
    result = run([no, yes, yes], [no, yes, third], "f1")
    assert (result["f1"].value, result.warnings) == (pytest.approx(5 / 9), [])


@pytest.mark.parametrize("labels", [(0, 1, 2), (0, 1, -100), ("no", "yes", "pad")])
@pytest.mark.parametrize(
    ("metric", "expected"), [("auc", 0.75), ("f1:threshold=0.5", 0.8), ("f1:average=binary", 0.8)]
)
def test_a_label_that_only_rows_of_weight_0_have_is_no_class(labels, metric, expected):
    no, yes, padding = labels
    rows = {
        "label": [no, yes, no, yes, padding],
        "prediction": [no, yes, yes, yes, padding],
        "score": [0.1, 0.9, 0.7, 0.6, 0.8],
        "w": [1, 1, 1, 1, 0],
    }
    result = saiten.score(rows, metric, weight="w", ci=False, partition_rows=2)
    assert result.score_list[0].value == pytest.approx(expected)


def test_a_label_of_weight_0_takes_a_place_in_a_list_of_scores_only_if_there_is_one():
    rows = {"label": ["a", "c", "b"], "w": [1, 1, 0]}
    for scores in ([[0.9, 0.1], [0.2, 0.8], [0.5, 0.5]], peaked([0, 2, 0], 3)):
        result = saiten.score(rows | {"score": scores}, "accuracy@1", weight="w", ci=False)
        assert result.score_list[0].value == 1


def test_similarities_in_a_narrow_band_that_part_the_classes_are_no_confidence():
    truth = np.arange(400) % 2
    cosines = np.random.default_rng(0).normal(0.895 + 0.025 * truth, 0.01)
    assert value(truth, cosines, "auc", "score") == pytest.approx(sk.roc_auc_score(truth, cosines))


def test_a_class_that_looks_like_a_missing_value_is_refused_with_the_setting_that_keeps_it():
    truth = ["1", "2", "none"]
    assert "as_is='spellings'" in refusal(truth, truth, "accuracy")
    assert value(truth, truth, "accuracy", as_is="spellings") == 1


def test_tags_with_one_token_a_row_are_scored_by_token_with_one_note():
    truth, said = ["B-PER", "I-PER", "O", "O"], ["B-PER", "O", "O", "O"]
    result = run(truth, said, ["f1", "recall"])
    assert result["f1"].value == pytest.approx(0.6)
    [note] = result.warnings
    assert "tokens were scored and not entities" in note
    assert run(truth, said, ["f1:average=macro", "recall:unit=token", "accuracy"]).warnings == []


@pytest.mark.parametrize("classes", [[*"ABOOOO"], ["S", "M", "L"], ["B-cell", "T-cell"]])
def test_classes_that_resemble_tags_get_no_note(classes):
    assert run(classes, classes, "f1").warnings == []


@pytest.mark.parametrize("written", [list, " ".join])
def test_tags_are_scored_by_entity_where_most_sentences_have_one_token(written):
    short = [["B-LOC"], *[["O"]] * 6]
    truth, said = [["B-PER", "I-PER"], *short], [["B-PER", "O"], *short]
    result = run(list(map(written, truth)), list(map(written, said)), "f1")
    assert (result["f1"].value, result.warnings) == (0.5, [])


@pytest.mark.parametrize("partition_rows", [700, 100_000])
@pytest.mark.parametrize(
    ("classes", "codes", "sizes"),
    [
        ([0, 1], [-1, 1], [9000, 3000]),
        ([False, True], [-1, 1], [10, 10]),
        ([1, 2], [0, 1], [20, 20]),
        ([1, 2, 3, 4, 5], [0, 1, 2, 3, 4], [20, 10, 10, 40, 120]),
        ([0, 1, 2], [1, 2, 3], [90, 30, 20]),
        (["negative", "positive"], ["neg", "positive"], [20, 20]),
    ],
)
def test_two_codings_that_share_a_label_are_refused(classes, codes, sizes, partition_rows):
    truth, said = np.repeat(classes, sizes), np.repeat(codes, sizes)
    assert "code the classes" in refusal(truth, said, "f1", partition_rows=partition_rows)


def test_a_setting_scores_two_codings_as_they_stand():
    truth, said = [0, 1] * 20, [-1, 1] * 20
    assert value(truth, said, "f1", as_is="labels") == pytest.approx(1 / 3)
    assert value(truth, said, "accuracy", labels="-1,0,1") == 0.5


def test_ratings_that_count_from_another_number_are_refused():
    truth, said = [1, 2, 3, 4, 5] * 20, [0, 1, 2, 3, 4] * 20
    assert "code the classes" in refusal(truth, said, "qwk")
    assert value(truth, said, "qwk", as_is="labels") == pytest.approx(0.8)


def test_another_system_does_not_hide_a_coding():
    rows = {"system": ["a"] * 40 + ["b"] * 40, "label": [0, 1] * 40}
    with pytest.raises(InputError, match="system 'b'"):
        saiten.score(rows | {"prediction": [0, 1] * 20 + [-1, 1] * 20}, "f1", ci=False)


@pytest.mark.parametrize(
    ("truth", "said"),
    [
        ([0, 1, 2] * 30, [0, 1, 1] * 30),
        ([0, 1] * 45, [0, 1, -1] * 30),
        ([0, 1, 2] * 30, [0, 1, 1] * 20 + [-1] * 30),
        ([*"abc"] * 30, ["a", "b", "unsure"] * 30),
        ([*"abc"] * 30, [*"abb"] * 27 + [*"abd"] * 3),
        ([0, 1] * 3, [-1, 1] * 3),
    ],
)
def test_a_model_that_misses_a_class_or_abstains_is_scored(truth, said):
    assert value(truth, said, "f1") == pytest.approx(sk.f1_score(truth, said, average="macro"))


@pytest.mark.parametrize(
    "prose",
    ["Sorry, I cannot classify the message of Jane Doe", "Ask Jane Doe.", "Janeは分類できません。"],
)
@pytest.mark.parametrize("classes", [["billing", "refund", "login"], ["0", "1", "2"]])
def test_a_prediction_in_prose_scores_as_an_empty_one_and_is_not_stored(classes, prose):
    truth, metrics = classes * 30, ["f1", "accuracy", "mcc", "kappa"]
    result, empty = (run(truth, [first, *truth[1:]], metrics) for first in (prose, ""))
    assert result["f1"].value == pytest.approx((2 + 58 / 59) / 3)
    found, wanted = ([(s.value, s.details) for s in r.score_list] for r in (result, empty))
    assert repr(found) == repr(wanted)
    [note] = result.warnings
    assert redacted(note).endswith("free text, scored as wrong and as no class: 1.")
    as_it_is = value(truth, [prose, *truth[1:]], "f1", as_is="labels")
    assert as_it_is == pytest.approx((2 + 58 / 59) / 4)


def test_prose_in_a_list_of_labels_is_wrong_and_not_stored():
    result = run([["a"], ["b"]], [["a", "Ask Jane Doe."], ["b"]], "f1:average=micro")
    assert result.score_list[0].value == pytest.approx(0.8)
    assert "Jane" not in repr(result.score_list[0].details)


def test_a_column_of_prose_is_still_refused():
    assert "No label" in refusal(["cat", "dog"], ["It is a cat.", "It is a dog."], "f1")


@pytest.mark.parametrize(
    "names",
    [
        ["billing", "login", "lost or stolen card"],
        [f"I want to {verb} my order." for verb in ("pay", "see", "cancel")],
    ],
)
def test_a_foreign_label_that_is_named_as_the_classes_are_is_a_class(names):
    truth, said = names[:2] * 3, names * 2
    result = run(truth, said, "f1")
    expected = pytest.approx(sk.f1_score(truth, said, average="macro"))
    assert (result["f1"].value, result.warnings) == (expected, [])
