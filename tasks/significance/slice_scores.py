"""One metric's scores on the thousands of slices that a search has summed."""

from dataclasses import replace

import numpy as np
import pyarrow.compute as pc

from saiten.infra.buffers import Array, offsets_of, plain, to_numpy
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.sums import Sums
from saiten.tasks.aggregate.partial_sums import PartialSums
from saiten.tasks.aggregate.per_value import score_by_group as score_by_group
from saiten.tasks.aggregate.slice_arrays import SEARCH_BUCKETS
from saiten.tasks.significance.differences import direction
from saiten.tasks.significance.resampling import MIN_BUCKETS, jackknife
from saiten.tasks.significance.sample import Sample, resampling_sample, weight_by_bucket
from saiten.tasks.slices import SliceKey


class SliceScores:
    """All the values at once, and whatever needs the buckets for one slice at a time."""

    def __init__(self, metric: Metric, found: PartialSums, *, stored: bool = False) -> None:
        assert found.sums is not None
        self.metric, self._found, self._stored = metric, found, stored
        # Only the groups that have sums are numbered.
        encoded = plain(found.sums.keys["group"]).dictionary_encode()
        self._names = encoded.dictionary.to_pylist()
        self._numbers = {SliceKey.parse(key): number for number, key in enumerate(self._names)}
        size, of_sums = len(self._names), to_numpy(encoded.indices)
        of_counts = pc.index_in(plain(found.counts.keys["group"]), encoded.dictionary)
        of_counts = to_numpy(of_counts.fill_null(size))
        counts = found.counts.columns
        rows, weights = (
            np.bincount(of_counts, amounts, size + 1)[:size]
            for amounts in (counts["rows"], counts.get("weight", counts["rows"]))
        )
        keys = {name: key for name, key in found.sums.keys.items() if name != "bucket"}
        by_group = Sums({**keys, "group": encoded.indices}, found.sums.columns).added_up()
        values = score_by_group(metric, weights, by_group)
        self.rows = dict(zip(self._numbers, rows.astype(int).tolist(), strict=True))
        self.values: dict[SliceKey, float] = {
            group: value
            for group, value in zip(self._numbers, values.tolist(), strict=True)
            if np.isfinite(value)
        }
        self._entries = [
            (np.argsort(numbers, kind="stable"), offsets_of(np.bincount(numbers, minlength=size)))
            for numbers in (of_counts, of_sums)
        ]

    def merit(self, group: SliceKey) -> float:
        return self.metric.merit(self.values[group])

    def influence(self, group: SliceKey) -> Array | None:
        """What each bucket adds to the group's merit, or None if it has too few rows to tell."""
        sums = self._of(group)
        buckets, _ = weight_by_bucket(sums)
        if len(buckets) < MIN_BUCKETS:
            return None
        totals = replace(Sample([sums], buckets).totals, facts=sums.own_facts)
        if not self._stored and self.metric.why_no_interval(totals):
            return None
        influence = jackknife(self.metric, resampling_sample(self.metric, [sums], buckets))
        way = direction(self.metric, self.values[group])
        return np.bincount(buckets, way * influence, SEARCH_BUCKETS)

    def rest(self, group: SliceKey) -> float:
        """The value of the system's other rows, where sums can be subtracted."""
        whole = self._of(SliceKey(group.system))
        return Sample([whole, self._of(group)], weight_by_bucket(whole)[0]).remainder(self.metric)

    def _of(self, group: SliceKey) -> PartialSums:
        found, number = self._found, self._numbers[group]
        counted, summed = (
            order[slice(*starts[number : number + 2])] for order, starts in self._entries
        )
        facts = {group.key: found.facts.get(group.key, {})}
        return PartialSums(
            found.counts.take(counted), found.sums and found.sums.take(summed), facts=facts
        )
