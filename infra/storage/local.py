"""Files on this machine, without fsspec, whose import would slow every small run."""

import glob
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO, NamedTuple

from saiten.infra.errors import InputError, RunError

BROKEN_LINK = "broken link"
"""The version that a listing gives to a link that leads nowhere."""


class FileInfo(NamedTuple):
    """What a listing says of a file."""

    size: int
    version: str
    modified: float
    """In seconds since 1970."""


class LocalPath:
    def __init__(self, url: str) -> None:
        self.path = Path(url)

    def stat(self) -> FileInfo | None:
        with self._reported("read"), suppress(FileNotFoundError, NotADirectoryError):
            if S_ISREG((status := self.path.stat()).st_mode):
                version = f"{status.st_mtime_ns}-{status.st_ctime_ns}"
                return FileInfo(status.st_size, version, status.st_mtime)
        return None

    def under(self) -> dict[str, FileInfo]:
        """Every file in the folder. Unlike `rglob`, this fails on one that is unreadable."""

        def fail(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error

        with self._reported("list"):
            levels = os.walk(self.path, onerror=fail, followlinks=True)
            paths = [str(Path(parent, name)) for parent, _, names in levels for name in names]
        return {path: entry for path in paths if (entry := _listed(path))}

    def matching(self) -> dict[str, FileInfo | None]:
        """What the path matches as a glob. A folder has no entry."""
        return {path: _listed(path) for path in glob.glob(str(self.path), recursive=True)}  # noqa: PTH207

    def open(self, size: int) -> BinaryIO:
        with self._reported("read"):
            return self.path.open("rb")

    def read(self, start: int | None, end: int | None) -> bytes:
        with self._reported("read"), self.path.open("rb") as stream:
            stream.seek(start or 0)
            return stream.read(-1 if end is None else end - (start or 0))

    def write(self, data: bytes | memoryview | Path, staging: str | None, durable: bool) -> None:
        draft = Path(staging or self.path.parent, draft_name())
        with self._reported("write"):
            for folder in {draft.parent, self.path.parent}:
                folder.mkdir(parents=True, exist_ok=True)
            try:
                shutil.copyfile(data, draft) if isinstance(data, Path) else draft.write_bytes(data)
                if durable:
                    with draft.open("rb") as written:
                        os.fsync(written.fileno())
                draft.replace(self.path)
            finally:
                draft.unlink(missing_ok=True)

    def delete(self) -> None:
        with self._reported("delete"), suppress(FileNotFoundError, NotADirectoryError):
            shutil.rmtree(self.path) if self.path.is_dir() else self.path.unlink()

    @contextmanager
    def _reported(self, verb: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise
        except OSError as error:
            wrong = isinstance(error, PermissionError | NotADirectoryError | FileExistsError)
            problem = f"Cannot {verb} {self.path}: {str(error).rstrip('.')}."
            raise (InputError if wrong else RunError)(problem) from error


def draft_name() -> str:
    """Readers of Parquet datasets pass over a name that begins with a dot."""
    return f".{secrets.token_hex(8)}.unfinished"


def _listed(path: str) -> FileInfo | None:
    broken = Path(path).is_symlink() and not os.path.exists(path)  # noqa: PTH110 (never raises)
    return FileInfo(0, BROKEN_LINK, 0) if broken else LocalPath(path).stat()
