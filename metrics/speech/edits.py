"""The edits that turn each row's nearest reference into its prediction."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.metrics.base.batch import Batch
from saiten.metrics.base.buffers import Array, to_numpy
from saiten.metrics.base.problems import Invalid
from saiten.metrics.base.statistic import Rows
from saiten.metrics.speech.alignment import count_edits
from saiten.metrics.speech.whisper import TranscriptNormalizer, normalize
from saiten.metrics.speech.words import split_words
from saiten.metrics.text.cleaning import simplified
from saiten.metrics.text.statistic import TextStatistic, all_texts
from saiten.metrics.text.tokens import Pairs
from saiten.metrics.text.unicode import WHITE_SPACE

EDITS = ("substitutions", "deletions", "insertions")


class Edits(TextStatistic):
    ignore_case: bool
    ignore_punctuation: bool
    normalizer: TranscriptNormalizer = "none"

    def measure(self, batch: Batch) -> Rows:
        texts, references = batch.shared(_transcripts, self.normalizer)
        texts = simplified(texts, self.ignore_case, self.ignore_punctuation)
        facts = dict(self.facts(batch))
        if self.tokenizer.name == "none":
            words = split_words(texts, references)
            own, theirs = np.split(words.joined, [len(batch)])
            facts["joined"] = int(np.count_nonzero(own | words.pairs.reduce(np.logical_or, theirs)))
            columns = _against_nearest(words.pairs)
            columns["reference_length"] += words.shared
        else:
            tokens = self.tokenizer(pc.utf8_trim(texts, WHITE_SPACE))
            columns = _against_nearest(Pairs(tokens, references))
        details = {name: pa.array(column) for name, column in columns.items()}
        return Rows(columns, facts=facts, details=details)


class NormalizedEdits(Edits):
    partition_rows = 5_000

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        texts, references = batch.shared(_transcripts, self.normalizer)
        failed = to_numpy(texts.is_null())
        problem = "which has a number that Whisper's normaliser cannot read"
        remedy = "Use normalizer=whisper-basic"
        yield Invalid("prediction", failed[: len(batch)], problem, remedy)
        yield Invalid("reference", np.logical_or.reduceat(failed, references[:-1]), problem, remedy)


def _transcripts(batch: Batch, normalizer: TranscriptNormalizer) -> tuple[pa.Array, Array]:
    texts, references = batch.shared(all_texts)
    return normalize(texts, normalizer), references


def _against_nearest(pairs: Pairs) -> dict[str, Array]:
    """Of references that need equally few edits, the longest gives the lowest rate."""
    edits, lengths = count_edits(pairs), pairs.reference_lengths
    nearest = pairs.best(lengths - edits.sum(0) * (lengths.max() + 1))
    columns = {name: counts[nearest] for name, counts in zip(EDITS, edits, strict=True)}
    return {**columns, "reference_length": lengths[nearest]}
