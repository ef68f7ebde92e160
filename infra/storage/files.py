"""Files and folders, here or behind a URL: input that is read as it was when found, and output
that appears whole or not at all.
"""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import accumulate
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from saiten.infra.errors import InputError, RunError
from saiten.infra.storage.filesystems import (
    FileInfo,
    LocalPath,
    Refused,
    Unavailable,
    absolute,
    is_local,
)
from saiten.infra.threads import stop_if_interrupted

if TYPE_CHECKING:
    from saiten.infra.storage.remote import RemotePath


@dataclass(frozen=True)
class File:
    """An input file, as it was when it was found."""

    url: str
    size: int
    version: str
    """Changes whenever the content does: an ETag, or a local file's times."""

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """A seekable stream. Behind a URL every read is one request, so buffer small ones.

        What was read counts only once the block has ended, which checks the file's version.
        """
        try:
            with path_at(self.url).open(self.size) as stream:
                yield stream
        except Unavailable:
            raise
        except Exception:
            self.verify()
            raise
        self.verify()

    def verify(self) -> None:
        """Raise unless the file is still the one that was found."""
        if (now := stat(self.url)) is None:
            raise RunError(
                f"{self.url} has gone during the run, or is not visible to a worker. "
                "Keep input where every worker can read it, and run again."
            )
        if now != self:
            raise RunError(f"{self.url} changed during the run. Run again once it is complete.")


def path_at(url: str) -> "LocalPath | RemotePath":
    stop_if_interrupted()
    if is_local(url):
        return LocalPath(url)
    from saiten.infra.storage.remote import RemotePath

    return RemotePath(url)


def stat(url: str) -> File | None:
    """The file at an absolute location, or None if there is none."""
    entry = path_at(url).stat()
    return None if entry is None else File(url, entry.size, entry.version)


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
        return list(self.modified(folder))

    def modified(self, folder: str) -> dict[str, float]:
        """When each file under `folder` was written, in seconds since 1970, sorted by name."""
        entries = sorted(path_at(self.locate(folder)).under().items())
        return {url.removeprefix(f"{self.url}/"): entry.modified for url, entry in entries}

    def delete(self, name: str) -> None:
        path_at(self.locate(name)).delete()
