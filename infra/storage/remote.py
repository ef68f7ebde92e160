"""Files behind a URL, through fsspec. Requests whose failure may pass are repeated."""

import logging
import math
import os
import re
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, cast

import tenacity
from fsspec.spec import AbstractBufferedFile, AbstractFileSystem

from saiten.infra.errors import InputError, RunError, SaitenError
from saiten.infra.storage.filesystems import (
    FileInfo,
    Refused,
    Unavailable,
    access_hint,
    connect,
    draft_name,
    provider,
)
from saiten.infra.threads import WAITING, stop_if_interrupted

Value = TypeVar("Value")
log = logging.getLogger("saiten")

# File systems agree on `name`, `type` and `size` alone.
_TIMES = ("LastModified", "last_modified", "mtime", "Last-Modified", "modify", "created")
_VERSIONS = ("ETag", "generation", "etag", "blob_id", "xet_hash", "sha")
_STEM = re.compile(r"(?P<folder>[^*?[]*/)[^*?[/]+(?=[*?[])")
"""What comes before a glob's first wildcard, if that stands within a name."""


class RemotePath:
    """A file or folder behind a URL, with the methods of `LocalPath`."""

    def __init__(self, url: str) -> None:
        self.url, self._provider = url, provider(url)
        self.filesystem, self.path = attempt("open", url, partial(connect, url))
        self._parent, _, self._name = self.path.rpartition("/")

    def stat(self) -> FileInfo | None:
        with suppress(FileNotFoundError):
            info = partial(self.filesystem.info, self.path, **self._provider.fresh)
            return _entry(self._get(info))
        return None

    def under(self) -> dict[str, FileInfo]:
        with suppress(FileNotFoundError):
            listed = self._entries(self._list("/")).items()
            return {url: entry for url, entry in listed if entry and url.startswith(f"{self.url}/")}
        return {}

    def matching(self) -> dict[str, FileInfo | None]:
        """A directory bucket on S3 lists only whole folders, and fsspec asks for `part-`.

        So after a refusal the name's first character is left open, and the matches are sifted.
        """
        try:
            return self._glob(self.path)
        except InputError:
            stem = _STEM.match(self.path)
            if not (stem and self.url.startswith("s3:")):
                raise
        matches = self._glob(f"{stem['folder']}?{self.path[stem.end('folder') + 1 :]}")
        return {url: entry for url, entry in matches.items() if url.startswith(f"s3://{stem[0]}")}

    def _glob(self, path: str) -> dict[str, FileInfo | None]:
        def glob(pattern: str, **how: bool) -> dict[str, FileInfo | None]:
            match = partial(self.filesystem.glob, pattern, detail=True, **how)
            return self._entries(attempt("list", self.url, match))

        try:
            return glob(path, **self._provider.fresh)
        except FileNotFoundError:
            return {}
        except Refused:  # asking about folders can take a role beyond the prefix that it may read
            return glob(path, withdirs=False) | glob(f"{path}/**", withdirs=False)

    def open(self, size: int) -> BinaryIO:
        return cast(BinaryIO, _RangeReader(self, size))

    def read(self, start: int | None, end: int | None) -> bytes:
        how = {"start": start, "end": end, **self._provider.serially}
        return self._get(partial(self.filesystem.cat_file, self.path, **how))

    def write(self, data: bytes | memoryview | Path, staging: str | None, durable: bool) -> None:
        """In one call, since fsspec's writable files publish what they have on a failure."""
        filesystem, path = self.filesystem, self.path

        def put(target: str) -> None:
            if isinstance(data, Path):
                filesystem.put_file(str(data), target, **self._provider.serially)
            else:
                filesystem.pipe_file(target, bytes(data))

        def put_and_rename() -> None:
            drafts = connect(staging)[1] if staging else self._parent
            for folder in {drafts, self._parent}:
                filesystem.makedirs(folder, exist_ok=True)
            put(draft := f"{drafts}/{draft_name()}")
            filesystem.mv(draft, path)

        if self.url.startswith(("http:", "https:")):
            raise InputError(f"Cannot write {self.url}: web addresses are only read.")
        # A file system with no rename of its own is an object store, whose uploads are atomic.
        atomic = self._provider.atomic or type(filesystem).mv is AbstractFileSystem.mv
        attempt("write", self.url, partial(put, path) if atomic else put_and_rename)

    def delete(self) -> None:
        """File by file: `rm` takes `[1]` for a glob, and overlooks keys that a batch refuses."""

        def remove(url: str) -> None:
            with suppress(FileNotFoundError):
                attempt("delete", url, partial(self.filesystem.rm_file, connect(url)[1]))

        with ThreadPoolExecutor(WAITING if self._provider.atomic else 1) as pool:
            list(pool.map(remove, self.under() or ([self.url] if self.stat() else [])))

    def _get(self, request: Callable[[], Value]) -> Value:
        """To a role limited to a prefix, S3 denies a key that is missing. A listing tells."""
        try:
            return attempt("read", self.url, request)
        except Refused:
            with suppress(Refused):
                if self.url.startswith("s3:") and self.path not in self._list(""):
                    raise FileNotFoundError(self.url) from None
            raise

    def _list(self, ending: str) -> Mapping[str, Any]:
        find = partial(self.filesystem.find, self.path, **self._provider.fresh)
        if self.url.startswith("s3:") and self._parent:  # this way s3fs asks for nothing else
            find = partial(self.filesystem.find, self._parent, prefix=self._name + ending)
        listing = attempt("list", self.url, partial(find, detail=True))
        return listing if isinstance(listing, Mapping) else {}  # adlfs gives a list for a file

    def _entries(self, listing: Mapping[str, Any]) -> dict[str, FileInfo | None]:
        """By URL, spelt as this one is: a path lacks the scheme, and may lack a host."""
        shared = len(os.path.commonprefix([self.url[::-1], self.path[::-1]]))  # noqa: RUF071
        ours, theirs = self.url[: len(self.url) - shared], len(self.path) - shared
        return {ours + name[theirs:].rstrip("/"): _entry(info) for name, info in listing.items()}


def _entry(info: Mapping[str, Any]) -> FileInfo | None:
    if info["type"] != "file" or info["name"].endswith("/"):
        return None
    when = next((info[key] for key in _TIMES if info.get(key)), None)
    when = when.timestamp() if isinstance(when, datetime) else when
    version = next((info[key] for key in _VERSIONS if info.get(key)), when)
    if version is None or info["size"] is None:
        raise InputError(
            f"The server gives no size, or no ETag or time, for {info['name']}, so a change to it "
            "would go unnoticed. Download it, and score the copy."
        )
    modified = when if isinstance(when, int | float) else time.time()
    return FileInfo(info["size"], str(version).strip('"'), modified)


class _RangeReader(AbstractBufferedFile):
    """Makes one request for each read. Reading ahead would fetch columns that nobody wants."""

    def __init__(self, source: RemotePath, size: int) -> None:
        super().__init__(source.filesystem, source.path, cache_type="none", size=size)
        self._source, self._whole = source, b""

    def _fetch_range(self, start: int, end: int) -> bytes:
        end = min(end, self.size)
        data = self._whole or self._source.read(start, end)
        if len(data) == self.size:  # a simple web server ignores the range
            self._whole = data
            return data[start:end]
        if len(data) != end - start:
            raise RunError(f"{self._source.url} does not have the size that its server gives.")
        return data


STORAGE_TIMEOUT_VARIABLE = "SAITEN_STORAGE_PATIENCE"
_TIMEOUT_SECONDS = 60
_PAUSE = tenacity.wait_exponential(0.25, max=8) + tenacity.wait_random(0, 0.25)
_NETWORK_FAULTS = (
    *("ConnectionError", "TimeoutError", "HTTPClientError", "IncompleteReadError"),
    *("ResponseParserError", "ClientConnectionError", "ClientPayloadError", "TransportError"),
    *("ServiceRequestError", "ServiceResponseError", "ProxyError", "ChecksumError", "EOFError"),
)
"""Base classes in the clients of all the clouds, by name, as most of those are not installed."""


def attempt(verb: str, url: str, operation: Callable[[], Value]) -> Value:
    """Run an operation that is safe to repeat. FileNotFoundError passes through."""
    deadline = math.inf

    def is_too_late(state: tenacity.RetryCallState) -> bool:
        nonlocal deadline  # counts from the first failure, however long the work went well
        timeout = float(os.environ.get(STORAGE_TIMEOUT_VARIABLE, _TIMEOUT_SECONDS))
        deadline = min(deadline, time.monotonic() + timeout)
        return time.monotonic() + state.upcoming_sleep > deadline

    def once() -> Value:
        stop_if_interrupted()
        try:
            return operation()
        except SaitenError:
            raise
        except Exception as error:
            raise _explained(error, f"Cannot {verb} {url}", url) from error

    def warn(state: tenacity.RetryCallState) -> None:
        problem = str(state.outcome and state.outcome.exception()).rpartition(" Check ")[0]
        log.warning("%s Trying again.", problem)

    retry = tenacity.retry_if_exception_type(Unavailable)
    return tenacity.Retrying(
        retry=retry, wait=_PAUSE, stop=is_too_late, before_sleep=warn, reraise=True
    )(once)


def _explained(error: Exception, what: str, url: str) -> Exception:
    causes = [error, *filter(None, [error.__cause__])]
    reason = str(causes[-1]).strip().partition("\n")[0].rstrip(".") or type(error).__name__
    status = next(filter(None, map(_status, causes)), 0)
    kinds = {kind.__name__ for cause in causes for kind in type(cause).__mro__}
    if status in (405, 501) or isinstance(error, NotImplementedError):
        return InputError(f"{what}: the service does not support that. Use another location.")
    busy = status in (408, 429) or "(RequestTimeout)" in reason  # S3 sends that as a 400
    if status >= 500 or busy or kinds.intersection(_NETWORK_FAULTS):
        return Unavailable(f"{what}: {reason}. Check the storage service, then run again.")
    if status == 404 or (isinstance(error, FileNotFoundError) and not status):
        return FileNotFoundError(reason)
    if status > 403:
        return RunError(f"{what}: {reason}. Check the storage service, then run again.")
    # An answer to HEAD has no body, so all that shows of an expired token is the status 400.
    return Refused(f"{what}: {reason}. {access_hint(url)}")


def _status(error: BaseException) -> int | None:
    """The HTTP status, wherever the client keeps it."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    names = ("status_code", "status", "code")
    codes = (getattr(holder, name, None) for holder in (error, response) for name in names)
    return next((status for status in codes if isinstance(status, int)), None)
