"""Brings to the workers the driver's Python files that no package has installed.

They travel as source. Pickled by value, a function under `functools.cache` would be lost, and so
would an import within a function.
"""

import ast
import hashlib
import importlib
import inspect
import pickletools
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.util import resolve_name
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import cloudpickle

from saiten.infra.executor import Store
from saiten.infra.storage.files import Folder

_STDLIB = sysconfig.get_path("stdlib")


@dataclass(frozen=True)
class Module:
    name: str
    path: str
    """Below its folder on the import path."""
    checksum: str

    def is_in(self, folder: str) -> bool:
        file = Path(folder, self.path)
        return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == self.checksum


# On the driver


def send_modules(objects: Sequence[object], mailbox: Store) -> tuple[Module, ...]:
    """Leaves in the mailbox the files that these objects need, with those that they import from
    the same folders.

    A pickle names the module of a class or, if a script defines it, the modules that it uses.
    """
    pickled = pickletools.genops(cloudpickle.dumps(objects))
    waiting = list(_with_packages(name for _, name, _ in pickled if isinstance(name, str)))
    folders = {found[0] for found in map(_own_source, waiting) if found}
    modules: dict[str, Module] = {}
    while waiting:
        name = waiting.pop()
        if name not in modules and (found := _own_source(name)) and found[0] in folders:
            source = Path(*found).read_bytes()
            modules[name] = Module(name, found[1], hashlib.sha256(source).hexdigest())
            mailbox.write(f"modules/{name}", source)
            waiting += _with_packages(_imported_by(found[1], source))
    return tuple(modules[name] for name in sorted(modules))


def _with_packages(names: Iterable[str]) -> Iterator[str]:
    for parts in (name.split(".") for name in set(names) if len(name) < 200):
        if all(map(str.isidentifier, parts)):
            yield from accumulate(parts, "{}.{}".format)


def _imported_by(path: str, source: bytes) -> Iterator[str]:
    """What follows `from x import` may be a module too."""
    package = ".".join(Path(path).parent.parts)
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(Path(path).parent.parts):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            yield from (origin, *(f"{origin}.{alias.name}" for alias in node.names))


def _own_source(name: str) -> tuple[str, str] | None:
    """The folder on the import path that has a user's module, and its file below that."""
    if name.partition(".")[0] in ("saiten", "__main__"):  # cloudpickle carries what a script has
        return None
    stem = name.replace(".", "/")
    paths = f"{stem}/__init__.py", f"{stem}.py"
    if name in sys.modules:  # a lazy module would load if it were asked in the usual way
        origins = [str(inspect.getattr_static(sys.modules[name], "__file__", None))]
    else:
        origins = [f"{Path(folder).absolute()}/{path}" for folder in sys.path for path in paths]
    origin = next((origin for origin in origins if Path(origin).is_file()), "")
    if "-packages/" in origin or origin.startswith(_STDLIB):
        return None
    return next(((origin.removesuffix(p), p) for p in paths if origin.endswith(f"/{p}")), None)


# On a worker


class _Importable:
    """A worker outlives a run, so it forgets one run's modules before a task of another."""

    def __init__(self) -> None:
        self._modules: tuple[Module, ...] = ()
        self._received = ExitStack()

    def replace(self, modules: tuple[Module, ...], mailbox: Store) -> None:
        """Where the worker has the same files it uses those, as data may lie beside them."""
        if modules == self._modules:
            return
        self._received.close()
        for module in (*self._modules, *modules):
            sys.modules.pop(module.name, None)
        self._modules = ()
        if not all(any(map(module.is_in, sys.path)) for module in modules):
            folder = self._received.enter_context(TemporaryDirectory(prefix="saiten-modules-"))
            for module in modules:
                Folder(folder).write(module.path, mailbox.read(f"modules/{module.name}"))
            sys.path.insert(0, folder)
            self._received.callback(sys.path.remove, folder)
        self._modules = modules
        importlib.invalidate_caches()


importable = _Importable()
