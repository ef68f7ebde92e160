"""The option `better=`, which says whether a column's higher or lower values are the good ones."""

from typing import Literal

import numpy as np
from pydantic import Field

from saiten.infra.buffers import Array
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.metric import Metric

_VALUES, _FLAGS = "column values", "column values among only zeros and ones"
_FIRST_ROWS = 64
"""Other columns show what they are in their first rows, and are not scanned."""


class ColumnSummary(Metric):
    """A summary of a column that may hold anything: a rating, a latency or a price."""

    better: Literal["higher", "lower"] | None = Field(
        None,
        exclude=True,
        description="The direction for gates against a baseline, ranks and findings. "
        "Default: higher for a column of 0 and 1, and none for any other.",
    )

    def higher_wins(self) -> bool:
        return self.better != "lower"

    def has_direction(self, facts: Facts) -> bool:
        """Whether `higher_wins` can be trusted. `facts` are the totals of `flag_facts`."""
        return self.better is not None or 0 < facts[_FLAGS] == facts[_VALUES]


def flag_facts(values: Array) -> dict[Fact, int]:
    """Facts that show whether a column holds only 0 and 1, as a flag for a pass does."""
    only_flags = all(np.all((some == 0) | (some == 1)) for some in (values[:_FIRST_ROWS], values))
    return {_VALUES: len(values), _FLAGS: len(values) if only_flags else 0}
