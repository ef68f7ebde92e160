"""How hot loops are compiled: by Numba, without the GIL, cached on disk."""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile `function` when it is first called."""
    return cast(Function, _LazyKernel(function, inline=False))


def inlined(function: Function) -> Function:
    """A small step of a kernel. Inlining spares the reference counting of array arguments."""
    return cast(Function, _LazyKernel(function, inline=True))


class _LazyKernel:
    """Stands in for Numba's dispatcher, so that a run that calls no kernel never imports Numba."""

    def __init__(self, function: Callable[..., Any], inline: bool) -> None:
        update_wrapper(self, function)
        self.py_func, self._inline = function, inline

    @cached_property
    def _dispatcher(self) -> Any:
        from saiten.infra.compiler import dispatcher

        return dispatcher(self.py_func, self._inline)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self._dispatcher(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        """This is how Numba types and inlines one kernel within another."""
        return getattr(self._dispatcher, name)

    def __reduce__(self) -> Any:
        return self._dispatcher.__reduce__()
