"""Strategies for text, and what the reference tools make of tables of it."""

import pyarrow as pa
from hypothesis import strategies as st

from support.harness import tables

WORDS = "the The cat cats sat sitting on a mat , . 3.5 1-2 (well) don't Straße नदी &amp;".split()  # noqa: SIM905


def sentences(words=WORDS, separators=(" ",), min_words=0, max_words=14):
    """Few distinct words, so that n-grams repeat and match."""
    pieces = st.tuples(st.sampled_from(words), st.sampled_from(separators)).map("".join)
    drawn = st.lists(pieces, min_size=min_words, max_size=max_words)
    return drawn.map(lambda chosen: "".join(chosen).strip())


def text_tables(words=WORDS, separators=(" ",), **sizes):
    references = st.lists(sentences(words, separators, min_words=1), min_size=1, max_size=3)
    return tables(prediction=sentences(words, separators), references=references, **sizes)


def rows_of(table):
    return zip(table["prediction"], table["references"], strict=True)


def streams(references):
    """sacreBLEU takes a list for each place, where None fills the gaps."""
    most = max(map(len, references))
    return [[row[i] if i < len(row) else None for row in references] for i in range(most)]


def tokenized(tokenizer, texts):
    """The tokens of each text, as strings. The array is a slice, as a partition's may be."""
    tokens = tokenizer(pa.array(["Before 1", *texts, "After"], pa.large_string())[1:-1])
    spell = chr if tokens.vocabulary is None else tokens.words().__getitem__
    bounds = zip(tokens.offsets, tokens.offsets[1:], strict=False)
    return [[spell(token) for token in tokens.ids[start:end]] for start, end in bounds]
