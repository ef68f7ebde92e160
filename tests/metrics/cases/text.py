import numpy as np
from pycocoevalcap.rouge.rouge import Rouge
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU, CHRF, TER

from support.harness import Case
from support.texts import rows_of, streams, text_tables

LINES = text_tables(separators=(" ", " ", " ", "\n"))


def sacre(kind, **options):
    def reference(table):
        found = kind(**options).corpus_score(table["prediction"], streams(table["references"]))
        return found.score / 100

    return reference


def rouge(name, measure="fmeasure", stem=False):
    def reference(table):
        scorer = RougeScorer([name], use_stemmer=stem)
        best = [scorer.score_multi(wanted, given)[name] for given, wanted in rows_of(table)]
        return np.mean([getattr(found, measure) for found in best])

    return reference


def coco_rouge(table):
    return np.mean([Rouge().calc_score([given], wanted) for given, wanted in rows_of(table)])


CASES = [
    Case("bleu", LINES, sacre(BLEU)),
    Case("bleu:smooth=none,order=2", LINES, sacre(BLEU, smooth_method="none", max_ngram_order=2)),
    Case(
        "bleu:smooth=floor,lowercase=true",
        LINES,
        sacre(BLEU, smooth_method="floor", lowercase=True),
    ),
    Case(
        "bleu:smooth=add-k,tokenize=intl",
        LINES,
        sacre(BLEU, smooth_method="add-k", tokenize="intl"),
    ),
    Case("chrf", LINES, sacre(CHRF)),
    Case("chrf:word_order=2", LINES, sacre(CHRF, word_order=2)),
    Case("ter", LINES, sacre(TER), examples=10),
    Case("rouge1:tokenize=ascii,stem=true", LINES, rouge("rouge1", stem=True)),
    Case("rouge2:tokenize=ascii,measure=recall", LINES, rouge("rouge2", "recall")),
    Case("rougeL:tokenize=ascii,measure=precision", LINES, rouge("rougeL", "precision")),
    Case("rougeLsum:tokenize=ascii,split_sentences=false", LINES, rouge("rougeLsum")),
    Case("rougeL:variant=coco,tokenize=none", text_tables(), coco_rouge),
]
