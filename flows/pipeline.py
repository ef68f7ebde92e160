"""The order of the stages, written once for the flow and for ad-hoc scoring."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import ParamSpec, Protocol, TypeVar

from saiten.flows.progress import progress_bars
from saiten.flows.reporting import report
from saiten.infra.errors import InfraError, Refused
from saiten.metrics.errors import InputError, RunError
from saiten.metrics.result import Result
from saiten.tasks import stages
from saiten.tasks.placement import cluster_for
from saiten.tasks.planning import plan_run
from saiten.tasks.settings import Evaluation

Arguments = ParamSpec("Arguments")
Value = TypeVar("Value")


class Tracker(Protocol):
    """Wraps a stage, for instance to record it as a Prefect task."""

    def __call__(self, stage: Callable[Arguments, Value], /) -> Callable[Arguments, Value]: ...


def run_pipeline(settings: Evaluation, track: Tracker = lambda stage: stage) -> Result:
    with _own_errors():
        run = track(plan_run)(settings)
        with progress_bars() as progress, cluster_for(run, progress) as cluster:
            run, partitions = track(stages.split)(run, cluster)
            surveyed = track(stages.survey)(run, partitions, cluster)
            measured = track(stages.measure)(run, surveyed, cluster)
            result = track(stages.score)(run, measured)
            track(stages.publish)(run, measured, result, cluster)
            track(report)(run, cluster)
        track(stages.notify)(run, result)
    return result


@contextmanager
def _own_errors() -> Iterator[None]:
    """Callers need to know one family of errors."""
    try:
        yield
    except InfraError as error:
        raise (InputError if isinstance(error, Refused) else RunError)(str(error)) from error
