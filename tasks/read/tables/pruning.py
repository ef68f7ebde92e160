"""Leaves out the files and row groups in which `--where` can match no row."""

import datetime as dt
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import pyarrow as pa

from saiten.infra.buffers import is_text, plain_type
from saiten.infra.storage.files import File
from saiten.tasks.plan.pruning import FolderValue, RowFilter
from saiten.tasks.read.expressions import Expression
from saiten.tasks.read.formats.columnar import Bounds
from saiten.tasks.read.formats.columns import TEXT, types_of
from saiten.tasks.read.formats.parquet import Parquet
from saiten.tasks.read.lakehouse.live_files import LiveFile, has_bounds
from saiten.tasks.read.tables.collection import Origin, TableFile
from saiten.tasks.read.tables.listing import Listing
from saiten.tasks.settings.run import Scoring
from saiten.tasks.table import ColumnIndex, normalize_name


@dataclass(frozen=True)
class Pruner:
    row_filter: RowFilter
    types: Mapping[str, pa.DataType]
    """Of the filter's columns whose stored values are what it will see."""

    @staticmethod
    def of(
        row_filter: RowFilter, schema: pa.Schema, origins: Mapping[str, Sequence[Origin]]
    ) -> "Pruner":
        """Text that is typed in some files and not in others may yet be read as numbers."""
        alike = [n for n in row_filter.columns if len({o.untyped for o in origins[n]}) == 1]
        return Pruner(row_filter, {name: types_of(schema)[name] for name in alike})

    def without(self, names: Collection[str]) -> "Pruner":
        return replace(self, types={n: t for n, t in self.types.items() if n not in names})

    def keeps(self, member: TableFile) -> bool:
        """Judged by its folders, or by its table's log, without opening it."""
        logged = {}
        if isinstance(file := member.source, LiveFile):
            for name in member.own(
                {n: frozenset() for n, t in self.types.items() if has_bounds(t)}
            ):
                with suppress(ValueError, OverflowError):  # Python has no such value
                    low, high = (end.as_py() for end in file.bounds(name))
                    logged[name] = low, high
        return self._may_match(member, logged)

    def parts(self, member: TableFile) -> Iterator[TableFile]:
        names = list(member.own(dict.fromkeys(self.types, frozenset())))
        if not (names and isinstance(member.source, Parquet)):
            yield member
            return
        for groups in member.source.where(names, lambda stored: self._may_match(member, stored)):
            yield replace(member, source=groups)

    def _may_match(self, member: TableFile, stored: Bounds) -> bool:
        bounds = {}
        for name in self.types.keys() & member.columns:
            origin = member.columns[name]
            if origin.constant is None:
                ends = stored.get(origin.field.name)
            else:
                ends = (origin.constant.as_py(),) * 2
            if ends and None not in ends and _compares_alike(origin.field.type, self.types[name]):
                with suppress(OverflowError):
                    low, high = map(FolderValue, ends) if origin.untyped else _widened(*ends)
                    bounds[name] = low, high
        return not bounds or self.row_filter.may_match(bounds)


def ruled_out(listing: Listing, scoring: Scoring) -> set[File]:
    """The files whose `key=value` folders fail `--where`, known before any file is opened."""
    made = {normalize_name(text.partition("=")[0]).strip('"') for text in scoring.column}
    keys = {
        key for own in listing.files.values() for key in own.keys if normalize_name(key) not in made
    }
    if not (scoring.where and keys):
        return set()
    index = ColumnIndex(pa.schema(dict.fromkeys(keys, TEXT)), listing.name)
    where = Expression.parse("", "--where", scoring.where, index, scoring.timezone)
    row_filter = RowFilter(where, where.needs)

    @cache
    def may_match(*pairs: tuple[str, str | None]) -> bool:
        return row_filter.may_match({k: (FolderValue(v),) * 2 for k, v in pairs if v is not None})

    return {file for file, own in listing.files.items() if not may_match(*own.keys.items())}


def _compares_alike(own: pa.DataType, common: pa.DataType) -> bool:
    types = pa.types
    numbers = all(types.is_integer(t) or t in (pa.float32(), pa.float64()) for t in (own, common))
    ordered = is_text(own) or types.is_boolean(own) or types.is_date(own) or types.is_timestamp(own)
    return numbers or (ordered and plain_type(own) == common)


def _widened(low: Any, high: Any) -> tuple[Any, Any]:
    """Delta's log cuts times to milliseconds, and a float32 is compared with a rounded literal."""
    if isinstance(high, dt.datetime):
        return low - dt.timedelta(milliseconds=1), high + dt.timedelta(milliseconds=1)
    if isinstance(high, float):
        low, high = low - 1e-6 * abs(low), high + 1e-6 * abs(high)
        return (low, high) if low <= high else (float("-inf"), float("inf"))
    return low, high
