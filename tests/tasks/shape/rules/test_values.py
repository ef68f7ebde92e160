"""Printed objects, decomposed text, untidy names and rows that weigh nothing."""

import unicodedata

import polars as pl
import pytest
import sacrebleu

import saiten
from saiten.metrics import TEXT, InputError, RowMean

SAID = ["der Bär läuft über die Brücke", "wir hören schöne Lieder", "gut"]
TRUE = ["der Bär läuft über die Straße", "wir hören schöne Lieder", "gut"]
NFD = [unicodedata.normalize("NFD", text) for text in SAID]


def score(prediction, reference, metric, **settings):
    rows = {"prediction": prediction, "reference": reference}
    return saiten.score(rows, metric, ci=False, **settings).score_list[0]


@pytest.mark.parametrize(
    "form",
    ["tensor({})", "tensor([{}])", "tensor({}., device='cuda:0')", "np.int64({})", "[{}]", "b'{}'"],
)
@pytest.mark.parametrize("metric", ["accuracy", "mae"])
def test_a_column_of_printed_numbers_is_read_as_the_numbers(form, metric):
    found = score([form.format(n) for n in (0, 1, 2, 2)], [0, 1, 2, 1], metric, partition_rows=1)
    assert found.value == {"accuracy": 0.75, "mae": 0.25}[metric]
    assert "|read=printed|" in found.signature


@pytest.mark.parametrize("printed", [lambda t: repr(t.encode()), lambda t: repr([t])])
def test_a_column_of_printed_texts_is_read_as_the_texts(printed):
    clean = score(SAID, TRUE, "chrf").value
    assert score(list(map(printed, SAID)), TRUE, "chrf").value == clean
    assert score(SAID, list(map(printed, TRUE)), "chrf").value == clean
    assert score(list(map(printed, SAID)), TRUE, "chrf", as_is="printed").value < clean


@pytest.mark.parametrize("order", [1, -1])
def test_a_few_printed_rows_stay_text_wherever_they_lie(order):
    said, true = ["['x']", "a", "b"][::order], ["x", "a", "b"][::order]
    result = saiten.score({"prediction": said, "reference": true}, "exact_match", partition_rows=1)
    assert (result["exact_match"].value, result.warnings) == (pytest.approx(2 / 3), [])


def test_footnote_marks_and_sounds_are_no_printed_lists():
    assert score(["[1]", "[2]"], ["1", "[2]"], "exact_match").value == 0.5
    assert score(["[laughs]"], ["laughs"], "wer").value == 1


@pytest.mark.parametrize("form", ["[{{'text': '{}'}}]", '{{"text": "{}"}}', "['{}', 'other']"])
def test_printed_objects_against_prose_are_refused(form):
    with pytest.raises(InputError, match=r"printed object in column 'prediction'.*extract="):
        score([form.format(text) for text in SAID], TRUE, "chrf")


def test_one_system_of_printed_lists_among_others_is_refused():
    rows = {"system": ["a"] * 3 + ["b"] * 3, "reference": TRUE * 2}
    with pytest.raises(InputError, match="of the system 'b'"):
        saiten.score({**rows, "prediction": SAID + [repr([text]) for text in SAID]}, "chrf")


def test_dicts_on_both_sides_are_text_and_a_plugin_may_read_json():
    class Braces(RowMean):
        def inputs(self):
            return {"prediction": TEXT}

        def scores(self, batch):
            return [text[0] in "[{" for text in batch["prediction"].to_pylist()]

    assert score(["{'a': 1}", "{'a': 2}"], ["{'a': 1}", "{'a': 3}"], "exact_match").value == 0.5
    assert score(['["a"]', '["b"]'], ["a", "b"], Braces()).value == 1


@pytest.mark.parametrize("partition_rows", [1, 100])
def test_a_side_that_is_decomposed_throughout_is_composed(partition_rows):
    clean = score(SAID, TRUE, "chrf")
    found = score(NFD, TRUE, "chrf", partition_rows=partition_rows)
    assert (found.value, "|read=nfc|" in found.signature) == (clean.value, True)
    kept = score(NFD, TRUE, "chrf", normalize="none")
    assert kept.value == pytest.approx(sacrebleu.corpus_chrf(NFD, [TRUE]).score / 100)
    assert kept.signature == clean.signature


@pytest.mark.parametrize("text", ["パンが好きです", "한국어 문장"])
def test_decomposed_kana_and_hangul_are_composed(text):
    assert score([text], [unicodedata.normalize("NFD", text)], "cer").value == 0


def test_one_decomposed_system_among_others_is_composed():
    rows = {"system": ["a"] * 3 + ["b"] * 3, "prediction": SAID + NFD, "reference": TRUE * 2}
    result = saiten.score(rows, "chrf", partition_rows=2)
    assert result["chrf", "a"].value == result["chrf", "b"].value


@pytest.mark.parametrize("said", [[NFD[0], *SAID[1:]], [SAID[0], *NFD[1:]]])
def test_text_of_mixed_forms_keeps_sacrebleus_value(said):
    expected = sacrebleu.corpus_chrf(said, [TRUE]).score / 100
    assert score(said, TRUE, "chrf", partition_rows=1).value == pytest.approx(expected)


def test_names_that_differ_by_outer_spaces_or_unicode_form_are_one():
    shops = ["Köln", "Ko\u0308ln", " Köln\u3000", "köln"]
    rows = {"system": ["a", "a ", "a", "a"], "shop": shops, "target": [0] * 4}
    rows["prediction"] = [1, 2, 6, 9]
    result = saiten.score(rows, "mae", slice="shop", partition_rows=1, per_row=True)
    found = {(s.system, s.slice.get("shop")): s.value for s in result.score_list}
    assert found == {("a", None): 4.5, ("a", "Köln"): 3, ("a", "köln"): 9}
    assert (result.rows["system"].n_unique(), result.rows["slice"].n_unique()) == (1, 2)
    assert len(result.warnings) == 2
    assert len(saiten.score(rows, "mae", slice="shop", as_is="names").score_list) == 6


def test_slicing_by_the_reference_does_not_change_it():
    assert score(["a"], ["a "], "cer", slice="reference").value == score(["a"], ["a "], "cer").value


def test_a_row_that_weighs_nothing_is_never_invalid():
    rows = {"target": [10, 0, None, 20], "prediction": [12, 3, 1, 20], "w": [1, 0, 0, 1]}
    assert saiten.score(rows, "mape", weight="w")["mape"].value == pytest.approx(0.1)
    with pytest.raises(InputError, match="Row 2"):
        saiten.score({**rows, "w": [1, 0, 1, 1]}, "mape", weight="w")


def test_a_used_column_on_which_input_and_truth_disagree_is_refused(tmp_path):
    (tmp_path / "p.csv").write_text(
        "id,day,w,prediction\n1,2026-12-01,0.10,2\n2,2026-12-02,2.0,2\n"
    )
    truth = pl.DataFrame({"id": [1, 2], "day": ["2026-12-01", "2026-12-02"], "target": [1, 2]})
    truth = truth.with_columns(
        pl.col("day").str.to_date(), w=pl.Series([0.1, 2], dtype=pl.Float32, strict=False)
    )
    settings = {"truth": tmp_path / "t.parquet", "slice": "day", "weight": "w"}
    truth.write_parquet(settings["truth"])
    found = saiten.score(tmp_path / "p.csv", "mae", **settings)
    assert (found["mae"].value, found.warnings) == (pytest.approx(0.1 / 2.1), [])
    truth.with_columns(w=1).write_parquet(settings["truth"])
    with pytest.raises(InputError, match=r"input\.w or truth\.w"):
        saiten.score(tmp_path / "p.csv", "mae", **settings)
    assert (
        saiten.score(tmp_path / "p.csv", "mae", **settings | {"weight": "truth.w"})["mae"].value
        == 0.5
    )
