"""Tells apart servers that offer different models under one name."""

import hashlib
import json
import logging
from collections.abc import Mapping
from contextlib import suppress
from operator import itemgetter

from saiten.infra.executor import Job
from saiten.infra.row_cache import RowCache
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.statistic import Corpus, CorpusPass
from saiten.metrics.judge.access import address
from saiten.metrics.judge.migration import pack_earlier_verdicts
from saiten.metrics.judge.verdicts import CacheScope

ORIGINS = "verdict-origins/runs"
"""For verdicts that were stored without an address: the `base_url` values that the runs of the
time gave for each model, as JSON. Null stands for a run that took it from the environment."""

log = logging.getLogger(__name__)


class ServerLookup(CorpusPass[CacheScope]):
    """Finds the server before any row is judged, as verdicts and checkpoints belong to it."""

    model: str
    base_url: str | None
    server: str | None

    def inputs(self) -> Mapping[str, Kind]:
        return {}

    def run(self, corpus: Corpus) -> CacheScope:
        if self.base_url:
            url = address(self.base_url)
        else:  # it is in the workers' environment
            [url] = corpus.executor.run(Job("Finding the judge", address, [None], itemgetter(0)))
        pack_earlier_verdicts(cache := RowCache.of(corpus.executor))
        return CacheScope(self.server or url, self._gave_earlier(url, cache))

    def fingerprint(self, outcome: CacheScope) -> str:
        return outcome.server

    def _gave_earlier(self, url: str, cache: RowCache) -> bool:
        """Whether this server gave the model's verdicts that were stored without an address."""
        if cache.kept is None:
            return False
        origins = []
        with suppress(FileNotFoundError, ValueError):
            origins = json.loads(cache.kept.read(ORIGINS)).get(self.model, [])
        if any(origins) or (origins and self.base_url):
            return origins == [url]
        # Nothing records the address, so they go to the first server that is asked, and no other.
        claim = f"verdict-origins/{hashlib.sha256(self.model.encode()).hexdigest()}"
        with suppress(FileNotFoundError):
            return cache.kept.read(claim) == url.encode()
        if cache.writable:
            cache.writable.write(claim, url.encode())
        if origins:
            log.warning(
                "The cached verdicts of %s name no server, and are taken to be those of %s. "
                "If another server gave them, delete _cache under --out.",
                *(self.model, url),
            )
        return True
