"""The pipeline as a Prefect flow. Deployments name it as `saiten.flows.flow.evaluate`.

Prefect tracks the stages, and Dask fans out inside them: a Prefect task for each partition
would cost fifty times a future, and make the workers depend on the Prefect API.
"""

import atexit
import datetime as dt
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from copy import copy
from functools import cache, partial
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from prefect import Flow, get_client, runtime, task
from prefect.artifacts import create_markdown_artifact
from prefect.cache_policies import NO_CACHE
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from saiten.flows.config import load_settings
from saiten.flows.pipeline import Arguments, Run, Value
from saiten.flows.privacy import hidden_from, in_prefect_run, show_values, with_redacted_errors
from saiten.flows.report.summary import PrintableResult, artifact_key, as_markdown
from saiten.flows.run import FRAME, each_day, first_failed_or_last, is_frame, run_evaluation
from saiten.infra.deploy.prefect_server import connected_to, embedded_server
from saiten.infra.errors import InputError, SaitenError
from saiten.tasks.result import Result
from saiten.tasks.settings.run import SECRETS, Settings
from saiten.tasks.settings.sections import DateRange
from saiten.tasks.store.runs import RunStore

log = logging.getLogger("saiten")


class GateFailed(SaitenError):
    """The run is published, and its `result` is here, but a gate did not hold."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    @property
    def message(self) -> str:
        return " ".join(f"{verdict}." for verdict in self.result.verdict_list if not verdict.passed)


class GuardedFlow(Flow[Arguments, Value]):
    """A flow that tells the API of neither rows nor secrets, and starts no open server."""

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Prefect's own temporary server would take orders from every user of the machine."""
        settings = get_current_settings()
        if settings.api.url or not settings.server.ephemeral.enabled or in_prefect_run():
            return super().__call__(*arguments, **keywords)
        with connected_to(_server_of_this_process()):
            return super().__call__(*arguments, **keywords)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return _masked(super().serialize_parameters(_without_frames(parameters)))

    def with_options(self, **options: Any) -> "GuardedFlow[Arguments, Value]":
        """Keeps this class, where Prefect's own method would return a plain `Flow`."""
        changed = copy(self)
        vars(changed).update(vars(super().with_options(**options)))
        return changed

    # `serve` and `deploy` go through these two.
    def to_deployment(self, *arguments: Any, **options: Any) -> Any:
        _refuse_secrets(options)
        return super().to_deployment(*arguments, **options)

    async def ato_deployment(self, *arguments: Any, **options: Any) -> Any:
        _refuse_secrets(options)
        return await super().ato_deployment(*arguments, **options)


@cache
def _server_of_this_process() -> Mapping[str, str]:
    """Starts an embedded server once. That takes seconds, so it also serves every later call."""
    atexit.register((running := ExitStack()).close)
    return running.enter_context(embedded_server(schedules=False))


def _as_flow(function: Callable[Arguments, Value]) -> Flow[Arguments, Value]:
    return GuardedFlow(function, name="saiten-evaluate", persist_result=False)


@_as_flow
def evaluate(config: Any = None, **settings: Any) -> Result:
    """Run the evaluation that a YAML file, keywords named after the flags, or both describe.

    A frame may stand in place of the file, or be the `input`. Of a range of days, the result is
    that of the first day that failed a gate, or else of the last.
    """
    return _raise_if_failed(with_redacted_errors(partial(_evaluate, config, settings)))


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
    return first_failed_or_last(days)


def record_as_flow_run(
    settings: Settings, run: Run | None, config: str | None, given: Mapping[str, Any]
) -> PrintableResult:
    """Evaluates one day as a flow run, for the command, which has parsed the settings.

    `run` is the plan, if it is made already. `config` and `given` are only recorded, as the flow
    run's parameters. A failed gate fails the flow run, but is not raised.
    """
    name = settings.name

    def as_flow_run(work: Callable[[], PrintableResult]) -> PrintableResult:
        results = []

        def parsed(config: str | None, settings: dict[str, Any]) -> None:
            results.append(work())
            _raise_if_failed(results[-1])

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


def _raise_if_failed(result: Result) -> Result:
    if not result.passed:
        raise GateFailed(result)
    return result


def _as_task(stage: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """The `Tracker` that records each stage as a Prefect task."""

    def as_task_run(work: Callable[[], Value]) -> Value:
        return task(name=stage.__name__, cache_policy=NO_CACHE, persist_result=False)(work)()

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
        f"Prefect has stored the secret in the parameter {name!r}. Replace it. {_KEEP_SECRETS}"
        for name in _secrets_in(context.flow_run.parameters)
    ]
    if settings.date:
        return warnings
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment(context.flow_run.deployment_id)
    missed = catch_up(settings, deployment, today.day, lambda day: show_values(_run_tracked(day)))
    return warnings + missed


def _scheduled_time() -> dt.datetime:
    """When the outermost flow run was due, so that a late run still reads its own day."""
    if runtime.flow_run.parent_flow_run_id is None:
        return runtime.flow_run.scheduled_start_time
    with get_client(sync_client=True) as client:
        root = client.read_flow_run(UUID(runtime.flow_run.root_flow_run_id))
    return root.expected_start_time or runtime.flow_run.scheduled_start_time


# Days that a schedule missed. Prefect keeps only three runs scheduled ahead, so a server that was
# down for longer never starts the others.


def catch_up(
    settings: Settings,
    deployment: DeploymentResponse,
    today: dt.date,
    evaluate: Callable[[Settings], object],
) -> list[str]:
    """Evaluates the days that were due since the latest stored one, and warns of any that fail."""
    if not (settings.out and settings.reads_by_date):
        return []
    dates = RunStore.at(settings.out).runs(settings.name)["date"]
    if not (earlier := dates.filter(dates <= today).to_list()):
        return []
    zone = ZoneInfo(settings.timezone)
    between = DateRange(earlier[-1], today).days()[1:-1]
    schedules = [each.schedule for each in deployment.schedules if each.active]
    deployed = deployment.created.astimezone(zone).date() if deployment.created else today
    missing, cause = [], "They were due before this deployment was made."
    for day in between:
        if not _was_due(schedules, day, zone):
            continue
        if day < deployed:
            missing.append(day)
            continue
        try:
            evaluate(settings.for_day(day))
        except SaitenError as error:
            missing.append(day)
            cause = f"{day} failed: {error.message}"
    if not missing:
        return []
    span = DateRange(missing[0], missing[-1])
    return [f"Days that were missed: {len(missing):,}. Run them with --date {span}. {cause}"]


def _was_due(schedules: Iterable[object], day: dt.date, zone: ZoneInfo) -> bool:
    """A schedule that is not plain cron is taken to be daily."""
    midnight = dt.datetime.combine(day, dt.time(), zone)
    for schedule in schedules:
        if not isinstance(schedule, CronSchedule):
            return True
        before = midnight.astimezone(ZoneInfo(schedule.timezone or "UTC")) - dt.timedelta(seconds=1)
        try:
            tick = next(CronSim(schedule.cron, before), None)
        except CronSimError:
            return True
        if tick and tick.astimezone(zone).date() == day:
            return True
    return False


# Keeping rows and secrets out of the parameters that Prefect stores

_KEEP_SECRETS = (
    "Give webhook and mlflow as $NAME, for a variable where the flow runs, or in the YAML file, "
    "and other credentials in their own variables."
)
_MASK = "********"
_DATA = ("config", "input", "inputs", "truth")
_PASSWORD = r"://[^/@\s]*:(?!\d+/)\S*@"  # digits and a slash after the colon are a port
_SIGNED = r"://\S*[?&][\w-]*(sig|token|key|secret|password|pwd|credential)[\w-]*="
_CREDENTIALS = re.compile(f"{_PASSWORD}|{_SIGNED}", re.IGNORECASE)
_TOKEN_AS_USER = re.compile(r"https?://[^/\s]*@", re.IGNORECASE)


def _refuse_secrets(options: Mapping[str, Any]) -> None:
    """A deployment's runs get their parameters from the API, so a mask cannot help them."""
    schedules = [options.get("schedule"), *(options.get("schedules") or ())]
    for holder in [options, *schedules]:
        if isinstance(holder, Mapping):
            parameters = holder.get("parameters")
        else:
            parameters = getattr(holder, "parameters", None)
        if names := _secrets_in(parameters or {}):
            raise InputError(
                f"Prefect stores a deployment's parameters, and {names[0]!r} holds a secret. "
                f"{_KEEP_SECRETS}"
            )


def _without_frames(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The flow's parameters, which are `config` and `settings`, with a name for each frame."""

    def named(given: Mapping[str, Any]) -> dict[str, Any]:
        return {**given, **{key: FRAME for key in _DATA if is_frame(given.get(key))}}

    return {**named(parameters), "settings": named(parameters.get("settings", {}))}


def _masked(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Masks secrets in the serialised parameters, and any keyword that may be a mistyped one."""
    config, settings = parameters.get("config"), parameters["settings"]
    if isinstance(settings, Mapping):  # Prefect leaves only a type's name of what it cannot encode
        secret = [key for key, value in settings.items() if not _may_be_stored(key, value)]
        settings = {**settings, **dict.fromkeys(secret, _MASK)}
    return {"config": _MASK if _holds_credentials(config) else config, "settings": settings}


def _secrets_in(parameters: Mapping[str, Any]) -> list[str]:
    """The settings that a deployment would have to store, secret and all, in order to run."""
    given = {**parameters, **(parameters.get("settings") or {})}
    given.pop("settings", None)
    return [
        key
        for key, value in given.items()
        if _holds_credentials(value) or (key == "webhook" and _is_literal(value))
    ]


def _may_be_stored(key: str, value: Any) -> bool:
    if key in SECRETS:
        return value is None or (isinstance(value, str) and value.startswith("$"))
    try:
        Settings.canonical({key: value})
    except ValueError:
        return False
    return not _holds_credentials(value)


def _is_literal(value: Any) -> bool:
    """Whether it is a URL, and not `$NAME` or a reference to one of Prefect's blocks."""
    return isinstance(value, str) and "://" in value


def _holds_credentials(value: Any) -> bool:
    return any(_CREDENTIALS.search(text) or _TOKEN_AS_USER.search(text) for text in _texts(value))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
