"""The outcomes of a request, and how verdicts are cached so that none is paid for twice."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from threading import Lock
from typing import Any, TypeAlias, TypeVar

import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.infra.packs import as_keys
from saiten.infra.row_cache import RowCache
from saiten.metrics.judge.responses import may_be_cut

Request: TypeAlias = dict[str, Any]
"""The body of a chat completion request."""

EARLIER = "earlier-verdicts"
"""The row cache's signature for what earlier releases stored. Their files named no model."""
_JOURNAL_VERDICTS = 128
"""The journal is written whole for each new verdict, so it is emptied into a pack at this size."""


@dataclass(frozen=True)
class Verdict:
    score: float
    reason: str
    prompt_tokens: int
    completion_tokens: int
    answered_by: str | None = None
    """The model that the server named, or empty. None in a verdict of an earlier release."""
    temperature_dropped: bool = False
    """Whether the server refused temperature 0, and so sampled at its own."""
    is_new: bool = False
    """Whether this run has paid for it, for this row. It is not stored."""


_STORED = pa.schema(
    {
        "score": pa.float64(),
        "reason": pa.large_string(),
        "prompt_tokens": pa.int64(),
        "completion_tokens": pa.int64(),
        "answered_by": pa.large_string(),
        "temperature_dropped": pa.bool_(),
    }
)


def as_table(verdicts: Iterable[Verdict]) -> pa.Table:
    return pa.Table.from_pylist(list(map(vars, verdicts)), _STORED)


@dataclass(frozen=True)
class Failure:
    cause: str
    """The same words for every row that fails in this way."""
    detail: str
    """The server's own words, which may echo the row."""
    transient: bool = False
    """Whether the endpoint was at fault, so that the same request may yet succeed."""
    throttled: bool = False
    """Whether a rate limit was hit, with no word on how long it lasts."""


Outcome = TypeVar("Outcome", Verdict, Failure)


@dataclass(frozen=True)
class CacheScope:
    """Whose verdicts a run may use."""

    server: str
    unaddressed: bool
    """Whether those that were stored without a server's address are known to be this server's."""


@dataclass
class VerdictCache:
    """One judge's part of the row cache, for one task. A key is the server with the request."""

    rows: RowCache
    signature: str
    scope: CacheScope
    _arrived: list[tuple[bytes, Verdict]] = field(default_factory=list)
    _packed: int = 0
    """How many of those that have arrived are in a pack."""
    _safe: int = 0
    """How many are in a pack or in the journal."""
    _writing: Lock = field(default_factory=Lock)

    def keys(self, requests: Sequence[Request]) -> Array:
        return as_keys(map(self._digest, requests))

    def get(self, requests: Sequence[Request], *, latest: bool) -> dict[int, Verdict]:
        """By index. `latest` also finds what other workers and runs have just been given."""
        keys = self.keys(requests)
        verdicts = _by_index(Verdict, *self.rows.get(self.signature, keys, latest=latest))
        if missing := [index for index in range(len(requests)) if index not in verdicts]:
            earlier = self._earlier([requests[index] for index in missing], keys[missing])
            verdicts |= {missing[index]: verdict for index, verdict in earlier.items()}
        return verdicts

    def failures(self, requests: Sequence[Request]) -> dict[int, Failure]:
        """By index, the requests that have failed earlier in this run. A later run asks again."""
        hits, values = self.rows.transient().get(self.signature, self.keys(requests), latest=True)
        return _by_index(Failure, hits, values)

    def put_failures(self, failed: Sequence[tuple[Request, Failure]]) -> None:
        """A useless reply costs as much as a verdict, and the slice search reads each row again."""
        if failed:
            keys = self.keys([request for request, _ in failed])
            table = pa.Table.from_pylist([vars(failure) for _, failure in failed])
            self.rows.transient().put(self.signature, keys, table)

    def put(self, request: Request, verdict: Verdict) -> None:
        """Returns once the verdict would survive a kill. Threads that wait share one write."""
        self._arrived.append((self._digest(request), verdict))
        arrived = len(self._arrived)
        with self._writing:
            if arrived - self._packed >= _JOURNAL_VERDICTS:
                self._pack()
            elif self._safe < arrived:
                unpacked = self._arrived[self._packed :]
                self.rows.journal(self.signature, *_columns(unpacked))
                self._safe = self._packed + len(unpacked)

    def close(self) -> None:
        self._pack()

    def _pack(self) -> None:
        """Moves the journal's verdicts into a pack, where later tasks find them."""
        if unpacked := self._arrived[self._packed :]:
            self.rows.put(self.signature, *_columns(unpacked), now=True)
            self._safe = self._packed = self._packed + len(unpacked)

    def _digest(self, request: Request) -> bytes:
        return _digest([self.scope.server, request])

    def _earlier(self, requests: Sequence[Request], keys: Array) -> dict[int, Verdict]:
        """The verdicts of earlier releases, less those that this one would not have kept."""
        verdicts = _by_index(Verdict, *self.rows.get(EARLIER, keys))
        if self.scope.unaddressed:
            unaddressed = _by_index(
                Verdict, *self.rows.get(EARLIER, as_keys(map(_digest, requests)))
            )
            for index, verdict in unaddressed.items():
                limit = requests[index].get("max_tokens")
                if not (limit and verdict.completion_tokens >= limit):  # else it was cut short
                    verdicts.setdefault(index, verdict)
        return {
            index: verdict
            for index, verdict in verdicts.items()
            if verdict.answered_by is not None
            or not may_be_cut(requests[index], verdict.prompt_tokens)
        }


def _digest(key: object) -> bytes:
    """Earlier releases named their files by it, so it never changes."""
    return hashlib.sha256(json.dumps(key, sort_keys=True).encode()).digest()


def _columns(verdicts: Sequence[tuple[bytes, Verdict]]) -> tuple[Array, pa.Table]:
    return as_keys(digest for digest, _ in verdicts), as_table(verdict for _, verdict in verdicts)


def _by_index(kind: type[Outcome], hits: Array, values: pa.Table) -> dict[int, Outcome]:
    rows: list[Mapping[str, Any]] = values.to_pylist()
    return {index: kind(**row) for index, row in zip(hits.tolist(), rows, strict=True)}
