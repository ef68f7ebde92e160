"""An Iceberg table's metadata files, and which of those in its folder is the current one."""

import gzip
import io
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from pyiceberg.catalog import load_catalog
from pyiceberg.io import PY_IO_IMPL
from pyiceberg.table.metadata import TableMetadataUtil

from saiten.infra.errors import InputError
from saiten.infra.storage import files
from saiten.tasks.read.lakehouse.live_files import existing_file, url_of
from saiten.tasks.read.lakehouse.snapshots import CATALOG, ICEBERG_METADATA

_RENAMED_INTO_PLACE = re.compile(r"v\d+\.")
"""Where the file system is the catalog, giving a file such a name is the commit."""
_NUMBERED = re.compile(r"v?(\d+)(-[0-9a-f-]{32,36})?\.")
_TYPE_KEYS = {"id": "type", "element-id": "element", "value-id": "value"}
"""Where a field, a list and a map give a type, by the key that gives its id."""


def read_metadata(url: str) -> Any:
    return TableMetadataUtil.parse_raw(json.dumps(_document(url)))


def metadata_in_catalog(location: str) -> Any:
    catalog, _, name = location.removeprefix(CATALOG).partition("/")
    reader = {PY_IO_IMPL: f"{__name__}.{MetadataReader.__name__}"}
    return load_catalog(catalog, **reader).load_table(name).metadata


@dataclass(frozen=True)
class MetadataReader:
    """The `FileIO` with which a catalog of PyIceberg's reads the metadata file that it names."""

    properties: Mapping[str, str]

    def new_input(self, location: str) -> "_PlainJson":
        return _PlainJson(url_of(location))


@dataclass(frozen=True)
class _PlainJson:
    url: str
    location: str = "metadata.json"
    """By this name, PyIceberg knows that the content is not compressed."""

    def open(self, seekable: bool = True) -> io.BytesIO:
        return io.BytesIO(json.dumps(_document(self.url)).encode())


def current_metadata(root: str) -> str:
    """The file at the end of the table's history. A history with two ends is refused."""
    listed = {_name(url): url for url in files.path_at(f"{root}/metadata").under()}
    urls = {name: url for name, url in listed.items() if ICEBERG_METADATA.search(url)}
    remedy = f"Name the table as {CATALOG}CATALOG/NAMESPACE.TABLE, or name one metadata file."
    if not urls:
        raise InputError(f"{root} is an Iceberg table without its metadata files. {remedy}")
    names = sorted(urls, key=lambda name: (_number(name) or 0, name), reverse=True)
    if all(map(_RENAMED_INTO_PLACE.match, names)):
        return urls[names[0]]
    versions = _unsuperseded([urls[name] for name in names])
    latest = max(versions, key=lambda version: version.updated)
    candidates = [v.name for v in versions if v is latest or not latest.outdates(v)]
    if hint := listed.get("version-hint.text"):
        hinted = _hinted(_content(hint).decode().strip(), names)
        settled = len(hinted) == 1 and hinted[0] in candidates
        candidates = hinted if settled else list(dict.fromkeys([*candidates, *hinted]))
    if len(candidates) > 1:
        raise InputError(
            f"Several metadata files of {root} could be the current one, such as {candidates[0]} "
            f"and {candidates[1]}. {remedy}"
        )
    return urls[candidates[0]]


@dataclass(frozen=True)
class _Version:
    """What a metadata file says of its place in the history."""

    name: str
    table: str | None
    updated: int
    earlier: Sequence[str]
    """The names of the files that it follows, oldest first. Writers keep only the last few."""

    @staticmethod
    def read(url: str) -> "_Version":
        document = _document(url)
        earlier = [_name(entry["metadata-file"]) for entry in document.get("metadata-log") or []]
        table, updated = document.get("table-uuid"), document["last-updated-ms"]
        return _Version(_name(url), table, updated, earlier)

    def outdates(self, older: "_Version") -> bool:
        """Whether the table has moved on since a file that is not among its `earlier` ones.

        That file is too old to be listed, or is of a commit that failed and was tried again.
        """
        if self.table != older.table:
            return False
        ours, theirs = _number(self.name), _number(older.name)
        if ours is not None and theirs is not None:
            return ours > theirs
        return bool(self.earlier) and self.earlier[-1:] != older.earlier[-1:]


def _unsuperseded(urls: Sequence[str]) -> list[_Version]:
    """Those that no file is seen to follow. Given the newest first, it reads only a few."""
    versions, superseded = [], set[str]()
    for url in urls:
        if _name(url) not in superseded:
            versions.append(_Version.read(url))
            superseded.update(versions[-1].earlier)
    return [version for version in versions if version.name not in superseded]


def _hinted(hint: str, names: Sequence[str]) -> list[str]:
    """A hint is a version's number, or a file's name with or without its ending."""
    if hint.isdecimal():
        return [name for name in names if _number(name) == int(hint)]
    return [name for name in names if f"{name}.".startswith(f"{_name(hint)}.")]


def _number(name: str) -> int | None:
    return int(match[1]) if (match := _NUMBERED.match(name)) else None


def _name(url: str) -> str:
    return url.rpartition("/")[2]


def _content(url: str) -> bytes:
    with existing_file(url).open() as stream:
        return stream.read()


def _document(url: str) -> Any:
    """Writers put `.gz` before or after `.metadata.json`, so the first bytes decide."""
    content = _content(url)
    text = gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    return json.loads(text, object_hook=_for_pyiceberg)


def _for_pyiceberg(entry: dict[str, Any]) -> dict[str, Any]:
    """One object of the document, without what PyIceberg cannot parse in a schema.

    A variant is declared as bytes, which no metric reads. A struct whose default is `{}` is
    declared as required: in both cases, an older file's rows have it with its fields' defaults.
    """
    for id_key, key in _TYPE_KEYS.items():
        if id_key in entry and entry.get(key) == "variant":
            entry[key] = "binary"
    if "id" in entry and isinstance(dtype := entry.get("type"), dict):
        entry.pop("write-default", None)
        if dtype.get("type") == "struct" and entry.get("initial-default") == {}:
            entry |= {"initial-default": None, "required": True}
    return entry
