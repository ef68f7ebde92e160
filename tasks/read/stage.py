"""The stage `read`: turns a dataset into a table of partitions, with the columns asked for."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import is_list, is_text
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition
from saiten.tasks.read.dataset import Dataset
from saiten.tasks.read.formats.limits import MIB
from saiten.tasks.read.formats.lists import OPENING, texts_in
from saiten.tasks.read.formats.source import Use, Wanted, is_prose, lists_of_text
from saiten.tasks.read.formats.trec import Qrels
from saiten.tasks.read.join.by_id import Join
from saiten.tasks.read.tables.collection import Origin
from saiten.tasks.read.tables.copies import day_of, split_without_copies
from saiten.tasks.read.tables.decoding import has_stored_form
from saiten.tasks.read.tables.packs import packed
from saiten.tasks.read.tables.partitions import Parts, Size, split_collection
from saiten.tasks.read.tables.pruning import Pruner, RowFilter
from saiten.tasks.table import Table

_LIGHT_TEXT_BYTES = 48 * MIB
_LIGHT_OTHER_BYTES = 384 * MIB
_TEXT_ROW_BYTES = 256
"""A guess at a row of text, as most formats do not tell how many rows they hold."""
_STRAY_LISTS = 0.1
"""Up to this share of the predictions may be written as lists though none was asked for."""


@dataclass(frozen=True)
class Request:
    """What a run asks of the readers. It speaks of columns and rows, and not of metrics."""

    wanted: Wanted
    required: Sequence[Sequence[str]] = ()
    """Groups of columns. Every file must have at least one column of each group."""
    ids: Sequence[str] = ()
    predictions: frozenset[str] = frozenset()
    """The columns of predicted text, which tell what a reference written as a list means."""
    stored_keys: frozenset[str] = frozenset()
    """The ids and slices that must stay as they are stored, to pair with those of older runs."""
    plain_numbers: frozenset[str] = frozenset()
    """The columns of numbers whose text is neither shown nor hashed, and so can be parsed once."""
    parsed: frozenset[str] = frozenset()
    """The columns that SQL or a slice by time parses, so that their `TextType` is needed."""
    row_filter: RowFilter | None = None
    """Files and row groups in which it can match no row are left out."""
    partition_rows: int | None = None
    exact_rows: bool = False
    """Whether `partition_rows` is the user's. A statistic's is lowered for large rows."""
    slow_rows: int | None = None
    """If rows are slow to score, how many of them one process takes."""
    as_is: Sequence[str] = ()
    """The rules that are set aside. Readers heed `ids` and `lists`."""


def read(dataset: Dataset, request: Request, executor: Executor, copies: bool = True) -> Table:
    """Partitions of the wanted columns. What cannot be read in place goes to scratch storage.

    Without `copies`, a row is left out if it equals an earlier one in every column.
    """
    rows, wanted = dataset.rows, _with_shortcuts(dataset, request)
    for spool in dataset.spools:
        spool.fill(executor.scratch)
    for side in dataset.sides:
        side.require(request.required)
    origins = {name: rows.origins(name) for name in wanted}
    pruner = Pruner.of(request.row_filter, dataset.schema, origins) if request.row_filter else None
    split = partial(_split, dataset, request, pruner, executor, copies)
    parts, days = split(wanted)
    if texts := _lists_that_are_texts(dataset, request, parts, executor):
        parts, days = split({**wanted, **{name: wanted[name] | {Use(text=True)} for name in texts}})
    _refuse_paths_to_nothing(dataset.name, origins, parts.types)
    notes = [
        f"Column {name!r} and the predictions spell lists, which were compared as texts."
        for name in texts
        if "lists" not in request.as_is
    ]
    fields = [(field.name, parts.types.get(field.name, field.type)) for field in dataset.schema]
    fields += [(name, dtype) for name, dtype in parts.types.items() if name not in wanted]
    class_names = {name: {o.class_names for o in origins[name]} - {()} for name in wanted}
    return Table(
        name=dataset.name,
        partitions=parts.partitions,
        schema=pa.schema(fields),
        warnings=[*parts.warnings, *notes],
        untyped=frozenset(name for name in wanted if any(o.untyped for o in origins[name])),
        text_types=parts.text_types,
        class_names={name: names for name, names in class_names.items() if names},
        qrels=isinstance(rows, Join) and isinstance(rows.truth.itemised, Qrels),
        joined=isinstance(rows, Join),
        days=days,
    )


def is_light(dataset: Dataset, request: Request) -> bool:
    """Whether one process would finish in about the time that a cluster takes to start."""
    limit = _LIGHT_TEXT_BYTES if is_prose(request.wanted) else _LIGHT_OTHER_BYTES
    if request.slow_rows:
        limit = min(limit, request.slow_rows * _TEXT_ROW_BYTES)
    return dataset.rows.estimated_bytes(request.wanted) <= limit


def _refuse_paths_to_nothing(
    source: str, origins: Mapping[str, Sequence[Origin]], types: Mapping[str, pa.DataType]
) -> None:
    """A key that no cell has is mistyped, and its nulls would be scored as wrong answers."""
    for name, own in origins.items():
        path = next((origin.cell_path for origin in own if origin.cell_path), None)
        if path and path.names_a_key and types[name] in (pa.null(), pa.large_list(pa.null())):
            raise InputError(
                f"{source} has no column {name!r}, and no cell of {path.column!r} holds JSON with "
                f"a value at {path.rest!r}. Check the name, whose case matters within JSON."
            )


def _with_shortcuts(dataset: Dataset, request: Request) -> Wanted:
    """The wanted columns, less the decoding and the text that the run has no need of."""
    wanted = dict(request.wanted)
    if isinstance(dataset.rows, Join):
        return wanted
    for name in request.stored_keys:
        if all(has_stored_form(origin.field) for origin in dataset.rows.origins(name)):
            wanted[name] = frozenset([Use(as_stored=True)])
    for name in request.plain_numbers:
        wanted[name] = frozenset([Use(numeric=True, parse_as_float=True)])
    return wanted


def _split(
    dataset: Dataset,
    request: Request,
    pruner: Pruner | None,
    executor: Executor,
    copies: bool,
    wanted: Wanted,
) -> tuple[Parts[Partition], list[int]]:
    """The partitions, and under `--window` the day of each."""
    rows, days = dataset.rows, dataset.days
    size = Size.of(wanted, request.partition_rows, request.exact_rows)
    if isinstance(rows, Join):
        return rows.split(
            wanted, size, executor, pruner, request.parsed, "ids" in request.as_is
        ), []
    parts = (
        split_collection(rows, wanted, size, executor, pruner, request.parsed)
        if copies
        else split_without_copies(
            rows, wanted, size, executor, pruner, request.parsed, request.ids, days
        )
    )
    packs = packed(parts, size, days)
    return packs, [day_of(part.member, days) for part in packs.partitions if days]


def _lists_that_are_texts(
    dataset: Dataset, request: Request, parts: Parts[Partition], executor: Executor
) -> list[str]:
    """The columns whose cells were read as lists of references, and should not have been.

    A cell such as `["a", "b"]` is two references, unless the task is to write lists. The
    predictions tell which. For formats with types, the rule `ListedReferences` decides the same.
    """
    parsed = [
        name
        for name, uses in request.wanted.items()
        if lists_of_text(uses)
        and is_text(dataset.schema.field(name).type)
        and is_list(parts.types[name])
    ]
    if not parsed or "lists" in request.as_is:
        return parsed
    if not (predictions := sorted(n for n in request.predictions if is_text(parts.types[n]))):
        return []
    counts = executor.map("Reading", partial(_count_lists_in, predictions), parts.partitions)
    return parsed if lists_are_answers(sum(counts, Counter()), repr(parsed[0])) else []


def _count_lists_in(columns: Sequence[str], partition: Partition) -> Counter[str]:
    return sum(map(count_predicted_lists, partition.read(columns).columns), Counter())


def count_predicted_lists(predictions: pa.Array) -> Counter[str]:
    """How many predictions there are, how many are written as lists, and as longer lists."""
    cells = predictions.filter(pc.match_substring_regex(predictions, OPENING)).to_pylist()
    sizes = [len(items) for items in map(texts_in, cells) if items is not None]
    longer = sum(size > 1 for size in sizes)
    return Counter({"predictions": len(predictions), "lists": len(sizes), "longer lists": longer})


def lists_are_answers(counts: Mapping[Any, int], column: str) -> bool:
    """Whether the task is to write lists. Lists of one item alone are answers that were printed."""
    lists, predictions = counts.get("lists", 0), counts.get("predictions", 0)
    if not counts.get("longer lists") or lists <= _STRAY_LISTS * predictions:
        return False
    if lists <= predictions / 2:
        raise InputError(
            f"Column {column} spells lists, and so do {lists:,} of the {predictions:,} "
            "predictions, so such a list may be one answer or several references. Pass "
            "--as-is lists to compare the lists as texts, or store the references as real lists "
            "in JSONL or Parquet."
        )
    return True
