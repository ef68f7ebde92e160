"""Makes a rank statistic resample like a mean.

To first order, a statistic moves by the mean influence of the rows in a resample (Hampel, 1974;
for AUC, DeLong and others, 1988). So each row stands for the pseudo-value value + influence.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, to_numpy
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.ordered import Records, ScoreTable
from saiten.metrics.base.sums import Sums


def by_bucket(entries: ScoreTable, width: int, influences: Mapping[str, Array]) -> Sums:
    """The influence of some entries, which may be off by a constant in each series."""
    keys = {"group": pa.array(entries.series // width), "bucket": pa.array(entries.buckets)}
    columns = {"entries": np.ones(len(entries), bool), **influences}
    return Sums(
        keys, {name: entries.weighted(column) for name, column in columns.items()}
    ).added_up()


def pseudo_values(records: Records, values: Mapping[str, Array], parts: Sequence[Sums]) -> Sums:
    """The sums for `estimate`, from each group's values and from `by_bucket`, if that has run."""
    rows = records.weights
    if parts:
        sums = Sums.merge(parts)
    else:
        keys = {"group": np.arange(len(rows), dtype=np.int32), "bucket": np.zeros_like(rows, "i2")}
        nothing = dict.fromkeys(values, np.zeros(len(rows)))
        sums = Sums({k: pa.array(key) for k, key in keys.items()}, {"entries": rows, **nothing})
    groups, entries = to_numpy(sums.keys["group"]), sums.columns["entries"]
    share = entries / np.bincount(groups, entries)[groups]
    columns = {}
    for name, value in values.items():
        influence = sums.columns[name] - share * np.bincount(groups, sums.columns[name])[groups]
        columns[name] = np.stack([share * (rows * value)[groups], influence], axis=-1)
    return Sums(sums.keys, columns)


def estimate(totals: Totals, name: str, lowest: float = 0) -> Array:
    """A value between `lowest` and 1, moved by the mean influence on the logit scale.

    That keeps resamples within the bounds, and skews them as the statistic is skewed near one.
    """
    value, influence = (totals[name][..., i] / totals.rows for i in range(2))
    share = np.clip((value - lowest) / (1 - lowest), 0, 1)
    step = influence / (1 - lowest) / np.maximum(share * (1 - share), 1e-9)
    odds = np.exp(np.clip(step, -30, 30))
    moved = lowest + (1 - lowest) * share * odds / (share * odds + (1 - share))
    return np.round(moved, 14)  # so that the sum over buckets leaves 0.75 as 0.75
