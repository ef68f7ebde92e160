"""Checkpoints as files that show whether they are whole."""

import json
import zlib
from collections.abc import Sequence
from dataclasses import dataclass

from saiten.infra.executor import Store

FOLDER = "checkpoints"


@dataclass(frozen=True)
class StoredCheckpoints:
    """Implements `Checkpoints`. A file is a checksum, a line of the blobs' sizes, and the blobs."""

    store: Store

    def save(self, key: str, blobs: Sequence[bytes | memoryview]) -> None:
        body = b"".join([json.dumps([len(blob) for blob in blobs]).encode(), b"\n", *blobs])
        self.store.write(f"{FOLDER}/{key}", _checksum(key, body) + body)

    def load(self, key: str) -> list[bytes] | None:
        try:
            data = self.store.read(f"{FOLDER}/{key}")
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
