import jiwer
import numpy as np
from hypothesis import strategies as st

from support.harness import Case, tables

PIECES = [
    "a ",
    "a",
    "A ",
    "it's ",
    "its ",
    "é",
    "É ",
    " ",
    "\t",
    "\n",
    "　",
    ", ",
    "。",
    "猫",
    "😀",
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)
PAIRS = tables(prediction=TEXTS, reference=TEXTS)
ANSWERS = st.sampled_from(["a", "A", "a ", "b", "7", "007"])
IGNORING = "ignore_case=true,ignore_punctuation=true"


def of(measure, simplify=lambda texts: texts):
    return lambda table: measure(simplify(table["reference"]), simplify(table["prediction"]))


def simplify(texts):
    return jiwer.RemovePunctuation()(jiwer.ToLowerCase()(texts))


def any_equal(table):
    rows = zip(table["prediction"], table["references"], strict=True)
    return np.mean([prediction in references for prediction, references in rows])


CASES = [
    Case("wer", PAIRS, of(jiwer.wer)),
    Case("cer", PAIRS, of(jiwer.cer)),
    Case(f"wer:{IGNORING}", PAIRS, of(jiwer.wer, simplify), examples=10),
    Case(f"cer:{IGNORING}", PAIRS, of(jiwer.cer, simplify), examples=10),
    Case(
        "exact_match",
        tables(prediction=ANSWERS, references=st.lists(ANSWERS, min_size=1, max_size=3)),
        any_equal,
    ),
]
