import numpy as np
from hypothesis import strategies as st

from support.harness import Case, tables
from support.models import MINI, RERANKER, bert_score, cosines, cross_encoder, downloaded

WORDS = st.sampled_from(["the", "cat", "sat", "Tokyo", "unbelievably", "猫", "3.5", "!", "[SEP]"])


def texts(min_words):
    return st.lists(WORDS, min_size=min_words, max_size=6).map(" ".join)


@st.composite
def pairs(draw, model=MINI):
    downloaded(model)
    references = st.lists(texts(1), min_size=1, max_size=3)
    return draw(tables(2, 5, prediction=texts(0), references=references))


def f(table, rows=slice(None), **options):
    return bert_score(table, downloaded(MINI), 2, batch_size=1, **options)["f"][rows].mean()


def f_with_idf(table, rows=slice(None)):
    return f(table, rows, idf=True)


def cosine(table):
    return cosines(table, downloaded(MINI)).mean()


def relevance(table):
    rows = zip(table["prediction"], table["references"], strict=True)
    pairs = ([(reference, one) for reference in references] for one, references in rows)
    return np.mean([cross_encoder(downloaded(RERANKER), some).max() for some in pairs])


CHEAPLY = {"tolerance": 1e-5, "examples": 5}
CASES = [
    Case(f"bertscore:model={MINI},layer=2", pairs(), f, **CHEAPLY),
    Case(
        f"bertscore:model={MINI},layer=2,idf=true",
        pairs(),
        f_with_idf,
        slice_reference=f_with_idf,
        **CHEAPLY,
    ),
    Case(f"embedding_similarity:model={MINI}", pairs(), cosine, **CHEAPLY),
    Case(f"cross_encoder:model={RERANKER},pair=reference", pairs(RERANKER), relevance, **CHEAPLY),
]
