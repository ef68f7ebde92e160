"""The pipeline as a Prefect flow. Deployments name it as `saiten.flows.flow.evaluate`.

Prefect tracks the stages, and Dask fans out inside them: a Prefect task for each partition
would cost fifty times a future, and make the workers depend on the Prefect API.
"""

import atexit
import datetime as dt
import logging
import os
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

from saiten.flows.days import each_day, first_failed_or_last
from saiten.flows.outcomes import settings_to_run
from saiten.flows.pipeline import Arguments, Run, Value
from saiten.flows.privacy import hidden_from, in_prefect_run, with_redacted_errors
from saiten.flows.report.formatting import printable
from saiten.flows.report.summary import PrintableResult, artifact_key, as_markdown
from saiten.flows.run import FRAME, NO_FRAMES, Frames, is_frame
from saiten.flows.suite import run_day
from saiten.infra.deploy.prefect_server import SERVED, connected_to, embedded_server
from saiten.infra.errors import InputError, SaitenError
from saiten.infra.quoting import redacted, values_log
from saiten.tasks.result import Result
from saiten.tasks.settings.days import DateRange
from saiten.tasks.settings.run import DATABASE_PASSWORD, SECRETS, Settings
from saiten.tasks.store.runs import RunStore

log = logging.getLogger("saiten")


class GateFailed(SaitenError):
    """The run is published, and its `result` is here, but a gate did not hold."""

    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    @property
    def message(self) -> str:
        failures = (f"{verdict}." for verdict in self.result.verdict_list if not verdict.passed)
        return " ".join([*filter(None, [self.result.error]), *failures])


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
    work = partial(_evaluate, config, settings)
    return _raise_if_failed(with_redacted_errors(partial(_told_on_stderr, work)))


def _told_on_stderr(work: Callable[[], Result]) -> Result:
    """Under `saiten serve`, Prefect's own log is off, as it shows bad input as a traceback."""
    if not os.environ.get(SERVED):
        return work()
    name = runtime.deployment.name
    try:
        result = work()
    except SaitenError as error:
        values_log.error("%s: error. %s", name, printable(redacted(error.message), lines=True))
        raise
    failures = "".join(f" {verdict}." for verdict in result.verdict_list if not verdict.passed)
    values_log.warning("%s, %s: %s.%s", name, result.date, result.status, printable(failures))
    return result


def _evaluate(config: Any, keywords: dict[str, Any]) -> Result:
    if is_frame(config):
        config, keywords = None, {"inputs": config, **keywords}
    frames, given = Frames.out_of(keywords)
    due = _scheduled_time()
    settings = settings_to_run(config, given, due)
    missed, warnings = _asked_of_deployment(settings, due)
    evaluate_day = partial(_run_tracked, frames=frames, warnings=warnings)
    return first_failed_or_last(each_day(settings, evaluate_day, due, missed))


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
    settings: Settings,
    run: Run | None = None,
    frames: Frames = NO_FRAMES,
    warnings: Sequence[str] = (),
) -> PrintableResult:
    result = run_day(settings, _as_task, run, frames=frames, warnings=warnings)
    if settings.dry_run or not result.score_list:
        return result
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


def _asked_of_deployment(settings: Settings, due: dt.datetime) -> tuple[list[dt.date], list[str]]:
    """The days that a deployment has missed, and warnings about those and its stored parameters."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.deployment_id):
        return [], []
    warnings = [
        f"Prefect has stored the secret in the parameter {name!r}. Replace it. {_KEEP_SECRETS}"
        for name in _secrets_in(context.flow_run.parameters)
    ]
    if settings.date:
        return [], warnings
    with get_client(sync_client=True) as client:
        deployment = client.read_deployment(context.flow_run.deployment_id)
    with suppress(SaitenError):  # the run itself reports a store that cannot be read
        missed, notes = missed_days(settings, deployment, due)
        return missed, warnings + notes
    return [], warnings


def _scheduled_time() -> dt.datetime:
    """When the outermost flow run was due, so that a late run still reads its own day."""
    if runtime.flow_run.parent_flow_run_id is None:
        return runtime.flow_run.scheduled_start_time
    with get_client(sync_client=True) as client:
        root = client.read_flow_run(UUID(runtime.flow_run.root_flow_run_id))
    return root.expected_start_time or runtime.flow_run.scheduled_start_time


# Days that a schedule missed. Prefect keeps only three runs scheduled ahead, so a server that was
# down for longer never starts the others.


def missed_days(
    settings: Settings, deployment: DeploymentResponse, now: dt.datetime
) -> tuple[list[dt.date], list[str]]:
    """The days that were due since the latest stored one, and a note on any that are left out."""
    if not (settings.out and settings.reads_by_date):
        return [], []
    zone, lag = ZoneInfo(settings.timezone), dt.timedelta(settings.lag)
    today = now.astimezone(zone).date() - lag
    dates = RunStore.at(settings.out).runs(settings.name).filter(window=settings.window)["date"]
    if not (earlier := dates.filter(dates <= today).to_list()):
        return [], []
    schedules = [each.schedule for each in deployment.schedules if each.active]
    between = DateRange(earlier[-1], today).days()[1:-1]
    due = [day for day in between if _was_due(schedules, day + lag, zone)]
    deployed = (deployment.created or now).astimezone(zone).date() - lag
    if not (too_early := [day for day in due if day < deployed]):
        return due, []
    return due[len(too_early) :], [
        f"Days that were due before this deployment was made: {len(too_early):,}. "
        f"Run them with --date {DateRange(too_early[0], too_early[-1])}."
    ]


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
_LOGIN = re.compile(r"[\w.-]+:[^/\s]+@")
"""USER:PASSWORD@HOST. A path may look like that too, so it is masked, but not refused."""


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
    is_login = key in _DATA and any(map(_LOGIN.match, _texts(value)))
    return not (is_login or _holds_credentials(value))


def _is_literal(value: Any) -> bool:
    """Whether it is a URL, and not `$NAME` or a reference to one of Prefect's blocks."""
    return isinstance(value, str) and "://" in value


def _holds_credentials(value: Any) -> bool:
    patterns = _CREDENTIALS, _TOKEN_AS_USER, DATABASE_PASSWORD
    return any(pattern.search(text) for text in _texts(value) for pattern in patterns)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
