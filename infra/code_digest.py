"""Digests of a user's function: of all that decides its results, and of its text alone."""

import ast
import functools
import hashlib
import inspect
import io
import pickle
import sys
import sysconfig
import textwrap
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MappingProxyType, ModuleType
from typing import Any

from saiten.infra.hashing import digest
from saiten.infra.own_modules import send_modules
from saiten.infra.threads import MemoryStore

_STDLIB = sysconfig.get_path("stdlib")
_CLASS_PLUMBING = {
    *("__dict__", "__weakref__", "_abc_impl", "__firstlineno__", "__signature__"),
    *("__pydantic_core_schema__", "__pydantic_validator__", "__pydantic_serializer__"),
    "__pydantic_parent_namespace__",
}
"""Members that follow from the others or decide nothing, and that differ between processes."""


def behaviour_digest(function: Callable[..., object]) -> str | None:
    """Changes with the function's code, defaults, closure and globals, and with those of whatever
    it calls. An installed library counts by its version.

    None if one of those values cannot be pickled, so that nothing can be known.
    """
    walk = _Walk(hashed := _HashingFile())
    try:
        walk.dump(function)
    except Exception:  # a value's own __reduce__ may raise anything
        return None
    # A name in the code may be that of a module which the function imports only when it is called.
    files = send_modules(sorted(walk.names), MemoryStore())
    return digest(hashed.hash.hexdigest(), files, sys.version_info[:2])


def text_digest(function: Callable[..., object]) -> str:
    """Of the function's own source, less comments, docstring and layout, or else its bytecode."""
    while isinstance(function, functools.partial):
        function = function.func
    function = inspect.unwrap(function)
    function = function if inspect.isroutine(function) else type(function).__call__
    with suppress(OSError, TypeError, SyntaxError):
        node = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
        if isinstance(node, ast.FunctionDef) and node.name == function.__name__:
            node.body = node.body[ast.get_docstring(node) is not None :]
            return digest(ast.unparse(node))
    code = getattr(function, "__code__", None)
    return digest(code and _instructions(code))


def _instructions(code: CodeType) -> tuple[object, ...]:
    """All of a code object that decides what it does, and not where it stands in a file."""

    def spelled(constant: object) -> object:
        if isinstance(constant, CodeType):
            return _instructions(constant)
        return sorted(map(ascii, constant)) if isinstance(constant, frozenset) else ascii(constant)

    names = code.co_names, code.co_varnames, code.co_freevars
    return code.co_code, code.co_exceptiontable, names, list(map(spelled, code.co_consts))


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _is_library(module: str | None) -> bool:
    if module is None or module == "__main__" or module not in sys.modules:
        return False
    file = inspect.getattr_static(sys.modules[module], "__file__", None) or _STDLIB
    return module.startswith("saiten.") or "-packages/" in file or file.startswith(_STDLIB)


class _HashingFile(io.RawIOBase):
    def __init__(self) -> None:
        self.hash = hashlib.sha256()

    def write(self, data: Any) -> int:
        self.hash.update(data)
        return len(data)


class _Walk(pickle.Pickler):
    """Pickle reaches every value, and copes with cycles. Nothing ever loads what this writes."""

    def __init__(self, file: _HashingFile) -> None:
        super().__init__(file)
        self.names: set[str] = set()

    def persistent_id(self, value: Any) -> list[object] | None:
        """A set's order differs between processes."""
        return sorted(value, key=repr) if isinstance(value, set | frozenset) else None

    def reducer_override(self, value: Any) -> Any:
        parts = self._parts(value)
        return NotImplemented if parts is None else (object, (), parts)

    def _parts(self, value: Any) -> list[object] | None:
        """What stands for a value that pickle would only name, or would refuse."""
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type) and not _is_library(value.__module__):
            members = {name: m for name, m in vars(value).items() if name not in _CLASS_PLUMBING}
            return [value.__qualname__, value.__bases__, members]
        if isinstance(value, MappingProxyType):  # as each field of a dataclass has
            return [dict(value)]
        if isinstance(value, property):
            return [value.fget]
        if isinstance(value, functools.cached_property):
            return [value.func]
        if isinstance(value, staticmethod | classmethod) or hasattr(type(value), "cache_info"):
            return [value.__wrapped__]
        return None

    def _module(self, module: ModuleType) -> list[object]:
        if _is_library(name := module.__name__):
            package = sys.modules.get(name.partition(".")[0])
            return [name, str(inspect.getattr_static(package, "__version__", None))]
        self.names.add(name)
        return [{key: value for key, value in vars(module).items() if not key.startswith("__")}]

    def _function(self, function: FunctionType) -> list[object]:
        """A library's function may be a decorator's wrapper, with the user's in its closure."""
        closure = [cell.cell_contents for cell in function.__closure__ or ()]
        if _is_library(module := function.__globals__.get("__name__")):
            return [sys.modules[str(module)], function.__qualname__, closure]
        self.names.update(names := sorted(set(_names(function.__code__))))
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        defaults = function.__defaults__, function.__kwdefaults__
        return [repr(_instructions(function.__code__)), defaults, closure, used, vars(function)]
