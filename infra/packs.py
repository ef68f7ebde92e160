"""The files of the row cache. A pack holds the results of many rows, sorted by their keys.

On disk it is a checksum followed by an Arrow stream, which is searched where it lies.
"""

import zlib
from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy

PACK_BYTES = 16 << 20
"""Small packs are merged up to this size, at which a store spends more time sending than
answering."""
KEY_BYTES = 16
_HIGH, _LOW = "<high>", "<low>"
_CHECKSUM_BYTES = 8
"""Arrow's buffers stay aligned behind it."""


def as_keys(digests: Iterable[bytes]) -> Array:
    """Two uint64 for each digest, from its first `KEY_BYTES`."""
    joined = b"".join(digest[:KEY_BYTES] for digest in digests)
    return np.frombuffer(joined, ">u8").astype(np.uint64).reshape(-1, 2)


def make(keys: Array, values: pa.Table) -> pa.Table:
    keyed = values.append_column(_HIGH, pa.array(keys[:, 0]))
    return merge([keyed.append_column(_LOW, pa.array(keys[:, 1]))])


def merge(packs: Sequence[pa.Table]) -> pa.Table:
    """One pack with each key once. Two keys that share 64 bits count as one: at worst, a miss."""
    rows = pa.concat_tables(packs, promote_options="default").combine_chunks()
    _, firsts = np.unique(rows[_HIGH].to_numpy(), return_index=True)
    return rows.take(firsts)


def search(pack: pa.Table, keys: Array) -> tuple[Array, pa.Table]:
    """The indices of the keys that the pack has, and a copy of their values."""
    high, low = (to_numpy(pack[half].chunk(0)) for half in (_HIGH, _LOW))
    rows = np.searchsorted(high, keys[:, 0]).clip(max=len(high) - 1)
    hits = np.flatnonzero((high[rows] == keys[:, 0]) & (low[rows] == keys[:, 1]))
    return hits, pack.drop_columns([_HIGH, _LOW]).take(rows[hits])


def encode(pack: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, pack.schema) as stream:
        stream.write_table(pack)
    body = sink.getvalue().to_pybytes()
    return _checksum(body) + body


def is_sound(data: bytes) -> bool:
    body = memoryview(data)[_CHECKSUM_BYTES:]
    return bool(body) and _checksum(body) == data[:_CHECKSUM_BYTES]


def decode(data: bytes | memoryview) -> pa.Table:
    """The table points into `data`, which must be sound."""
    return pa.ipc.open_stream(pa.py_buffer(data)[_CHECKSUM_BYTES:]).read_all()


def _checksum(body: bytes | memoryview) -> bytes:
    return zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)
