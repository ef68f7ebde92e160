"""What a worker must have before it runs a task for a driver on another machine.

It must see the run's folders. The driver's own Python files and local input it may lack, as the
driver leaves those in a mailbox that every worker can reach.
"""

import hashlib
import io
import pickle
import secrets
import socket
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import BinaryIO

from saiten.infra.errors import InputError, RunError
from saiten.infra.executor import Store
from saiten.infra.own_modules import Module, importable
from saiten.infra.storage import files
from saiten.infra.storage.files import File, Folder, StandIn
from saiten.infra.threads import map_waiting

MARKER = "started"
"""A file in each scratch folder, by which a worker shows that it can see the folder."""
_THIS_PROCESS = secrets.token_hex(8)
_STAND_INS = "briefing/stand-ins"


@dataclass(frozen=True)
class Briefing:
    """It goes with every task, so what is large stays in the mailbox."""

    mailbox: Store
    folders: tuple[Folder, ...] = ()
    modules: tuple[Module, ...] = ()
    has_stand_ins: bool = False
    driver: str = _THIS_PROCESS

    @contextmanager
    def followed(self) -> Iterator[None]:
        """On a worker, around a task."""
        if self.driver == _THIS_PROCESS:  # a cluster of threads
            yield
            return
        stand_ins = _arrive(self)
        importable.replace(self.modules, self.mailbox)
        with files.standing_in(stand_ins):
            yield


@lru_cache(maxsize=2)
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
