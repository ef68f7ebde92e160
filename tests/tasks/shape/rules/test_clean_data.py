"""Real public data, scored as its field does, is never refused, and its few notes are true."""

import polars as pl
import pytest

import saiten
from support.data import real

TRANSLATION = {"metrics": ["bleu", "chrf", "rouge1"]}
LABELS = ["accuracy", "f1", "mcc"]
RUNS = {
    "asr_librispeech_test-clean": {"metrics": ["wer:ignore_punctuation=true", "cer"]},
    "captions_coco_val2014_1k": {"metrics": ["cider", "bleu"]},
    "captions_flickr8k_expert": {"metrics": ["cider", "rougeL"]},
    "classification_cifar10": {"metrics": [*LABELS, "auc", "ece", "log_loss"]},
    "classification_imagenet_top1": {"metrics": LABELS},
    "classification_imdb": {"metrics": [*LABELS, "auc", "log_loss"]},
    "gsm8k_solutions": {"metrics": ["numeric_match", "exact_match", "rouge1"]},
    "math_zeroeval_l5": {"metrics": "exact_match", "reference": "answer"},
    "mqm_ted_ende": TRANSLATION,
    "mt_wmt22_de-en": TRANSLATION,
    "mt_wmt23_en-de": TRANSLATION,
    "mt_wmt23_en-ja": {"metrics": ["bleu", "chrf", "cer"], "language": "ja"},
    "mt_wmt23_en-zh": {**TRANSLATION, "language": "zh"},
    "mt_wmt23_he-en": TRANSLATION,
    "mt_wmt24_en-de": {**TRANSLATION, "slice": "domain"},
    "ner_wnut17": {"metrics": ["precision", "recall", "f1", "accuracy"]},
    "ordinal_asap2_essays": {"metrics": ["qwk:round=true", "mape"]},
    "ordinal_llmjudge": {"metrics": ["kappa", "qwk", "f1"]},
    "qa_squad11_dev": {"metrics": ["exact_match", "token_f1"], "slice": "title"},
    "regression_wmt22_qe": {"metrics": ["pearson", "spearman"], "slice": "language_pair"},
    "summaries_realsumm": {"metrics": ["rouge1", "rougeLsum"]},
    "tabular_adult_test": {"metrics": [*LABELS, "auc"], "slice": ["occupation", "race"]},
    "toolcalls_bfcl_single": {"metrics": "mean:of=is_correct", "slice": "category"},
}
EMPTY = "Rows in which column 'prediction' is empty or null, scored as empty text: {:,}."


@pytest.mark.parametrize("name", RUNS)
def test_the_only_note_counts_the_empty_predictions(name):
    rows = pl.read_parquet(real(f"{name}.parquet"))
    predictions = rows["prediction"]
    is_text = predictions.dtype == pl.String
    empty = (predictions.fill_null("") == "").sum() if is_text else 0
    result = saiten.score(rows, **RUNS[name], ci=False)
    assert result.warnings == [EMPTY.format(empty)] * bool(empty)
