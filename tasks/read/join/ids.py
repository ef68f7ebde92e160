"""When an id of one side is an id of the other.

7, "7", 7.0 and "7.0" are one, and "007" is another. So are a date and its midnight, and a time
with a `T` and with a space. A matched id keeps the truth's text, which stored runs have hashed.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_number, is_text, plain, text_buffers, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.hashing import hash_rows
from saiten.infra.parsing import as_floats, time_parts, times_from
from saiten.tasks.read.formats.columns import TEXT, conform, widen
from saiten.tasks.read.tables.decoding import Values, as_id_text


def key_types(
    sides: Sequence[Mapping[str, pa.DataType]], keys: Sequence[str]
) -> dict[str, pa.DataType]:
    """One type for each key on both sides."""
    types = {}
    for name in keys:
        ours, theirs = sides[0][name], sides[1].get(name, sides[0][name])
        if pa.types.is_nested(ours) or pa.types.is_nested(theirs):
            raise InputError(f"Column {name!r} must hold one plain value a row, to join by it.")
        dtype = widen(ours, theirs)
        rounded = ours != theirs and any(map(pa.types.is_decimal, (ours, theirs)))
        dtype = TEXT if rounded or dtype == pa.null() else dtype
        if pa.types.is_timestamp(dtype) and re.fullmatch(r"[-+]\d\d:(?!00)\d\d", dtype.tz or ""):
            dtype = pa.timestamp(dtype.unit, "UTC")  # Polars knows only offsets of whole hours
        types[name] = pa.large_binary() if "binary" in str(dtype) else dtype
    return types


def as_key(values: Values, dtype: pa.DataType) -> Values:
    return as_id_text(values) if dtype == TEXT else conform(values, dtype)


def same_values(ours: pa.Array, theirs: pa.Array) -> Array:
    """Where a column that both sides have agrees, though their formats gave it other types."""
    same = hash_rows([ours]) == hash_rows([theirs])
    if same.all() or any(pa.types.is_nested(side.type) for side in (ours, theirs)):
        return same
    types = [ours.type, theirs.type]
    if temporal := next(filter(pa.types.is_temporal, types), None):
        dtype = pa.timestamp("ns", getattr(temporal, "tz", None))
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            same |= to_numpy(pc.equal(ours.cast(dtype), theirs.cast(dtype)).fill_null(False))
    elif all(is_number(dtype) or is_text(dtype) for dtype in types):
        # Two texts are one number only where one has a fraction: 1.50 is 1.5, and 007 is not 7.
        given, true = (to_numpy(as_floats(side)) for side in (ours, theirs))
        if pa.float32() in types:
            given, true = given.astype(np.float32), true.astype(np.float32)
        same |= (given == true) & (given != np.trunc(given))
        short = [comparable(side) for side in (ours, theirs)]
        same |= hash_rows(short[:1]) == hash_rows(short[1:])
    return same


def comparable(ids: Values) -> Values:
    """Text ids in one form for each value. Usually that is the very array that was given."""
    return _with_iso_times(_without_zero_fractions(ids)) if is_text(ids.type) else ids


def spelled_as_in(truth: Values, ids: Values) -> Values:
    """The ids as the truth writes them. One that it has as it stands is left alone, as "3" and
    "3.0" may be two."""
    ours, theirs = comparable(ids), comparable(truth)
    if ours is ids and theirs is truth:
        return ids
    respelled = pc.coalesce(truth.take(pc.index_in(ours, theirs)), ids)
    return pc.if_else(pc.is_in(ids, truth), ids, respelled)


def _without_zero_fractions(ids: Values) -> Values:
    """One missing value is enough for pandas to write a column of integers as 7.0."""
    if not pc.any(pc.match_substring(ids, ".0")).as_py():
        return ids
    return pc.replace_substring_regex(ids, r"^(-?\d+)\.0+$", r"\1")


def _with_iso_times(ids: Values) -> Values:
    """Rewrites the times that begin with their year. One with an offset matches none without."""
    texts = plain(ids)
    data, offsets = text_buffers(texts)
    after_year = data.take(offsets[:-1] + 4, mode="clip") if len(data) else data
    if not ((after_year == ord("-")) | (after_year == ord("/"))).any():
        return ids
    distinct = pc.unique(texts.filter(pc.match_substring_regex(texts, r"^\d{4}[-/]\d\d?[-/]\d")))
    if not len(distinct):
        return ids
    parts = time_parts(pl.Series(distinct))
    zones = parts["offset"].str.replace(".+", "Z").fill_null("")
    times = times_from(parts, "UTC", None).dt.strftime("%F %T%.f") + zones
    return pc.coalesce(times.to_arrow().take(pc.index_in(texts, distinct)), texts)
