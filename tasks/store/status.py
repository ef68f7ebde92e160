"""How each evaluation under `--out` stands: its latest run, and the days that led to it."""

from __future__ import annotations

import datetime as dt
import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import NamedTuple
from zoneinfo import ZoneInfo

from saiten.infra.errors import SaitenError
from saiten.infra.hashing import digest
from saiten.infra.threads import map_waiting
from saiten.tasks.result import Result, time_of
from saiten.tasks.settings.days import ticks
from saiten.tasks.store.events import Acceptance, EventFile, FailedRun
from saiten.tasks.store.index import INDEX
from saiten.tasks.store.runs import RunStore, latest_runs

DAYS_SHOWN = 30
GRACE = dt.timedelta(hours=2)
"""How long a run may take, or wait for others, before its evaluation is overdue."""
STATUSES = ("error", "failed", "overdue", "passed")
"""The most urgent first."""
_EARLY = dt.timedelta(minutes=1)
"""Prefect starts a run some seconds before it is due."""
_MOST_REASONS, _MOST_SCORES = 3, 12
_SUMMARIES = f"{INDEX}/summaries.json"
"""The summaries that the last refresh used, so that the next reads only the new runs. A run never
changes, so it does not matter which of two refreshes writes this last."""


class Headline(NamedTuple):
    metric: str
    system: str | None
    value: float | None
    rows: int
    signature: str


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """What the status needs of one run, or of one that ended in an error."""

    run_id: str
    name: str
    date: dt.date
    status: str
    reasons: Sequence[str] = ()
    scores: Sequence[Headline] = ()
    """Of the whole corpus, with those that failed a gate first. An error has none."""
    window: int = 1
    schedule: str | None = None
    timezone: str = "UTC"
    lag: int = 0
    suite: str | None = None
    """The suite that it is a task of, which stands for it."""

    def next_due(self) -> dt.datetime | None:
        """The first tick of the schedule that this run does not answer.

        That is the next after it, or an earlier one if the run was of a day long past.
        """
        zone = ZoneInfo(self.timezone)
        next_day = dt.datetime.combine(self.date + dt.timedelta(self.lag + 1), dt.time(), zone)
        start = min(time_of(self.run_id) + _EARLY, next_day - dt.timedelta(seconds=1))
        return next(ticks(self.schedule, start.astimezone(zone)), None) if self.schedule else None


@dataclass(frozen=True)
class Evaluation:
    days: Sequence[RunSummary]
    """The latest run of each of the last days, oldest first."""
    is_overdue: bool

    @property
    def latest(self) -> RunSummary:
        return self.days[-1]

    @property
    def last_scored(self) -> RunSummary | None:
        return next((day for day in reversed(self.days) if day.scores), None)

    @property
    def status(self) -> str:
        return "overdue" if self.is_overdue else self.latest.status

    @property
    def reasons(self) -> list[str]:
        if not (self.is_overdue and (due := self.latest.next_due())):
            return list(self.latest.reasons)
        return [f"No run since the one due at {due:%Y-%m-%d %H:%M %Z}.", *self.latest.reasons]


def evaluations(
    store: RunStore, now: dt.datetime, warn: Callable[[str], object], remember: bool = False
) -> list[Evaluation]:
    """All of them, the most urgent first. With `remember`, the next call has less to read."""
    known = _remembered(store)
    runs = latest_runs(store.runs(None, warn, mend=remember))
    runs = runs.group_by("name_hash", "window").tail(DAYS_SHOWN)
    readers = {run_id: partial(_of_run, store, run_id) for run_id in runs["run_id"]}
    readers |= {file.id: partial(_of_error, store, file) for file in _latest_errors(store)}

    def summary(run_id: str) -> RunSummary | None:
        try:
            return known.get(run_id) or readers[run_id]()
        except SaitenError as error:
            warn(str(error))
            return None

    new = [run_id for run_id in readers if run_id not in known]
    summaries = [known[run_id] for run_id in readers if run_id in known]
    summaries += filter(None, map_waiting(summary, new))
    if remember and new:
        store.root.write(_SUMMARIES, json.dumps(list(map(asdict, summaries)), default=str).encode())
    accepted = Acceptance.listed(store.root)
    series = _series([each for each in summaries if not each.suite])
    found = [_evaluation(store, days, accepted, now) for days in series]
    return sorted(found, key=lambda each: (STATUSES.index(each.status), each.latest.name))


def _latest_errors(store: RunStore) -> Iterator[EventFile]:
    by_name: dict[str, dict[dt.date, EventFile]] = defaultdict(dict)
    for file in FailedRun.listed(store.root):
        by_name[file.name_hash][file.date] = file
    for by_date in by_name.values():
        yield from list(by_date.values())[-DAYS_SHOWN:]


def _series(summaries: Sequence[RunSummary]) -> Iterator[list[RunSummary]]:
    """The days of each name and window, less any window that its name has gone on without."""
    by_date: dict[tuple[str, int], dict[dt.date, RunSummary]] = defaultdict(dict)
    last_date = {}
    for each in sorted(summaries, key=lambda each: (each.date, each.run_id)):
        by_date[each.name, each.window][each.date] = each
        last_date[each.name] = each.date
    for (name, _), days in by_date.items():
        if last_date[name] in days:
            yield list(days.values())[-DAYS_SHOWN:]


def _evaluation(
    store: RunStore, days: list[RunSummary], accepted: Sequence[EventFile], now: dt.datetime
) -> Evaluation:
    latest, due = days[-1], days[-1].next_due()
    own = [file for file in accepted if file.name_hash == digest(latest.name)]
    if (
        latest.status != "passed"
        and latest.scores
        and own
        and own[-1].covers(latest.date, latest.run_id)
    ):
        note = Acceptance.read(store.root, own[-1]).note
        reason = f"The level since {own[-1].date} is accepted" + (f": {note}" if note else ".")
        days[-1] = replace(latest, reasons=[*latest.reasons, reason])
    return Evaluation(days, is_overdue=due is not None and now > due + GRACE)


def _of_run(store: RunStore, run_id: str) -> RunSummary:
    result, settings = store.result(run_id), store.manifest(run_id)["settings"]
    assert result.name is not None and result.date is not None
    failures = [verdict for verdict in result.verdict_list if not verdict.passed]
    reasons = [*filter(None, [result.error, result.refusal]), *(f"{each}." for each in failures)]
    if (more := len(reasons) - _MOST_REASONS) > 0:
        reasons[_MOST_REASONS:] = [f"The report has {more:,} more."]
    return RunSummary(
        run_id=run_id,
        name=result.name,
        date=result.date,
        status=result.status,
        reasons=reasons,
        scores=_headlines(result.without_tasks()),
        suite=settings.get("suite"),
        **{key: settings[key] for key in settings.keys() & FailedRun.SETTINGS},
    )


def _headlines(result: Result) -> list[Headline]:
    gated = {(verdict.metric, verdict.system) for verdict in result.verdict_list}
    failed = {(each.metric, each.system) for each in result.verdict_list if not each.passed}
    scores = [
        Headline(score.metric, score.system, score.value, score.rows, score.signature)
        for score in result.score_list
        if not score.slice
    ]
    scores.sort(key=lambda score: (score[:2] not in failed, score[:2] not in gated))
    return scores[:_MOST_SCORES]


def _of_error(store: RunStore, file: EventFile) -> RunSummary:
    failed = FailedRun.read(store.root, file)
    about = {key: getattr(failed, key) for key in ("name", "date", *FailedRun.SETTINGS)}
    return RunSummary(run_id=failed.id, status="error", reasons=[failed.error], **about)


def _remembered(store: RunStore) -> Mapping[str, RunSummary]:
    with suppress(FileNotFoundError, ValueError, TypeError):  # the runs are then read again
        stored = (RunSummary(**each) for each in json.loads(store.root.read(_SUMMARIES)))
        return {
            each.run_id: replace(
                each,
                date=dt.date.fromisoformat(str(each.date)),
                scores=[Headline(*score) for score in each.scores],
            )
            for each in stored
        }
    return {}
