"""Days as people name them: a date, some days ago, or a range of either."""

import datetime as dt
import re
from collections.abc import Iterator
from typing import Annotated, Any, NamedTuple

from pydantic import PlainSerializer, PlainValidator, TypeAdapter

from saiten.infra.errors import InputError

MOST_DAYS = 3660
_WORDS = {"today": "-0", "yesterday": "-1"}
_NICKNAMES = {"@hourly": "0 * * * *", "@daily": "0 0 * * *", "@weekly": "0 0 * * 0"}
_NICKNAMES |= {"@midnight": "0 0 * * *", "@monthly": "0 0 1 * *", "@yearly": "0 0 1 1 *"}
"""Prefect takes these as schedules, and cronsim does not."""
_PLACEHOLDER = re.compile(r"\{date(?::([^}]*))?\}")
_FALSE_PLACEHOLDER = re.compile(
    r"(?:(?<![-@#<>])[<>]=?|(?i:\bbetween))\s*('(?!\{date[:}])\$?\{[^']*')"
)
"""A bound such as `dt <= '{yesterday}'`. PostgreSQL's `@>`, `#>` and `->` take braces rightly."""
_ORDER = f"give the earlier day first, and at most {MOST_DAYS:,} days"


class DateRange(NamedTuple):
    """Both ends are included."""

    first: dt.date
    last: dt.date

    def days(self) -> list[dt.date]:
        return [self.first + dt.timedelta(n) for n in range((self.last - self.first).days + 1)]

    def __str__(self) -> str:
        return str(self.first) if self.first == self.last else f"{self.first}..{self.last}"


class RelativeDays(tuple[dt.date | int, ...]):
    """One day, or the two ends of a range. An integer counts days back from today."""

    def on(self, today: dt.date) -> dt.date | DateRange:
        ends = [today - dt.timedelta(end) if isinstance(end, int) else end for end in self]
        try:
            return ends[0] if len(ends) == 1 else _range(*ends)
        except ValueError:
            raise InputError(f"Today is {today}, so in --date {self}, {_ORDER}.") from None

    def __str__(self) -> str:
        return "..".join(f"-{end}" if isinstance(end, int) else str(end) for end in self)


def parse_days(given: Any) -> dt.date | DateRange | RelativeDays:
    """
    >>> print(parse_days("1 Dec 2026"), parse_days("-7..yesterday").on(dt.date(2026, 12, 8)))
    2026-12-01 2026-12-01..2026-12-07
    """
    if isinstance(given, DateRange | RelativeDays):
        return given
    if isinstance(given, list | tuple) and len(given) == 2:
        parts = list(given)
    else:
        parts = given.split("..", 1) if isinstance(given, str) else [given]
    ends = list(map(_one_day, parts))
    dates = [end for end in ends if isinstance(end, dt.date)]
    if len(dates) < len(ends):
        return RelativeDays(ends)
    return dates[0] if len(dates) == 1 else _range(*dates)


def _one_day(given: Any) -> dt.date | int:
    from saiten.infra.parsing import parse_date  # --help must not wait for Polars

    if type(given) is int or isinstance(given, str):
        text = str(given).strip()
        text = _WORDS.get(text.lower(), text)
        if re.fullmatch(r"-\d{1,4}|0", text):
            return -int(text)
        if not re.fullmatch(r"\d{8}", text) and re.fullmatch(r"[-+]?\d+", text):
            raise ValueError("give a date, or days before today as in -3")
        text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", text)
        given = parse_date(text) or text
    try:
        return TypeAdapter(dt.date).validate_python(given)
    except ValueError:
        raise ValueError("give a date such as 2026-12-01, yesterday, or -3 for days ago") from None


def _range(first: dt.date, last: dt.date) -> DateRange:
    if not 0 <= (last - first).days < MOST_DAYS:
        raise ValueError(_ORDER)
    return DateRange(first, last)


Days = Annotated[
    dt.date | DateRange | RelativeDays,
    PlainValidator(parse_days),
    PlainSerializer(str, when_used="json"),
]


def names_date(text: str | None) -> bool:
    return bool(text and _PLACEHOLDER.search(text))


def refuse_false_placeholders(sql: str) -> None:
    """Nothing would take their place, and as text they sort before or after every date."""
    if match := _FALSE_PLACEHOLDER.search(sql):
        raise ValueError(
            f"{match[1]} would be compared as text, as only {{date}} stands for the run's day. "
            "Write '{date}', and for an earlier day set --date or --lag"
        )


def dated(text: str, day: dt.date) -> str:
    """The text with that day in place of each `{date}` and `{date:FORMAT}`."""
    return _PLACEHOLDER.sub(lambda match: format(day, match[1] or ""), text)


def ticks(schedule: str, start: dt.datetime) -> Iterator[dt.datetime]:
    """The times of a cron schedule after `start`, in its time zone. A mistyped one has none."""
    from cronsim import CronSim, CronSimError

    try:
        return CronSim(_NICKNAMES.get(schedule.strip().lower(), schedule), start)
    except CronSimError:
        return iter(())
