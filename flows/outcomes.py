"""Makes sure that somebody hears of a run, also of one that ended in an error."""

import datetime as dt
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from saiten.flows.config import load_outlets, load_settings
from saiten.flows.exports import write_junit
from saiten.flows.privacy import redacted_copy
from saiten.flows.report.index_page import refresh_index_page
from saiten.flows.webhook import notify
from saiten.infra.errors import InputError, SaitenError
from saiten.tasks.result import Result
from saiten.tasks.settings.days import DateRange, dated
from saiten.tasks.settings.run import Outlets, Settings
from saiten.tasks.store.events import FailedRun
from saiten.tasks.store.runs import RunStore


def settings_to_run(
    config: str | os.PathLike[str] | None,
    given: Mapping[str, Any],
    now: dt.datetime | None = None,
    keeps_rows: bool = False,
) -> Settings:
    """As `load_settings`. A file that was edited into a mistake is a run that ended in an error.

    A caller that `keeps_rows` hands per-row scores on itself, and needs no store for them.
    """
    try:
        settings = load_settings(config, given)
        if any(part.per_row for part in settings.parts) and not (settings.out or keeps_rows):
            source = config or "the settings"
            raise InputError(f"In {source}, --per-row needs --out, where runs are kept.")
        return settings
    except InputError as error:
        if config is not None and (outlets := load_outlets(config, given)) and not outlets.dry_run:
            days = outlets.days_on(now or dt.datetime.now(dt.UTC))
            date = days.first if isinstance(days, DateRange) else days
            announce(outlets, [record_error(outlets, date, error)])
        raise


def record_error(settings: Outlets, date: dt.date, error: Exception) -> Result:
    """Stores the error and writes it to JUnit, wherever those can still be reached."""
    when = settings.model_dump(include=set(FailedRun.SETTINGS))
    failed = FailedRun(name=settings.name, date=date, error=redacted_copy(error).message, **when)
    result = Result(run_id=failed.id, name=failed.name, date=date, warnings=(), score_list=())
    result = replace(result, error=failed.error)
    with suppress(SaitenError):
        if settings.out:
            failed.save(RunStore.at(settings.out).root)
    with suppress(SaitenError):
        # The error may be that --junit names an input, which must not be written over.
        if settings.junit and dated(settings.junit, date).lower().endswith(".xml"):
            write_junit(dated(settings.junit, date), result, settings.name)
    return result


def announce(settings: Outlets, outcomes: list[Result]) -> None:
    """Refreshes the page of `--out`, and posts once for all these days."""
    if settings.out and outcomes:
        refresh_index_page(settings.out)
    notify(settings, outcomes)
