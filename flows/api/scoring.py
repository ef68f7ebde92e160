"""`saiten.score`: all that the command does, for files or a frame, without Prefect."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from saiten.flows.privacy import as_library_call
from saiten.flows.run import FRAME, each_day, first_failed_or_last, is_frame, run_evaluation
from saiten.metrics.base.metric import Metric
from saiten.tasks.result import Result
from saiten.tasks.settings.run import Settings

MetricChoice = str | Metric | Mapping[str, Any]


def score(
    data: Any, metrics: MetricChoice | Sequence[MetricChoice] = (), **settings: Any
) -> Result:
    """Score a path, a URL or a list of them; any frame; a list of dicts; or a dict of columns.

    Keywords follow the flags. A failed gate raises nothing: see `Result.passed`. Of a range of
    days, the result is that of the first day that failed a gate, or else of the last.

    >>> score({"target": [1, 2, 3], "prediction": [1, 2, 6]}, "mae")["mae"].value
    1.0
    """
    return as_library_call(partial(score_data, data, metrics, settings))


def score_data(
    data: Any, metrics: Any, keywords: Mapping[str, Any], in_memory: bool = False
) -> Result:
    frame = data if is_frame(data) else None
    given = {"inputs": data if frame is None else FRAME, **keywords}
    settings = Settings.parse(given | {"metrics": metrics} if metrics else given)
    evaluate = partial(run_evaluation, frame=frame, in_memory=in_memory)
    return first_failed_or_last(each_day(settings, evaluate))
