"""How hot loops are compiled: by Numba, without the GIL, and cached on disk."""

import logging
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])
log = logging.getLogger("saiten")

_OPTIONS = {"nogil": True, "error_model": "numpy"}


def kernel(function: Function) -> Function:
    """Compile `function` when it is first called, or load what an earlier run compiled."""
    try:
        return numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # neither the install nor the home folder can be written
        _notice.can_cache = False
        return numba.njit(**_OPTIONS)(function)


def inlined(function: Function) -> Function:
    """A small step of a kernel. Inlining spares the reference counting of array arguments."""
    return numba.njit(inline="always", **_OPTIONS)(function)


class _CompileNotice(event.Listener):
    """Explains the pause of a first run, once."""

    shown, can_cache = False, True

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith("saiten.")
        if self.shown or not ours:
            return
        self.shown = True
        if self.can_cache:
            log.info("Compiling kernels; later runs reuse them.")
        else:
            log.warning(
                "Compiling kernels. To reuse them, set NUMBA_CACHE_DIR to a writable folder."
            )

    def on_end(self, compilation: Any) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)
