import pytest

from saiten.metrics import InputError, score
from support.models import MINI, MULTILINGUAL, cosines, downloaded

pytestmark = pytest.mark.slow

METRIC = "embedding_similarity:device=cpu"
RUSSIAN = {"prediction": ["Кит — млекопитающее"], "references": [["Акции резко упали"]]}
JAPANESE = {"prediction": ["鯨は哺乳類です"], "references": [["株価は急落した"]]}


def run(table, metric=METRIC, **settings):
    downloaded(MINI)
    return score(table, metric, ci=False, **settings)


def model_of(result):
    return result.scores["signature"][0].partition("|model=")[2].partition("|")[0]


def mixed(english, russian):
    references = ["Shares fell sharply"] * english + ["Акции резко упали"] * russian
    languages = ["en"] * english + ["ru"] * russian
    return {"prediction": references, "reference": references, "lang": languages}


@pytest.mark.parametrize("table", [RUSSIAN, JAPANESE], ids=["Russian", "Japanese"])
def test_another_script_gets_the_multilingual_model_and_one_note(table):
    expected = cosines(table, downloaded(MULTILINGUAL)).item()
    result = run(table)
    assert result.scores["value"].item() == pytest.approx(expected, abs=1e-5)
    assert model_of(result) == MULTILINGUAL and len(result.warnings) == 1


@pytest.mark.parametrize("partition_rows", [7, 100])
def test_a_small_part_in_another_script_is_enough_wherever_it_stands(partition_rows):
    downloaded(MULTILINGUAL)
    assert model_of(run(mixed(38, 2), partition_rows=partition_rows)) == MULTILINGUAL


def test_a_model_or_a_language_that_is_given_wins():
    for result in (run(RUSSIAN, f"{METRIC},model={MINI}"), run(RUSSIAN, language="en")):
        assert model_of(result) == MINI and not result.warnings


@pytest.mark.parametrize(
    "table",
    [
        mixed(200, 1),
        {"prediction": ["a"] * 3, "reference": ["2π", "Café déjà vu", "We flew to Tokyo (東京)."]},
        {"prediction": ["Акции резко упали"], "reference": ["Shares fell sharply"]},
    ],
    ids=["a stray row", "symbols and quotations", "only the prediction"],
)
def test_english_references_keep_the_english_model_without_a_note(table):
    result = run(table)
    assert model_of(result) == MINI and not result.warnings


def test_a_rare_slice_in_another_script_is_refused():
    with pytest.raises(InputError, match=f"fill a slice.*model={MULTILINGUAL}"):
        run(mixed(1500, 10), slices=["lang"])


@pytest.mark.parametrize("table", [RUSSIAN, JAPANESE], ids=["Russian", "Japanese"])
def test_a_layer_without_a_model_is_refused_for_another_script(table):
    with pytest.raises(InputError, match="model=google-bert/bert-base-multilingual-cased"):
        run(table, "bertscore:layer=9")
