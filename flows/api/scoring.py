"""`saiten.score`: all that the command does, for files or a frame, without Prefect."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from saiten.flows.days import each_day, first_failed_or_last
from saiten.flows.outcomes import settings_to_run
from saiten.flows.privacy import as_library_call
from saiten.flows.run import Frames
from saiten.flows.suite import run_day
from saiten.metrics.base.metric import Metric
from saiten.tasks.result import Result

MetricChoice = str | Metric | Callable[..., Any] | Mapping[str, Any]


def score(
    data: Any = None,
    metrics: MetricChoice | Sequence[MetricChoice] = (),
    *,
    config: str | os.PathLike[str] | None = None,
    **settings: Any,
) -> Result:
    """Score a path, a URL or a list of them; any frame; a list of dicts; or a dict of columns.

    Keywords follow the flags, and override those of the YAML file `config`. A failed gate raises
    nothing: see `Result.passed`. Of several days, the result is that of the first day that failed
    a gate, or else of the last.

    >>> score({"target": [1, 2, 3], "prediction": [1, 2, 6]}, "mae")["mae"].value
    1.0
    """
    return as_library_call(partial(score_data, data, metrics, settings, config))


def score_data(
    data: Any,
    metrics: Any,
    keywords: Mapping[str, Any],
    config: str | os.PathLike[str] | None = None,
    in_memory: bool = False,
) -> Result:
    frames, given = Frames.out_of({"inputs": data, **keywords})
    settings = settings_to_run(config, given | {"metrics": metrics or None}, keeps_rows=True)
    evaluate = partial(run_day, frames=frames, in_memory=in_memory)
    return first_failed_or_last(each_day(settings, evaluate))
