"""Scores a table that is already in memory, in this process and with no store."""

from collections.abc import Sequence
from typing import Any

from saiten.flows.pipeline import run_pipeline
from saiten.flows.placement import threads_for
from saiten.flows.planning import Run, check_this_machine
from saiten.flows.privacy import as_library_call, show_values
from saiten.flows.report.printable_result import PrintableResult
from saiten.infra.errors import InputError
from saiten.infra.threads import InProcessExecutor
from saiten.metrics.base.metric import Metric
from saiten.tasks.plan.binding import make_plan
from saiten.tasks.read.frames import open_frame
from saiten.tasks.result import Result
from saiten.tasks.settings.run import Scoring


def score(
    frame: Any, metrics: str | Metric | Sequence[str | Metric] = (), **settings: Any
) -> Result:
    """Score a Polars, Arrow or pandas table, or a dict of lists. Keywords follow the flags.

    >>> frame = {"target": [1, 2, 3], "prediction": [1, 2, 6]}
    >>> score(frame, ["mae", "mse"], ci=False).scores["value"].to_list()
    [1.0, 3.0]
    """
    return as_library_call(lambda: show_values(_score(frame, {"metrics": metrics, **settings})))


def _score(frame: Any, settings: dict[str, Any]) -> Result:
    scoring = Scoring.parse(settings)
    if scoring.per_row:
        raise InputError("per_row needs saiten.score, or saiten.flows.evaluate with out=.")
    dataset = open_frame(frame, scoring)
    plan = make_plan(scoring, dataset.schema, dataset.name)
    check_this_machine(plan)
    executor = InProcessExecutor(threads=threads_for(plan))
    result = run_pipeline(Run(dataset, plan, scoring.baseline or None), executor)
    return PrintableResult.of_plan(result, plan)
