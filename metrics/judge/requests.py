"""Gets the verdicts of one task: from the cache where it can, else several at a time."""

from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, suppress
from dataclasses import dataclass

from saiten.infra.errors import RunError
from saiten.infra.quoting import private, revealed, values_log
from saiten.metrics.judge.access import Access
from saiten.metrics.judge.rate_limiter import RateLimiter, Stopped
from saiten.metrics.judge.scales import VerdictScale
from saiten.metrics.judge.verdicts import Failure, Request, Verdict, VerdictCache

GIVE_UP_AFTER = 32
"""How many failures in a row show that the fault is not in the rows."""


@dataclass(frozen=True)
class Connection:
    """The options that say how to ask, and cannot change a verdict of a given server."""

    base_url: str | None
    key_env: str | None
    server: str | None
    concurrency: int
    rpm: float | None
    timeout: float
    retries: int
    max_failed: float


class CircuitBreaker:
    """Ends a task that has no prospect of verdicts, before the whole corpus is paid for.

    Unusable replies count only until a verdict is seen: a rerun asks for nothing but the rows
    that failed before, and must not stop for that.
    """

    def __init__(self, *, enabled: bool, has_verdict: bool) -> None:
        self._enabled, self._has_verdict = enabled, has_verdict
        self._streak = 0
        self._causes: set[str] = set()

    def record(self, outcome: Verdict | Failure) -> None:
        if isinstance(outcome, Verdict):
            self._has_verdict, self._streak = True, 0
            return
        why = outcome.cause + private(f": {outcome.detail}")
        if outcome.cause not in self._causes:
            self._causes.add(outcome.cause)
            values_log.warning("The judge gave no verdict, for %s", revealed(why))
        self._streak += outcome.transient or not self._has_verdict
        if self._streak >= GIVE_UP_AFTER and self._enabled:
            raise RunError(
                f"The judge failed on {GIVE_UP_AFTER} rows in a row, last for {why}. "
                "Check the server and the rubric, or set max_failed=1."
            )


def get_verdicts(
    requests: Sequence[Request],
    scale: VerdictScale,
    connection: Connection,
    cache: VerdictCache,
    insisted: Collection[str],
) -> list[Verdict | Failure]:
    """`insisted` are the parts of a request that the user has set, and a server may not refuse."""
    verdicts = cache.get(requests, latest=True)
    known: dict[int, Verdict | Failure] = {**verdicts}
    if len(known) < len(requests):
        known = cache.failures(requests) | known
    if missing := {index: r for index, r in enumerate(requests) if index not in known}:
        breaker = CircuitBreaker(enabled=connection.max_failed < 1, has_verdict=bool(verdicts))
        fresh = _ask(list(missing.values()), scale, connection, cache, insisted, breaker)
        known.update(zip(missing, fresh, strict=True))
    return [known[index] for index in range(len(requests))]


def _ask(
    requests: Sequence[Request],
    scale: VerdictScale,
    connection: Connection,
    cache: VerdictCache,
    insisted: Collection[str],
    breaker: CircuitBreaker,
) -> list[Verdict | Failure]:
    from saiten.metrics.judge.endpoint import Endpoint

    access = Access.from_environment(connection.base_url, connection.key_env)
    limiter = RateLimiter(connection.rpm)
    endpoint = Endpoint(access, scale, limiter, connection.timeout, connection.retries, insisted)

    def ask_and_keep(request: Request) -> Verdict | Failure:
        try:
            if isinstance(outcome := endpoint.ask(request), Verdict):
                cache.put(request, outcome)
        except BaseException:
            limiter.stop()
            raise
        return outcome

    # Leaving the pool waits for the requests in flight, so their verdicts are kept too.
    with closing(endpoint), closing(cache), ThreadPoolExecutor(connection.concurrency) as threads:
        try:
            futures = [threads.submit(ask_and_keep, request) for request in requests]
            for future in as_completed(futures):
                with suppress(Stopped):  # the future that holds the cause is yet to come
                    breaker.record(future.result())
            # The next task has a limiter of its own, so its first turn is awaited here.
            limiter.take_turn()
        finally:
            limiter.stop()
    outcomes = [future.result() for future in futures]
    answered = zip(requests, outcomes, strict=True)
    cache.put_failures([(r, outcome) for r, outcome in answered if isinstance(outcome, Failure)])
    return outcomes
