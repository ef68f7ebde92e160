"""How a statistic keeps its costly columns in the row cache."""

import hashlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.infra.errors import RunError
from saiten.infra.hashing import digest
from saiten.infra.packs import as_keys
from saiten.metrics.base.statistic import Batch, Rows, Statistic


def cached(
    statistic: Statistic,
    batch: Batch,
    compute: Callable[[Batch], Mapping[str, Array]],
    *context: object,
    also: Sequence[object] | None = None,
) -> Rows:
    """The columns that `compute` gives, with one number for each row of the batch.

    `compute` gets only the rows that the cache lacks, equal ones once, and is not called if there
    are none. A result is kept under the statistic's identity and the row's inputs. Whatever else
    it depends on goes into `context`, such as a model's revision, or into `also`, which has a value
    for each row. Both must print alike in every process.
    """
    if batch.cache is None:
        return Rows(compute(batch))
    signature = digest(statistic.identity(), *context)
    keys = _keys(batch, sorted(statistic.inputs()), also)
    hits, values = batch.cache.get(signature, keys)
    source = np.full(len(batch), -1)  # where in `values` each row's result is
    source[hits] = np.arange(len(hits))
    missing = np.flatnonzero(source < 0)
    _, firsts, copies = np.unique(keys[missing], axis=0, return_index=True, return_inverse=True)
    if len(missing):
        wanted = np.zeros(len(batch), bool)
        wanted[missing[firsts]] = True
        fresh = _as_table(statistic, compute(batch.filter(wanted)), len(firsts))
        batch.cache.put(signature, keys[wanted], fresh)
        source[missing] = len(hits) + (np.cumsum(wanted) - 1)[missing[firsts]][copies]
        values = pa.concat_tables([values, fresh], promote_options="default")
    columns = {
        name: to_numpy(values[name].combine_chunks())[source] for name in values.column_names
    }
    return Rows(columns, reused=len(batch) - len(firsts))


def _keys(batch: Batch, inputs: Sequence[str], also: Sequence[object] | None) -> Array:
    """`ascii` spells a row the same way in every version of Python, and no two rows alike."""
    columns = [batch[name].to_pylist() for name in inputs]
    rows = zip(*columns, also or [None] * len(batch), strict=True)
    return as_keys(hashlib.sha256(ascii(row).encode()).digest() for row in rows)


def _as_table(statistic: Statistic, columns: Mapping[str, Array], rows: int) -> pa.Table:
    for name, column in columns.items():
        if np.shape(column) != (rows,):
            raise RunError(
                f"{type(statistic.author()).__name__} gave {name!r} the shape {np.shape(column)} "
                f"for {rows:,} rows. A cached column needs one number for each row."
            )
    return pa.table(dict(columns))
