"""The values, or bins of numbers, that a column of `--find-slices` is cut into."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_number, plain, to_numpy
from saiten.tasks.slices import as_text

MAX_LEVELS = 1_000
_BINS = 5
_FEW_NUMBERS = 20
"""A column with no more distinct numbers than this is not binned."""


@dataclass(frozen=True)
class Levels:
    names: Sequence[str | None]
    """Bins in order and then null, or values with the commonest first."""
    edges: Sequence[float] = ()

    @staticmethod
    def of(sample: pa.Array, edges: Sequence[float] = ()) -> "Levels":
        """`edges` are those of an earlier run, whose bins must be kept."""
        if edges := edges or _quantile_edges(sample):
            spelt = [f"{edge:.0f}" if edge.is_integer() else str(edge) for edge in edges]
            inner = (f"[{low},{high})" for low, high in pairwise(spelt))
            return Levels([f"<{spelt[0]}", *inner, f">={spelt[-1]}", None], edges)
        counts = pl.Series("value", plain(as_text(sample))).value_counts()
        common = counts.sort("count", "value", descending=[True, False])
        return Levels(common["value"].head(MAX_LEVELS).to_list())

    def codes(self, column: pa.Array) -> Array:
        """Each row's place in `names`, or the place after the last for any other value."""
        if pa.types.is_dictionary(column.type):
            return self.codes(column.dictionary)[to_numpy(column.indices)]
        if self.edges:
            numbers = _numbers(column)
            codes = np.isnan(numbers) * np.uint16(len(self.edges) + 1)
            for edge in self.edges:
                codes += numbers >= edge
            return codes
        texts, known = as_text(column), pa.array(self.names, pa.large_string())
        places = pc.index_in(texts.dictionary, known).fill_null(len(known))
        return to_numpy(places).astype(np.uint16)[to_numpy(texts.indices)]


def _numbers(column: pa.Array) -> Array:
    return pl.Series(column).cast(pl.Float64, strict=False).to_numpy()


def _quantile_edges(sample: pa.Array) -> list[float]:
    """None unless the column holds many numbers, which a text file may have spelt out."""
    if not is_number(sample.type):
        texts = pl.Series(sample).drop_nulls()
        texts = texts.filter(texts != "")
        if texts.cast(pl.Float64, strict=False).has_nulls() or texts.str.contains(r"^0\d").any():
            return []
    numbers = _numbers(sample)
    distinct = np.unique(numbers := numbers[np.isfinite(numbers)])
    if len(distinct) <= _FEW_NUMBERS:
        return []
    quantiles = np.quantile(numbers, np.arange(_BINS) / _BINS, method="inverted_cdf")
    # A number that fills more than a bin, as 0 often does, gets one to itself.
    places, repeats = np.unique(np.searchsorted(distinct, quantiles), return_counts=True)
    places = np.union1d(places, places[repeats > 1] + 1)
    places = places[(places > 0) & (places < len(distinct))]
    return _rounded(distinct[places].tolist(), np.sort(numbers))


def _rounded(edges: list[float], numbers: Array) -> list[float]:
    """With as few digits, from three, as move hardly any of the sorted numbers to another bin."""
    below = np.searchsorted(numbers, edges)
    for digits in range(3, 17):
        short = [float(f"{edge:.{digits}g}") for edge in edges]
        if np.abs(np.searchsorted(numbers, short) - below).max() <= len(numbers) / 200:
            return sorted(set(short))
    return edges
