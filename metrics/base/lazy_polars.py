"""Polars, imported when one of its names is first used. Most runs of the command use none."""

import signal
from functools import cache
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polars import *  # noqa: F403
    from polars import __version__ as __version__
else:

    def __getattr__(name: str) -> object:
        if name.startswith("__") and name != "__version__":  # tools ask every module for these
            raise AttributeError(name)
        return getattr(_polars(), name)


@cache
def _polars() -> ModuleType:
    import polars

    # Polars's own handler restarts a wait that Ctrl-C should end.
    if hasattr(signal, "siginterrupt"):
        signal.siginterrupt(signal.SIGINT, True)
    return polars
