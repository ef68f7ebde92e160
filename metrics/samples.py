"""Metrics of several samples for one problem."""

from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field

from saiten.infra.buffers import Array, is_list, is_text, list_buffers, offsets_of, to_numpy
from saiten.infra.parsing import as_floats
from saiten.metrics.base.kinds import NUMBER, Column, Invalid, Kind, as_lists
from saiten.metrics.base.metric import Metric, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic


class Outcomes(Kind):
    """A list of booleans a row."""

    description = "true or false, or a list of them, for each row"
    plural = True

    def accepts(self, dtype: pa.DataType) -> bool:
        return NUMBER.accepts(dtype.value_type if is_list(dtype) else dtype)

    def read(self, name: str, values: pa.Array) -> Column:
        items, offsets = list_buffers(as_lists(values))
        if is_text(items.type):
            items = pc.utf8_lower(pc.utf8_trim_whitespace(items))
            items = pc.replace_substring(pc.replace_substring(items, "true", "1"), "false", "0")
        numbers = to_numpy(as_floats(items))
        unclear = np.diff(offsets_of((numbers != 0) & (numbers != 1))[offsets]) > 0
        fault = Invalid(name, unclear, "but a sample's outcome is true or false, or 1 or 0")
        return Column(pa.LargeListArray.from_arrays(offsets, numbers == 1), [fault])


OUTCOMES = Outcomes()


class PassChances(Statistic):
    k: int

    reads_samples = True

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": OUTCOMES}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        too_few = to_numpy(batch["prediction"].value_lengths()) < self.k
        remedy = "Name the column of the problem with --group, lower K"
        yield Invalid("prediction", too_few, f"but pass@{self.k} needs {self.k} samples", remedy)

    def measure(self, batch: Batch) -> Rows:
        passed, offsets = list_buffers(batch["prediction"])
        samples = np.diff(offsets)
        failed = samples - np.diff(offsets_of(to_numpy(passed))[offsets])
        all_fail = np.ones(len(batch))
        for drawn in range(self.k):
            all_fail *= np.maximum(failed - drawn, 0) / (samples - drawn)
        return Rows({"score": 1 - all_fail})


class PassAtK(Metric):
    """The chance that one of K samples of a problem passes: 1 − C(n−c, K) / C(n, K).

    n is the number of the problem's samples, and c how many passed. With --group, each row is a
    sample and its prediction says whether it passed. Without, a row holds the list of them.
    """

    name = "pass@K"
    equals = "the unbiased estimator of Chen et al., 2021"
    is_share = True

    k: int = Field(gt=0, description="How many samples are drawn.")

    def statistic(self) -> Statistic:
        return PassChances(k=self.k)

    def value(self, totals: Totals) -> Array:
        return totals.mean("score")
