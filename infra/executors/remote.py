"""The function that Dask runs for every task.

Work travels as bytes, so that it is pickled once for a whole job, and the scheduler needs
neither the metrics' libraries nor a user's package. Keep this module free of heavy imports.
"""

import pickle
from functools import cache, lru_cache
from importlib import metadata
from typing import Any

from saiten.infra.errors import RunError


@cache
def version() -> str:
    return metadata.version("saiten")


def apply(driver_version: str, function: bytes, argument: Any) -> Any:
    """`argument` is a pickled batch of items, or a list of outcomes to merge."""
    if driver_version != version():
        raise RunError(other_version("A worker", version(), driver_version))
    return _load(function)(pickle.loads(argument) if isinstance(argument, bytes) else argument)


def other_version(who: str, theirs: str | None, ours: str) -> str:
    has = f"Saiten {theirs}" if theirs else "no Saiten"
    return f"{who} has {has}, and this run needs {ours}. Install that version everywhere."


@lru_cache(maxsize=8)
def _load(function: bytes) -> Any:
    try:
        return pickle.loads(function)
    except (ImportError, AttributeError) as error:
        raise RunError(
            f"A worker cannot load its task: {error}. Install that package on every worker."
        ) from None
