"""What a formula is made of, for those whose uncertainty resampling alone understates.

The last axis of each array runs over the parts, and a leading axis is that of the totals.
"""

from dataclasses import dataclass
from typing import TypeAlias

from saiten.infra.buffers import Array


@dataclass(frozen=True)
class ClassShares:
    """The score is the mean of `hits / trials` over some classes. One without trials adds 0."""

    hits: Array
    trials: Array
    support: Array
    """How many rows have each class as their true label."""
    dice: bool = False
    """Whether each share J is a Jaccard index, which counts as the F1 score 2J / (1 + J)."""
    shared_errors: bool = False
    """Whether a wrong row is a failed trial of two classes: its true and its predicted one."""


@dataclass(frozen=True)
class CalibrationBins:
    """The score is the sum over the bins of |`expected` − `observed`|, divided by all `rows`."""

    rows: Array
    expected: Array
    """The sum of the probabilities."""
    observed: Array
    """How many of them came true."""


Structure: TypeAlias = ClassShares | CalibrationBins
