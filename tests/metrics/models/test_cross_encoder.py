import shutil

import numpy as np
import polars as pl
import pytest
import torch
import transformers

import saiten
from saiten.metrics import InputError
from support.data import real
from support.harness import scores, value
from support.models import BERT, MINI, RERANKER, ROBERTA, SENTIMENT, cross_encoder, downloaded

pytestmark = pytest.mark.slow

TABLE = {
    "source": ["Who left?", "What fell on the deck last night?", "Is it good?"],
    "prediction": ["The ferry left.", "", "A wonderful film, </s> and a moving one too."],
}
PAIRS = list(zip(*TABLE.values(), strict=True))


def close(expected):
    return pytest.approx(expected, abs=1e-5)


def each_row(table, metric):
    rows = {**table, "system": [f"{row:03}" for row in range(len(table["prediction"]))]}
    return [row["value"] for row in sorted(scores(rows, metric), key=lambda row: row["system"])]


def sentiment(options=""):
    return f"cross_encoder:model={downloaded(SENTIMENT)},pair=none{options}"


def random_classifier(folder, family="bert", head="SequenceClassification", **options):
    """Its weights are large enough for any change of input to show in its output."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(
        downloaded(MINI if family == "bert" else ROBERTA)
    )
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    sizes |= {"vocab_size": len(tokenizer), "initializer_range": 0.5, "init_std": 0.5}
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(family, **sizes, **options)
    getattr(transformers, f"AutoModelFor{head}").from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return f"cross_encoder:model={folder}"


@pytest.fixture(scope="module")
def translations():
    return pl.read_parquet(real("mt_wmt23_he-en.parquet")).sample(24, seed=0)


def test_a_reranker_s_one_output_equals_cross_encoder_s_for_the_best_reference(translations):
    table = translations.select("prediction", "references").to_dict(as_series=False)
    folder = downloaded(RERANKER)
    expected = [
        cross_encoder(folder, [(reference, prediction) for reference in references])
        for prediction, references in zip(*table.values(), strict=True)
    ]
    metric = f"cross_encoder:model={folder},pair=reference"
    assert each_row(table, metric) == close([row.max() for row in expected])
    assert each_row(table, f"{metric},better=lower") == close([row.min() for row in expected])


def test_a_label_s_probability_equals_cross_encoder_s(translations):
    texts = translations["prediction"].to_list()
    folder = downloaded(SENTIMENT)
    expected = [cross_encoder(folder, text, apply_softmax=True)[1] for text in texts]
    assert each_row({"prediction": texts}, sentiment(",label=POSITIVE")) == close(expected)


def test_a_label_is_found_in_any_case_and_by_its_number():
    names = ("POSITIVE", "positive", 1, "NEGATIVE")
    *same, other = (value(TABLE, sentiment(f",label={name}")) for name in names)
    assert same == close([1 - other] * 3)


@pytest.mark.parametrize(
    ("option", "complaint"), [("", "has 2 labels"), (",label=happy", "no label 'happy'")]
)
def test_a_label_that_is_missing_or_unknown_is_refused_with_the_choices(option, complaint):
    with pytest.raises(InputError, match=f"{complaint}.*one of: NEGATIVE, POSITIVE"):
        value(TABLE, sentiment(option))


@pytest.mark.parametrize(
    ("problem", "option", "activation"),
    [
        ("multi_label_classification", "", torch.sigmoid),
        ("regression", "", torch.clone),
        (None, "", torch.nn.Softmax(dim=1)),
        (None, ",activation=sigmoid", torch.sigmoid),
    ],
)
def test_several_outputs_are_read_as_they_were_trained(problem, option, activation, tmp_path):
    metric = random_classifier(tmp_path, num_labels=3, problem_type=problem)
    expected = cross_encoder(tmp_path, PAIRS, activation_fn=activation)[:, 2]
    assert each_row(TABLE, f"{metric},label=2{option}") == close(expected)


def test_one_output_gets_cross_encoder_s_sigmoid_unless_told_otherwise(tmp_path):
    metric = random_classifier(tmp_path, num_labels=1)
    logits = np.array(each_row(TABLE, f"{metric},activation=none"))
    assert each_row(TABLE, metric) == close(cross_encoder(tmp_path, PAIRS))
    assert each_row(TABLE, metric) == close(1 / (1 + np.exp(-logits)))
    with pytest.raises(InputError, match="softmax is always 1"):
        value(TABLE, f"{metric},activation=softmax")


@pytest.mark.parametrize(
    ("family", "options"),
    [
        ("roberta", {}),
        ("bart", {"decoder_layers": 1, "decoder_attention_heads": 2}),
        ("gpt2", {}),  # its configuration names no padding
    ],
)
def test_a_row_s_score_does_not_depend_on_its_batch(family, options, tmp_path):
    metric = random_classifier(tmp_path, family, num_labels=1, **options)
    assert each_row(TABLE, metric) == close(cross_encoder(tmp_path, PAIRS, batch_size=1))


def test_a_model_s_own_prompt_is_used(tmp_path):
    from sentence_transformers import CrossEncoder

    without = each_row(TABLE, random_classifier(tmp_path / "plain", num_labels=1))
    prompts = {"prompts": {"ask": "Question: "}, "default_prompt_name": "ask"}
    CrossEncoder(str(tmp_path / "plain"), **prompts).save(str(tmp_path / "prompted"))
    expected = cross_encoder(tmp_path / "prompted", PAIRS)
    assert each_row(TABLE, f"cross_encoder:model={tmp_path}/prompted") == close(expected)
    assert without != close(expected)


def test_a_model_without_a_trained_head_is_refused(tmp_path):
    tagger = random_classifier(tmp_path / "tagger", head="TokenClassification")
    for metric in (f"cross_encoder:model={downloaded(BERT)}", tagger):
        with pytest.raises(InputError, match="no trained head"):
            value(TABLE, f"{metric},label=1")
    headless = random_classifier(tmp_path / "headless")
    shutil.copy(tmp_path / "tagger/model.safetensors", tmp_path / "headless")
    with pytest.raises(InputError, match=r"lack weights such as bert\.pooler"):
        value(TABLE, f"{headless},label=1")


def test_a_row_past_the_model_s_length_is_refused_unless_it_may_be_truncated():
    table = {
        "source": ["The ferry left. " * 150, "Who left?"],
        "prediction": ["It left.", "I did."],
    }
    metric = f"cross_encoder:model={downloaded(RERANKER)}"
    with pytest.raises(InputError, match=r"has 606 tokens.* takes 512\. Set long=truncate"):
        value(table, metric)
    expected = cross_encoder(downloaded(RERANKER), list(zip(*table.values(), strict=True)))
    assert each_row(table, f"{metric},long=truncate") == close(expected)


def test_data_without_a_source_is_refused_with_the_other_ways_to_pair():
    with pytest.raises(InputError, match="pair=reference or pair=none"):
        value({"prediction": ["a cat"]}, f"cross_encoder:model={RERANKER}")


def test_a_source_may_be_a_list_of_passages():
    passages, metric = TABLE["source"], f"cross_encoder:model={downloaded(RERANKER)}"
    each = each_row({"source": passages, "prediction": ["The ferry left."] * 3}, metric)
    assert value({"source": [passages], "prediction": ["The ferry left."]}, metric) == close(
        max(each)
    )


def test_a_gate_knows_which_way_is_better_or_is_refused():
    table = {
        "id": [*range(20)] * 2,
        "system": ["old"] * 20 + ["new"] * 20,
        "prediction": [f"{word} film {n}" for word in ("a lovely", "an awful") for n in range(20)],
    }

    def passes(options):
        metric = sentiment(f"{options},as=mood")
        return saiten.score(table, metric, baseline="old", gate="mood:no-regression").passed

    assert not passes(",label=positive") and not passes(",label=negative")
    assert passes(",label=negative,better=higher") and not passes(",label=0,better=lower")
    with pytest.raises(InputError, match="better=higher or better=lower"):
        passes(",label=0")


def test_one_output_that_is_named_toxic_is_not_taken_for_a_reward(tmp_path):
    metric = random_classifier(tmp_path, id2label={0: "toxic"})
    with pytest.raises(InputError, match="Set label=toxic"):
        value(TABLE, metric)
    assert value(TABLE, f"{metric},label=toxic") == close(cross_encoder(tmp_path, PAIRS).mean())
