"""Answers compared by the rules of SQuAD (Rajpurkar et al., 2016 and 2018) and of JSQuAD."""

import re
import string
from collections.abc import Mapping
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, list_buffers, to_numpy
from saiten.infra.jit import kernel
from saiten.metrics.answers.kinds import Answer, AnswersOrNone
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.metric import Context
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.text.cleaning import respaced
from saiten.metrics.text.ngrams import match_ngrams
from saiten.metrics.text.statistic import pair_up
from saiten.metrics.text.tokenizers import Tokenizer
from saiten.metrics.text.tokens import Tokens, number_words
from saiten.metrics.text.unicode import lower, rewrite

Normalizer = Literal["squad", "jsquad"]

_PUNCTUATION = f"[{re.escape(string.punctuation)}]+"
_ARTICLES = ("a", "an", "the")
_ARTICLE = re.compile(rf"\b(?:{'|'.join(_ARTICLES)})\b")


def rules_for(context: Context) -> Normalizer:
    """JSQuAD's rules suit Chinese too, which has no spaces either."""
    return "jsquad" if context.language in ("ja", "zh") else "squad"


class SharedTokens(Statistic):
    """Whether a row equals one of its references once normalised, and its best F1."""

    normalizer: Normalizer
    literal: bool

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": Answer(self.literal), "reference": AnswersOrNone(self.literal)}

    def measure(self, batch: Batch) -> Rows:
        pairs = pair_up(batch, _words if self.normalizer == "squad" else _characters)
        hits = match_ngrams(pairs, 1).by_reference[:, 0]
        predicted, wanted = pairs.spread(pairs.prediction_lengths), pairs.reference_lengths
        # Silence is right where there is no answer, but not against an answer such as "the".
        unanswerable = to_numpy(pc.binary_length(list_buffers(batch["reference"])[0])) == 0
        hits = hits + (unanswerable & (predicted == 0))
        precision, recall = hits / np.maximum(predicted, 1), hits / np.maximum(wanted, 1)
        f1 = 2 * precision * recall / np.where(hits, precision + recall, 1)
        best = pairs.best(f1)
        matches = _equals_any(pairs.tokens.ids, pairs.tokens.offsets, pairs.references)
        facts: dict[Fact, int] = {}
        if not self.literal:
            # As in SQuAD 2.0's script, an answer with no word left is none beside a real one.
            silent = (pairs.prediction_lengths == 0) & (pairs.reduce(np.maximum, wanted) > 0)
            facts["emptied_reference"] = int(np.sum(matches & silent))
            matches &= ~silent
        columns = {
            "matches": matches,
            "f1": f1[best],
            "precision": precision[best],
            "recall": recall[best],
        }
        return Rows(columns, facts=facts)


def _words(texts: pa.LargeStringArray) -> Tokens:
    """Lower case, without ASCII punctuation or articles. Each distinct word is seen once."""
    raw = number_words(texts)
    words = pc.replace_substring_regex(lower(raw.vocabulary), _PUNCTUATION, "")
    words = pc.if_else(pc.is_in(words, pa.array(_ARTICLES, words.type)), "", words)
    irregular = ~to_numpy(pc.ascii_is_alnum(words)) & (to_numpy(pc.binary_length(words)) > 0)
    return raw.refined(Tokenizer(name="none")(rewrite(words, irregular, _without_articles)))


def _without_articles(words: pa.Array) -> pa.Array:
    """Python's word boundary also finds an article beside a dash or a curly quote."""
    return pa.array([_ARTICLE.sub(" ", word) for word in words.to_pylist()], words.type)


def _characters(texts: pa.LargeStringArray) -> Tokens:
    """Lower case, without a closing 。. One space between words counts as a character."""
    closed = pc.utf8_rtrim(lower(texts), "。")
    return Tokenizer(name="char-and-space")(respaced(closed, shortest_run=1))


@kernel
def _equals_any(ids: Array, offsets: Array, references: Array) -> Array:
    found = np.zeros(len(references) - 1, np.bool_)
    for row in range(len(found)):
        length = offsets[row + 1] - offsets[row]
        for text in range(references[row], references[row + 1]):
            if offsets[text + 1] - offsets[text] == length:
                same = 0
                while same < length and ids[offsets[row] + same] == ids[offsets[text] + same]:
                    same += 1
                found[row] |= same == length
    return found
