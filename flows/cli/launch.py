"""Runs the command's evaluations, one after another or on their schedules, and starts Prefect."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any

from saiten.flows.cli import printing
from saiten.flows.cli.terminal import DEBUG_VARIABLE, GATE_FAILED, Terminated, status_of
from saiten.flows.days import each_day
from saiten.flows.outcomes import mistakes_announced, settings_to_run
from saiten.flows.report.formatting import plain_number
from saiten.flows.report.summary import PrintableResult
from saiten.flows.run import plan_run
from saiten.flows.suite import run_day
from saiten.infra.deploy import prefect_server
from saiten.infra.errors import InputError, RunError
from saiten.infra.storage.filesystems import absolute
from saiten.tasks.settings.days import DateRange
from saiten.tasks.settings.run import Settings
from saiten.tasks.settings.suite import Suite

log = logging.getLogger("saiten")


def run_all(
    configs: Sequence[Path | None], flags: Mapping[str, Any], as_json: bool, *, as_flows: bool
) -> int:
    """Runs each file's evaluation, whatever became of the others. Returns the highest status.

    None stands for the evaluation that the flags alone describe. Each day is a Prefect flow run
    if `as_flows` asks for that, or if flags alone are given and a Prefect API is configured.
    """
    _configure_prefect()
    as_flows = as_flows or (configs == [None] and prefect_server.api_is_configured())
    taken: dict[object, Path | None] = {}
    with ExitStack() as stack:
        start_prefect = cache(lambda: stack.enter_context(_prefect_api(schedules=False)))

        def run_one(config: Path | None) -> int:
            settings, passed, has_printed = settings_to_run(config, flags), True, False
            _claim_outputs(settings, config, taken)
            if len(configs) > 1:
                log.info("Evaluating %s.", settings.name)
            evaluate: Callable[[Settings], PrintableResult] = run_day
            if as_flows and not settings.dry_run:
                evaluate = partial(_as_flow_run, config, flags, start_prefect)
            days = settings.days_on(now := datetime.now(UTC))
            last_day = days.last if isinstance(days, DateRange) else days
            for result in each_day(settings, evaluate, now):
                if result.date == last_day or as_json or settings.long or settings.dry_run:
                    _print(result, settings, as_json, named=len(configs) > 1 or has_printed)
                else:
                    printing.print_lines(_in_brief(result), result.warnings)
                    has_printed = True
                passed &= result.passed
            return 0 if passed else GATE_FAILED

        return max([status_of(partial(run_one, config)) for config in configs])


def _print(result: PrintableResult, settings: Settings, as_json: bool, named: bool) -> None:
    if settings.dry_run and result.score_list and not as_json:
        printing.print_lines(_dry_run_lines(result, settings), result.warnings)
        return
    if not result.score_list:  # every task of a suite has failed
        return
    if named and not as_json:
        printing.print_lines(["", f"{result.name}, {result.date}"])
    printing.print_result(result, as_json, settings.long)


def _in_brief(result: PrintableResult) -> Iterator[str]:
    """An earlier day of several: its first score, and any gates that it failed."""
    line = f"{result.name}, {result.date}: {result.status}"
    if first := next(iter(result.score_list), None):
        of_system = f" of {first.system}" * (first.system is not None)
        line += f", {first.label}{of_system} {plain_number(first.value)}"
    yield line
    yield from (f"  {verdict}" for verdict in result.verdict_list if not verdict.passed)


def _dry_run_lines(result: PrintableResult, settings: Settings) -> Iterator[str]:
    for task in result.tasks or [None]:
        scores = [score for score in result.score_list if score.task == task]
        rows = {score.system: score.rows for score in scores}
        systems = f" of {len(rows):,} systems" * (len(rows) > 1)
        name = "/".join(filter(None, [result.name, task]))
        yield f"{name}, {result.date}: would score {sum(rows.values()):,} rows{systems}."
        signatures = {score.metric: score.signature for score in scores}
        yield from (f"  {label}: {signature}" for label, signature in signatures.items())
    requests = result.work.get("requests")
    planned = {
        "Requests to judges": f"{requests:,}" if requests else None,
        "Slices": "; ".join(map(",".join, settings.slice)),
        "Baseline": settings.baseline,
        "Gates": ", ".join(gate.gate for gate in settings.gate),
        "Would store under": settings.out and absolute(settings.out),
    }
    yield from (f"{title}: {text}" for title, text in planned.items() if text)


def _claim_outputs(
    settings: Settings, config: Path | None, taken: dict[object, Path | None]
) -> None:
    """Refuses an evaluation that would write over another's exports, or join its history."""
    files = filter(None, [*settings.table, settings.junit])
    claims: dict[object, str] = {absolute(file): f"write {file}" for file in files}
    if settings.out:
        claims[absolute(settings.out), settings.name, settings.window] = (
            f"are named {settings.name!r} under one --out"
        )
    for claim, action in claims.items():
        if taken.setdefault(claim, config) != config:
            raise InputError(
                f"{taken[claim]} and {config} both {action}. Give each its own name, and put "
                "{name} into the paths that they share."
            )


def _as_flow_run(
    config: Path | None, flags: Mapping[str, Any], start_prefect: Callable[[], None], day: Settings
) -> PrintableResult:
    inputs = [path for part in day.parts for path in (*part.input, *part.truth)]
    locations = [*inputs, *day.table, day.junit, day.out, day.scratch]
    for location in filter(None, locations):
        if not location.startswith("iceberg://"):  # which names a catalog, and is no URL
            absolute(location)  # refuses a URL with credentials before Prefect can store it
    # Bad input is refused without waiting for an embedded server. A real one records it.
    is_planned_later = prefect_server.api_is_configured() or isinstance(day, Suite)
    planned = None if is_planned_later else plan_run(day)
    start_prefect()
    from prefect.exceptions import TerminationSignal

    from saiten.flows.flow import record_as_flow_run

    file = str(config.absolute()) if config else None
    try:
        return record_as_flow_run(day, planned, file, {**flags, "date": str(day.date)})
    except TerminationSignal:
        raise Terminated from None


def serve(configs: Sequence[Path]) -> int:
    """Serves a deployment for each file, less any that has a mistake. Returns the exit status."""
    _configure_prefect()
    served: dict[Path, Settings] = {}
    taken: dict[object, Path | None] = {}

    def admit(config: Path) -> None:
        settings = _scheduled_settings(config)
        _claim_outputs(settings, config, taken)
        if (first := taken.setdefault(_deployment_name(settings), config)) != config:
            raise InputError(f"{first} and {config} would be one deployment. Rename one of them.")
        served[config] = settings

    status = max([status_of(partial(admit, config)) for config in configs])
    if not served:
        return status
    os.environ[prefect_server.SERVED] = "1"
    with _prefect_api(schedules=True):
        import prefect
        from prefect.settings import get_current_settings

        deployments = [_deployment(*each, alone=len(served) == 1) for each in served.items()]
        prefect.serve(
            *deployments,
            limit=1 if len(served) == 1 else get_current_settings().runner.process_limit,
            pause_on_shutdown=False,  # nights that were missed are caught up
            print_starting_message=False,
        )
    return status


def _scheduled_settings(config: Path) -> Settings:
    """Refuses now what would otherwise be found only at night."""
    from prefect.schedules import Cron

    settings = settings_to_run(config, {})
    if settings.schedule is None:
        raise InputError(f'{config} has no schedule. Add one, such as schedule: "0 3 * * *".')
    if settings.date is not None:
        raise InputError(
            f"{config} sets the date, which the schedule is to give. Remove it. For an earlier day "
            "than that of the run, set `lag:`."
        )
    if settings.dry_run:
        raise InputError(f"{config} sets dry-run, so no night would be stored. Remove it.")
    with mistakes_announced(config, {}):
        try:
            for part in settings.parts:
                part.chosen_metrics  # noqa: B018 (which raises for a mistyped metric)
            Cron(settings.schedule, timezone=settings.timezone)
        except InputError as error:
            raise InputError(f"In {config}: {error.message}") from None
        except ValueError as error:
            raise InputError(f"In {config}, the schedule cannot be read: {error}") from None
    return settings


def _deployment_name(settings: Settings) -> str:
    return re.sub(r"[/%&<>]", "-", settings.name)


def _deployment(config: Path, settings: Settings, alone: bool) -> Any:
    from prefect.schedules import Cron
    from prefect.types.entrypoint import EntrypointType

    from saiten.flows.flow import evaluate

    log.info("Serving %s at %r, %s time.", settings.name, settings.schedule, settings.timezone)
    return evaluate.to_deployment(
        name=_deployment_name(settings),
        schedule=Cron(str(settings.schedule), timezone=settings.timezone),
        parameters={"config": str(config.absolute())},
        entrypoint_type=EntrypointType.MODULE_PATH,
        # A late run must be published before the next looks for its baseline.
        concurrency_limit=None if alone else 1,
    )


def _configure_prefect() -> None:
    """This must come before Prefect is imported."""
    prefect_server.use_quiet_defaults()
    if not os.environ.get(DEBUG_VARIABLE):
        # Prefect would print a traceback for bad input. Its API still gets all that it logs.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")


@contextmanager
def _prefect_api(*, schedules: bool) -> Iterator[None]:
    """Starts an embedded server unless an API is configured, and checks that it answers."""
    with ExitStack() as stack:
        if not prefect_server.api_is_configured():
            log.info("Starting an embedded Prefect server; set PREFECT_API_URL to use your own.")
            server = stack.enter_context(prefect_server.embedded_server(schedules=schedules))
            if schedules:  # each scheduled run is a child process, which finds the API there
                os.environ.update(server)
            stack.enter_context(prefect_server.connected_to(server))
        from prefect import get_client

        with get_client(sync_client=True) as client:
            if problem := client.api_healthcheck():
                raise RunError(
                    f"The Prefect API does not answer ({type(problem).__name__}). "
                    "Check PREFECT_API_URL, or unset it to run without that server."
                )
        yield
