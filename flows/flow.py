"""The pipeline as a Prefect flow.

Prefect tracks the stages, and Dask fans out inside them: a Prefect task for each partition
would cost fifty times a future, and make the workers depend on the Prefect API.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any
from uuid import UUID

from prefect import Flow, flow, get_client, runtime, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

from saiten.flows.backfill import each_day
from saiten.flows.catching_up import catch_up
from saiten.flows.config import FRAME, is_frame, load_settings
from saiten.flows.evaluation import run_evaluation
from saiten.flows.pipeline import Arguments, Value
from saiten.flows.planning import Run
from saiten.flows.report.markdown import artifact_key, as_markdown
from saiten.flows.report.printable_result import PrintableResult
from saiten.metrics.base.errors import SaitenError
from saiten.tasks.result import Result
from saiten.tasks.settings.run import Settings

log = logging.getLogger("saiten")


class GateFailed(SaitenError):
    """The run is published, and its `result` is here, but a gate did not hold."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return " ".join(f"{verdict}." for verdict in self.result.verdict_list if not verdict.passed)


class _FrameFlow(Flow[Arguments, Value]):
    """Prefect would send a frame's rows to its server, as parameters of the flow run."""

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        def without_rows(given: Mapping[str, Any]) -> dict[str, Any]:
            frames = (key for key in ("config", "input", "inputs") if is_frame(given.get(key)))
            return {**given, **dict.fromkeys(frames, FRAME)}

        keywords = {"settings": without_rows(parameters.get("settings", {}))}
        return super().serialize_parameters(without_rows(parameters) | keywords)


def _as_flow(function: Callable[Arguments, Value]) -> Flow[Arguments, Value]:
    return _FrameFlow(function, name="saiten-evaluate", persist_result=False)


@_as_flow
def evaluate(config: Any = None, **settings: Any) -> Result:
    """Run the evaluation that a YAML file, keywords named after the flags, or both describe.

    A frame may stand in place of the file, or be the `input`. Of a range of days, the result is
    that of the first day that failed a gate, or else of the last.
    """
    frame = None
    if is_frame(config):
        frame, config, settings = config, None, {"inputs": FRAME, **settings}
    for key in ("input", "inputs"):
        if is_frame(settings.get(key)):
            frame, settings[key] = settings[key], FRAME
    parsed = load_settings(config, settings)
    today = parsed.on(_scheduled_time())
    missed = [] if parsed.date else _catch_up(parsed, today)
    results = list(each_day(today, partial(_run_tracked, frame=frame, warnings=missed)))
    return _gated(next((result for result in results if not result.passed), results[-1]))


def evaluate_parsed(
    settings: Settings, run: Run | None, config: str | None, shown: Mapping[str, Any]
) -> PrintableResult:
    """A run of the same flow, for a caller that has parsed the settings and may have planned.

    `config` and `shown` are only recorded, as the flow run's parameters. A failed gate fails the
    flow run, but is not raised.
    """
    results, work = [], partial(_run_tracked, settings, run)

    @flow(name=evaluate.name, flow_run_name=lambda: settings.name, persist_result=False)
    def parsed(config: str | None, settings: dict[str, Any]) -> None:
        results.append(work())
        _gated(results[0])

    with suppress(GateFailed):
        parsed(config, dict(shown))
    return results[0]


def _run_tracked(
    settings: Settings, run: Run | None = None, frame: Any = None, warnings: Sequence[str] = ()
) -> PrintableResult:
    result = run_evaluation(settings, _as_task, run, frame=frame, warnings=warnings)
    try:
        create_markdown_artifact(
            as_markdown(result.overview), artifact_key(settings.name), "Scores"
        )
    except Exception as error:  # the run is published, and its gates decide how it ends
        log.warning("The scores were not stored as an artifact (%s).", type(error).__name__)
    return result


def _gated(result: Result) -> Result:
    if not result.passed:
        raise GateFailed(result)
    return result


def _as_task(stage: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        # Given as parameters, the cluster and the sums would be walked, hashed and pickled.
        @task(name=stage.__name__, cache_policy=NO_CACHE, persist_result=False)
        def tracked() -> Value:
            return stage(*arguments, **keywords)

        return tracked()

    return call


def _catch_up(settings: Settings, today: Settings) -> list[str]:
    """Only a deployment's own run looks for the days that were missed."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.deployment_id):
        return []
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment(context.flow_run.deployment_id)
    return catch_up(settings, deployment, today.day, _run_tracked)


def _scheduled_time() -> datetime:
    """When the outermost flow run was due, so that a late run still reads its own day."""
    if runtime.flow_run.parent_flow_run_id is None:
        return runtime.flow_run.scheduled_start_time
    with get_client(sync_client=True) as client:
        root = client.read_flow_run(UUID(runtime.flow_run.root_flow_run_id))
    return root.expected_start_time or runtime.flow_run.scheduled_start_time
