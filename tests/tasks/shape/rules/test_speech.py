"""Utterance ids in the lines of transcripts."""

import pytest

from saiten.metrics import InputError, score

SAID = ["we left early", "it rained", "no wind"]


def lines(form, count=3):
    return [form.format(n=n + 1, text=SAID[n % 3]) for n in range(count)]


@pytest.mark.parametrize(
    ("form", "count", "format"),
    [
        ("utt_00{n} {text}", 3, "kaldi"),
        ("1089-134686-000{n}\t{text}", 3, "kaldi"),
        ("{n} {text}", 30, "kaldi"),
        ("{text} (spk1_{n})", 3, "trn"),
    ],
)
@pytest.mark.parametrize("partition_rows", [2, 100])
def test_ids_on_either_side_are_refused_naming_the_format(form, count, format, partition_rows):
    for prediction in (lines(form, count), lines("{text}", count)):
        table = {"prediction": prediction, "reference": lines(form, count)}
        with pytest.raises(InputError, match=f"format={format!r}"):
            score(table, "wer", partition_rows=partition_rows)


@pytest.mark.parametrize("form", ["198{n} {text}", "B12 {text}", "{n}th {text}"])
def test_a_year_an_ordinal_or_the_same_word_is_speech(form):
    result = score({"prediction": lines(form), "reference": lines(form)}, "wer", ci=False)
    assert (result.scores["value"].item(), list(result.warnings)) == (0, [])


def test_a_setting_says_how_such_lines_are_read(of_file, tmp_path):
    truth = tmp_path / "truth.txt"
    truth.write_text("u1 a b c\nu2 d e f\n")

    def wer(**settings):
        result = of_file("said.txt", "u2 d e f\nu1 a b x\n", "wer", truth=truth, **settings)
        return result.scores["value"].item()

    assert wer(format="kaldi") == 1 / 6
    assert wer(as_is="utterance-ids") == 1


@pytest.mark.parametrize("form", ["AB{n}CD", "0100{n}"])
def test_plates_and_postcodes_are_no_ids(form):
    result = score({"prediction": lines(form), "reference": lines(form)}, "cer", ci=False)
    assert (result.scores["value"].item(), list(result.warnings)) == (0, [])
