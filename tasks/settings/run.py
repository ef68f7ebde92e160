"""Everything that a run can be told. The YAML file and the flags share these names."""

import datetime as dt
import os
import re
from collections.abc import Mapping
from typing import Any, ClassVar, Self
from zoneinfo import ZoneInfo

from pydantic import model_validator

from saiten.tasks.settings.executing import Executing
from saiten.tasks.settings.exporting import Exporting
from saiten.tasks.settings.reading import Reading
from saiten.tasks.settings.scoring import Scoring
from saiten.tasks.settings.storing import DateRange, Storing

SECRETS = {"webhook", "mlflow"}
"""URLs that may hold a token, and are therefore recorded nowhere."""

_DATE = re.compile(r"\{date(?::([^}]*))?\}")


class Settings(Executing, Exporting, Storing, Reading, Scoring):
    """Every section at once, as it is parsed. `only` gives a stage its own."""

    returns_rows: ClassVar[bool] = False
    """Whether the caller takes per-row scores in memory."""
    _window_days: tuple[Reading, ...] = ()

    @model_validator(mode="before")
    @classmethod
    def _secrets_and_truth_are_locations(cls, given: Any) -> Any:
        """Pydantic's own complaint would quote the value, which is a secret or a table's rows."""
        if not isinstance(given, Mapping):
            return given
        for name in (*SECRETS, "truth"):
            value = given.get(name)
            values = value if name == "truth" and isinstance(value, list | tuple) else [value]
            if not all(isinstance(one, str | os.PathLike | None) for one in values):
                raise ValueError(f"{name!r} takes a path or URL, not a {type(value).__name__}")
        return given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.out and self.per_row and not self.returns_rows:
            raise ValueError("--per-row needs --out, where runs are kept")
        if not self.out and self.follows_earlier_runs:
            raise ValueError(f"--baseline {self.baseline} needs --out, where runs are kept")
        if (self.window > 1 or isinstance(self.date, DateRange)) and not self.reads_by_date:
            flag = "--window" if self.window > 1 else f"--date {self.date}"
            raise ValueError(f"{flag} needs {{date}} in the input's path, to tell the days apart")
        return self

    @property
    def follows_earlier_runs(self) -> bool:
        return self.baseline == "last" or self.baseline_days is not None

    @property
    def reads_by_date(self) -> bool:
        return any(map(_DATE.search, [*self.input, *self.truth]))

    def on(self, moment: dt.datetime) -> Self:
        """With `date` settled, by default to the day of `moment`. A range is left as it is."""
        if isinstance(self.date, DateRange):
            return self
        return self.for_day(self.date or moment.astimezone(ZoneInfo(self.timezone)).date())

    def for_day(self, date: dt.date) -> Self:
        """With that day, or each day of the window that ends with it, put into the paths."""
        window = DateRange(date - dt.timedelta(self.window - 1), date).days()

        def inputs(paths: tuple[str, ...]) -> tuple[str, ...]:
            each = (dict.fromkeys(_dated(path, day) for day in window) for path in paths)
            return tuple(path for distinct in each for path in distinct)

        changes = {
            "date": date,
            "input": inputs(self.input),
            "truth": inputs(self.truth),
            "table": tuple(_dated(path, date) for path in self.table),
            "junit": self.junit and _dated(self.junit, date),
        }
        dated = self.model_copy(update=changes)
        if self.window > 1 and self.reads_by_date:
            single = self.model_copy(update={"window": 1})
            dated._window_days = tuple(single.for_day(day).only(Reading) for day in window)
        return dated

    @property
    def window_days(self) -> tuple[Reading, ...]:
        """What each day of a window reads by itself, oldest first."""
        return self._window_days

    def public(self) -> dict[str, Any]:
        """The settings as JSON data, without the secrets."""
        return self.model_dump(mode="json", exclude={*SECRETS, "metrics"})


def from_environment(secret: str) -> str:
    """The setting itself or, for `$NAME` and `${NAME}`, that variable, which is empty if unset."""
    return os.environ.get(secret[1:].strip("{}"), "") if secret.startswith("$") else secret


def _dated(path: str, day: dt.date) -> str:
    return _DATE.sub(lambda match: format(day, match[1] or ""), path)
