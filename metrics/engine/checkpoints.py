"""Keeps what a partition gave, under a key made of everything that it depends on."""

import hashlib
import json
import zlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import astuple

from saiten.metrics.contract.cluster import Store
from saiten.metrics.contract.findings import Note
from saiten.metrics.engine.tally import Tally
from saiten.metrics.sums.table import Sums

FOLDER = "checkpoints"
_FORMAT = 1


def digest(*parts: object) -> str:
    text = json.dumps([_FORMAT, *parts], sort_keys=True)
    return hashlib.blake2b(text.encode(), digest_size=20).hexdigest()


def save(store: Store, key: str, blobs: Sequence[bytes | memoryview]) -> None:
    """The file is a checksum, a line with the sizes of the blobs, and the blobs."""
    body = b"".join([json.dumps([len(blob) for blob in blobs]).encode(), b"\n", *blobs])
    store.write(f"{FOLDER}/{key}", _checksum(key, body) + body)


def load(store: Store, key: str) -> list[bytes] | None:
    """The blobs, or None if they are absent or damaged."""
    try:
        data = store.read(f"{FOLDER}/{key}")
    except FileNotFoundError:
        return None
    if _checksum(key, memoryview(data)[4:]) != data[:4]:
        return None
    blobs, start = [], data.index(b"\n", 4) + 1
    for size in json.loads(data[4:start]):
        blobs.append(data[start : start + size])
        start += size
    return blobs


def _checksum(key: str, body: bytes | memoryview) -> bytes:
    """It covers the key, so that a sound file under the wrong name counts as damaged."""
    return zlib.crc32(body, zlib.crc32(key.encode())).to_bytes(4)


def save_tally(store: Store, key: str, tally: Tally) -> None:
    notes = json.dumps([[astuple(note), count] for note, count in tally.notes.items()])
    tables = [tally.counts] if tally.sums is None else [tally.counts, tally.sums]
    save(store, key, [notes.encode(), *(table.to_bytes() for table in tables)])


def load_tally(store: Store, key: str) -> Tally | None:
    if (blobs := load(store, key)) is None:
        return None
    notes = Counter({Note(*note): count for note, count in json.loads(blobs[0])})
    counts, *sums = map(Sums.from_bytes, blobs[1:])
    return Tally(counts, sums[0] if sums else None, notes)
