import numpy as np
from pycocoevalcap.cider.cider_scorer import precook

from support.captions import coco_cider, nltk_meteor
from support.harness import Case
from support.texts import text_tables

WORDS = "The the a dog dogs hound frank ran running runs car auto automobile big large , .".split()  # noqa: SIM905


def cider_by_row(table):
    """NaN where all rows' references have the same n-grams, to which pycocoevalcap gives 0."""
    sets = {frozenset().union(*map(precook, texts)) for texts in table["references"]}
    return coco_cider(table) if len(sets) > 1 else np.full(len(table["references"]), np.nan)


CASES = [
    Case("meteor", text_tables(WORDS), nltk_meteor),
    Case(
        "cider:tokenize=none",
        text_tables(WORDS[:8]),
        lambda table: cider_by_row(table).mean(),
        slice_reference=lambda table, rows: cider_by_row(table)[rows].mean(),
    ),
]
