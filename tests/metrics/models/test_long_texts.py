"""Texts with more tokens than a model takes at once."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import saiten
from saiten.metrics import InputError, score
from saiten.metrics.models import comparing
from saiten.metrics.models.tokens import token_windows
from support.harness import value
from support.models import MINI, bert_score, downloaded

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning:bert_score")]

OPENING = "The ferry left the harbour at dawn. " * 70
SAME_OPENING = {
    "prediction": [OPENING + "Bake the onions until they are soft. " * 70],
    "references": [[OPENING + "Shares fell after the report came out. " * 70]],
}
BERTSCORE = f"bertscore:model={MINI},layer=1,device=cpu"


@pytest.fixture(autouse=True)
def model():
    return downloaded(MINI)


@given(st.integers(0, 200), st.integers(3, 40), st.sampled_from([(1, 1), (0, 2), (0, 0)]))
def test_windows_fit_the_model_and_keep_each_token_once(length, limit, specials):
    ids = np.arange(length + sum(specials))
    windows = token_windows(ids, limit, *specials)
    assert max(len(window.ids) for window in windows) <= limit
    assert np.concatenate([window.ids[window.kept] for window in windows]).tolist() == ids.tolist()


@pytest.mark.parametrize(
    ("metric", "limit"), [(BERTSCORE, 512), ("embedding_similarity:device=cpu", 256)]
)
def test_what_stands_past_the_limit_counts_unless_it_is_truncated(metric, limit):
    result = score(SAME_OPENING, metric, ci=False)
    assert result.scores["value"].item() < 0.9
    assert list(result.warnings) == [
        f"Rows past the {limit} tokens that {MINI} takes, encoded in windows: 1."
    ]
    assert value(SAME_OPENING, f"{metric},long=truncate") == pytest.approx(1)
    assert value({"prediction": [OPENING * 2], "reference": [OPENING * 2]}, metric) > 0.99999


def test_truncating_gives_the_value_of_bert_score(model):
    table = {"prediction": ["cat " * 600, "a cat"], "references": [["a dog"], ["a dog"]]}
    expected = bert_score(table, model, 1)["f"].mean()
    assert value(table, f"{BERTSCORE},long=truncate") == pytest.approx(expected, abs=1e-5)


def test_the_score_does_not_depend_on_how_many_tokens_are_handled_at_a_time(monkeypatch):
    expected = value(SAME_OPENING, f"{BERTSCORE},batch_tokens=10000")
    monkeypatch.setattr(comparing, "_BLOCK", 100)
    assert value(SAME_OPENING, BERTSCORE) == pytest.approx(expected, abs=1e-5)


def test_a_baseline_that_truncated_is_refused_only_where_a_text_is_long(tmp_path):
    def night(folder, prediction, options="", **settings):
        table = {"prediction": [prediction], "reference": ["a dog"]}
        return saiten.score(table, BERTSCORE + options, out=str(tmp_path / folder), **settings)

    for folder in ("short", "long"):
        night(folder, "a cat", ",long=truncate")
    assert len(night("short", "the cat", baseline="last").comparisons) == 1
    with pytest.raises(InputError, match="long=truncate"):
        night("long", OPENING, baseline="last")
