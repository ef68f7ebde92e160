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

from prefect import Flow, get_client, runtime, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext

from saiten.flows.backfill import each_day
from saiten.flows.catching_up import catch_up
from saiten.flows.config import FRAME, is_frame, load_settings
from saiten.flows.evaluation import run_evaluation
from saiten.flows.guarded_flow import KEEP_SECRETS, GuardedFlow, secrets_in
from saiten.flows.pipeline import Arguments, Value
from saiten.flows.planning import Run
from saiten.flows.privacy import hidden_from, show_values, with_redacted_errors
from saiten.flows.report.markdown import artifact_key, as_markdown
from saiten.flows.report.printable_result import PrintableResult
from saiten.infra.errors import SaitenError
from saiten.tasks.result import Result
from saiten.tasks.settings.run import Settings

log = logging.getLogger("saiten")


class GateFailed(SaitenError):
    """The run is published, and its `result` is here, but a gate did not hold."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    @property
    def message(self) -> str:
        return " ".join(f"{verdict}." for verdict in self.result.verdict_list if not verdict.passed)


def _as_flow(function: Callable[Arguments, Value]) -> Flow[Arguments, Value]:
    return GuardedFlow(function, name="saiten-evaluate", persist_result=False)


@_as_flow
def evaluate(config: Any = None, **settings: Any) -> Result:
    """Run the evaluation that a YAML file, keywords named after the flags, or both describe.

    A frame may stand in place of the file, or be the `input`. Of a range of days, the result is
    that of the first day that failed a gate, or else of the last.
    """
    return _gated(with_redacted_errors(partial(_evaluate, config, settings)))


def _evaluate(config: Any, settings: dict[str, Any]) -> Result:
    frame = None
    if is_frame(config):
        frame, config, settings = config, None, {"inputs": FRAME, **settings}
    for key in ("input", "inputs"):
        if is_frame(settings.get(key)):
            frame, settings[key] = settings[key], FRAME
    parsed = load_settings(config, settings)
    today = parsed.on(_scheduled_time())
    warnings = _deployment_warnings(parsed, today)
    days = each_day(today, partial(_run_tracked, frame=frame, warnings=warnings))
    results = list(map(show_values, days))
    return next((result for result in results if not result.passed), results[-1])


def evaluate_parsed(
    settings: Settings, run: Run | None, config: str | None, given: Mapping[str, Any]
) -> PrintableResult:
    """A run of the same flow, for a caller that has parsed the settings and may have planned.

    `config` and `given` are only recorded, as the flow run's parameters. A failed gate fails the
    flow run, but is not raised.
    """
    name = settings.name

    def as_flow_run(work: Callable[[], PrintableResult]) -> PrintableResult:
        results = []

        def parsed(config: str | None, settings: dict[str, Any]) -> None:
            results.append(work())
            _gated(results[-1])

        with suppress(GateFailed):
            _as_flow(parsed).with_options(flow_run_name=lambda: name)(config, dict(given))
        return results[-1]

    return hidden_from(as_flow_run, partial(_run_tracked, settings, run))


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
    def as_task_run(work: Callable[[], Value]) -> Value:
        return task(work, name=stage.__name__, cache_policy=NO_CACHE, persist_result=False)()

    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        # Given as parameters, the cluster and the sums would be walked, hashed and pickled.
        return hidden_from(as_task_run, partial(stage, *arguments, **keywords))

    return call


def _deployment_warnings(settings: Settings, today: Settings) -> list[str]:
    """Only a deployment's own run looks at its stored parameters, and for days that were missed."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.deployment_id):
        return []
    warnings = [
        f"Prefect has stored the secret in the parameter {name!r}. Replace it. {KEEP_SECRETS}"
        for name in secrets_in(context.flow_run.parameters)
    ]
    if settings.date:
        return warnings
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment(context.flow_run.deployment_id)
    missed = catch_up(settings, deployment, today.day, lambda day: show_values(_run_tracked(day)))
    return warnings + missed


def _scheduled_time() -> datetime:
    """When the outermost flow run was due, so that a late run still reads its own day."""
    if runtime.flow_run.parent_flow_run_id is None:
        return runtime.flow_run.scheduled_start_time
    with get_client(sync_client=True) as client:
        root = client.read_flow_run(UUID(runtime.flow_run.root_flow_run_id))
    return root.expected_start_time or runtime.flow_run.scheduled_start_time
