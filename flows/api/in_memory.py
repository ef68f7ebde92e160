"""`saiten.metrics.score`: `saiten.score` for a frame, in this process and with no store."""

from collections.abc import Sequence
from typing import Any

from saiten.flows.api.scoring import MetricChoice, score_data
from saiten.flows.privacy import as_library_call
from saiten.flows.run import is_frame
from saiten.infra.errors import InputError
from saiten.tasks.result import Result
from saiten.tasks.settings.run import Scoring


def score(
    frame: Any, metrics: MetricChoice | Sequence[MetricChoice] = (), **settings: Any
) -> Result:
    """Score a Polars, Arrow or pandas table, or a dict of lists. Keywords follow the flags.

    >>> frame = {"target": [1, 2, 3], "prediction": [1, 2, 6]}
    >>> score(frame, ["mae", "mse"], ci=False).scores["value"].to_list()
    [1.0, 3.0]
    """

    def check_and_score() -> Result:
        # `Scoring` has no setting for files, a store or a cluster, and so refuses them.
        if Scoring.parse({"metrics": metrics, **settings}).per_row:
            raise InputError("per_row needs saiten.score, or saiten.flows.evaluate with out=.")
        if not is_frame(frame):
            raise InputError("saiten.metrics.score takes a frame. For files, use saiten.score.")
        return score_data(frame, metrics, settings, in_memory=True)

    return as_library_call(check_and_score)
