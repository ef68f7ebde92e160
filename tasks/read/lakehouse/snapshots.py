"""Finds Delta and Iceberg tables among listed files, and opens one snapshot of each."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Literal, NamedTuple

from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra
from saiten.infra.storage import files
from saiten.infra.storage.filesystems import is_local
from saiten.infra.threads import map_waiting
from saiten.tasks.read.lakehouse.live_files import Snapshot

CATALOG = "iceberg://"
ICEBERG_METADATA = re.compile(r"/metadata/[^/]+\.metadata\.json(\.gz)?$")
_ICEBERG_LOG = re.compile(
    r"/metadata/((v?\d+|(v?\d+-)?[0-9a-f-]{32,36})(\.gz)?\.metadata\.json(\.gz)?|snap-[^/]+\.avro)$"
)
"""A metadata file under one of the usual names or, as any name is allowed, a list of manifests."""
_DELTA_LOG = re.compile(r"/_delta_log/[^/]+\.(json|parquet)$")
_EXTRAS = {"delta": Extra("delta", "deltalake"), "iceberg": Extra("iceberg", "pyiceberg")}


class LakeTable(NamedTuple):
    location: str
    """Its folder; for Iceberg also a metadata file, or a name in a catalog."""
    format: Literal["delta", "iceberg"]


class TableFinder:
    """Finds the tables that files belong to, by logs beside or above them. Lists a folder once."""

    def __init__(self) -> None:
        self._logs: dict[str, list[str]] = {}
        self._real_folder = cache(os.path.realpath)

    def real(self, url: str) -> str:
        """The URL with links to folders followed, as a link may lead into a table."""
        folder, _, name = url.rpartition("/")
        return f"{self._real_folder(folder or '/').rstrip('/')}/{name}" if is_local(url) else url

    def tables(self, location: str, listed: Iterable[str]) -> dict[str, LakeTable]:
        """The tables by their folders. `listed` has the `real` URL of all below `location`."""
        urls = list(listed)
        folders = {url.rpartition("/")[0] for url in urls if url.endswith(".parquet")}
        above = {up for folder in folders for up in ancestors(folder)}
        if location.startswith(("http:", "https:", "hf:")):
            above = set()
        unseen = [up for up in above if not f"{up}/".startswith(f"{location}/")]
        logs = [f"{up}/_delta_log" for up in unseen]
        logs += [f"{up}/metadata" for up in unseen if f"{up}/data" in above]
        new = [log for log in logs if log not in self._logs]
        self._logs |= zip(new, map_waiting(_listing, new), strict=True)
        urls += [url for log in logs for url in self._logs[log]]
        # A Delta table may keep Iceberg metadata too, which lags behind its log.
        tables = {root: LakeTable(root, "iceberg") for root in _roots(_ICEBERG_LOG, urls)}
        return tables | {root: LakeTable(root, "delta") for root in _roots(_DELTA_LOG, urls)}


def ancestors(url: str) -> Iterator[str]:
    """Itself and each folder above it, up to its bucket."""
    while url and not url.endswith(":/"):
        yield url
        url = url.rpartition("/")[0]


def _roots(log: re.Pattern[str], urls: Iterable[str]) -> set[str]:
    return {url[: match.start()] for url in urls if (match := log.search(url))}


def _listing(folder: str) -> list[str]:
    with suppress(InputError):  # a role may be limited to the prefix that it was given
        return list(files.path_at(folder).under())
    return []


class Snapshots:
    """The snapshots that a run reads: one of each table, however often it is named."""

    def __init__(self) -> None:
        self._opened: dict[tuple[LakeTable, int | None], Snapshot] = {}

    def open(self, table: LakeTable, snapshot_id: int | None) -> Snapshot:
        """Opens the snapshot with that id, or else the latest."""
        if not (extra := _EXTRAS[table.format]).installed():
            raise InputError(
                f"{table.location} is a table that needs the {extra.name!r} extra, as its files "
                f"can hold deleted rows. {extra.remedy}"
            )
        if (key := (table, snapshot_id)) not in self._opened:
            reader = import_module(f"{__package__}.{table.format}")
            self._opened[key] = reader.open_snapshot(table.location, snapshot_id)
        return self._opened[key]

    @property
    def records(self) -> list[dict[str, str]]:
        """For the manifest. An id is text, as JSON's readers would round Iceberg's."""
        return [
            {"location": table.location, "format": table.format, "snapshot": str(snapshot.id)}
            for (table, _), snapshot in self._opened.items()
        ]
