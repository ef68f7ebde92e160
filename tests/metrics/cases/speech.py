import jiwer
from hypothesis import strategies as st
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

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
SAID = ["Mr. ", "mister ", "twenty ", "one ", "21 ", "colour ", "color, ", "uh ", "[noise] ", "é"]
SPEECH = st.lists(st.sampled_from(SAID), max_size=6).map("".join)
SPOKEN = tables(prediction=SPEECH, reference=SPEECH)
IGNORING = "ignore_case=true,ignore_punctuation=true,literal=true"


def of(measure, simplify=lambda texts: texts):
    return lambda table: measure(simplify(table["reference"]), simplify(table["prediction"]))


def simplify(texts):
    return jiwer.RemovePunctuation()(jiwer.ToLowerCase()(texts))


def each(change):
    return lambda texts: list(map(change, texts))


CASES = [
    Case("wer:tokenize=none", PAIRS, of(jiwer.wer, each(lambda text: " ".join(text.split())))),
    Case("wer:tokenize=none,literal=true", PAIRS, of(jiwer.wer), examples=10),
    Case("cer", SPOKEN, of(jiwer.cer), examples=10),
    Case("cer:ignore_spaces=false", PAIRS, of(jiwer.cer)),
    Case(f"wer:tokenize=none,{IGNORING}", PAIRS, of(jiwer.wer, simplify), examples=10),
    Case(f"cer:{IGNORING}", PAIRS, of(jiwer.cer, simplify), examples=10),
    Case("cer:ignore_spaces=true", PAIRS, of(jiwer.cer, each(lambda text: "".join(text.split())))),
    Case("wer:normalizer=whisper", SPOKEN, of(jiwer.wer, each(EnglishTextNormalizer()))),
    Case("cer:normalizer=whisper-basic", SPOKEN, of(jiwer.cer, each(BasicTextNormalizer()))),
]
