"""`saiten.score`: all that the command does, for files or a frame, without Prefect."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from saiten.flows.backfill import each_day
from saiten.flows.config import FRAME, is_frame
from saiten.flows.evaluation import run_evaluation
from saiten.flows.privacy import as_library_call, show_values
from saiten.metrics.base.metric import Metric
from saiten.tasks.result import Result
from saiten.tasks.settings.run import Settings

MetricChoice = str | Metric | Mapping[str, Any]


class _PythonSettings(Settings):
    returns_rows = True


def score(
    data: Any, metrics: MetricChoice | Sequence[MetricChoice] = (), **settings: Any
) -> Result:
    """Score a path, a URL or a list of them; any frame; a list of dicts; or a dict of columns.

    Keywords follow the flags. A failed gate raises nothing: see `Result.passed`. Of a range of
    days, the result is that of the first day that failed a gate, or else of the last.

    >>> score({"target": [1, 2, 3], "prediction": [1, 2, 6]}, "mae")["mae"].value
    1.0
    """
    return as_library_call(partial(_score, data, metrics, settings))


def _score(data: Any, metrics: Any, settings: Mapping[str, Any]) -> Result:
    frame = data if is_frame(data) else None
    given = {"inputs": data if frame is None else FRAME, **settings}
    parsed = _PythonSettings.parse(given | {"metrics": metrics} if metrics else given)
    results = list(map(show_values, each_day(parsed, partial(run_evaluation, frame=frame))))
    return next((result for result in results if not result.passed), results[-1])
