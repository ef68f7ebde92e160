import pytest

import saiten
from saiten.flows.cli.metric_list import describe
from saiten.metrics import registry
from saiten.metrics.spellings import ALIASES, normalized
from support.harness import scores

TABLE = {"prediction": ["a cat sat on the mat", "no"], "reference": ["a cat sat on a mat", "no"]}


@pytest.mark.parametrize(
    ("usual", "ours"),
    [
        ("ROUGE-L", "rougeL"),
        ("rouge-1", "rouge1"),
        ("ROUGE_Lsum", "rougeLsum"),
        ("chrF++", "chrf:word_order=2"),
        ("BLEU-2:lowercase=true", "bleu:order=2,lowercase=true"),
        ("PCC", "pearson"),
        ("roc_auc", "auc"),
        ("BERTScore", "bertscore"),
        ("nDCG@10", "ndcg@10"),
        ("P@5", "precision@5"),
        ("F0.5", "f1:beta=0.5"),
        ("Kendall's tau", "kendall"),
        ("TPR:at-fpr=0.1", "recall:at_fpr=0.1"),
    ],
)
def test_a_usual_spelling_is_the_same_metric(usual, ours):
    assert registry.parse(usual) == registry.parse(ours)


def test_every_alias_leads_to_a_metric_and_hides_none():
    assert ALIASES.keys().isdisjoint(map(normalized, registry.BUILT_IN))
    for alias in ALIASES:
        assert registry.parse(alias.replace("@k", "@3")).name in registry.BUILT_IN


def test_a_score_and_its_gate_go_by_the_name_that_was_typed():
    usual, ours = scores(TABLE, ["chrF++", "chrf:word_order=2"], gate="chrF++>0.1")
    assert usual["metric"] == "chrF++"
    assert (usual["value"], usual["signature"]) == (ours["value"], ours["signature"])


@pytest.mark.parametrize(
    "name",
    [
        "bleurt",
        "comet",
        "GLEU",
        "BARTScore",
        "smape",
        "mase",
        "rouge3",
        "R-precision",
        "fnr",
        "dcg@5",
    ],
)
def test_another_metric_is_offered_no_look_alike(name):
    with pytest.raises(saiten.InputError, match="among those built in") as refusal:
        saiten.score(TABLE, name)
    assert "Did you mean" not in str(refusal.value)


@pytest.mark.parametrize(
    ("typo", "meant"),
    [("blue", "bleu"), ("acuracy", "accuracy"), ("presicion", "precision"), ("ndgc@5", "ndcg@K")],
)
def test_a_typing_error_gets_a_hint(typo, meant):
    with pytest.raises(saiten.InputError, match=f"Did you mean '{meant}'"):
        saiten.score(TABLE, typo)


def test_the_list_of_options_shows_where_a_number_or_a_name_will_do():
    lines = describe("judge").split()
    assert {"question=true|false|...", "temperature=(default|...)"} <= set(lines)
    assert "variant=b|c" in describe("kendall").split()


def test_a_mistyped_option_may_be_one_that_every_metric_has():
    with pytest.raises(saiten.InputError, match=r"no option 'smaple'.*'sample'"):
        saiten.score({"prediction": ["a"], "reference": ["a"]}, "chrf:smaple=0.5")
