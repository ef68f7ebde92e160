"""Keeps what is costly to compute for a row, under a signature and a digest of the row's content.

Each signature has a folder of packs. A process fetches them once for a run, however many tasks it
gets, and searches them on its own disk. It adds new rows to an *open* pack of its own, which it
writes again as it grows. When the run ends, `seal` merges the open packs into a few *sealed* ones,
which never change. So no two writers share a file, and nothing needs a lock.
"""

import logging
import math
import mmap
import secrets
import tempfile
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import BinaryIO, Protocol, runtime_checkable

import numpy as np
import pyarrow as pa

from saiten.infra import packs
from saiten.infra.buffers import Array
from saiten.infra.errors import SaitenError
from saiten.infra.executor import Executor, Store
from saiten.infra.storage.files import Folder
from saiten.infra.storage.filesystems import FileInfo
from saiten.infra.threads import map_on_threads, map_waiting

ROWS = "rows"
"""The cache's folder, under `--out`'s cache and in scratch storage."""
USED = "used"
"""An empty file beside a signature's packs, whose time tells `saiten clean` of their last use."""
_OPEN, _SEALED = ".open", ".pack"
_OPEN_BYTES = 1 << 20
"""At this size a process leaves its open pack as it is, and begins another."""
_KEEP_EVERY_SECONDS = 30
"""How often an open pack is copied under `--out`, and so how much work a killed process loses."""
_IDLE_SECONDS = 3600
"""After this long without a write, another run's open pack may be sealed."""
_AT_ONCE = 2
"""How many packs are fetched side by side."""
_FORGET_AFTER_SECONDS = 300
"""A worker outlives its runs, and drops its copies of their packs once they lie unused."""

log = logging.getLogger("saiten")


@runtime_checkable
class ListedStore(Store, Protocol):
    def listing(self, folder: str) -> Mapping[str, FileInfo]: ...


@dataclass(frozen=True)
class RowCache:
    """A picklable handle for the tasks of one job. Keys come from `packs.as_keys`."""

    run: str
    scratch: ListedStore | None
    """Where the run's processes leave new rows for each other."""
    kept: Folder | None
    """The cache under `--out`, which outlives the run."""
    read_only: bool = False
    """Whether `kept` must stay as it is."""
    job: str = field(default_factory=lambda: secrets.token_hex(8))
    """A process looks for other processes' rows at its first task of each job."""
    root: str = ROWS

    @staticmethod
    def of(executor: Executor) -> "RowCache":
        """For the executor's next job."""
        scratch = executor.scratch if isinstance(executor.scratch, ListedStore) else None
        assert executor.kept is None or isinstance(executor.kept, Folder)
        return RowCache(executor.token, scratch, executor.kept, executor.keeps_nothing)

    def transient(self) -> "RowCache":
        """A second cache, whose rows the run's processes share, and which ends with the run."""
        return replace(self, kept=None, root=f"transient-{ROWS}")

    def durable(self) -> "RowCache":
        """For rows whose other copy is about to be deleted: a power cut must not take both."""
        return replace(self, kept=self.kept and replace(self.kept, durable=True))

    @property
    def writable(self) -> Folder | None:
        return None if self.read_only else self.kept

    def get(self, signature: str, keys: Array, *, latest: bool = False) -> tuple[Array, pa.Table]:
        """The indices of the keys that are cached, in no order, and their values in that order.

        With `latest`, a miss is checked against what others have written since the job began.
        """
        view = self._view(signature)
        with view.lock:
            was_listed = view.job == self.job
            hits, values = view.search(self, keys, relist=not was_listed)
            if latest and was_listed and len(hits) < len(keys):
                return view.search(self, keys, relist=True)
            return hits, values

    def put(self, signature: str, keys: Array, values: pa.Table, *, now: bool = False) -> None:
        """Adds rows. Unless they must be kept `now`, they may reach `--out` with later ones."""
        view = self._view(signature)
        with view.lock:
            view.add(self, packs.make(keys, values), now)

    def journal(self, signature: str, keys: Array, values: pa.Table) -> None:
        """Keeps a few rows safe until they are `put`, in place of those of the last call."""
        if kept := self.writable:
            name = self._view(signature).open_name("journal")
            kept.write(name, packs.encode(packs.make(keys, values)))

    def seal(self) -> None:
        """On the driver, once no task is left: merges the run's new rows with the small packs."""
        with _views_lock:
            for key in [key for key in _views if key[0] == self.run]:
                del _views[key]
        if not (self.scratch and (kept := self.durable().writable)):
            return
        new = self.scratch.listing(ROWS)
        for folder in {name.rpartition("/")[0] for name in new}:
            loose = [name for name, file in kept.listing(folder).items() if self._loose(name, file)]
            reads = [partial(self.scratch.read, name) for name in new if name.startswith(folder)]
            reads += [partial(kept.read, name) for name in loose if name not in new]
            for pack in _merged(map_on_threads(_read_if_there, reads, _AT_ONCE)):
                kept.write(f"{folder}/{secrets.token_hex(12)}{_SEALED}", packs.encode(pack))
            try:
                map_waiting(kept.delete, loose)
            except SaitenError as error:
                log.warning("The row cache keeps some rows twice. %s", error)

    def _loose(self, name: str, file: FileInfo) -> bool:
        """Whether a pack is worth merging, and nobody is still writing it."""
        if name.endswith(_OPEN):
            return self.run in name or file.modified < time.time() - _IDLE_SECONDS
        return name.endswith(_SEALED) and file.size < packs.PACK_BYTES // 2

    def _view(self, signature: str) -> "_View":
        with _views_lock:
            now = time.monotonic()
            for key, view in list(_views.items()):
                if view.run != self.run and now > view.used_at + _FORGET_AFTER_SECONDS:
                    del _views[key]
            folder = f"{self.root}/{signature}"
            view = _views.setdefault((self.run, folder), _View(folder, self.run))
            view.used_at = now
            return view


def _read_if_there(read: Callable[[], bytes]) -> bytes:
    """Another run may have merged the pack into one of its own."""
    with suppress(FileNotFoundError):
        return read()
    return b""


def _merged(files: Iterator[bytes]) -> Iterator[pa.Table]:
    """The rows of the sound files, in packs of about `PACK_BYTES`."""
    waiting: list[pa.Table] = []
    for data in filter(packs.is_sound, files):
        waiting.append(packs.decode(data))
        if sum(pack.nbytes for pack in waiting) >= packs.PACK_BYTES:
            yield packs.merge(waiting)
            waiting = []
    if waiting:
        yield packs.merge(waiting)


class _PackGone(Exception):
    """Another run has merged a pack into a new one, or `saiten clean` has removed it."""


@dataclass(frozen=True)
class _Listed:
    """One version of a pack."""

    store: ListedStore
    name: str
    version: str


Content = Callable[[], bytes | memoryview]
"""Maps a pack into memory for one search, so that a process holds none of them for long."""


@dataclass
class _View:
    """One signature's rows, as one process sees them during one run."""

    folder: str
    run: str
    lock: threading.Lock = field(default_factory=threading.Lock)
    job: str | None = None
    """The job for which the packs were last listed."""
    used_at: float = 0
    _writer: str = field(default_factory=lambda: secrets.token_hex(4))
    _theirs: dict[_Listed, Content | None] = field(default_factory=dict)
    """Earlier runs' and other processes' packs. One that is damaged or gone has no content."""
    _ours: list[Content] = field(default_factory=list)
    """This process's packs that are full."""
    _open: pa.Table | None = None
    _kept_at: float = -math.inf

    def open_name(self, part: object) -> str:
        return f"{self.folder}/{self.run}-{self._writer}-{part}{_OPEN}"

    def search(self, cache: RowCache, keys: Array, relist: bool) -> tuple[Array, pa.Table]:
        while True:
            with suppress(_PackGone):
                if relist:
                    self._list(cache)
                return _first_hits(keys, self._packs())
            relist = True

    def add(self, cache: RowCache, pack: pa.Table, now: bool) -> None:
        self._open = pack if self._open is None else packs.merge([self._open, pack])
        name, data = self.open_name(len(self._ours)), packs.encode(self._open)
        if cache.scratch:
            cache.scratch.write(name, data)
        is_full = len(data) >= _OPEN_BYTES
        is_due = time.monotonic() >= self._kept_at + _KEEP_EVERY_SECONDS
        if (kept := cache.writable) and (now or is_full or is_due):
            kept.write(name, data)
            self._kept_at = time.monotonic()
        if is_full:  # a run without scratch storage writes no temporary file
            self._ours.append(self._spooled(data) if cache.scratch else lambda: data)
            self._open = None

    def _packs(self) -> Iterator[pa.Table]:
        if self._open is not None:
            yield self._open
        yield from (packs.decode(content()) for content in self._ours)
        for pack, content in self._theirs.items():
            if content:
                with self._noting_if_gone(pack):
                    yield packs.decode(content())

    def _fetch(self, pack: _Listed) -> bytes:
        with self._noting_if_gone(pack):
            return pack.store.read(pack.name)

    @contextmanager
    def _noting_if_gone(self, pack: _Listed) -> Iterator[None]:
        """A listing may go on showing it, as one does with a broken link."""
        try:
            yield
        except FileNotFoundError:
            self._theirs[pack] = None
            raise _PackGone from None

    def _list(self, cache: RowCache) -> None:
        listed = []
        for store in filter(None, [cache.kept, cache.scratch]):
            files = store.listing(self.folder)
            listed += [
                _Listed(store, name, file.version)
                for name, file in files.items()
                if name.endswith((_OPEN, _SEALED)) and f"{self.run}-{self._writer}" not in name
            ]
            if files and store is cache.writable:
                self._mark_as_used(store, files)
        new = [pack for pack in listed if pack not in self._theirs]
        fetched = map_on_threads(self._fetch, new, _AT_ONCE)
        for pack, data in zip(new, fetched, strict=True):
            self._theirs[pack] = self._content(pack, data) if packs.is_sound(data) else None
        self._theirs, self.job = {pack: self._theirs[pack] for pack in listed}, cache.job

    def _mark_as_used(self, kept: Store, files: Mapping[str, FileInfo]) -> None:
        if max(file.modified for file in files.values()) < time.time() - _IDLE_SECONDS:
            kept.write(f"{self.folder}/{USED}", b"")

    def _content(self, pack: _Listed, data: bytes) -> Content:
        """A sealed pack on this machine is searched in place, and any other as a copy."""
        if isinstance(pack.store, Folder) and pack.store.is_local and pack.name.endswith(_SEALED):
            return partial(_mapped_file, Path(pack.store.locate(pack.name)))
        return self._spooled(data)

    def _spooled(self, data: bytes) -> Content:
        granularity = mmap.ALLOCATIONGRANULARITY
        start = self._spool.seek(math.ceil(self._spool.tell() / granularity) * granularity)
        self._spool.write(data)
        self._spool.flush()
        return partial(_mapped, self._spool, start, len(data))

    @cached_property
    def _spool(self) -> BinaryIO:
        """It has no name, so it goes with the process, even one that is killed."""
        spool = tempfile.TemporaryFile(prefix="saiten-rows-")  # noqa: SIM115 (closed with the view)
        weakref.finalize(self, spool.close)
        return spool


_views: dict[tuple[str, str], _View] = {}
_views_lock = threading.Lock()


def _mapped(file: BinaryIO, start: int = 0, size: int = 0) -> memoryview:
    return memoryview(mmap.mmap(file.fileno(), size, offset=start, access=mmap.ACCESS_READ))


def _mapped_file(path: Path) -> memoryview:
    with path.open("rb") as file:
        return _mapped(file)


def _first_hits(keys: Array, searched: Iterator[pa.Table]) -> tuple[Array, pa.Table]:
    missing = np.arange(len(keys))
    found: list[tuple[Array, pa.Table]] = []
    while len(missing) and (pack := next(searched, None)) is not None:
        hits, values = packs.search(pack, keys[missing])
        if len(hits):
            found.append((missing[hits], values))
            missing = np.delete(missing, hits)
    if not found:
        return missing[:0], pa.table({})
    indices, tables = zip(*found, strict=True)
    return np.concatenate(indices), pa.concat_tables(tables, promote_options="default")
