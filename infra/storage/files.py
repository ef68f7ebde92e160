"""Finds input files, and reads them as they were when found."""

import glob
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import accumulate
from typing import TYPE_CHECKING, BinaryIO

from saiten.infra.errors import RunError
from saiten.infra.storage.filesystems import Refused, Unavailable, absolute, is_local
from saiten.infra.storage.local import BROKEN_LINK as BROKEN_LINK
from saiten.infra.storage.local import FileInfo, LocalPath

if TYPE_CHECKING:
    from saiten.infra.storage.remote import RemotePath


@dataclass(frozen=True)
class File:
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
    found: dict[str, FileInfo] = {}
    try:
        found = _expand(url, path_at(url).stat())
    except Refused:  # a role may be allowed all under a prefix, and not the prefix itself
        with suppress(Refused):
            found = _expand(url, None)
        if not found:
            raise
    if not found and glob.has_magic(url):
        for match, entry in path_at(url).matching().items():
            found |= _expand(match, entry)
    parents = {url.rpartition("/")[0] for url in found}
    folders = {up for parent in parents for up in accumulate(parent.split("/"), "{}/{}".format)}
    return [File(url, *entry[:2]) for url, entry in sorted(found.items()) if url not in folders]


def _expand(url: str, entry: FileInfo | None) -> dict[str, FileInfo]:
    """An empty object may stand for a folder of the same name."""
    inside = {} if entry and entry.size else path_at(url).under()
    return inside or ({url: entry} if entry else {})
