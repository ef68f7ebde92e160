import shutil
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
import transformers
from huggingface_hub import constants

import saiten
from saiten.metrics import InputError, registry, score
from saiten.metrics.base.metric import Context
from saiten.metrics.models import hub, inference
from saiten.metrics.models.encoders import TokenEncoder
from saiten.metrics.models.inference import Weights, load
from support.data import real
from support.harness import scores, take, value
from support.models import BERT, MINI, ROBERTA, bert_score, downloaded, row_scores
from support.stack import pretend_gpus

TABLE = {
    "prediction": [
        "the old ferry left the dock very early today",
        "rain fell",
        "two cooks cut onions",
    ],
    "references": [
        ["a boat departed"],
        ["heavy rain soaked the whole deck overnight"],
        ["people slice onions slowly"],
    ],
}

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::UserWarning:bert_score")]


def close(expected):
    return pytest.approx(expected, abs=1e-5)


@pytest.fixture
def mini():
    return f"bertscore:model={downloaded(MINI)},layer=2,device=cpu"


def settled(text, language=None):
    return registry.parse(text).settle(Context(language))


@pytest.mark.parametrize("model", [BERT, ROBERTA])
def test_every_real_row_equals_bert_score(model):
    frame = pl.read_parquet(real("mt_wmt23_he-en.parquet"))
    short = frame.filter(pl.col("references").list.join("").str.len_chars() < 130)
    table = pl.concat([short.head(150), short.filter(prediction="")]).to_dict(as_series=False)
    encoder = TokenEncoder(Weights(downloaded(model), layer=2, device="cpu"))
    found = row_scores(encoder, table["prediction"], table["references"])
    expected = bert_score(table, downloaded(model), 2, batch_size=32)
    np.testing.assert_allclose(found.T, list(expected.values()), rtol=0, atol=1e-5)


def test_roberta_keeps_the_prefix_space_that_it_had_under_transformers_4():
    downloaded(ROBERTA)
    table = {
        "prediction": ["She bought sneakers for $30 and a hat."],
        "reference": ["She purchased affordable shoes costing $30."],
    }
    assert value(table, "bertscore:model=roberta-base") == close(0.9452291131019592)


def test_known_values_with_and_without_idf():
    downloaded(BERT)
    metrics = [f"bertscore:model={BERT},idf={idf}" for idf in ("false", "true")]
    found = [each["value"] for each in scores(TABLE, metrics, partition_rows=1)]
    assert found == close([0.8024857044219971, 0.7978121240933737])


def test_each_system_is_weighed_by_its_own_references(mini):
    table = {name: column * 2 for name, column in TABLE.items()}
    table["system"] = ["a", "a", "b", None, None, "b"]
    table["references"][5] = ["a boat", "the onions"]
    for found in scores(table, f"{mini},idf=true", partition_rows=4):
        rows = [row for row, system in enumerate(table["system"]) if system == found["system"]]
        expected = bert_score(take(table, rows).to_pydict(), downloaded(MINI), 2, idf=True)
        assert found["value"] == close(expected["f"].mean())


def test_idf_that_leaves_no_weight_gives_no_score_and_says_why(mini):
    metrics = [f"{mini},idf=true{more}" for more in ("", ",measure=recall", ",weightless=zero")]
    f, recall, as_bert_score = scores(take(TABLE, [0]), metrics)
    assert (f["value"], recall["value"], as_bert_score["value"]) == (None, None, 0)
    assert "no weight" in f["details"]["reason"] and f["ci_low"] is None


def test_blank_texts_score_zero(mini):
    table = {"prediction": ["", None, " \n", "a cat"], "reference": ["a", "a", "a", ""]}
    [found] = scores(table, mini)
    assert found["rows"] == 4
    assert [found["details"][measure] for measure in ("precision", "recall", "f")] == [0, 0, 0]


def test_a_baseline_rescales_as_bert_score_does_and_is_known_by_its_content(mini, tmp_path):
    file = tmp_path / "baseline.tsv"
    file.write_text("LAYER,P,R,F\n0,0.1,0.1,0.1\n1,0.2,0.2,0.2\n2,0.3,0.4,0.5\n")
    options = {"rescale_with_baseline": True, "baseline_path": str(file)}
    expected = bert_score(TABLE, downloaded(MINI), 2, **options)
    for measure, rows in expected.items():
        [found] = scores(TABLE, f"{mini},measure={measure},baseline={file}")
        assert found["value"] == close(rows.mean())
        assert "|baseline=0.3/0.4/0.5|" in found["signature"]
    assert str(file) not in repr(settled(f"{mini},baseline={file}"))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot be read"),
        ("LAYER,P,R,F\n0,0.1,0.1,0.1\n", "no line for layer 17"),
        ("LAYER,P,R,F\n17,0.1,x,0.1\n", "line 2: three numbers"),
        ("LAYER,P,R,F\n17,0.1,1,0.1\n", "below 1"),
    ],
)
def test_a_bad_baseline_is_refused(content, complaint, tmp_path):
    if content:
        (tmp_path / "b.tsv").write_text(content)
    with pytest.raises(InputError, match=complaint):
        settled(f"bertscore:baseline={tmp_path / 'b.tsv'}")


def test_default_models_and_layers_are_those_of_bert_score():
    from bert_score.utils import lang2model, model2layers

    for language in (None, "en", "zh", "tr", "ja", "de"):
        metric, theirs = settled("bertscore", language), lang2model[language or "en"]
        assert metric.model.endswith(theirs) and metric.layer == model2layers[theirs]
    assert {name: settled(f"bertscore:model={name}").layer for name in model2layers} == model2layers


def test_a_folder_has_the_tuned_layer_of_the_model_that_it_is_named_after(tmp_path):
    (tmp_path / "roberta-base").mkdir()
    models = [tmp_path / "roberta-base", downloaded(ROBERTA), "someone/roberta-base"]
    assert [settled(f"bertscore:model={model}").layer for model in models] == [10, 10, None]


def test_layer_last_is_the_last_layer_of_any_model_without_a_note():
    result = score(TABLE, f"bertscore:model={downloaded(BERT)},layer=last,device=cpu", ci=False)
    assert result.scores["value"].item() == close(
        bert_score(TABLE, downloaded(BERT), 6)["f"].mean()
    )
    assert not result.warnings


def test_an_unknown_model_uses_its_last_layer_and_says_so():
    result = score(TABLE, f"bertscore:model={downloaded(MINI)},device=cpu").to_dict()
    assert result["scores"][0]["value"] == close(bert_score(TABLE, downloaded(MINI), 6)["f"].mean())
    assert "layer=last" in result["scores"][0]["signature"]
    assert "no tuned layer" in result["warnings"][0]


def test_unused_layers_are_not_loaded():
    encoder = load(TokenEncoder, Weights(downloaded(MINI), layer=2))
    assert len(encoder.module.encoder.layer) == 2


def test_half_precision_is_in_the_signature_and_the_batch_size_is_not(mini):
    [full, half] = scores(TABLE, [f"{mini},batch_tokens=9", f"{mini},dtype=bfloat16"])
    assert full["signature"].replace("float32", "bfloat16") == half["signature"]
    assert 0 < abs(full["value"] - half["value"]) < 0.01


def test_without_a_gpu_auto_logs_that_and_cuda_fails(mini, monkeypatch, caplog):
    caplog.set_level("INFO", "saiten")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert score(TABLE, mini.replace("=cpu", "=auto")).warnings == []
    assert caplog.text.count("runs on the CPU") == 1
    with pytest.raises(InputError, match="needs a GPU"):
        score(TABLE, mini.replace("=cpu", "=cuda"))
    with pytest.raises(InputError, match="CUDA build"):
        TokenEncoder(Weights(downloaded(MINI), device="cuda"))


def test_a_small_run_leaves_a_gpu_that_torch_cannot_compute_on(mini, tmp_path, monkeypatch):
    """Torch claims a GPU, as it does for a card that it has no kernels for."""
    if torch.cuda.is_available():
        pytest.skip("this machine's GPU works")
    expected = value(TABLE, mini)
    monkeypatch.setenv("PATH", pretend_gpus(tmp_path / "bin", 1)["PATH"])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    inference._loaded.cache_clear()
    result = saiten.score(TABLE, mini.replace("=cpu", "=auto"), ci=False)
    assert result.scores["value"].item() == close(expected)
    assert "beside a GPU that torch cannot use: 3" in result.warnings[0]
    with pytest.raises(InputError, match="cannot use a GPU"):
        saiten.score(TABLE, mini.replace("=cpu", "=cuda"))


def test_a_layer_that_the_model_lacks_is_refused(mini):
    with pytest.raises(InputError, match=r"no layer 7. Choose one from 0 to 6"):
        score(TABLE, mini.replace("layer=2", "layer=7"))


def test_a_folder_without_a_model_or_a_tokenizer_is_refused(tmp_path):
    with pytest.raises(InputError, match="cannot be loaded"):
        score(TABLE, f"bertscore:model={tmp_path}")
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(f"{downloaded(MINI)}/{name}")
    with pytest.raises(InputError, match="cannot be loaded"):
        score(TABLE, f"bertscore:model={tmp_path}")


def test_loading_prints_nothing(mini, capfd):
    inference._loaded.cache_clear()
    capfd.readouterr()
    score(TABLE, mini)
    assert capfd.readouterr() == ("", "")


SMALL = {"vocab_size": 30522, "hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 2}
WITH_DECODER = SMALL | {"decoder_layers": 1, "decoder_attention_heads": 2}
CONFIGS = {
    "xlnet": {"vocab_size": 30522, "d_model": 32, "n_layer": 3, "n_head": 2, "d_inner": 32},
    "longformer": SMALL | {"attention_window": [8] * 3},
    "led": WITH_DECODER | {"attention_window": [8] * 3},
    "pegasus": WITH_DECODER,
    "convbert": SMALL | {"embedding_size": 32},
}


def save_random_model(folder, family, seed=0, dtype=torch.float32):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(family, **CONFIGS.get(family, SMALL), pad_token_id=0)
    transformers.AutoModel.from_config(config).to(dtype).save_pretrained(folder)
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copyfile(f"{downloaded(MINI)}/{name}", folder / name)


@pytest.mark.parametrize("family", ["albert", "bart", "deberta-v2", "electra", "t5", *CONFIGS])
def test_other_architectures_are_cut_where_bert_score_cuts_them(family, tmp_path):
    folder = tmp_path / family
    save_random_model(folder, family)
    expected = bert_score(TABLE, folder, 2, batch_size=1)["f"].mean()
    assert value(TABLE, f"bertscore:model={folder},layer=2") == close(expected)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_xlnet_runs_in_half_precision(dtype, tmp_path):
    save_random_model(tmp_path, "xlnet")
    metric = f"bertscore:model={tmp_path},layer=2"
    assert value(TABLE, f"{metric},dtype={dtype}") == pytest.approx(value(TABLE, metric), abs=0.01)


def test_the_commit_that_is_signed_is_loaded_though_the_branch_has_moved(tmp_path, monkeypatch):
    """The hub's cache holds two commits of one model, and is read offline."""
    repository, commits = tmp_path / "models--lab--moving", ["a" * 40, "b" * 40]
    for seed, commit in enumerate(commits):
        save_random_model(repository / "snapshots" / commit, "bert", seed)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commits[0])
    look_up = hub.revision

    def look_up_before_a_push(model):
        commit = look_up(model)
        (repository / "refs/main").write_text(commits[1])
        return commit

    def both_metrics(model):
        return [f"bertscore:model={model},layer=2", f"embedding_similarity:model={model}"]

    expected = scores(TABLE, both_metrics(repository / "snapshots" / commits[0]))
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(hub, "revision", look_up_before_a_push)
    for metric, of_first_commit in zip(both_metrics("lab/moving"), expected, strict=True):
        (repository / "refs/main").write_text(commits[0])
        [found] = scores(TABLE, metric)
        assert f"|revision={commits[0][:12]}|" in found["signature"]
        assert found["value"] == close(of_first_commit["value"])


def test_a_model_saved_again_in_its_folder_is_loaded_again(tmp_path):
    found = []
    for seed in (0, 1):
        save_random_model(tmp_path, "bert", seed)
        found += scores(TABLE, f"bertscore:model={tmp_path},layer=2")
    assert found[0]["value"] != close(found[1]["value"])
    assert found[0]["signature"] != found[1]["signature"]


def test_a_copy_of_a_folder_has_its_revision(tmp_path):
    save_random_model(tmp_path / "model", "bert")
    copy = shutil.copytree(tmp_path / "model", tmp_path / "copy", copy_function=shutil.copyfile)
    (copy / "README.md").write_text("A copy.")
    assert hub.revision(str(copy)) == hub.revision(str(tmp_path / "model"))


def test_the_signature_names_the_commit_on_the_hub():
    commit = Path(downloaded(MINI)).name
    for found in scores(TABLE, [f"bertscore:model={MINI},layer=2", "embedding_similarity"]):
        assert f"|revision={commit[:12]}|" in found["signature"]


def test_weights_that_the_files_lack_are_not_made_up(tmp_path):
    save_random_model(tmp_path, "bert")
    transformers.AutoConfig.from_pretrained(tmp_path, num_hidden_layers=4).save_pretrained(tmp_path)
    with pytest.raises(InputError, match=r"lack weights such as encoder\.layer\.3"):
        score(TABLE, f"bertscore:model={tmp_path}")


def test_weights_saved_in_half_precision_run_in_full(tmp_path):
    save_random_model(tmp_path, "bert", dtype=torch.float16)
    assert TokenEncoder(Weights(str(tmp_path))).module.dtype == torch.float32
