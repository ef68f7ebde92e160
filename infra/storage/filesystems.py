"""What a location means: a local path, or a URL that one of fsspec's file systems opens."""

import glob
import logging
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from stat import S_ISREG
from typing import Any, BinaryIO, NamedTuple
from urllib.parse import unquote

from saiten.infra.errors import InputError, RunError
from saiten.infra.platforms import require_posix
from saiten.infra.threads import WAITING


class Unavailable(RunError):
    """The network or the service was at fault, and not the request."""


class Refused(InputError):
    """The credentials are absent, wrong or expired, or do not allow this."""


@dataclass(frozen=True)
class Provider:
    credentials: str = "its settings in fsspec's FSSPEC_* variables"
    extra: str | None = None
    """The optional install that brings its file system."""
    atomic: bool = True
    """Whether it is known that a file appears only when it is whole."""
    fresh: Mapping[str, bool] = field(default_factory=dict)
    """What `info` must be told to give a file's present version."""
    serially: Mapping[str, int] = field(default_factory=dict)
    """What keeps a transfer to one connection. Else `cat_file` first asks for the file's size, and
    `put_file` holds a gigabyte of it."""


_PROVIDERS = {
    "s3": Provider(
        "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY (or AWS_PROFILE), that AWS_SESSION_TOKEN "
        "has not expired, and AWS_ENDPOINT_URL (a public bucket needs FSSPEC_S3_ANON=true)",
        serially={"max_concurrency": 1},
    ),
    **dict.fromkeys(["gs", "gcs"], Provider("GOOGLE_APPLICATION_CREDENTIALS", "gcs")),
    **dict.fromkeys(["abfs", "abfss", "az"], Provider("the AZURE_STORAGE_* variables", "azure")),
    "hf": Provider("HF_TOKEN", "hf", fresh={"refresh": True, "expand_info": True}),
}
_SECRET = re.compile(r"^s3://[^/]*@|^\w+://[^/]*:[^/]*@|[?&][\w-]*(sig|signature|token|key)=", re.I)
_POSTGRES_SECRET = re.compile(r"^[^?]*:[^?]*@|^[^/]*:[^/]*@|[?&]\w*(password|secret|_key)=", re.I)
"""It also finds a password in which a slash or a question mark was left unescaped."""
_SETTINGS = ("AWS_", "AZURE_", "GOOGLE_", "STORAGE_", "HF_")
logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # it logs the errors that it raises


def absolute(location: str | os.PathLike[str]) -> str:
    """A location that means the same on every worker: an absolute path, or a URL."""
    require_posix()
    text = os.fspath(location)
    scheme, separator, rest = text.partition("://")
    if not separator or scheme == "file":
        return os.path.normpath(Path(rest or text).expanduser().absolute())
    if is_postgres(text):
        return _without_password(f"{scheme.lower()}://{rest}")
    from fsspec import available_protocols, registry

    scheme = "s3" if scheme.lower() == "s3a" else scheme.lower()
    if _SECRET.search(url := f"{scheme}://{rest.rstrip('/')}"):
        raise InputError(f"A URL is recorded, so it must not hold credentials. {access_hint(url)}")
    if scheme not in {*available_protocols(), *registry} or re.search(r"::\w+://", url):
        raise InputError(
            f"{scheme}:// locations are not supported. Give a local path, or one URL that fsspec "
            "knows, such as s3://, gs://, abfs:// or hf://. For --sql, write postgresql://."
        )
    return url


def is_postgres(location: str) -> bool:
    return location.lower().startswith(("postgresql://", "postgres://"))


def _without_password(url: str) -> str:
    if _POSTGRES_SECRET.search(unquote(url.partition("://")[2])):
        raise InputError(
            "A URL is recorded, so it must not hold a password. Give PostgreSQL's in the variable "
            "PGPASSWORD or in ~/.pgpass, and write postgresql://USER@HOST:PORT/DATABASE."
        )
    return url


def is_local(url: str) -> bool:
    return "://" not in url


def provider(url: str) -> Provider:
    return _PROVIDERS.get(url.partition("://")[0]) or Provider(atomic=False)


def access_hint(url: str) -> str:
    return f"Check {provider(url).credentials}, here and on every worker."


def connect(url: str) -> tuple[Any, str]:
    """The file system for a URL, as the usual settings describe it, and the path within it."""
    from fsspec.config import conf

    settings = [item for item in os.environ.items() if item[0].startswith(_SETTINGS)]
    filesystem = _connect("/".join(url.split("/")[:3]), repr((settings, conf)))
    return filesystem, filesystem._strip_protocol(url)


@cache
def _connect(root: str, settings: str) -> Any:
    import fsspec

    # A cached listing would hide what other workers have written.
    options: dict[str, Any] = {"skip_instance_cache": True, "use_listings_cache": False}
    if root.startswith("s3:"):  # many S3-compatible stores refuse AWS's optional checksums
        names = "request_checksum_calculation", "response_checksum_validation"
        ours = {name: os.environ.get(f"AWS_{name.upper()}", "when_required") for name in names}
        theirs = fsspec.config.conf.get("s3", {}).get("config_kwargs", {})
        options["config_kwargs"] = {**ours, "max_pool_connections": 2 * WAITING, **theirs}
    try:
        filesystem, _ = fsspec.url_to_fs(root, **options)
    except ImportError as error:
        extra = provider(root).extra
        remedy = f'Install it from Saiten\'s source folder: pip install ".[{extra}]"'
        needs = f"the {extra!r} extra. {remedy}" if extra else f"another package. {error}"
        raise InputError(f"{root} needs {needs}") from error
    if root.startswith("s3:"):
        filesystem.retries = 1  # botocore, beneath it, already repeats each request
    return filesystem


# Files on this machine, without fsspec, whose import would slow every small run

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
            return _regular_file(self.path.stat())
        return None

    def under(self) -> dict[str, FileInfo]:
        """Every file in the folder. Unlike `rglob`, this fails on one that is unreadable."""

        def fail(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error

        with self._reported("list"):
            levels = os.walk(self.path, onerror=fail, followlinks=True)
            paths = [os.path.join(up, name) for up, _, names in levels for name in names]  # noqa: PTH118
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
    """A listing may have many thousands of files, and `Path` would double its time."""
    try:
        return _regular_file(os.stat(path))  # noqa: PTH116
    except OSError:
        return FileInfo(0, BROKEN_LINK, 0) if Path(path).is_symlink() else LocalPath(path).stat()


def _regular_file(status: os.stat_result) -> FileInfo | None:
    version = f"{status.st_mtime_ns}-{status.st_ctime_ns}"
    return FileInfo(status.st_size, version, status.st_mtime) if S_ISREG(status.st_mode) else None
