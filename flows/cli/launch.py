"""Starts evaluations for the command line: directly, as a flow run, or on a schedule."""

import logging
import os
import re
from collections.abc import Generator, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from saiten.flows.backfill import each_day
from saiten.flows.cli.terminal import DEBUG_VARIABLE, Terminated
from saiten.flows.config import load_settings
from saiten.flows.evaluation import run_evaluation
from saiten.flows.planning import plan_run
from saiten.flows.report.printable_result import PrintableResult
from saiten.flows.startup import skip_pandas_import
from saiten.infra.deploy import prefect_server
from saiten.infra.errors import InputError, RunError
from saiten.infra.storage.filesystems import absolute
from saiten.tasks.settings.run import Settings

log = logging.getLogger("saiten")


def score(given: Mapping[str, Any]) -> PrintableResult:
    """The result of `saiten score` for one day."""
    [result] = evaluations(None, given)
    return result


def evaluations(
    config: Path | None, given: Mapping[str, Any]
) -> Generator[PrintableResult, None, None]:
    """A result for each day. Without a file, Prefect is used only if an API is configured."""
    settings = load_settings(config, given).on(datetime.now(UTC))
    if config is None and not prefect_server.api_is_configured():
        skip_pandas_import(settings.chosen_metrics.values())
        yield from each_day(settings, run_evaluation)
        return
    locations = [*settings.input, *settings.truth, *settings.table]
    for location in filter(None, [*locations, settings.junit, settings.out, settings.scratch]):
        if not location.startswith("iceberg://"):  # which names a catalog, and is no URL
            absolute(location)  # refuses a URL with credentials before Prefect can store it
    if not os.environ.get(DEBUG_VARIABLE):
        # Prefect would print tracebacks. Its API still gets them.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    recorded = prefect_server.api_is_configured()
    with ExitStack() as stack:
        start_prefect = cache(lambda: stack.enter_context(_prefect(schedules=False)))

        def as_flow_run(day: Settings) -> PrintableResult:
            # Bad input is refused without waiting for an embedded server. A real one records it.
            planned = None if recorded else plan_run(day)
            start_prefect()
            from prefect.exceptions import TerminationSignal

            from saiten.flows.flow import evaluate_parsed

            file = str(config.absolute()) if config else None
            try:
                return evaluate_parsed(day, planned, file, {**given, "date": str(day.date)})
            except TerminationSignal:
                raise Terminated from None

        yield from each_day(settings, as_flow_run)


def serve(config: Path) -> None:
    settings = load_settings(config, {})
    settings.chosen_metrics  # noqa: B018 (a mistyped metric is reported now, not at night)
    if settings.schedule is None:
        raise InputError(f'{config} has no schedule. Add one, such as schedule: "0 3 * * *".')
    if settings.date is not None:
        raise InputError(f"{config} fixes the date, so every run would read one day. Remove it.")
    prefect_server.use_quiet_defaults()
    with _prefect(schedules=True):
        from prefect.schedules import Cron
        from prefect.types.entrypoint import EntrypointType

        from saiten.flows.flow import evaluate

        try:
            schedule = Cron(settings.schedule, timezone=settings.timezone)
        except ValueError as error:
            raise InputError(f"In {config}, the schedule cannot be read: {error}") from None
        log.info("Serving %s at %r, %s time.", settings.name, settings.schedule, settings.timezone)
        evaluate.serve(
            name=re.sub(r"[/%&<>]", "-", settings.name),
            schedule=schedule,
            parameters={"config": str(config.absolute())},
            entrypoint_type=EntrypointType.MODULE_PATH,
            limit=1,  # a late run must be published before the next looks for its baseline
            pause_on_shutdown=False,  # nights that were missed are caught up
            print_starting_message=False,
        )


@contextmanager
def _prefect(*, schedules: bool) -> Iterator[None]:
    """Make sure that there is an API, and that it answers."""
    prefect_server.use_quiet_defaults()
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
