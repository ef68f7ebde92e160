"""Scoring in memory, and the classes that a metric of your own is written with."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from saiten.metrics.contract.batch import Batch as Batch
    from saiten.metrics.contract.findings import Invalid as Invalid
    from saiten.metrics.contract.kinds import NUMBER as NUMBER
    from saiten.metrics.contract.kinds import TEXT as TEXT
    from saiten.metrics.contract.kinds import TEXTS as TEXTS
    from saiten.metrics.contract.kinds import Kind as Kind
    from saiten.metrics.contract.metric import Metric as Metric
    from saiten.metrics.contract.metric import RowMean as RowMean
    from saiten.metrics.contract.statistic import Rows as Rows
    from saiten.metrics.contract.statistic import Statistic as Statistic
    from saiten.metrics.contract.totals import Totals as Totals
    from saiten.metrics.errors import InputError as InputError
    from saiten.metrics.errors import RunError as RunError
    from saiten.metrics.errors import SaitenError as SaitenError
    from saiten.metrics.in_memory import score as score
    from saiten.metrics.result import Result as Result

# Loaded on first use, so that importing one module of this package does not import them all.
_HOMES = {
    "score": "in_memory",
    "Result": "result",
    **dict.fromkeys(["InputError", "RunError", "SaitenError"], "errors"),
    **dict.fromkeys(["Metric", "RowMean"], "contract.metric"),
    **dict.fromkeys(["Rows", "Statistic"], "contract.statistic"),
    **dict.fromkeys(["Kind", "NUMBER", "TEXT", "TEXTS"], "contract.kinds"),
    "Batch": "contract.batch",
    "Invalid": "contract.findings",
    "Totals": "contract.totals",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
