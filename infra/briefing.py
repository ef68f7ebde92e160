"""What a worker must have before it runs a task for a driver on another machine.

It must see the run's folders. The driver's own Python files and local input it may lack, as the
driver leaves those in a mailbox that every worker can reach.
"""

import hashlib
import importlib
import inspect
import io
import pickle
import secrets
import socket
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import BinaryIO

from saiten.infra.errors import InputError, RunError
from saiten.infra.executor import Store
from saiten.infra.storage import files
from saiten.infra.storage.files import File, Folder, StandIn
from saiten.infra.threads import map_waiting

MARKER = "started"
"""A file in each scratch folder, by which a worker shows that it can see the folder."""
_THIS_PROCESS = secrets.token_hex(8)
_STDLIB = sysconfig.get_path("stdlib")
_STAND_INS = "briefing/stand-ins"


@dataclass(frozen=True)
class Briefing:
    """It goes with every task, so what is large stays in the mailbox."""

    mailbox: Store
    folders: tuple[Folder, ...] = ()
    modules: tuple["Module", ...] = ()
    has_stand_ins: bool = False
    driver: str = _THIS_PROCESS

    @contextmanager
    def followed(self) -> Iterator[None]:
        """On a worker, around a task."""
        if self.driver == _THIS_PROCESS:  # a cluster of threads
            yield
            return
        stand_ins = _arrive(self)
        files.stand_ins.update(stand_ins)
        if any(_imported.get(module.name) != module for module in self.modules):
            _make_importable(self.modules, self.mailbox)
        yield


@lru_cache(maxsize=4)
def _arrive(briefing: Briefing) -> Mapping[File, StandIn]:
    """A worker may have joined after the driver asked them all."""
    for folder in briefing.folders:
        if not folder.exists(MARKER):
            raise unseen(folder, f"A worker on {socket.gethostname()}, which has just joined,")
    return pickle.loads(briefing.mailbox.read(_STAND_INS)) if briefing.has_stand_ins else {}


def unseen(folder: Folder, who: str) -> InputError:
    return InputError(
        f"{who} cannot see {folder.url}. --out and --scratch must be URLs that all workers can "
        "reach, or folders that they all share."
    )


# Input on the driver's disk


def send_files(inputs: Sequence[File], mailbox: Store) -> None:
    """Leaves their content in the mailbox."""

    def send(number: int) -> _Sent:
        with inputs[number].open() as stream:
            mailbox.write(name := f"briefing/files/{number}", stream.read())
        return _Sent(mailbox, name)

    _list_stand_ins(inputs, map_waiting(send, range(len(inputs))), mailbox)


def send_checksums(inputs: Sequence[File], mailbox: Store) -> None:
    """For workers that each have a copy of the files, at the same paths."""
    copies = map_waiting(lambda file: _Copy(file.url, _checksum(file)), inputs)
    _list_stand_ins(inputs, copies, mailbox)


def _list_stand_ins(inputs: Sequence[File], stand_ins: Sequence[StandIn], mailbox: Store) -> None:
    mailbox.write(_STAND_INS, pickle.dumps(dict(zip(inputs, stand_ins, strict=True))))


@dataclass
class _Sent:
    mailbox: Store
    name: str

    @cached_property
    def content(self) -> bytes:
        return self.mailbox.read(self.name)

    def open(self) -> BinaryIO:
        return io.BytesIO(self.content)


@dataclass
class _Copy:
    url: str
    checksum: str
    _checked: File | None = field(default=None, init=False)

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        if self._checked is None:
            own = files.stat(self.url)
            if own is None or _checksum(own) != self.checksum:
                raise RunError(
                    f"The worker on {socket.gethostname()} has no identical copy of {self.url}. "
                    "Copy it again, or keep the input where every worker can read it."
                )
            self._checked = own
        with self._checked.open_itself() as stream:
            yield stream


def _checksum(file: File) -> str:
    with file.open_itself() as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()  # type: ignore[call-overload]


# The driver's own Python files


@dataclass(frozen=True)
class Module:
    name: str
    path: str
    """Below its folder on the import path."""
    checksum: str

    def is_in(self, folder: str) -> bool:
        file = Path(folder, self.path)
        return file.is_file() and hashlib.sha256(file.read_bytes()).hexdigest() == self.checksum


_imported: dict[str, Module] = {}
"""On a worker, what earlier runs have brought."""


def send_modules(names: Iterable[str], mailbox: Store) -> tuple[Module, ...]:
    """Leaves in the mailbox those of these modules that no package has installed.

    They may import their neighbours, so every module that came from the same folder goes too.
    """
    if not (folders := {found[0] for found in map(_own_source, names) if found}):
        return ()
    modules = []
    for name in sorted(sys.modules):
        if (found := _own_source(name)) and found[0] in folders:
            source = Path(*found).read_bytes()
            modules.append(Module(name, found[1], hashlib.sha256(source).hexdigest()))
            mailbox.write(f"briefing/modules/{name}", source)
    return tuple(modules)


def _own_source(name: str) -> tuple[str, str] | None:
    """The folder on the import path that a user's module came from, and its file below that."""
    if name.partition(".")[0] in ("saiten", "__main__"):  # cloudpickle carries what a script has
        return None
    # A lazy module would load if it were asked in the usual way.
    origin = inspect.getattr_static(sys.modules.get(name), "__file__", None)
    stem = name.replace(".", "/")
    if not isinstance(origin, str) or "-packages/" in origin or origin.startswith(_STDLIB):
        return None
    for path in (f"{stem}.py", f"{stem}/__init__.py"):
        if origin.endswith(f"/{path}") and Path(origin).is_file():
            return origin.removesuffix(path), path
    return None


def _make_importable(modules: Sequence[Module], mailbox: Store) -> None:
    """A worker outlives a run, so it also forgets the modules that it has imported before.

    Where it has the same files already it uses those, as they may read data that lies beside them.
    """
    received = _received().name
    for folder in [folder for folder in sys.path if folder.startswith(received)]:
        sys.path.remove(folder)
    if not all(any(map(module.is_in, sys.path)) for module in modules):
        sys.path.insert(0, folder := tempfile.mkdtemp(dir=received))
        for module in modules:
            source = mailbox.read(f"briefing/modules/{module.name}")
            Folder(folder).write(module.path, source)
    for name in {*_imported, *(module.name for module in modules)}:
        sys.modules.pop(name, None)
    _imported.clear()
    _imported.update({module.name: module for module in modules})
    importlib.invalidate_caches()


@cache
def _received() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="saiten-modules-")
