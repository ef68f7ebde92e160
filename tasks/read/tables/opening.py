"""Opens what some locations hold as one collection: footers and heads, or a table's log."""

from collections.abc import Iterator, Set
from dataclasses import replace

from saiten.infra.errors import InputError
from saiten.infra.storage.files import File
from saiten.infra.threads import map_waiting
from saiten.tasks.plan.layout import folded
from saiten.tasks.read.formats.detect import Opener
from saiten.tasks.read.formats.paths import with_paths
from saiten.tasks.read.lakehouse.detection import LakeTable
from saiten.tasks.read.lakehouse.live_files import Snapshot
from saiten.tasks.read.lakehouse.snapshots import Snapshots
from saiten.tasks.read.tables.collection import Collection
from saiten.tasks.read.tables.listing import Listing
from saiten.tasks.read.tables.member import Origin, TableFile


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
    keys = {folded(key) for file in ruled_out for key in listing.files[file].keys}
    stored = (folded(name) for source in sources for name in source.schema.names)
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
