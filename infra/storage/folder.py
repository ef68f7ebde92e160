"""A folder, here or behind a URL, whose files appear whole or not at all."""

from dataclasses import dataclass, replace
from pathlib import Path

from saiten.infra.errors import InputError
from saiten.infra.storage.files import path_at
from saiten.infra.storage.filesystems import is_local


@dataclass(frozen=True)
class Folder:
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

    upload = write

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        return path_at(self.locate(name)).read(start, end)

    def exists(self, name: str) -> bool:
        return path_at(self.locate(name)).stat() is not None

    def names(self, folder: str) -> list[str]:
        return list(self.modified(folder))

    def modified(self, folder: str) -> dict[str, float]:
        """When each file under `folder` was written, in seconds since 1970, sorted by name."""
        found = sorted(path_at(self.locate(folder)).under().items())
        return {url.removeprefix(f"{self.url}/"): entry.modified for url, entry in found}

    def delete(self, name: str) -> None:
        path_at(self.locate(name)).delete()
