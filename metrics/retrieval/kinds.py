"""The forms that rankings and relevance judgements come in, each brought into one.

Ids become 64-bit hashes, in which 7, 7.0, "7" and "7.0" agree. They are compared within
one query only.
"""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import (
    Array,
    is_list,
    is_number,
    is_text,
    list_buffers,
    offsets_of,
    plain,
    text_buffers,
    to_numpy,
)
from saiten.infra.hashing import hash_rows
from saiten.infra.parsing import as_floats
from saiten.metrics.base.kinds import Column, Invalid, Kind, as_lists

# Polars and pandas show an Arrow map as a list of keys and values.
_GRADED_FIELDS = (("id", "grade"), ("key", "value"))


class Ranking(Kind):
    """A list of hashed ids, best first. Null is read as empty, and a null id keeps its rank."""

    description = "a list of ids, or ids separated by spaces"
    plural = True
    normalized = False

    def accepts(self, dtype: pa.DataType) -> bool:
        return _holds_ids(dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        ids, offsets = id_lists(values)
        return Column(
            pa.LargeListArray.from_arrays(offsets, _hashed(ids)),
            [*_printed_lists(name, values), *_fractions(name, ids, offsets)],
            {"no_results": int(np.count_nonzero(np.diff(offsets) == 0))},
        )


class Judgements(Kind):
    """A list of hashed `id` and float64 `grade`, without padding. A bare id has grade 1."""

    description = "a list of ids, ids separated by spaces, a list of {id, grade} or a map of grades"
    plural = True
    normalized = False

    def accepts(self, dtype: pa.DataType) -> bool:
        if pa.types.is_map(dtype):
            return _is_id(dtype.key_type) and _is_grade(dtype.item_type)
        if fields := _graded_fields(dtype):
            id_type, grade_type = (_item_type(dtype).field(name).type for name in fields)
            return _is_id(id_type) and _is_grade(grade_type)
        if pa.types.is_struct(dtype):
            return all(_is_grade(field.type) for field in dtype)
        return _holds_ids(dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        ids, grades, offsets = graded_lists(values)
        real = _is_real(ids)
        if not real.all():
            ids, grades, offsets = ids.filter(real), grades[real], offsets_of(real)[offsets]
        ungraded = _any_in_row(~np.isfinite(grades), offsets)
        pairs = pa.StructArray.from_arrays([_hashed(ids), grades], ["id", "grade"])
        faults = [Invalid(name, ungraded, "in which a grade is not a finite number")]
        faults += [*_printed_lists(name, values), *_fractions(name, ids, offsets)]
        return Column(pa.LargeListArray.from_arrays(offsets, pairs), faults)

    def itemised(self, values: pa.Array) -> pa.LargeListArray:
        if not is_text(values.type):
            return as_lists(values)
        ids, offsets = id_lists(values)
        return pa.LargeListArray.from_arrays(offsets, ids)


RANKING = Ranking()
JUDGEMENTS = Judgements()


def _item_type(dtype: pa.DataType) -> pa.DataType:
    return dtype.value_type if is_list(dtype) else dtype


def _holds_ids(dtype: pa.DataType) -> bool:
    return _is_id(_item_type(dtype))


def _is_id(dtype: pa.DataType) -> bool:
    if pa.types.is_dictionary(dtype):
        dtype = dtype.value_type
    return is_text(dtype) or is_number(dtype) or dtype == pa.null()


def _is_grade(dtype: pa.DataType) -> bool:
    return is_number(dtype) or dtype in (pa.bool_(), pa.null())


def _graded_fields(dtype: pa.DataType) -> tuple[str, str] | None:
    item = _item_type(dtype)
    names = set(item.names) if pa.types.is_struct(item) else set()
    return next((fields for fields in _GRADED_FIELDS if names.issuperset(fields)), None)


def id_lists(values: pa.Array) -> tuple[pa.Array, Array]:
    """All the ids, and each row's offset among them."""
    if is_list(values.type):
        return list_buffers(values)
    if is_text(values.type):
        ids, offsets = list_buffers(plain(pc.utf8_split_whitespace(values)))
    else:
        ids, offsets = list_buffers(as_lists(values))
    real = _is_real(ids)
    return (ids, offsets) if real.all() else (ids.filter(real), offsets_of(real)[offsets])


def graded_lists(values: pa.Array) -> tuple[pa.Array, Array, Array]:
    """All the ids, their grades, and each row's offset among them."""
    dtype = values.type
    if pa.types.is_map(dtype):
        entry = pa.struct([("key", dtype.key_type), ("value", dtype.item_type)])
        values = plain(values.cast(pa.list_(entry)))
    if fields := _graded_fields(values.type):
        pairs, offsets = list_buffers(as_lists(values))
        ids, grades = (plain(pc.struct_field(pairs, name)) for name in fields)
        return ids, to_numpy(as_floats(grades)), offsets
    if pa.types.is_struct(dtype):
        return _from_objects(values)
    ids, offsets = id_lists(values)
    return ids, np.ones(len(ids)), offsets


def _from_objects(objects: pa.StructArray) -> tuple[pa.Array, Array, Array]:
    """JSON objects arrive with a field for every id, null in the rows that do not judge it."""
    fields = objects.flatten()
    judging = [np.flatnonzero(to_numpy(field.is_valid())) for field in fields]
    rows = np.concatenate([np.empty(0, np.int64), *judging])
    grades = np.concatenate([[], *(to_numpy(as_floats(field.drop_null())) for field in fields)])
    named = np.repeat(np.arange(len(fields)), [len(some) for some in judging])
    order = np.argsort(rows, kind="stable")
    ids = pa.array(objects.type.names, pa.large_string()).take(named[order])
    return ids, grades[order], offsets_of(np.bincount(rows, minlength=len(objects)))


def _is_real(ids: pa.Array) -> Array:
    """Null, NaN and empty ids are padding."""
    if is_text(ids.type):
        return to_numpy(pc.binary_length(ids).fill_null(0)) > 0
    return ~to_numpy(ids.is_null(nan_is_null=True))


def _hashed(ids: pa.Array) -> pa.UInt64Array:
    if pa.types.is_decimal(ids.type):
        ids = plain(pl.Series(ids).cast(pl.String).str.replace(r"\.0+$", "").to_arrow())
    elif is_text(ids.type) and _may_be_floats(ids):
        ids = pc.replace_substring_regex(ids, r"^(-?\d+)\.0$", r"\1")
    return pa.array(hash_rows([ids]), pa.uint64())


def _may_be_floats(ids: pa.Array) -> bool:
    """Whether any id ends in ".0", as pandas writes the integers of a column with a gap."""
    data, offsets = text_buffers(ids)
    points = data[offsets[0] : offsets[-1]] == ord(".")
    return bool(points.any() and pc.ends_with(ids, ".0").true_count)


def _fractions(name: str, ids: pa.Array, offsets: Array) -> list[Invalid]:
    """Floats are ids only while they are integers, and small enough not to have been rounded."""
    if not pa.types.is_floating(ids.type):
        return []
    numbers = to_numpy(ids)
    exact = np.abs(numbers) < 2.0 ** (np.finfo(numbers.dtype).nmant + 1)
    wrong = _any_in_row(~np.isnan(numbers) & ~(exact & (numbers == np.trunc(numbers))), offsets)
    remedy = "Store ids as integers or text; for rows with one scored item each, use --group"
    return [Invalid(name, wrong, "which is not an exact id", remedy)]


def _any_in_row(items: Array, offsets: Array) -> Array:
    return np.diff(offsets_of(items)[offsets]) > 0


def _printed_lists(name: str, values: pa.Array) -> list[Invalid]:
    """Splitting "[1, 2]" or "1, 2" at its spaces would give ids that match nothing."""
    if not is_text(values.type):
        return []
    pattern = r"^\s*([\[{].*[\]}]|\(.*,\)|(tensor|array)\(.*\)|b'.*')\s*$|,\s+\S"
    printed = to_numpy(pc.match_substring_regex(values, pattern).fill_null(False))
    remedy = "Store real lists (Parquet, JSONL), or separate the ids by spaces alone"
    return [Invalid(name, printed, "which is a list or an object printed as text", remedy)]
