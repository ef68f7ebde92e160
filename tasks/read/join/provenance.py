"""Finds the lines of the user's own files that a joined row came from."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from hashlib import sha256

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.infra.errors import RunError
from saiten.infra.executor import Partition, Store

PREDICTIONS, TRUTH = 0, 1
PLACES = ("<prediction>", "<truth>")
"""For each side, the column that holds a row's partition and its row there, as one number."""
PER_PARTITION = 1 << 40


def places_in(partition: int, rows: int) -> Array:
    return partition * PER_PARTITION + np.arange(rows)


@dataclass(frozen=True)
class Provenance:
    """The partitions of both sides lie in scratch storage, so that a joined one stays small."""

    store: Store
    name: str
    checksum: bytes
    """Others may be able to write to the storage, so only our own bytes are unpickled."""

    @staticmethod
    def write(store: Store, folder: str, sides: Sequence[Sequence[Partition]]) -> "Provenance":
        store.write(name := f"{folder}/sources", data := pickle.dumps(sides))
        return Provenance(store, name, sha256(data).digest())

    def locate_in(self, joined: pa.Table, row: int) -> str:
        places = enumerate(joined[name][row].as_py() for name in PLACES)
        return " with ".join(self.place(side, at) for side, at in places if at is not None)

    def place(self, side: int, place: int) -> str:
        partition, row = divmod(place, PER_PARTITION)
        if sha256(data := self.store.read(self.name)).digest() != self.checksum:
            raise RunError(f"The temporary file {self.name} changed during the run. Run again.")
        return pickle.loads(data)[side][partition].locate(row)
