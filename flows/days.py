"""The loop around single runs: which days to evaluate, and who hears of their outcome.

However many days it runs, and however they end, it posts once and refreshes the page of `--out`.
"""

import datetime as dt
import logging
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from operator import attrgetter
from typing import Any, TypeAlias

from saiten.flows.exports import export_files
from saiten.flows.outcomes import announce, junit_of_days, record_error
from saiten.flows.privacy import show_values
from saiten.flows.report.summary import PrintableResult
from saiten.flows.run import ComparisonRefused, describe_run, open_dataset
from saiten.infra.errors import SaitenError
from saiten.infra.quoting import values_log
from saiten.metrics.base.function import FunctionMean
from saiten.tasks.result import Result
from saiten.tasks.settings.days import DateRange
from saiten.tasks.settings.run import Scoring, Settings
from saiten.tasks.settings.sections import Executing, Exporting
from saiten.tasks.store.events import Acceptance, FailedRun
from saiten.tasks.store.runs import RunStore, latest_runs

Evaluate: TypeAlias = Callable[[Settings], PrintableResult]
log = logging.getLogger("saiten")

_INCIDENTAL = {*Executing.model_fields, *Exporting.model_fields}
_INCIDENTAL |= {"out", "schedule", "lag", "revisit", "notify", "dry_run"}
"""Settings that cannot change a result."""
_RETRIED_DAYS = 14
"""A missed day that ended in an error is tried again for so long. Without a limit, each night of
a lasting fault would repeat all the nights before it."""


def each_day(
    settings: Settings,
    evaluate: Evaluate,
    now: dt.datetime | None = None,
    missed: Collection[dt.date] = (),
) -> Iterator[PrintableResult]:
    """Yields the result of each day that the settings ask for at the time `now`, oldest first.

    `missed` are earlier days on which a schedule was due.
    """
    now = now or dt.datetime.now(dt.UTC)
    days = settings.days_on(now)
    if settings.dry_run:
        dates = days.days() if isinstance(days, DateRange) else [days]
        for result in map(evaluate, map(settings.for_day, dates)):
            yield result
            if result.failure:
                raise result.failure
        return
    attempts = _Attempts(evaluate)
    try:
        if isinstance(days, DateRange):
            yield from _backfill(settings, days, attempts)
        else:
            yield from () if settings.date else _catch_up(settings, days, missed, attempts)
            yield from attempts.run(settings.for_day(days))
    except Exception as error:
        if error is not attempts.error:  # it came from choosing the days, which reads --out
            attempts.record(settings, settings.first_day_on(now), error)
        raise
    else:
        junit_of_days(settings, sorted(attempts.reused + attempts.outcomes, key=attrgetter("date")))
    finally:
        announce(settings, attempts.outcomes)


@dataclass
class _Attempts:
    """Runs days, and keeps what is to be announced of them."""

    evaluate: Evaluate
    outcomes: list[Result] = field(default_factory=list)
    reused: list[Result] = field(default_factory=list)
    """The days that an earlier command has run, and announced."""
    error: Exception | None = None
    """The latest error that is among the outcomes."""

    def run(self, day: Settings, before: Result | None = None) -> Iterator[PrintableResult]:
        """Yields the day's result if it has one, and raises its error if it has one.

        A day that fails just as it did `before` is no news, and is only stored.
        """
        try:
            result = self.evaluate(day)
        except Exception as error:
            self.record(day, day.day, error)
            raise
        if result.failure:
            self.record(day, day.day, result.failure)
            yield result
            raise result.failure
        if before and _fail_alike(before, result):
            log.info("%s has the scores that it had, and still fails.", day.date)
            return
        self.outcomes.append(result)
        yield result

    def record(self, settings: Settings, date: dt.date, error: Exception) -> None:
        refused = error.result if isinstance(error, ComparisonRefused) else None
        self.outcomes.append(refused or record_error(settings, date, error))
        self.error = error


def _fail_alike(one: Result, other: Result) -> bool:
    """The last digits of a sum depend on the order of the rows, and so do not count."""
    ours, theirs = (
        [(score.label, score.rows, f"{float(score):.9g}") for score in result.score_list]
        for result in (one, other)
    )
    return one.status == other.status == "failed" and ours == theirs


def first_failed_or_last(days: Iterable[Result]) -> Result:
    """Runs all the days, and picks the one result that a Python caller gets for them."""
    results = [show_values(result) for result in days]
    return next((result for result in results if not result.passed), results[-1])


def _backfill(
    settings: Settings, days: DateRange, attempts: _Attempts
) -> Iterator[PrintableResult]:
    """Takes up where an earlier attempt stopped: a day whose stored run still holds is skipped."""
    stored = _latest_run_ids(settings) if settings.cache else {}
    failed = _days_ending_in_error(settings, stored)
    for day in map(settings.for_day, days.days()):
        run_id = None if day.day in failed else stored.get(day.day)
        if run_id and (result := _reusable_result(day, run_id)):
            log.info("%s is done already, as run %s.", day.date, result.run_id)
            export_files(day, result)
            attempts.reused.append(result)
            yield result
            continue
        if settings.follows_earlier_runs:  # the later days get a new baseline
            stored = {}
        log.info("Evaluating %s.", day.date)
        yield from attempts.run(day)


def _catch_up(
    settings: Settings, today: dt.date, missed: Collection[dt.date], attempts: _Attempts
) -> Iterator[PrintableResult]:
    """Runs the days that a schedule missed, and those of `--revisit` whose input has changed.

    An error in one of them is stored and posted, and does not cost today its run.
    """
    revisited = [today - dt.timedelta(back) for back in range(1, settings.revisit + 1)]
    if not (settings.out and (revisited or missed)):
        return
    store, stored = RunStore.at(settings.out), _latest_run_ids(settings)
    failed = _days_ending_in_error(settings, stored)
    for day in map(settings.for_day, sorted({*revisited, *missed})):
        if day.day in failed:
            is_recent = (today - day.day).days <= max(settings.revisit, _RETRIED_DAYS)
            is_due = is_recent and _has_input(day)
        elif day.day in stored:
            is_due = day.day in revisited and _has_changed(day, store, stored[day.day])
        else:
            is_due = day.day in missed
        if not is_due:
            continue
        log.info("Evaluating %s first.", day.date)
        before = None
        if day.day in stored and day.day not in failed:
            with suppress(SaitenError):  # the new run replaces one that is damaged
                before = store.result(stored[day.day])
        try:
            yield from attempts.run(day, before)
        except Exception as error:
            values_log.warning("%s ended in an error. %s", day.date, error)


def _latest_run_ids(settings: Settings) -> dict[dt.date, str]:
    """Maps each date to its latest stored run."""
    if not settings.out:
        return {}
    runs = RunStore.at(settings.out).runs(settings.name).filter(window=settings.window)
    return dict(latest_runs(runs)["date", "run_id"].rows())


def _days_ending_in_error(settings: Settings, stored: Mapping[dt.date, str]) -> set[dt.date]:
    if not settings.out:
        return set()
    errors = FailedRun.listed(RunStore.at(settings.out).root, settings.name)
    return {error.date for error in errors if error.id > stored.get(error.date, "")}


def _has_input(day: Settings) -> bool:
    with suppress(SaitenError):
        for part in day.parts:
            open_dataset(part, part.only(Scoring)).close()
        return True
    return False


def _has_changed(day: Settings, store: RunStore, run_id: str) -> bool:
    """Input that has gone since is no change. A query cannot tell, and so always is one."""
    with suppress(SaitenError):
        return not _reads_the_same(day, store.manifest(run_id))
    return False


def _reads_the_same(day: Settings, manifest: Mapping[str, Any]) -> bool:
    if any(part.sql for part in day.parts):  # opening its dataset would start the query
        return False
    now = [describe_run(part, open_dataset(part, part.only(Scoring))) for part in day.parts]
    files = [file for info in now for file in info.inputs]
    tables = [table for info in now for table in info.tables]
    return (manifest["inputs"], manifest.get("tables", [])) == (files, tables)


def _reusable_result(day: Settings, run_id: str) -> PrintableResult | None:
    """The stored result, if that run had these settings, files and version of Saiten."""
    assert day.out
    store = RunStore.at(day.out)
    with suppress(SaitenError):  # the new run will report it
        metrics = (metric for part in day.parts for metric in part.chosen_metrics.values())
        if any(isinstance(metric, FunctionMean) for metric in metrics):
            return None  # its code may have changed
        accepted = Acceptance.listed(store.root, day.name) if day.follows_earlier_runs else ()
        if any(each.covers(day.day, run_id) for each in accepted):
            return None
        then, now = store.manifest(run_id), {**day.public(), "metrics": list(day.chosen_metrics)}
        same = (
            _decisive(then["settings"]) == _decisive(now)
            and then["versions"]["saiten"] == version("saiten")
            and _reads_the_same(day, then)
        )
        if same and (result := store.result(run_id)).status != "error":
            return PrintableResult.of_stored(result, store, day.percent)
    return None


def _decisive(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _INCIDENTAL}
