"""Repeats storage operations whose failure may pass, and explains those that cannot."""

import logging
import math
import os
import time
from collections.abc import Callable
from typing import TypeVar

import tenacity

from saiten.infra.errors import InputError, RunError, SaitenError
from saiten.infra.storage.filesystems import Refused, Unavailable, access_hint

Value = TypeVar("Value")
log = logging.getLogger("saiten")

STORAGE_TIMEOUT_VARIABLE = "SAITEN_STORAGE_PATIENCE"
_TIMEOUT_SECONDS = 60
_PAUSE = tenacity.wait_exponential(0.25, max=8) + tenacity.wait_random(0, 0.25)
_NETWORK_FAULTS = (
    *("ConnectionError", "TimeoutError", "HTTPClientError", "IncompleteReadError"),
    *("ResponseParserError", "ClientConnectionError", "ClientPayloadError", "TransportError"),
    *("ServiceRequestError", "ServiceResponseError", "ProxyError", "ChecksumError", "EOFError"),
)
"""Base classes in the clients of all the clouds, by name, as most of those are not installed."""


def attempt(verb: str, url: str, operation: Callable[[], Value]) -> Value:
    """Run an operation that is safe to repeat. FileNotFoundError passes through."""
    deadline = math.inf

    def is_too_late(state: tenacity.RetryCallState) -> bool:
        nonlocal deadline  # counts from the first failure, however long the work went well
        timeout = float(os.environ.get(STORAGE_TIMEOUT_VARIABLE, _TIMEOUT_SECONDS))
        deadline = min(deadline, time.monotonic() + timeout)
        return time.monotonic() + state.upcoming_sleep > deadline

    def once() -> Value:
        try:
            return operation()
        except SaitenError:
            raise
        except Exception as error:
            raise _explained(error, f"Cannot {verb} {url}", url) from error

    def warn(state: tenacity.RetryCallState) -> None:
        problem = str(state.outcome and state.outcome.exception()).rpartition(" Check ")[0]
        log.warning("%s Trying again.", problem)

    retry = tenacity.retry_if_exception_type(Unavailable)
    return tenacity.Retrying(
        retry=retry, wait=_PAUSE, stop=is_too_late, before_sleep=warn, reraise=True
    )(once)


def _explained(error: Exception, what: str, url: str) -> Exception:
    causes = [error, *filter(None, [error.__cause__])]
    reason = str(causes[-1]).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    status = next(filter(None, map(_status, causes)), 0)
    kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    if status in (405, 501) or isinstance(error, NotImplementedError):
        return InputError(f"{what}: the service does not support that. Use another location.")
    busy = status in (408, 429) or "(RequestTimeout)" in reason  # S3 sends that as a 400
    if status >= 500 or busy or kinds.intersection(_NETWORK_FAULTS):
        return Unavailable(f"{what}: {reason}. Check the storage service, then run again.")
    if status == 404 or (isinstance(error, FileNotFoundError) and not status):
        return FileNotFoundError(reason)
    if status > 403:
        return RunError(f"{what}: {reason}. Check the storage service, then run again.")
    # An answer to HEAD has no body, so all that shows of an expired token is the status 400.
    return Refused(f"{what}: {reason}. {access_hint(url)}")


def _status(error: BaseException) -> int | None:
    """The HTTP status, wherever the client keeps it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    names = ("status_code", "status", "code")
    found = (getattr(holder, name, None) for holder in (error, response) for name in names)
    return next((status for status in found if isinstance(status, int)), None)
