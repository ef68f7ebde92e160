"""Runs an evaluation for each of several days, and takes up where an earlier attempt stopped."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from saiten.flows.exports.targets import export_files
from saiten.flows.planning import describe_run, open_dataset
from saiten.flows.report.printable_result import PrintableResult
from saiten.infra.errors import SaitenError
from saiten.tasks.settings.run import Settings
from saiten.tasks.settings.sections import DateRange, Executing, Exporting
from saiten.tasks.store.runs import RunStore

log = logging.getLogger("saiten")
_INCIDENTAL = {*Executing.model_fields, *Exporting.model_fields, "out", "schedule"}
"""Settings that cannot change a result."""


def each_day(
    settings: Settings, evaluate: Callable[[Settings], PrintableResult]
) -> Iterator[PrintableResult]:
    """The result of the settings' day, or those of their range of days, oldest first."""
    if not isinstance(settings.date, DateRange):
        yield evaluate(settings)
        return
    stored = _latest_run_ids(settings)
    for day in map(settings.for_day, settings.date.days()):
        if day.date in stored and (result := _unchanged(day, stored[day.date])):
            log.info("%s is done already, as run %s.", day.date, result.run_id)
            export_files(day.only(Exporting), result, day.name)
            yield result
            continue
        if settings.follows_earlier_runs:  # the later days get a new baseline
            stored = {}
        log.info("Evaluating %s.", day.date)
        yield evaluate(day)


def _latest_run_ids(settings: Settings) -> dict[Any, str]:
    if not (settings.out and settings.cache):
        return {}
    return dict(RunStore.at(settings.out).history(settings.name)["date", "run_id"].rows())


def _unchanged(day: Settings, run_id: str) -> PrintableResult | None:
    """The stored result, if that run had these settings, files and version of Saiten."""
    assert day.out
    store = RunStore.at(day.out)
    with suppress(SaitenError):  # the new run will report it
        then, now = store.manifest(run_id), describe_run(day, open_dataset(day))
        labels = list(day.chosen_metrics)
        same = (
            _decisive(then["settings"]) == _decisive({**now.settings, "metrics": labels})
            and (then["inputs"], then.get("tables")) == (now.inputs, now.tables)
            and then["versions"]["saiten"] == version("saiten")
        )
        if same and not (result := store.result(run_id)).refusal:
            return PrintableResult.of_manifest(result, then, day.percent)
    return None


def _decisive(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if name not in _INCIDENTAL}
