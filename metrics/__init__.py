"""Scoring in memory, and the classes that a metric of your own is written with."""

from saiten.metrics.contract.batch import Batch
from saiten.metrics.contract.findings import Invalid
from saiten.metrics.contract.kinds import NUMBER, TEXT, TEXTS
from saiten.metrics.contract.metric import Metric, RowMean
from saiten.metrics.contract.statistic import Rows, Statistic
from saiten.metrics.contract.totals import Totals
from saiten.metrics.errors import InputError, RunError, SaitenError
from saiten.metrics.in_memory import score
from saiten.metrics.result import Result

__all__ = [
    "NUMBER",
    "TEXT",
    "TEXTS",
    "Batch",
    "InputError",
    "Invalid",
    "Metric",
    "Result",
    "RowMean",
    "Rows",
    "RunError",
    "SaitenError",
    "Statistic",
    "Totals",
    "score",
]
