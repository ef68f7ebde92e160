"""Finds the files and tables at the user's locations, and opens them as one collection."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import PurePosixPath
from urllib.parse import unquote

from saiten.infra.errors import InputError
from saiten.infra.storage import files
from saiten.infra.storage.files import File
from saiten.infra.storage.filesystems import BROKEN_LINK, absolute, is_local
from saiten.infra.threads import map_waiting
from saiten.tasks.read.formats.paths import with_paths
from saiten.tasks.read.formats.registry import Opener
from saiten.tasks.read.lakehouse.live_files import Snapshot
from saiten.tasks.read.lakehouse.snapshots import (
    CATALOG,
    ICEBERG_METADATA,
    LakeTable,
    Snapshots,
    TableFinder,
    ancestors,
)
from saiten.tasks.read.tables.collection import Collection, Origin, TableFile
from saiten.tasks.table import normalize_name

_COMPANIONS = re.compile(
    r"dataset_info\.json|dataset_dict\.json|state\.json|cache-\w+\.arrow|~\$.*"
    r"|(readme|license|licence)(\.\w+)?|thumbs\.db|desktop\.ini|.*\.(crc|md|lock)|.*_\$folder\$",
    re.IGNORECASE,
)
"""What Hugging Face, Spark, Excel and Windows leave beside the data."""
_HUDI = re.compile(r"\.hoodie|[\w-]+_\d+-\d+-\d+_\d{14,17}\.parquet$")
"""Its own files and, as a glob leaves those out, its data: FILE-ID_WRITE-TOKEN_INSTANT.parquet."""
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


@dataclass
class Listed:
    """How a file or a table was found."""

    patterns: dict[str, re.Pattern[str] | None] = field(default_factory=dict)
    """The locations that lead to it. One within a table has the pattern of the URLs it means."""
    keys: dict[str, str | None] = field(default_factory=dict)
    """The `key=value` folders below its location and, as a shell may have expanded a glob, below
    the folder that all the files share."""

    @property
    def locations(self) -> frozenset[str]:
        return frozenset(self.patterns)

    def locations_of(self, url: str) -> frozenset[str]:
        return frozenset(at for at, own in self.patterns.items() if not own or own.match(url))


@dataclass(frozen=True)
class Listing:
    locations: Sequence[str]
    files: dict[File, Listed]
    """Each once, in order. None of them lies in a table."""
    tables: dict[LakeTable, Listed]

    @property
    def name(self) -> str:
        more = len(self.locations) - 1
        return self.locations[0] + (f" and {more} more" if more else "")


def list_files(locations: Sequence[str]) -> Listing:
    finder, locations = TableFinder(), list(dict.fromkeys(locations))
    listed: dict[File | LakeTable, Listed] = {}
    for location, found in zip(locations, map_waiting(_find, locations), strict=True):
        for item, pattern, below in _found_at(location, found, finder):
            own = listed.setdefault(item, Listed())
            own.patterns[location], own.keys = pattern, _hive_keys(below)
    plain = {item: own for item, own in listed.items() if isinstance(item, File)}
    tables = {item: own for item, own in listed.items() if isinstance(item, LakeTable)}
    _refuse_bad_links(plain)
    folders = [
        f.url.split("/")[:-1] if isinstance(f, File) else f.location.split("/") for f in listed
    ]
    shared = len(os.path.commonprefix(folders))  # noqa: RUF071 (of lists)
    for own, parts in zip(listed.values(), folders, strict=True):
        own.keys = _hive_keys(parts[shared:]) | own.keys
    return Listing(locations, plain, tables)


def _find(location: str) -> list[File]:
    return [] if location.startswith(CATALOG) else files.find(location)


def _found_at(
    location: str, found: Sequence[File], finder: TableFinder
) -> Iterator[tuple[File | LakeTable, re.Pattern[str] | None, Sequence[str]]]:
    """Each file and table, with the part of it that is meant and its folders below the location."""
    if location.startswith(CATALOG):
        yield LakeTable(location, "iceberg"), None, ()
        return
    url = absolute(location)
    real = os.path.realpath(url) if is_local(url) else url
    named = [file.url for file in found] == [url]
    if named and ICEBERG_METADATA.search(url):
        yield LakeTable(real, "iceberg"), None, ()
        return
    urls = {file: finder.real(file.url) for file in found}
    tables = finder.tables(real, urls.values())
    inside: dict[str | None, list[File]] = {}
    for file, own in urls.items():
        root = next((up for up in ancestors(own) if up in tables), None) if tables else None
        inside.setdefault(root, []).append(file)
    below = {file: () if named else _below(url, file) for file in inside.pop(None, [])}
    _refuse_hudi(location, below.values())
    _refuse_splits(location, list(below.values()))
    data = {file: parts for file, parts in below.items() if named or _is_data(parts)}
    yield from ((file, None, parts[:-1]) for file, parts in data.items())
    for root, own_files in inside.items():
        assert root is not None
        depth = urls[own_files[0]].count("/") - root.count("/")
        folders = () if named else _below(url, own_files[0])[:-depth]
        if _is_data([*folders, ""]):
            yield tables[root], _part_of(root, real, [urls[file] for file in own_files]), folders
    if not data and not inside:
        problem = "holds no data files" if found else "does not exist, or matches no file"
        raise InputError(f"{location} {problem}. Check the path.")


def _part_of(root: str, url: str, listed: Sequence[str]) -> re.Pattern[str] | None:
    """The log, and not the listing, tells what a part holds: a lost file must be missed."""
    has_log = any("/_delta_log/" in own or ICEBERG_METADATA.search(own) for own in listed)
    if has_log and not url.startswith(f"{root}/"):
        return None
    forms = [rf"{re.escape(url)}(/|$)"]
    if glob.has_magic(url):
        from fsspec.utils import glob_translate

        forms += [glob_translate(url), glob_translate(f"{url}/**")]
    meant = re.compile("|".join(forms))
    linked = [f"{re.escape(own)}$" for own in listed if not meant.match(own)]
    return re.compile("|".join([*forms, *linked]))


def _below(url: str, file: File) -> tuple[str, ...]:
    """The parts of a file's path that the user did not spell out."""
    given = PurePosixPath(url).parts
    if not file.url.startswith(f"{url}/"):
        given = given[: next((n for n, part in enumerate(given) if glob.has_magic(part)), -1)]
    return PurePosixPath(file.url).parts[len(given) :]


def _is_data(parts: Sequence[str]) -> bool:
    hidden = any(part.startswith((".", "_")) and "=" not in part for part in parts)
    return not hidden and not _COMPANIONS.fullmatch(parts[-1])


def _refuse_hudi(location: str, paths: Iterable[tuple[str, ...]]) -> None:
    if any(_HUDI.match(part) for parts in paths for part in parts):
        raise InputError(
            f"{location} is in a Hudi table, whose files can hold deleted rows. "
            "Export its current version as Parquet, and score that."
        )


def _refuse_splits(location: str, paths: Sequence[tuple[str, ...]]) -> None:
    splits = sorted({parts[0] for parts in paths if parts[1:] == ("state.json",)})
    if ("dataset_dict.json",) in paths and len(splits) > 1:
        raise InputError(
            f"{location} holds the splits {', '.join(splits)}. "
            f"Name the one to score, as in {location.rstrip('/')}/{splits[0]}."
        )


def _hive_keys(folders: Sequence[str]) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in folders if "=" in folder)
    return {unquote(key): None if value == _HIVE_NULL else unquote(value) for key, value in pairs}


def _refuse_bad_links(found: Iterable[File]) -> None:
    """A link such as `latest -> 2026-01-01` would have rows scored twice, and a broken one never.

    Two links into a store elsewhere are fine: Hugging Face and DVC keep equal files only once.
    """
    real_folder = cache(os.path.realpath)
    seen: dict[str, File] = {}
    for file in (file for file in found if is_local(file.url)):
        if file.version == BROKEN_LINK:
            raise InputError(f"{file.url} is a link to a missing file. Fetch it, or remove it.")
        folder, _, name = file.url.rpartition("/")
        _refuse_twice(seen.setdefault(f"{real_folder(folder)}/{name}", file), file)
    for path, file in seen.items():
        _refuse_twice(seen.get(os.path.realpath(path), file), file)


def _refuse_twice(one: File, other: File) -> None:
    if one != other:
        raise InputError(
            f"The input holds one file twice, as {one.url} and as {other.url}. "
            "Name the files to score, or use a glob that leaves out the link."
        )


def open_collection(
    listing: Listing,
    opener: Opener,
    snapshots: Snapshots,
    snapshot_id: int | None,
    ruled_out: Set[File] = frozenset(),
) -> Collection:
    """The files whose folders have `ruled_out` their rows are not even opened."""
    files = [file for file in listing.files if file not in ruled_out]
    opened = map_waiting(opener, [file for file in files if file.size])
    sources = [source for source in opened if source.schema.names]
    keys = {normalize_name(key) for file in ruled_out for key in listing.files[file].keys}
    stored = (normalize_name(name) for source in sources for name in source.schema.names)
    if ruled_out and not (sources and keys.isdisjoint(stored)):  # a file's own column wins
        return open_collection(listing, opener, snapshots, snapshot_id)
    members = [
        replace(TableFile.of(source), locations=listed.locations).in_folders(listed.keys)
        for source in sources
        for listed in [listing.files[source.file]]
    ]
    for table in listing.tables:
        members += _live_members(listing, table, snapshots.open(table, snapshot_id), opener)
    filled = {source.file for source in sources}
    empty = {file: listing.files[file].keys for file in files if file not in filled}
    return replace(Collection.gather(listing.name, members), empty=empty)


def _live_members(
    listing: Listing, table: LakeTable, snapshot: Snapshot, opener: Opener
) -> Iterator[TableFile]:
    part = listing.tables[table]
    files = [(file, own) for file in snapshot.files if (own := part.locations_of(file.file.url))]
    if snapshot.files and not files:
        raise InputError(
            f"{listing.name} lies in the table {table.location}, and holds none of the rows that "
            f"are live at its snapshot {snapshot.id}. Name the table, or an earlier --snapshot. "
            "To score the files as they are, copy them out of the table."
        )
    if files:
        schema = with_paths(files[0][0].schema, opener.named)
        columns = {field.name: Origin(field) for field in schema}
    for file, locations in files:
        constants = {name: Origin.of_value(value) for name, value in file.partition.items()}
        member = TableFile(
            replace(file, schema=schema, table=table.location), columns | constants, locations
        )
        yield member.in_folders(part.keys)
