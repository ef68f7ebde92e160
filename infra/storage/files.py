"""Files and folders, here or behind a URL: input that is read as it was when found, and output
that appears whole or not at all.
"""

import glob
import io
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import md5
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Protocol, cast

from saiten.infra.errors import InputError, RunError
from saiten.infra.storage.filesystems import (
    FileInfo,
    LocalPath,
    Refused,
    Unavailable,
    absolute,
    is_local,
    is_postgres,
)
from saiten.infra.storage.ranges import Prefetched, Range, fetch
from saiten.infra.threads import stop_if_interrupted

if TYPE_CHECKING:
    from saiten.infra.storage.remote import RemotePath

SMALL_BYTES = 1 << 20
"""A store sends this much in less time than it takes to answer a second request."""


@dataclass(frozen=True)
class File:
    """An input file, as it was when it was found."""

    url: str
    size: int
    version: str
    """Changes whenever the content does: an ETag, or a local file's times."""

    def open(self, ahead: Sequence[Range] = ()) -> AbstractContextManager[BinaryIO]:
        """A seekable stream. What was read counts only once the block has ended.

        Behind a URL, a small file is fetched whole. Of a large one, the ranges that are named
        `ahead` are fetched at once, and any other read is one request, so buffer small ones.
        """
        stand_in = next((own[self] for own in list(_stand_ins.values()) if self in own), None)
        return stand_in.open() if stand_in else self.open_itself(ahead)

    @contextmanager
    def open_itself(self, ahead: Sequence[Range] = ()) -> Iterator[BinaryIO]:
        """As `open`, but never through a stand-in."""
        if is_local(self.url):
            with self._blamed_if_changed(), path_at(self.url).open(self.size) as stream:
                yield stream
            self.verify()
        elif self.size <= SMALL_BYTES:
            yield io.BytesIO(self._fetch([(0, self.size)])[0, self.size] if self.size else b"")
        else:
            fetched = self._fetch(ahead)
            with self._blamed_if_changed(), path_at(self.url).open(self.size) as stream:
                yield cast(BinaryIO, prefetched := Prefetched(stream, fetched))
            if prefetched.missed:
                self.verify()

    def verify(self) -> None:
        """Raise unless the file is still the one that was found."""
        if (now := stat(self.url)) is None:
            raise RunError(
                f"{self.url} has gone during the run, or is not visible to a worker. "
                "Keep input where every worker can read it, and run again."
            )
        if now != self:
            raise RunError(
                f"{self.url} changed during the run, or a worker has another file by that name. "
                "Run again once it is complete."
            )

    def _fetch(self, ranges: Sequence[Range]) -> dict[Range, bytes]:
        def read(start: int, end: int) -> bytes:
            with self._blamed_if_changed(), path_at(self.url).open(self.size) as stream:
                stream.seek(start)
                return stream.read(end - start)

        def check(fetched: Mapping[Range, bytes]) -> None:
            # The ETag of a small object on S3 is usually its MD5, which then spares a request.
            whole = fetched.get((0, self.size), b"")
            if md5(whole, usedforsecurity=False).hexdigest() != self.version:
                self.verify()

        return fetch(self, ranges, read, check)

    @contextmanager
    def _blamed_if_changed(self) -> Iterator[None]:
        """A file that changes while it is read looks damaged, and the change is what to report."""
        try:
            yield
        except Unavailable:
            raise
        except Exception:
            self.verify()
            raise


class StandIn(Protocol):
    """Gives a worker the content of a file on the driver's disk."""

    def open(self) -> AbstractContextManager[BinaryIO]: ...


_stand_ins: dict[object, Mapping[File, StandIn]] = {}


@contextmanager
def standing_in(stand_ins: Mapping[File, StandIn]) -> Iterator[None]:
    """Within the block, these files are opened through their stand-ins, on any thread."""
    _stand_ins[block := object()] = stand_ins
    try:
        yield
    finally:
        del _stand_ins[block]


def path_at(url: str) -> "LocalPath | RemotePath":
    stop_if_interrupted()
    if is_local(url):
        return LocalPath(url)
    if is_postgres(url):
        raise not_files(url, "a PostgreSQL server")
    from saiten.infra.storage.remote import RemotePath

    return RemotePath(url)


def not_files(location: str, database: str) -> InputError:
    return InputError(
        f"{location} is {database}, which can only be the input of a query. Say which rows to "
        'score, as in --sql "SELECT * FROM predictions", and join any other table in that query.'
    )


def stat(url: str) -> File | None:
    """The file at an absolute location, or None if there is none."""
    entry = path_at(url).stat()
    return None if entry is None else File(url, entry.size, entry.version)


def sizes_and_versions(urls: Sequence[str]) -> list[tuple[int | None, str | None]]:
    """In types that Dask can send as they are. A file that is absent has neither."""
    return [(file.size, file.version) if file else (None, None) for file in map(stat, urls)]


def find(location: str | os.PathLike[str]) -> list[File]:
    """The file at `location`, or all in that folder, or all that it matches as a glob. Sorted."""
    url = absolute(location)
    entries: dict[str, FileInfo] = {}
    try:
        entries = _expand(url, path_at(url).stat())
    except Refused:  # a role may be allowed all under a prefix, and not the prefix itself
        with suppress(Refused):
            entries = _expand(url, None)
        if not entries:
            raise
    if not entries and glob.has_magic(url):
        for match, entry in path_at(url).matching().items():
            entries |= _expand(match, entry)
    parents = {url.rpartition("/")[0] for url in entries}
    folders = {up for parent in parents for up in accumulate(parent.split("/"), "{}/{}".format)}
    return [File(url, *entry[:2]) for url, entry in sorted(entries.items()) if url not in folders]


def _expand(url: str, entry: FileInfo | None) -> dict[str, FileInfo]:
    """An empty object may stand for a folder of the same name."""
    inside = {} if entry and entry.size else path_at(url).under()
    return inside or ({url: entry} if entry else {})


@dataclass(frozen=True)
class Folder:
    """A `Store` of files, which appear whole or not at all."""

    url: str
    """An absolute location."""
    staging: str | None = None
    """Where files are written if they must then be moved into place; beside them if unset."""
    durable: bool = False
    """Whether local files reach the disk before they appear, so that a power cut keeps them."""

    def __truediv__(self, name: str) -> "Folder":
        return replace(self, url=self.locate(name))

    def locate(self, name: str) -> str:
        return f"{self.url}/{name}".rstrip("/")

    @property
    def is_local(self) -> bool:
        return is_local(self.url)

    def write(self, name: str, data: bytes | memoryview | Path) -> None:
        """`data` is the content, or a local file with it, which need not fit in memory."""
        try:
            path_at(url := self.locate(name)).write(data, self.staging, self.durable)
        except FileNotFoundError as error:
            problem = f"Cannot write {url}: {error}. Create it, or write elsewhere."
            raise InputError(problem) from error

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        return path_at(self.locate(name)).read(start, end)

    def exists(self, name: str) -> bool:
        return path_at(self.locate(name)).stat() is not None

    def names(self, folder: str) -> list[str]:
        return list(self.listing(folder))

    def listing(self, folder: str) -> dict[str, FileInfo]:
        """The files under `folder`, sorted by name."""
        entries = sorted(path_at(self.locate(folder)).under().items())
        return {url.removeprefix(f"{self.url}/"): entry for url, entry in entries}

    def delete(self, name: str) -> None:
        path_at(self.locate(name)).delete()
