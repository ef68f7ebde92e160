"""The rows of a run, once their files have been looked at: cuts them into partitions."""

from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from saiten.infra.buffers import is_text
from saiten.infra.errors import InputError
from saiten.infra.executor import ANYWHERE, Executor, Partition
from saiten.infra.storage.files import File
from saiten.infra.threads import map_waiting
from saiten.metrics.base.kinds import ANYTHING, NUMBER, Kind, Text, Texts
from saiten.tasks.plan.plan import Plan
from saiten.tasks.read.formats.annotations import CAPTION_FILES
from saiten.tasks.read.formats.limits import MIB
from saiten.tasks.read.formats.registry import Opener
from saiten.tasks.read.formats.source import Source, Use, Wanted, is_prose, shown
from saiten.tasks.read.formats.trec import Qrels
from saiten.tasks.read.join.by_id import Join
from saiten.tasks.read.join.sides import OURS, THEIRS, align, without_side
from saiten.tasks.read.lakehouse.snapshots import Snapshots
from saiten.tasks.read.tables.collection import Collection, with_systems
from saiten.tasks.read.tables.copies import day_of, split_without_copies
from saiten.tasks.read.tables.decoding import has_stored_form
from saiten.tasks.read.tables.listing import Listing, list_files, open_collection
from saiten.tasks.read.tables.partitions import Parts, Size, split_collection
from saiten.tasks.read.tables.pruning import Pruner, ruled_out
from saiten.tasks.read.tables.spelled_lists import RULE, references_that_are_texts
from saiten.tasks.settings.run import Scoring
from saiten.tasks.settings.sections import Reading
from saiten.tasks.shape.classes import with_classes
from saiten.tasks.table import normalize_name

_LIGHT_TEXT_BYTES = 48 * MIB
_LIGHT_OTHER_BYTES = 384 * MIB
_SENTENCES_BYTES = 256
"""A guess at a row of text, as most formats do not tell how many rows they hold."""


@dataclass(frozen=True)
class Split:
    partitions: Sequence[Partition]
    schema: pa.Schema
    """The dataset's, with the types that the partitions give now that every row has been seen."""
    warnings: Sequence[str] = ()
    untyped: frozenset[str] = frozenset()
    """The columns whose text came from a format without types, or from the names of folders."""
    qrels: bool = False
    """Whether the references come from a file of judgements in TREC's or BEIR's format."""
    days: Mapping[str, int] = field(default_factory=dict)
    """Under `--window`, the place of each partition's day, by the partition's key."""
    without_copies: "Callable[[Executor], Split] | None" = None
    """The same rows less their copies, which takes reading every column. None if the rows come
    from a join, which has seen to their ids."""


@dataclass(frozen=True)
class Dataset:
    """The rows of a run, wherever they are."""

    name: str
    rows: Collection | Join
    listings: Sequence[Listing]
    """Of the predictions, unless they are in memory, and of the truth."""
    snapshots: Sequence[Mapping[str, str]]
    """Of the Delta and Iceberg tables that are read, for the manifest."""
    days: Sequence[Sequence[str]] = ()
    """Under `--window`, each day's locations of the predictions."""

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
        """All but those of tables, which their snapshots stand for."""
        return [file for listing in self.listings for file in listing.files]

    def is_light(self, plan: Plan) -> bool:
        """Whether one process would finish in about the time that a cluster takes to start."""
        wanted = self._wanted(plan)
        # A statistic asks for small partitions when its rows are slow to score.
        slow = [s.partition_rows for s in plan.statistics if s.placement() == ANYWHERE]
        limits = [rows * _SENTENCES_BYTES for rows in slow if rows]
        limits.append(_LIGHT_TEXT_BYTES if is_prose(wanted) else _LIGHT_OTHER_BYTES)
        return self.rows.weight(wanted) <= min(limits)

    def split(self, plan: Plan, executor: Executor, copies: bool = True) -> Split:
        """Partitions with the plan's columns. What cannot be read in place goes to scratch.

        Without `copies`, a row is left out if it equals an earlier one in every column.
        """
        wanted, rows = self._wanted(plan), self.rows
        for side in self.sides:
            side.require(plan.required_columns())
        origins = {name: rows.origins(name) for name in wanted}
        pruner = Pruner.of(plan.row_filter, self.schema, origins) if plan.row_filter else None
        parts, days = self._cut(plan, wanted, pruner, executor, copies)
        if unlisted := references_that_are_texts(plan, self.schema, parts, wanted, executor):
            wanted = {**wanted, **{name: wanted[name] | {Use(text=True)} for name in unlisted}}
            parts, days = self._cut(plan, wanted, pruner, executor, copies)
        notes = [
            f"Column {name!r} and the predictions spell lists, which were compared as texts."
            for name in unlisted
            if RULE not in plan.settings.as_is
        ]
        parts = with_classes(parts, plan, origins)
        added = [name for name in parts.types if name not in wanted]
        fields = [*self.schema, *(pa.field(name, pa.null()) for name in added)]
        schema = pa.schema((f.name, parts.types.get(f.name, f.type)) for f in fields)
        texts = (name for name in wanted if is_text(parts.types[name]))
        untyped = frozenset(name for name in texts if any(o.untyped for o in origins[name]))
        return Split(
            parts.partitions,
            schema,
            [*parts.warnings, *notes],
            untyped,
            qrels=isinstance(rows, Join) and isinstance(rows.truth.itemised, Qrels),
            days={part.key: day for part, day in zip(parts.partitions, days, strict=False)},
            without_copies=(
                None if isinstance(rows, Join) else partial(self.split, plan, copies=False)
            ),
        )

    def _cut(
        self, plan: Plan, wanted: Wanted, pruner: Pruner | None, executor: Executor, copies: bool
    ) -> tuple[Parts[Partition], list[int]]:
        """The partitions, and under `--window` the day of each."""
        rows, size = self.rows, Size.of(wanted, plan.partition_rows)
        if isinstance(rows, Join):
            keeps_copies = "ids" in plan.settings.as_is
            return rows.split(wanted, size, executor, pruner, keeps_copies), []
        ids = (plan.long or plan).row_ids
        parts = (
            split_collection(rows, wanted, size, executor, pruner)
            if copies
            else split_without_copies(rows, wanted, size, executor, pruner, ids, self.days)
        )
        return parts, [day_of(part.member, self.days) for part in parts.partitions if self.days]

    def changes(self) -> list[str]:
        """Raises if the files have changed since they were found, and warns of new ones."""
        map_waiting(File.verify, self.files)
        again = (list_files(listing.locations) for listing in self.listings if listing.files)
        listed = {file for listing in again for file in listing.files}
        if not (new := sorted(shown(file) for file in listed.difference(self.files))):
            return []
        more = f" and {len(new) - 1:,} more" if len(new) > 1 else ""
        return [f"Not scored, having appeared during the run: {new[0]}{more}."]

    def _wanted(self, plan: Plan) -> Wanted:
        columns = plan.columns()
        wanted = {name: frozenset(map(_use, kinds - {ANYTHING})) for name, kinds in columns.items()}
        if not isinstance(self.rows, Collection) or plan.gathering:
            return wanted
        spelled = {name for expression in plan.derivation.sql for name in expression.needs}
        spelled |= set(plan.searched.values())
        keys = {*plan.layout.bucket_columns, *plan.layout.group_columns}
        # Ids and slices stay as they are stored, to pair with those of older runs.
        for name in keys - spelled & wanted.keys():
            origins = self.rows.origins(name)
            if not wanted[name] and all(has_stored_form(origin.field) for origin in origins):
                wanted[name] = frozenset([Use(as_stored=True)])
        # Parsing numbers once is faster, and safe where nothing shows or hashes their spelling.
        if not (plan.derivation or plan.settings.per_row):
            keys |= {*plan.layout.ids, *(own.per for own in plan.bindings.values() if own.per)}
            for name in wanted.keys() - keys - spelled:
                if columns[name] == {NUMBER}:
                    wanted[name] = frozenset([Use(numeric=True, parse_as_float=True)])
        return wanted


def _use(kind: Kind) -> Use:
    return Use(
        numeric=kind.numeric,
        text=isinstance(kind, Text | Texts),
        ids=not kind.normalized,
        lists=kind.plural,
        maps=kind.accepts(pa.map_(pa.large_string(), pa.int64())),
        takes_floats=kind.accepts(pa.float64()),
    )


_SOUGHT_BYTES = 1024 * MIB


def open_files(
    settings: Reading, scoring: Scoring | None = None, days: Sequence[Reading] = ()
) -> Dataset:
    """Lists the files, and reads only their footers or heads. `days` are those of a window."""
    listing, named = list_files(settings.input), scoring.named_columns if scoring else []
    alone = not (settings.truth or settings.system_per_file)
    skipped = ruled_out(listing, scoring) if scoring and alone else set()
    inputs = InputOpener(settings, named, days, bool(scoring and _matches_verbatim(scoring)))
    dataset = inputs.of_files(listing, skipped)
    # A sparse JSON field may first come after the head. Looking for it beats refusing the run.
    absent = _absent(scoring, dataset.schema) if scoring else ()
    is_json = any(member.source.open_ended for side in dataset.sides for member in side.members)
    if absent and is_json and sum(file.size for file in dataset.files) < _SOUGHT_BYTES:
        return replace(inputs, sought=absent).of_files(listing, skipped)
    return dataset


@dataclass(frozen=True)
class InputOpener:
    settings: Reading
    named: Sequence[str]
    """The columns that the settings may mention."""
    days: Sequence[Reading] = ()
    matches_verbatim: bool = False
    sought: Sequence[str] = ()
    snapshots: Snapshots = field(default_factory=Snapshots)

    def of_files(self, listing: Listing, skipped: Set[File]) -> Dataset:
        opener, asked = self._opener(OURS, None), self.settings.snapshot
        predictions = open_collection(listing, opener, self.snapshots, asked, skipped)
        return self.of(predictions.assuming_absent(_default_keys(self.settings)), listing)

    def of(self, predictions: Collection, *listings: Listing) -> Dataset:
        """The dataset of these predictions, whose files are listed, and of any `--truth`."""
        settings, hint = self.settings, ""
        if settings.truth:
            asked = settings.truth_snapshot
            if asked is None and not any(listing.tables for listing in listings):
                asked = settings.snapshot
            listings += (list_files(settings.truth),)
            opener = self._opener(THEIRS, predictions.members[0].source)
            truth = open_collection(listings[-1], opener, self.snapshots, asked)
            rows = self._joined(predictions, truth)
        else:
            rows = with_systems(predictions, settings, False, self.days)
            if rows.itemised:
                raise InputError(f"{rows.name} is a TREC run. Name its qrels with --truth.")
            hint = " (plain lines, whose references come with --truth)" if rows.is_lines else ""
        records = self.snapshots.records
        if settings.snapshot is not None and not records:
            raise InputError(f"--snapshot needs a Delta or Iceberg table, and {rows.name} is none.")
        if settings.truth_snapshot is not None and not (settings.truth and listings[-1].tables):
            raise InputError("--truth-snapshot needs a Delta or Iceberg table as --truth.")
        days = [day.input for day in self.days]
        return Dataset(rows.name + hint, rows, listings, records, days)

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


def _matches_verbatim(scoring: Scoring) -> bool:
    metrics = scoring.chosen_metrics.values()
    plain = any(own.name == "exact_match" and not own.model_fields_set for own in metrics)
    return plain and not (scoring.extract or scoring.unicode_form)


def _absent(scoring: Scoring, schema: pa.Schema) -> list[str]:
    """The columns that flags name, and that neither the data nor `--column` is known to have."""
    typed = [scoring.prediction, scoring.score, scoring.source, scoring.weight, scoring.cluster_by]
    typed += [*scoring.reference, *(n.partition(":")[0] for names in scoring.slice for n in names)]
    known = {
        *map(normalize_name, schema.names),
        *(normalize_name(c.partition("=")[0]) for c in scoring.column),
    }
    return [name for name in typed if name and normalize_name(name) not in known]


def _default_keys(settings: Reading) -> Iterator[str]:
    """The columns that count without being named."""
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
