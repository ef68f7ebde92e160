"""Which rows meet the model again on a second night."""

import shutil

import pytest

import saiten
from support.models import MINI, RERANKER, downloaded

pytestmark = pytest.mark.slow

BERTSCORE = f"bertscore:model={MINI},layer=1"
FIRST = {
    "prediction": [f"parcel {row} left {'very ' * row}late" for row in range(10)],
    "reference": [f"parcel {row} has left" for row in range(10)],
}
SECOND = {"prediction": ["it is lost", *FIRST["prediction"][1:]], "reference": FIRST["reference"]}


@pytest.fixture
def night(tmp_path):
    downloaded(MINI)

    def night(table, metric, out="out", **settings):
        """The score, and how many rows were computed."""
        result = saiten.score(table, metric, out=str(tmp_path / out), **settings).to_dict()
        return {**result["scores"][0], "warnings": result["warnings"]}, result["work"][
            "rows_computed"
        ]

    return night


@pytest.mark.parametrize(
    "metric", [BERTSCORE, "embedding_similarity", f"cross_encoder:model={RERANKER},pair=reference"]
)
def test_only_the_changed_row_is_computed_and_the_score_is_that_of_a_fresh_run(night, metric):
    downloaded(RERANKER)
    night(FIRST, metric)
    backwards = {name: column[::-1] for name, column in SECOND.items()}
    cached, computed = night(backwards, f"{metric}{',' if ':' in metric else ':'}batch_tokens=20")
    fresh, _ = night(SECOND, metric, out="other")
    assert computed == 1
    assert cached["value"] == pytest.approx(fresh["value"], abs=1e-6)
    assert cached["signature"] == fresh["signature"]


@pytest.mark.parametrize(
    ("other", "computed"),
    [
        (BERTSCORE.replace("layer=1", "layer=2"), 10),
        (f"{BERTSCORE},dtype=bfloat16", 10),
        (f"{BERTSCORE},idf=true", 10),
        (f"{BERTSCORE},measure=recall,device=cpu", 0),
    ],
)
def test_an_option_that_changes_a_row_s_scores_is_in_its_key(night, other, computed):
    night(FIRST, BERTSCORE)
    assert night(FIRST, other, per_row=True)[1] == computed


def test_idf_weights_are_in_the_key(night):
    metric = f"{BERTSCORE},idf=true"
    night(FIRST, metric)
    assert night(SECOND, metric)[1] == 1
    assert night({**FIRST, "reference": ["it is lost", *FIRST["reference"][1:]]}, metric)[1] == 10


def test_a_model_that_has_changed_scores_every_row_again(night, tmp_path):
    folder = shutil.copytree(downloaded(MINI), tmp_path / "model")
    night(FIRST, f"bertscore:model={folder},layer=1")
    (folder / "config.json").write_text(
        (folder / "config.json").read_text().replace("gelu", "relu")
    )
    assert night(FIRST, f"bertscore:model={folder},layer=1")[1] == 10


def test_a_cached_row_is_still_known_to_have_been_windowed(night):
    table = {"prediction": ["a cat " * 300, "a dog"], "reference": ["a cat", "a dog"]}
    first, _ = night(table, BERTSCORE)
    second, computed = night({name: column[:1] for name, column in table.items()}, BERTSCORE)
    assert computed == 0 and "windowed=yes" in second["signature"]
    assert second["warnings"] == first["warnings"] != []
