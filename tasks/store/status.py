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
_END_OF_DAY = dt.time(23, 59, 59)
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
        if not self.schedule:
            return None
        zone = ZoneInfo(self.timezone)
        start = (time_of(self.run_id) + _EARLY).astimezone(zone)
        if self.date < start.date() - dt.timedelta(self.lag):
            start = dt.datetime.combine(self.date + dt.timedelta(self.lag), _END_OF_DAY, zone)
        return next(ticks(self.schedule, start), None)

    @property
    def was_premature(self) -> bool:
        """Whether it ran before its day was due, by more than a time zone can explain."""
        return (self.date - time_of(self.run_id).date()).days + self.lag > 1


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
    by_name = defaultdict(list)
    for each in summaries:
        if not each.suite:
            by_name[each.name].append(each)
    found = [
        _evaluation(_with_acceptance(store, days, accepted, warn), now)
        for own in by_name.values()
        for days in _series(own)
    ]
    return sorted(found, key=lambda each: (STATUSES.index(each.status), each.latest.name))


def _latest_errors(store: RunStore) -> Iterator[EventFile]:
    by_name: dict[str, dict[dt.date, EventFile]] = defaultdict(dict)
    for file in FailedRun.listed(store.root):
        by_name[file.name_hash][file.date] = file
    for by_date in by_name.values():
        yield from list(by_date.values())[-DAYS_SHOWN:]


def _series(runs: Sequence[RunSummary]) -> Iterator[list[RunSummary]]:
    """The days of each window of one name, less any window that the name has gone on without.

    One that did not pass stays until its next run would have been due. A premature run, such as
    one with a mistyped year, counts only until the next timely one, which it would otherwise hide.
    """
    last_timely = max((run.run_id for run in runs if not run.was_premature), default="")
    by_window: dict[int, dict[dt.date, RunSummary]] = defaultdict(dict)
    for run in sorted(runs, key=lambda run: (run.date, run.run_id)):
        if not run.was_premature or run.run_id > last_timely:
            by_window[run.window][run.date] = run
    dates = set[dt.date]().union(*by_window.values())
    for window, by_date in by_window.items():
        days = list(by_date.values())
        days_since = sum(date > days[-1].date for date in dates)
        if days_since <= (0 if days[-1].status == "passed" else window):
            yield days[-DAYS_SHOWN:]


def _with_acceptance(
    store: RunStore,
    days: list[RunSummary],
    accepted: Sequence[EventFile],
    warn: Callable[[str], object],
) -> list[RunSummary]:
    """The days, of which the latest says so if its failure has been accepted."""
    latest, name_hash = days[-1], digest(days[-1].name)
    own = [f for f in accepted if f.name_hash == name_hash and f.covers(latest.date, latest.run_id)]
    if latest.status == "passed" or not (latest.scores and own):
        return days
    try:
        note = Acceptance.read(store.root, own[-1]).note
    except SaitenError as error:
        warn(str(error))
        note = None
    reason = f"The level since {own[-1].date} is accepted" + (f": {note}" if note else ".")
    return [*days[:-1], replace(latest, reasons=[*latest.reasons, reason])]


def _evaluation(days: Sequence[RunSummary], now: dt.datetime) -> Evaluation:
    due = days[-1].next_due()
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
