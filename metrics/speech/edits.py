"""The edits that turn each row's nearest reference into its prediction."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from saiten.metrics.buffers import Array
from saiten.metrics.contract.batch import Batch
from saiten.metrics.contract.findings import Note
from saiten.metrics.contract.statistic import Rows
from saiten.metrics.speech.alignment import count_edits
from saiten.metrics.speech.transcripts import with_joined_words
from saiten.metrics.text.statistic import TextStatistic

EDITS = ("substitutions", "deletions", "insertions")

_JOINED = Note(
    "Rows in which a lone tab, line break or special space joins two words, as it does in jiwer: "
    "{count}. To count them as two words, replace it with a plain space."
)


class Edits(TextStatistic):
    def measure(self, batch: Batch) -> Rows:
        pairs = self.pairs(batch)
        edits, lengths = count_edits(pairs), pairs.reference_lengths
        # Of references that need equally few edits, the longest gives the lowest rate.
        nearest = pairs.best(lengths - edits.sum(0) * (lengths.max() + 1))
        columns: dict[str, Array] = dict(zip(EDITS, edits[:, nearest], strict=True))
        columns["reference_length"] = lengths[nearest]
        details = {name: pa.array(column) for name, column in columns.items()}
        return Rows(columns, notes=self.notes(batch), details=details)

    def notes(self, batch: Batch) -> Mapping[Note, int]:
        if not self.tokenizer.needs_spaces:
            return {}
        pairs = self.pairs(batch)
        in_prediction, in_reference = np.split(with_joined_words(pairs.tokens), [len(pairs)])
        joined = in_prediction | pairs.reduce(np.logical_or, in_reference)
        return {**super().notes(batch), _JOINED: int(np.count_nonzero(joined))}
