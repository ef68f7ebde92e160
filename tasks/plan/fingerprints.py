"""Fingerprints of the rows in each bucket, which tell whether two systems can be paired."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from saiten.infra.hashing import hash_rows
from saiten.metrics.base.batch import Batch
from saiten.metrics.base.kinds import ANYTHING, Kind
from saiten.metrics.base.statistic import Rows, Statistic

HASH_BITS = 24
"""The top bits of each hash that are summed. Those of 500 billion rows still fit in int64."""


class RowFingerprints(Statistic):
    """Sums of hashes of the ids, and of the ids with their references."""

    with_references: bool

    def inputs(self) -> Mapping[str, Kind]:
        return {"reference": ANYTHING} if self.with_references else {}

    def measure(self, batch: Batch) -> Rows:
        assert batch.ids is not None
        hashes = {"ids": batch.ids}
        if self.with_references:
            hashes["references"] = hash_rows([pa.array(batch.ids), batch["reference"]])
        dropped = 64 - HASH_BITS
        return Rows({name: (hashed >> dropped).astype(np.int64) for name, hashed in hashes.items()})
