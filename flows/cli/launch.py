"""Starts Prefect for the command: to record its evaluations, or to serve one on a schedule."""

import logging
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from saiten.flows.cli.terminal import DEBUG_VARIABLE, Terminated
from saiten.flows.config import load_settings
from saiten.flows.report.summary import PrintableResult
from saiten.flows.run import plan_run, run_evaluation
from saiten.infra.deploy import prefect_server
from saiten.infra.errors import InputError, RunError
from saiten.infra.storage.filesystems import absolute
from saiten.tasks.settings.run import Settings

log = logging.getLogger("saiten")


@contextmanager
def day_runner(
    settings: Settings, config: Path | None, flags: Mapping[str, Any]
) -> Iterator[Callable[[Settings], PrintableResult]]:
    """Gives the function that evaluates each day.

    A day is a Prefect flow run if there is a YAML file, or if a Prefect API is configured.
    """
    has_api = prefect_server.api_is_configured()
    if config is None and not has_api:
        yield run_evaluation
        return
    locations = [*settings.input, *settings.truth, *settings.table]
    for location in filter(None, [*locations, settings.junit, settings.out, settings.scratch]):
        if not location.startswith("iceberg://"):  # which names a catalog, and is no URL
            absolute(location)  # refuses a URL with credentials before Prefect can store it
    if not os.environ.get(DEBUG_VARIABLE):
        # Prefect would print tracebacks. Its API still gets them.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    with ExitStack() as stack:
        start_prefect = cache(lambda: stack.enter_context(_prefect_api(schedules=False)))

        def as_flow_run(day: Settings) -> PrintableResult:
            # Bad input is refused without waiting for an embedded server. A real one records it.
            planned = None if has_api else plan_run(day)
            start_prefect()
            from prefect.exceptions import TerminationSignal

            from saiten.flows.flow import record_as_flow_run

            file = str(config.absolute()) if config else None
            try:
                return record_as_flow_run(day, planned, file, {**flags, "date": str(day.date)})
            except TerminationSignal:
                raise Terminated from None

        yield as_flow_run


def serve(config: Path) -> None:
    settings = load_settings(config, {})
    settings.chosen_metrics  # noqa: B018 (a mistyped metric is reported now, not at night)
    if settings.schedule is None:
        raise InputError(f'{config} has no schedule. Add one, such as schedule: "0 3 * * *".')
    if settings.date is not None:
        raise InputError(f"{config} fixes the date, so every run would read one day. Remove it.")
    prefect_server.use_quiet_defaults()
    with _prefect_api(schedules=True):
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
def _prefect_api(*, schedules: bool) -> Iterator[None]:
    """Starts an embedded server unless an API is configured, and checks that it answers."""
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
