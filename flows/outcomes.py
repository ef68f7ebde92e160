"""Makes sure that somebody hears of a run, also of one that ended in an error."""

import datetime as dt
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from saiten.flows.config import load_outlets, load_settings
from saiten.flows.exports import write_junit
from saiten.flows.privacy import redacted_copy
from saiten.flows.report.index_page import refresh_index_page
from saiten.flows.webhook import main_day, notify
from saiten.infra.errors import InputError, SaitenError
from saiten.tasks.result import Result
from saiten.tasks.settings.days import dated, names_date
from saiten.tasks.settings.run import Outlets, Settings
from saiten.tasks.store.events import FailedRun
from saiten.tasks.store.runs import RunStore


def settings_to_run(
    config: str | os.PathLike[str] | None,
    given: Mapping[str, Any],
    now: dt.datetime | None = None,
    keeps_rows: bool = False,
) -> Settings:
    """As `load_settings`, with `mistakes_announced`.

    A caller that `keeps_rows` hands per-row scores on itself, and needs no store for them.
    """
    with mistakes_announced(config, given, now):
        settings = load_settings(config, given)
        if any(part.per_row for part in settings.parts) and not (settings.out or keeps_rows):
            source = config or "the settings"
            raise InputError(f"In {source}, --per-row needs --out, where runs are kept.")
        return settings


@contextmanager
def mistakes_announced(
    config: str | os.PathLike[str] | None, given: Mapping[str, Any], now: dt.datetime | None = None
) -> Iterator[None]:
    """A file that was edited into a mistake is a run that ended in an error."""
    try:
        yield
    except InputError as error:
        if config is not None and (outlets := load_outlets(config, given)) and not outlets.dry_run:
            date = outlets.first_day_on(now or dt.datetime.now(dt.UTC))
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
    if settings.junit:
        _try_junit(dated(settings.junit, date), result, settings.name)
    return result


def _try_junit(target: str, result: Result, name: str) -> None:
    # The error may be that --junit names an input, which must not be written over.
    if result.error is None or target.lower().endswith(".xml"):
        with suppress(SaitenError):
            write_junit(target, result, name)


def junit_of_days(settings: Outlets, days: Sequence[Result]) -> None:
    """Where all the days write one JUnit file, a day that passed must not hide one that did not."""
    if settings.junit and not names_date(settings.junit) and len(days) > 1:
        _try_junit(settings.junit, main_day(days), settings.name)


def announce(settings: Outlets, outcomes: list[Result]) -> None:
    """Refreshes the page of `--out` and, whatever becomes of that, posts once for all the days."""
    try:
        if settings.out and outcomes:
            refresh_index_page(settings.out)
    finally:
        notify(settings, outcomes)
