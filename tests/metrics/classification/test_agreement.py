import pyarrow.parquet as pq
import pytest

from saiten.metrics import InputError
from support.data import real
from support.harness import scores, value

TRUTH, PREDICTED = [1, 2, 5, 5, 1, 2], [2, 2, 5, 2, 1, 5]


@pytest.mark.parametrize("spell", [int, float, str, lambda rating: rating + 10**12])
def test_an_unused_rating_still_counts_in_the_distance(spell):
    data = {"target": list(map(spell, TRUTH)), "prediction": list(map(spell, PREDICTED))}
    assert value(data, "qwk", partition_rows=1) == pytest.approx(0.41237113402061865)


def test_named_ratings_are_as_far_apart_as_their_places():
    names = ["bad", "poor", "fair", "good", "best"]
    data = {
        "target": [names[r - 1] for r in TRUTH],
        "prediction": [names[r - 1] for r in PREDICTED],
    }
    [found] = scores(data, "qwk", labels=names)
    assert found["value"] == pytest.approx(0.41237113402061865)
    assert found["details"]["labels"] == names
    assert found["details"]["confusion"][0] == ["bad", "bad", 1]


def test_rounding_clips_to_the_scale_of_the_whole_corpus():
    data = {"target": [1, 2, 3], "prediction": [-4.0, 2.5, 9.0]}
    assert value(data, "qwk:round=true", partition_rows=1) == 1
    assert value(data, "qwk:round=true", labels="1,2,3,4") < 1


def test_rounding_goes_to_the_nearest_rating_of_a_scale_with_gaps():
    data = {"target": [0, 10, 50], "prediction": [4.0, 29.0, 31.0]}
    assert value(data, "qwk:round=true", labels="0,10,50") == 1


def test_real_ratings_get_their_known_kappas():
    essays = pq.read_table(real("ordinal_asap2_essays.parquet"))
    assert value(essays, "qwk:round=true") == pytest.approx(0.8141361256544503)
    judges = scores(pq.read_table(real("ordinal_llmjudge.parquet")), "kappa")
    published = {"willia-umbrela1": 0.2863, "Olz-gpt4o": 0.2625, "TREMA-4prompts": 0.1829}
    assert published.items() <= {(one["system"], round(one["value"], 4)) for one in judges}


def test_mcc_of_a_constant_prediction_is_undefined():
    [found] = scores({"label": [0, 1], "prediction": [1, 1]}, "mcc")
    assert found["value"] is None
    assert found["details"]["reason"] == "the prediction has only one label"


@pytest.mark.parametrize(
    ("prediction", "metric", "message"),
    [
        ([1, 2.4], "qwk", r"Row 1.*holds 2.4.*round=true.*cuts="),
        (["low", "high"], "qwk", r"Row 0.*labels="),
        ([1, 2.4], "qwk:cuts=1.5", "from 1 to 3 takes 2 cuts"),
        ([1, 2.4], "qwk:cuts=2.5/1.5", "rising order"),
        ([1, 2.4], "qwk:cuts=1.5/2.5,round=true", "Keep one"),
    ],
)
def test_bad_input_names_the_remedy(prediction, metric, message):
    with pytest.raises(InputError, match=message):
        value({"target": [1, 3], "prediction": prediction}, metric)
