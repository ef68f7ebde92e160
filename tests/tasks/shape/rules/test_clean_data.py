"""Real public data, scored as its field does, raises no doubt."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from saiten.infra.threads import InProcessExecutor
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.read.frames import open_frame
from saiten.tasks.settings.run import Scoring
from saiten.tasks.shape.checks import checks_for
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.stage import shape
from support.data import real

TRANSLATION = {"metrics": ["bleu", "chrf"]}
LABELS = ["accuracy", "f1", "mcc"]
RUNS = {
    "asr_librispeech_test-clean": {"metrics": ["wer:ignore_punctuation=true", "cer"]},
    "captions_coco_val2014_1k": {"metrics": ["cider", "bleu"]},
    "captions_flickr8k_expert": {"metrics": ["cider", "rougeL"]},
    "classification_cifar10": {"metrics": [*LABELS, "auc", "ece"]},
    "classification_imagenet_top1": {"metrics": LABELS, "slice": "label"},
    "classification_imdb": {"metrics": [*LABELS, "log_loss"]},
    "gsm8k_solutions": {"metrics": ["exact_match", "rouge1"]},
    "mt_wmt22_de-en": TRANSLATION,
    "mt_wmt23_en-de": TRANSLATION,
    "mt_wmt23_en-ja": {"metrics": ["bleu", "chrf", "cer"], "language": "ja"},
    "mt_wmt23_en-zh": {**TRANSLATION, "language": "zh"},
    "mt_wmt23_he-en": TRANSLATION,
    "mt_wmt24_en-de": {**TRANSLATION, "slice": ["domain", "doc_id"]},
    "ordinal_asap2_essays": {"metrics": ["qwk:round=true", "mape"]},
    "ordinal_llmjudge": {"metrics": ["kappa", "qwk", "f1"]},
    "qa_squad11_dev": {"metrics": ["exact_match"], "slice": "title"},
    "regression_wmt22_qe": {"metrics": ["pearson"], "slice": "language_pair"},
    "summaries_realsumm": {"metrics": ["rouge1", "rougeLsum"]},
    "tabular_adult_test": {"metrics": [*LABELS, "auc"], "slice": ["occupation", "race"]},
}


@pytest.mark.parametrize("name", RUNS)
def test_no_check_warns(name):
    """The checks run by themselves, as the metrics would take most of the time."""
    dataset = open_frame(table := pq.read_table(real(f"{name}.parquet")))
    plan, executor = make_plan(Scoring.parse(RUNS[name]), dataset.schema, name), InProcessExecutor()
    plan, index = shape(plan, dataset.split(plan, executor), None, executor)
    partitions = [LoadedPartition(part, plan.layout, plan.own_columns()) for part in index.parts]
    checks = checks_for(plan, len(table))
    assert checks
    for check in checks:
        facts = check.merge(pa.concat_tables(map(check.collect, partitions)))
        assert list(check.warnings(facts)) == []
