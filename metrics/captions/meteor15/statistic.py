"""The sums behind Meteor 1.5's score, and its formula with the parameters tuned for English."""

from collections.abc import Iterable, Mapping

import numpy as np

from saiten.infra.buffers import Array, offsets_of
from saiten.infra.platforms import Extra
from saiten.metrics.base.kinds import Invalid
from saiten.metrics.base.statistic import Batch, Rows
from saiten.metrics.captions.meteor15 import search, word_lists
from saiten.metrics.captions.meteor15.matching import EXACT, look_up
from saiten.metrics.captions.meteor15.normalizing import normalized
from saiten.metrics.text.statistic import TextStatistic, tokenize
from saiten.metrics.text.tokenizers import Tokenizer
from saiten.metrics.text.tokens import Pairs

_ALPHA, _BETA, _GAMMA = 0.85, 0.2, 0.6
_CONTENT_WORD, _FUNCTION_WORD = 3, 1
"""δ = 0.75. Whole weights keep the sums exact."""
_LONGEST = 2000


class WeightedMatches(TextStatistic):
    """The counts of each row's alignment with the reference that gives it the highest score."""

    def extras(self) -> Iterable[Extra]:
        return word_lists.EXTRAS

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        pairs = batch.shared(_normalized_pairs, self.tokenizer)
        longest = pairs.reduce(np.maximum, pairs.reference_lengths)
        problem, remedy = f"which has over {_LONGEST:,} words", "Split it into sentences"
        yield Invalid("prediction", pairs.prediction_lengths > _LONGEST, problem, remedy)
        yield Invalid("reference", longest > _LONGEST, problem, remedy)

    def measure(self, batch: Batch) -> Rows:
        pairs = batch.shared(_normalized_pairs, self.tokenizer)
        tokens, rows, common = pairs.tokens, len(pairs), word_lists.function_words()
        weights = np.where(
            [word in common for word in tokens.words()], _FUNCTION_WORD, _CONTENT_WORD
        )
        texts = tokens.ids, tokens.offsets, pairs.references
        aligned = search.align_all(*texts, look_up(tokens), weights)[rows:].T
        full = search.STAGE_WEIGHTS[EXACT] * np.diff(
            offsets_of(weights[tokens.ids])[tokens.offsets]
        )
        # A text that is matched whole, in one chunk, is not fragmented at all.
        complete = (
            aligned[search.COVERED]
            == pairs.spread(pairs.prediction_lengths) + pairs.reference_lengths
        )
        counts = {
            "prediction_matched": aligned[search.PREDICTED_CREDIT],
            "prediction_weight": pairs.spread(full[:rows]),
            "reference_matched": aligned[search.CREDIT],
            "reference_weight": full[rows:],
            "matched_words": aligned[search.COVERED],
            "chunks": aligned[search.CHUNKS] * ~(complete & (aligned[search.CHUNKS] == 1)),
        }
        best = pairs.best(meteor_score(counts))
        return Rows({name: column[best] for name, column in counts.items()})


def meteor_parts(counts: Mapping[str, Array]) -> dict[str, Array]:
    """`matched_words` counts both sides, and the penalty takes their mean."""
    fragmentation = _ratio(2 * counts["chunks"], counts["matched_words"])
    return {
        "precision": _ratio(counts["prediction_matched"], counts["prediction_weight"]),
        "recall": _ratio(counts["reference_matched"], counts["reference_weight"]),
        "fragmentation_penalty": _GAMMA * fragmentation**_BETA,
    }


def meteor_score(counts: Mapping[str, Array]) -> Array:
    precision, recall, penalty = meteor_parts(counts).values()
    return _ratio(precision * recall, _ALPHA * precision + (1 - _ALPHA) * recall) * (1 - penalty)


def _ratio(part: Array, total: Array) -> Array:
    return part / np.where(total, total, 1)


def _normalized_pairs(batch: Batch, tokenizer: Tokenizer) -> Pairs:
    pairs = batch.shared(tokenize, tokenizer)
    return Pairs(normalized(pairs.tokens), pairs.references)
