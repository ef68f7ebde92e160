"""Opens the input and the truth, and settles how the two are matched. Only heads are read."""

from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.storage.files import File, find
from saiten.infra.threads import map_waiting
from saiten.tasks.read.databases.queries import open_queries
from saiten.tasks.read.formats.annotations import CAPTION_FILES
from saiten.tasks.read.formats.limits import MIB
from saiten.tasks.read.formats.registry import Opener
from saiten.tasks.read.formats.source import Source, shown
from saiten.tasks.read.formats.spool import Spool, Spooled, closed_on_error
from saiten.tasks.read.in_memory import open_in_memory
from saiten.tasks.read.join.by_id import Join
from saiten.tasks.read.join.sides import OURS, THEIRS, align, with_sources, without_side
from saiten.tasks.read.lakehouse.snapshots import Snapshots
from saiten.tasks.read.tables.collection import Collection, with_systems
from saiten.tasks.read.tables.listing import Listing, list_files, open_collection
from saiten.tasks.read.tables.pruning import ruled_out
from saiten.tasks.settings.sections import ColumnUses, Reading
from saiten.tasks.table import ColumnIndex, normalize_name

_SOUGHT_BYTES = 1024 * MIB
"""Files up to this size in all are searched for a field that their heads lack."""


@dataclass(frozen=True)
class Dataset:
    """The files, the query or the frame of a run, as far as their heads and footers show them."""

    name: str
    rows: Collection | Join
    listings: Sequence[Listing]
    """The files of the predictions, of the truth and of the sources, where these are files."""
    snapshots: Sequence[Mapping[str, str]]
    """The snapshot of each Delta or Iceberg table that is read, for the manifest."""
    days: Sequence[Sequence[str]] = ()
    """Under `--window`, each day's locations of the predictions."""
    is_versioned: bool = True
    """Whether equal `files` and `snapshots` mean equal rows. They do not for a query or a frame."""
    spools: Sequence[Spool] = ()
    """The queries and streams of batches, of which only the first rows have been taken."""

    @property
    def schema(self) -> pa.Schema:
        """Every addressable column, typed as far as is known without reading every row."""
        return self.rows.schema

    @property
    def sides(self) -> list[Collection]:
        rows = self.rows
        return [rows.predictions, rows.truth] if isinstance(rows, Join) else [rows]

    @property
    def files(self) -> list[File]:
        """The files that are read, except those of Delta and Iceberg tables."""
        return [file for listing in self.listings for file in listing.files]

    def close(self) -> None:
        """Ends any query whose rows will not be read after all."""
        for spool in self.spools:
            spool.close()

    def changes(self) -> list[str]:
        """Raises if the files have changed since they were found, and warns of new ones."""
        try:
            again = [list_files(listing.locations) for listing in self.listings if listing.files]
        except InputError:  # perhaps because the files have gone
            map_waiting(File.verify, self.files)
            raise
        listed = {file for listing in again for file in listing.files}
        map_waiting(File.verify, [file for file in self.files if file not in listed])
        if not (new := sorted(shown(file) for file in listed.difference(self.files))):
            return []
        more = f" and {len(new) - 1:,} more" if len(new) > 1 else ""
        return [f"Not scored, having appeared during the run: {new[0]}{more}."]


def open_files(
    settings: Reading,
    uses: ColumnUses | None = None,
    days: Sequence[Reading] = (),
    truth: Any = None,
    stored: bool = False,
) -> Dataset:
    """Lists the files and reads only their footers or heads, or starts the query of `--sql`.

    `days` are those of a window. A frame as `truth` takes the place of the settings' files, and
    its rows are hashed only for a run that is `stored`.
    """
    inputs = InputOpener.for_run(settings, uses, days, truth, stored)
    if settings.sql is not None:
        rows, days = open_queries(settings, days, without_side(inputs.named, OURS))
        inputs, opened = replace(inputs, days=days), partial(InputOpener.of, predictions=rows)
    else:
        listing = list_files(settings.input)
        alone = not (settings.truth or settings.system_per_file)
        skipped = ruled_out(listing, uses) if uses and alone else set()
        opened = partial(InputOpener.of_files, listing=listing, skipped=skipped)
    dataset = opened(inputs)
    # A sparse JSON field may first come after the head. Looking for it beats refusing the run.
    absent = _absent(uses, dataset.schema) if uses else ()
    is_json = any(member.source.open_ended for side in dataset.sides for member in side.members)
    if absent and is_json and sum(file.size for file in dataset.files) < _SOUGHT_BYTES:
        return opened(replace(inputs, sought=absent))
    return dataset


def open_frame(
    frame: Any,
    uses: ColumnUses | None = None,
    settings: Reading | None = None,
    stored: bool = False,
    truth: Any = None,
) -> Dataset:
    """As `open_files`, for a frame or a stream of batches."""
    settings = settings or Reading.model_construct()
    inputs = InputOpener.for_run(settings, uses, (), truth, stored)
    return inputs.of(open_in_memory(frame, "the table", without_side(inputs.named, OURS), stored))


@dataclass(frozen=True)
class InputOpener:
    """Opens the predictions, and any `--truth`, with what the settings say of their columns."""

    settings: Reading
    named: Sequence[str]
    """The columns that the settings may mention."""
    days: Sequence[Reading] = ()
    matches_verbatim: bool = False
    truth_in_memory: Collection | None = None
    sought: Sequence[str] = ()
    """Fields that no head has shown, and that are looked for in the whole of a JSON file."""
    snapshots: Snapshots = field(default_factory=Snapshots)

    @staticmethod
    def for_run(
        settings: Reading,
        uses: ColumnUses | None,
        days: Sequence[Reading],
        truth: Any,
        stored: bool,
    ) -> "InputOpener":
        named = uses.named_columns if uses else []
        if truth is not None:
            truth = open_in_memory(truth, "the truth", without_side(named, THEIRS), stored)
            settings = settings.model_copy(update={"truth": (truth.name,)})
            days = [day.model_copy(update={"truth": settings.truth}) for day in days]
        return InputOpener(settings, named, days, bool(uses and uses.matches_verbatim), truth)

    def of_files(self, listing: Listing, skipped: Set[File]) -> Dataset:
        opener, asked = self._opener(OURS, None), self.settings.snapshot
        predictions = open_collection(listing, opener, self.snapshots, asked, skipped)
        return self.of(predictions.assuming_absent(_default_keys(self.settings)), listing)

    def of(self, predictions: Collection, *listings: Listing) -> Dataset:
        """The dataset of these predictions, whose files are listed, and of any `--truth`."""
        sides = filter(None, [predictions, self.truth_in_memory])
        sources = (member.source for side in sides for member in side.members)
        spools = [source.spool for source in sources if isinstance(source, Spooled)]
        with closed_on_error(*spools):
            return replace(self._dataset(predictions, *listings), spools=spools)

    def _dataset(self, predictions: Collection, *listings: Listing) -> Dataset:
        settings, truth, truth_tables, hint = self.settings, self.truth_in_memory, False, ""
        is_versioned = bool(listings) and truth is None
        if settings.truth and truth is None:
            asked = settings.truth_snapshot
            if asked is None and not any(listing.tables for listing in listings):
                asked = settings.snapshot
            listings += (list_files(settings.truth),)
            opener = self._opener(THEIRS, predictions.members[0].source)
            truth = open_collection(listings[-1], opener, self.snapshots, asked)
            truth_tables = bool(listings[-1].tables)
        if truth:
            rows = self._joined(predictions, truth)
        else:
            rows = with_systems(predictions, settings, False, self.days)
            if rows.itemised:
                raise InputError(f"{rows.name} is a TREC run. Name its qrels with --truth.")
            hint = " (plain lines, whose references come with --truth)" if rows.is_lines else ""
        sides = [predictions, truth] if truth else [predictions]
        if isinstance(rows, Collection) and (sources := _source_file(settings.source, sides)):
            opener = Opener(settings.model_copy(update={"format": "text"}))
            lines = open_collection(sources, opener, self.snapshots, None)
            rows, listings = with_sources(rows, lines, sources.name), (*listings, sources)
        records = self.snapshots.records
        if settings.snapshot is not None and not records:
            raise InputError(f"--snapshot needs a Delta or Iceberg table, and {rows.name} is none.")
        if settings.truth_snapshot is not None and not truth_tables:
            raise InputError("--truth-snapshot needs a Delta or Iceberg table as --truth.")
        days = [day.input for day in self.days]
        return Dataset(rows.name + hint, rows, listings, records, days, is_versioned)

    def _opener(self, side: str, truth_of: Source | None) -> Opener:
        named, sought = (without_side(names, side) for names in (self.named, self.sought))
        return Opener(self.settings, truth_of, named, sought, self.matches_verbatim)

    def _joined(self, predictions: Collection, truth: Collection) -> Collection | Join:
        aligned = predictions.is_lines or truth.is_lines
        if aligned and (itemised := predictions.itemised or truth.itemised):
            raise InputError(f"{itemised} is matched by id, and lines of text have none. Add ids.")
        if aligned:
            return align(predictions, truth, self.settings, self.named, self.days)
        if isinstance(truth.members[0].source, CAPTION_FILES):
            predictions = _as_coco_results(predictions)
        predictions = with_systems(predictions, self.settings, aligned, self.days)
        return Join.of(predictions, truth, self.settings, self.named, self.days)


def _source_file(name: str | None, sides: Sequence[Collection]) -> Listing | None:
    """Beside lines of text, `--source` names a file of lines, unless a column has that name."""
    if not (name and any(side.is_lines for side in sides)):
        return None
    for side in sides:
        own = name.removeprefix(OURS).removeprefix(THEIRS)
        if column := ColumnIndex(side.schema, side.name).find(own):
            is_within_cells = any(origin.cell_path for origin in side.origins(column))
            if not (is_within_cells and find(name)):
                return None
    return list_files([name]) if find(name) or all(side.is_lines for side in sides) else None


def _absent(uses: ColumnUses, schema: pa.Schema) -> list[str]:
    """The columns that flags name, and that neither the data nor `--column` is known to have."""
    typed = [uses.prediction, uses.score, uses.source, uses.weight, uses.cluster_by]
    typed += [*uses.reference, *(n.partition(":")[0] for names in uses.slice for n in names)]
    made = [definition.partition("=")[0] for definition in uses.column]
    known = set(map(normalize_name, [*schema.names, *made]))
    return [name for name in typed if name and normalize_name(name) not in known]


def _default_keys(settings: Reading) -> Iterator[str]:
    """The columns that have a meaning without being named in the settings."""
    if settings.system is None and not settings.system_per_file:
        yield "system"
    if not settings.id:
        yield "id"


def _as_coco_results(results: Collection) -> Collection:
    """Adds the usual names for COCO's. A result's own `id` does not name its image."""
    names = {name: name for name in results.schema.names}
    if "image_id" in names:
        names["id"] = "image_id"
    if "caption" in names:
        names.setdefault("prediction", "caption")
    return results.renamed(names)
