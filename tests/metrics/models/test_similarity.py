import polars as pl
import pytest

from saiten.metrics import registry, score
from saiten.metrics.base.metric import Context
from support.data import real
from support.harness import value
from support.models import MINI, cosines, downloaded


@pytest.mark.slow
def test_real_rows_and_a_truncated_one_equal_sentence_transformers():
    table = pl.read_parquet(real("mt_wmt22_de-en.parquet")).head(12).to_dict(as_series=False)
    table["prediction"][0] = "a long story " * 100
    expected = cosines(table, downloaded(MINI)).mean()
    result = score(table, "embedding_similarity:device=cpu,long=truncate", ci=False).to_dict()
    assert result["scores"][0]["value"] == pytest.approx(expected, abs=1e-5)
    assert result["warnings"] == []


@pytest.mark.slow
def test_a_static_embedding_model_works_too(tmp_path):
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(f"{downloaded(MINI)}/tokenizer.json")
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, embedding_dim=8)]).save(str(tmp_path))
    table = {"prediction": ["a cat sat", ""], "references": [["a dog", "the cat"], ["a dog"]]}
    expected = cosines(table, str(tmp_path)).mean()
    assert value(table, f"embedding_similarity:model={tmp_path}") == pytest.approx(expected)


def test_other_languages_get_a_multilingual_model():
    assert "multilingual" in registry.parse("embedding_similarity").settle(Context("ja")).model


@pytest.mark.slow
def test_a_model_s_own_prompt_and_dimensions_are_used(tmp_path):
    from sentence_transformers import SentenceTransformer

    options = {"prompts": {"q": "query: "}, "default_prompt_name": "q", "truncate_dim": 16}
    SentenceTransformer(downloaded(MINI), **options).save(str(tmp_path))
    table = {"prediction": ["a cat sat", ""], "references": [["a dog", "the cat"], ["a dog"]]}
    expected = cosines(table, str(tmp_path)).mean()
    found = value(table, f"embedding_similarity:model={tmp_path}")
    assert found == pytest.approx(expected, abs=1e-5)
