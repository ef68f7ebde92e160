from fractions import Fraction

import numpy as np
from hypothesis import strategies as st

from support.answers import jsquad_tokens, plain_f1, plain_match, squad_tokens
from support.harness import Case, tables
from support.texts import rows_of, sentences

WORDS = [
    "The",
    "a",
    "an’",
    "the–Nile",
    "Nile",
    "t.he",
    "ΟΔΟΣ",
    "οδος",
    "é",
    "the_",
    "猫",
    "。",
    ".",
]
PHRASES = sentences(WORDS, (" ", " ", "", "\t", "　"), max_words=3)
QUESTIONS = tables(prediction=PHRASES, references=st.lists(PHRASES.filter(bool), max_size=3))
ANSWERS = st.sampled_from(["a", "A", "a ", "b", "7", "007"])
NUMBERS = {"5": 5, "5.00": 5, "-5": -5, "3-5": 5, "1,100": 1100, "１１００": 1100, "1e3": 1000}
SOLUTIONS = st.sampled_from([f"2 + 2 is {number}." for number in NUMBERS])
SUMS = tables(prediction=SOLUTIONS, references=st.lists(SOLUTIONS, min_size=1, max_size=2))


def mean_of(of_row, *arguments):
    return lambda table: np.mean([of_row(*row, *arguments) for row in rows_of(table)])


def near(prediction, references, tolerance):
    given, *wanted = (NUMBERS[text.split()[-1][:-1]] for text in (prediction, *references))
    return any(abs(given - number) <= tolerance * abs(number) for number in wanted)


CASES = [
    Case(
        "exact_match",
        tables(prediction=ANSWERS, references=st.lists(ANSWERS, min_size=1, max_size=3)),
        mean_of(lambda prediction, references: prediction in references),
    ),
    Case(
        "exact_match:normalizer=squad",
        QUESTIONS,
        mean_of(plain_match, squad_tokens),
        settings={"language": "en"},
    ),
    Case("exact_match:normalizer=jsquad", QUESTIONS, mean_of(plain_match, jsquad_tokens)),
    Case("token_f1:normalizer=squad", QUESTIONS, mean_of(plain_f1, squad_tokens)),
    Case("token_f1:normalizer=jsquad", QUESTIONS, mean_of(plain_f1, jsquad_tokens), examples=10),
    Case("numeric_match", SUMS, mean_of(near, 0), examples=10),
    Case("numeric_match:tolerance=0.1", SUMS, mean_of(near, Fraction(1, 10)), examples=10),
]
