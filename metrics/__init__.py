"""Scoring in memory, and the classes that a metric of your own is written with."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from saiten.flows.api.in_memory import score as score
    from saiten.infra.errors import InputError as InputError
    from saiten.infra.errors import RunError as RunError
    from saiten.infra.errors import SaitenError as SaitenError
    from saiten.infra.executor import Placement as Placement
    from saiten.metrics.base.kinds import NUMBER as NUMBER
    from saiten.metrics.base.kinds import TEXT as TEXT
    from saiten.metrics.base.kinds import TEXTS as TEXTS
    from saiten.metrics.base.kinds import Invalid as Invalid
    from saiten.metrics.base.kinds import Kind as Kind
    from saiten.metrics.base.metric import Metric as Metric
    from saiten.metrics.base.metric import RowMean as RowMean
    from saiten.metrics.base.metric import Totals as Totals
    from saiten.metrics.base.statistic import Batch as Batch
    from saiten.metrics.base.statistic import Rows as Rows
    from saiten.metrics.base.statistic import Statistic as Statistic
    from saiten.tasks.result import Result as Result

# Loaded on first use, so that importing one module of this package does not import them all.
_HOMES = {
    "score": "flows.api.in_memory",
    "Result": "tasks.result",
    **dict.fromkeys(["InputError", "RunError", "SaitenError"], "infra.errors"),
    **dict.fromkeys(["Metric", "RowMean", "Totals"], "metrics.base.metric"),
    **dict.fromkeys(["Batch", "Rows", "Statistic"], "metrics.base.statistic"),
    **dict.fromkeys(["Invalid", "Kind", "NUMBER", "TEXT", "TEXTS"], "metrics.base.kinds"),
    "Placement": "infra.executor",
}
__all__ = list(_HOMES)

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"saiten.{_HOMES[name]}"), name)
