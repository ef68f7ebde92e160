"""The outcomes of a request, and the cache that keeps verdicts so that none is paid for twice."""

import hashlib
import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from typing import Any, TypeAlias

from saiten.infra.executor import Store
from saiten.metrics.judge.responses import may_be_cut

Request: TypeAlias = dict[str, Any]
"""The body of a chat completion request."""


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


@dataclass(frozen=True)
class CacheScope:
    """Whose verdicts a run may use."""

    server: str
    unaddressed: bool
    """Whether those that were stored without a server's address are known to be this server's."""


@dataclass(frozen=True)
class VerdictCache:
    """A blob for each verdict, named for its server and request: it needs no lock and no index."""

    store: Store | None
    scope: CacheScope

    def get(self, request: Request) -> Verdict | None:
        verdict = self._find(request)
        # Earlier releases kept a verdict even if the server had cut its prompt.
        if verdict and verdict.answered_by is None and may_be_cut(request, verdict.prompt_tokens):
            return None
        return verdict

    def put(self, request: Request, verdict: Verdict) -> None:
        if self.store is not None:
            name = _name([self.scope.server, request])
            self.store.write(name, json.dumps(asdict(verdict)).encode())

    def _find(self, request: Request) -> Verdict | None:
        if (verdict := self._read([self.scope.server, request])) or not self.scope.unaddressed:
            return verdict
        verdict, limit = self._read(request), request.get("max_tokens")
        # Verdicts without an address include some from replies that were cut short.
        return None if verdict and limit and verdict.completion_tokens >= limit else verdict

    def _read(self, key: object) -> Verdict | None:
        if self.store is not None:
            with suppress(FileNotFoundError, ValueError, TypeError):  # absent or damaged
                return Verdict(**json.loads(self.store.read(_name(key))))
        return None


def _name(key: object) -> str:
    digest = hashlib.sha256(json.dumps(key, sort_keys=True).encode()).hexdigest()
    return f"verdicts/{digest[:2]}/{digest[2:]}.json"
