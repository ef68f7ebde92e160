"""Fetches byte ranges of a file behind a URL, in few requests that wait side by side.

A store is slow to answer, and fast to send. So neighbouring ranges share a request, and what was
fetched is kept for a while, since several stages may read the same column.
"""

import io
from bisect import bisect_right
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from threading import Lock
from typing import BinaryIO, TypeAlias

from cachetools import RRCache

from saiten.infra.threads import map_waiting

Range: TypeAlias = tuple[int, int]
"""The first byte, and the one after the last."""

KEPT_BYTES = 64 << 20
REQUEST_BYTES = 8 << 20
"""A request takes no further range once it is this large, so that several connections send."""
MOST_GAP = 0.1
"""A request may fetch this share more than its ranges hold."""

# Stages read the files in the same order, so the oldest entry is the next that is needed. A cache
# that evicts it would never hit, and one that evicts at random does.
_kept = RRCache[tuple[Hashable, Range], bytes](KEPT_BYTES, getsizeof=len)
_lock = Lock()


def fetch(
    file: Hashable,
    ranges: Sequence[Range],
    read: Callable[[int, int], bytes],
    check: Callable[[Mapping[Range, bytes]], None],
) -> dict[Range, bytes]:
    """The bytes of each range. New ones are used, and kept, only once they have passed `check`."""
    with _lock:
        known = {span: _kept[file, span] for span in ranges if (file, span) in _kept}

    def request(spans: list[Range]) -> dict[Range, bytes]:
        first = spans[0][0]
        data = read(first, max(end for _, end in spans))
        return {(start, end): data[start - first : end - first] for start, end in spans}

    answers = map_waiting(request, list(coalesced(sorted(set(ranges) - set(known)))))
    if new := {span: data for answer in answers for span, data in answer.items()}:
        check(new)
    with _lock:
        _kept.update({(file, span): data for span, data in new.items() if len(data) < KEPT_BYTES})
    return known | new


def coalesced(ranges: Sequence[Range], size: int = REQUEST_BYTES) -> Iterator[list[Range]]:
    """Groups sorted ranges into requests.

    >>> list(coalesced([(0, 100), (100, 200), (205, 300), (400, 500)]))
    [[(0, 100), (100, 200), (205, 300)], [(400, 500)]]
    """
    spans: list[Range] = []
    needed = 0
    for start, end in ranges:
        too_sparse = spans and end - spans[0][0] > (1 + MOST_GAP) * (needed + end - start)
        if too_sparse or needed >= size:
            yield spans
            spans, needed = [], 0
        spans.append((start, end))
        needed += end - start
    if spans:
        yield spans


class Prefetched(io.RawIOBase):
    """A stream that answers from the ranges that were fetched, and else asks `stream`."""

    def __init__(self, stream: BinaryIO, fetched: Mapping[Range, bytes]) -> None:
        self._stream, self._fetched, self._ranges = stream, fetched, sorted(fetched)
        self.missed = False
        """Whether `stream` had to be read."""

    def read(self, size: int = -1) -> bytes:
        position = self.tell()
        if size >= 0 and (index := bisect_right(self._ranges, position, key=lambda r: r[0])):
            start, end = span = self._ranges[index - 1]
            if position + size <= end:
                self.seek(position + size)
                return self._fetched[span][position - start : position - start + size]
        self.missed = True
        return self._stream.read(size)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._stream.seek(offset, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
