from support.captions import coco_cider, nltk_meteor
from support.harness import Case
from support.texts import text_tables

WORDS = "The the a dog dogs hound frank ran running runs car auto automobile big large , .".split()  # noqa: SIM905

CASES = [
    Case("meteor", text_tables(WORDS), nltk_meteor),
    Case(
        "cider:tokenize=none",
        text_tables(WORDS[:8]),
        lambda table: coco_cider(table).mean(),
        slice_reference=lambda table, rows: coco_cider(table)[rows].mean(),
    ),
]
