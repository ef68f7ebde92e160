"""The program that checks rows for `timed.py`, and that the system ends if one takes too long.

It and the checks that it loads import only what they need, so that it starts quickly.
"""

import gc
import os
import pickle
import resource
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pkgutil import resolve_name
from typing import Any

_IDLE_SECONDS = 30
_MEMORY_BYTES = 2 << 30
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
"""A parser makes many small objects, and Python's default of 700 would keep it collecting."""


def main() -> None:
    """Answers requests until the parent ends, or has none for a while."""
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints is no reply
    with suppress(ValueError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    with suppress(EOFError):
        while select.select([requests], [], [], _IDLE_SECONDS)[0]:
            pickle.dump(_reply(*pickle.load(requests)), replies)
            replies.flush()


def _reply(maker: str, options: tuple[Any, ...], seconds: float, row: tuple[Any, ...]) -> Any:
    try:
        check = _load(maker, options)
    except Exception as error:
        return RuntimeError(f"{type(error).__name__}: {error}")
    # The timer counts CPU time, so a busy machine changes no score. Its signal has no handler, and
    # so ends the process even within one long call of C, such as a power of huge integers.
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        return check(*row)
    except Exception:
        return None
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


@lru_cache(maxsize=8)
def _load(maker: str, options: tuple[Any, ...]) -> Callable[..., Any]:
    check = resolve_name(maker)(*options)
    gc.freeze()  # spares every later collection a walk through the library's own objects
    return check


if __name__ == "__main__":
    main()
