"""Opens the input and the truth, and settles how the two are matched."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field, replace

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.storage.files import File
from saiten.tasks.plan.layout import folded
from saiten.tasks.read.dataset import Dataset
from saiten.tasks.read.formats.annotations import CAPTION_FILES
from saiten.tasks.read.formats.detect import Opener
from saiten.tasks.read.formats.limits import MIB
from saiten.tasks.read.formats.source import Source
from saiten.tasks.read.join.aligned import align
from saiten.tasks.read.join.by_id import Join
from saiten.tasks.read.join.naming import OURS, THEIRS, without_side
from saiten.tasks.read.lakehouse.snapshots import Snapshots
from saiten.tasks.read.tables.collection import Collection
from saiten.tasks.read.tables.listing import Listing, list_files
from saiten.tasks.read.tables.opening import open_collection
from saiten.tasks.read.tables.pruning import ruled_out
from saiten.tasks.read.tables.systems import with_systems
from saiten.tasks.settings.reading import Reading
from saiten.tasks.settings.scoring import Scoring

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
    known = {*map(folded, schema.names), *(folded(c.partition("=")[0]) for c in scoring.column)}
    return [name for name in typed if name and folded(name) not in known]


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
