"""Everything that a run can be told. The YAML file and the flags share these names."""

import datetime as dt
import re
from typing import Annotated, Any, Self
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import AfterValidator, PositiveInt, model_validator

from saiten.tasks.reading.settings import Location, Reading

_DATE = re.compile(r"\{date(?::([^}]*))?\}")


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("give an IANA time zone, such as Asia/Tokyo or UTC") from None
    return name


class Evaluation(Reading):
    out: Location | None = None
    name: str = "default"
    workers: PositiveInt | None = None
    scheduler: str | None = None
    scratch: Location | None = None
    cache: bool = True
    date: dt.date | None = None
    schedule: str | None = None
    timezone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    webhook: str | None = None

    synonyms = {**Reading.synonyms, "inputs": "input", "cron": "schedule"}  # noqa: RUF012

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.workers and self.scheduler:
            raise ValueError("--workers sizes a local cluster, so it cannot go with --scheduler")
        if not self.out and (self.per_row or self.baseline == "last"):
            flag = "--per-row" if self.per_row else "--baseline last"
            raise ValueError(f"{flag} needs --out, where runs are kept")
        return self

    def on(self, moment: dt.datetime) -> Self:
        """With `date` settled, by default to the day of `moment`, and put into the paths."""
        date = self.date or moment.astimezone(ZoneInfo(self.timezone)).date()

        def dated(paths: tuple[str, ...]) -> tuple[str, ...]:
            return tuple(_DATE.sub(lambda match: format(date, match[1] or ""), p) for p in paths)

        changes = {"date": date, "input": dated(self.input), "truth": dated(self.truth)}
        return self.model_copy(update=changes)

    def public(self) -> dict[str, Any]:
        """The settings as JSON data, without the webhook, whose URL is a secret."""
        return self.model_dump(mode="json", exclude={"webhook", "metrics"})
