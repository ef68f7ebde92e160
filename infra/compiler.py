"""Numba's side of `jit`, which is imported when the first kernel is needed."""

import logging
from collections.abc import Callable
from typing import Any

import numba
import numba.cpython.hashing  # the one module of the compiler with symbols that kernels link to
from numba.core import caching, event, runtime

from saiten.infra.imports import hidden

# Most cached kernels refer to this module. It would load SciPy, only to speed up `np.convolve`.
with hidden("scipy.linalg"):
    import numba.np.arraymath

log = logging.getLogger("saiten")


def dispatcher(function: Callable[..., Any], inline: bool) -> Any:
    how = "always" if inline else "never"
    compiled = numba.njit(nogil=True, error_model="numpy", inline=how)(function)
    if not (inline or numba.config.DISABLE_JIT):
        try:
            compiled._cache = _QuickCache(function)
        except RuntimeError:  # neither the install nor the home folder can be written
            _notice.cached = False
    return compiled


class _QuickCache(caching.FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own first imports its whole compiler, which a cached kernel does not need."""
        runtime.rtsys.initialize(context)
        return self._load_overload(signature, context)


class _CompileNotice(event.Listener):
    """Explains the pause of a first run."""

    given, cached = False, True

    def on_start(self, compilation: Any) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith("saiten.")
        if self.given or not ours:
            return
        self.given = True
        if self.cached:
            log.info("Compiling kernels; later runs reuse them.")
        else:
            log.warning(
                "Compiling kernels. To reuse them, set NUMBA_CACHE_DIR to a writable folder."
            )

    def on_end(self, compilation: Any) -> None:
        pass


_notice = _CompileNotice()
event.register("numba:compile", _notice)
