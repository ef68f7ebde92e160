"""Everything that a run can be told. The YAML file and the flags share these names."""

import datetime as dt
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, PositiveInt, model_validator

from saiten.metrics.presets import PRESETS
from saiten.tasks.settings.days import (
    DateRange,
    RelativeDays,
    dated,
    names_date,
    refuse_false_placeholders,
)
from saiten.tasks.settings.sections import (
    ColumnUses,
    CommaSeparated,
    Executing,
    Exporting,
    Flag,
    MissingPredictions,
    Names,
    Reading,
    Repeatable,
    Shaping,
    Storing,
)

_ALIASES = {"jp": "ja"}
"""Japan's code is often typed for Japanese, and is no other language's."""


def bare_language(tag: str) -> str:
    """The shortest code of the language, which is how metrics know it.

    >>> [bare_language(tag) for tag in ("ja-JP", "cmn_Hans", "deu", "pt-br", "yue")]
    ['ja', 'zh', 'de', 'pt', 'yue']
    """
    import langcodes

    first, *others = re.split("[-_]", tag)
    code = _ALIASES.get(first.lower(), first.lower())
    if not re.fullmatch(r"[A-Za-z]{2,3}([-_]\w+)*", tag) or not langcodes.tag_is_valid(code):
        raise ValueError(
            "give a language's code from ISO 639, such as en, ja or zh. To score each value of a "
            "column of languages, use --slice or --where"
        )
    if others and _is_pair(code, others[0]):
        raise ValueError(
            f"that is a pair of languages. Give only that of the references, such as {others[0]}"
        )
    return langcodes.Language.get(code).prefer_macrolanguage().language or code


def _is_pair(first: str, second: str) -> bool:
    """Whether the second code names another language, as in en-ja, and not a region, as in pt-br.

    One that names both a language and its country, as in en-de, is a region only in capitals.
    """
    import langcodes

    if not re.fullmatch("[a-z]{2}", second) or not langcodes.tag_is_valid(second):
        return False
    one, other = map(langcodes.Language.get, (first, second))
    is_region = langcodes.tag_is_valid(f"und-{second}")
    is_its_country = other.maximize().territory == second.upper()
    return one.language != other.language and (is_its_country or not is_region)


Language = Annotated[str, AfterValidator(bare_language)]


if TYPE_CHECKING:
    from saiten.metrics.base.metric import Metric
    from saiten.tasks.settings.choices import Choice

_CREDENTIALS = re.compile(r"://[^/\s]*@|://\S*\?|(?i:\bapi[-_]?key\s*=)")


def _metric(given: Any) -> Any:
    from saiten.metrics.base.metric import Metric

    is_function = callable(given) and not isinstance(given, type)
    if not (is_function or isinstance(given, str | Metric | Mapping)):
        raise ValueError(
            "give a metric's name, a function, a mapping with `metric:`, or an instance of a Metric"
        )
    return given


def _texts(given: Any) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{option}={value}" for option, value in given.items() if isinstance(value, str)]
    return [given] if isinstance(given, str) else []


Metrics = Annotated[tuple[Annotated[Any, AfterValidator(_metric)], ...], Repeatable]
RuleName = Literal[
    "captions", "class-order", "confidence", "groups", "id-spelling", "ids", "labels", "language",
    "lists", "long-table", "names", "percentages", "printed", "reasoning", "spellings",
    "thresholds", "utterance-ids",
]  # fmt: skip


class Scoring(ColumnUses, MissingPredictions):
    """What to score and how: all that the plan is made from, wherever the rows are."""

    heading = "Metrics"

    metrics: Annotated[
        Metrics, Flag("NAME[@K][:option=value,...]; repeatable.", "NAME", ("-m", "--metric"))
    ] = ()
    preset: Annotated[Names, Flag(f"A field's usual metrics: {', '.join(PRESETS)}.", "NAME")] = ()
    labels: Annotated[
        CommaSeparated | None,
        Flag("The label set and its order. Default: the corpus's, sorted.", "A,B,C"),
    ] = None
    language: Annotated[
        Language | None, Flag("Picks the usual tokenizers and models, e.g. ja or zh.", "CODE")
    ] = None
    normalize: Annotated[
        Literal["nfc", "nfkc", "none"] | None,
        Flag("Unicode form of all text. Default: NFC where one side is NFD.", "nfc|nfkc|none"),
    ] = None
    as_is: Annotated[
        tuple[RuleName, ...],
        Repeatable,
        Flag("A rule to set aside, so that the rows are scored as they stand.", "RULE"),
    ] = ()
    on_invalid: Annotated[
        Literal["error", "skip"],
        Flag("What a row that cannot be scored does. Default: error.", "error|skip"),
    ] = "error"
    per_row: Annotated[bool, Flag("Keep each row's scores.")] = False
    partition_rows: Annotated[PositiveInt | None, Flag("The partition size.", "N")] = None

    @model_validator(mode="after")
    def _usable_metrics(self) -> Self:
        if unknown := [name for name in self.preset if name not in PRESETS]:
            raise ValueError(f"there is no preset {unknown[0]!r}. Choose from {', '.join(PRESETS)}")
        if any(_CREDENTIALS.search(text) for given in self.metrics for text in _texts(given)):
            raise ValueError(
                "a metric's options seem to hold credentials, and they are stored with the "
                "results. Put the key in the environment"
            )
        if not self.metrics and not self.preset:
            raise ValueError("no metric is named. Name one with -m; `saiten metrics` lists them")
        return self

    @cached_property
    def choices(self) -> "dict[str, Choice]":
        """The presets' metrics and the named ones, by label. This needs no data."""
        from saiten.tasks.settings.choices import choose

        return choose(
            [*(metric for name in self.preset for metric in PRESETS[name]), *self.metrics]
        )

    @property
    def chosen_metrics(self) -> "dict[str, Metric]":
        return {label: choice.metric for label, choice in self.choices.items()}

    @property
    def unicode_form(self) -> str | None:
        """The form that the user asked for all text to be brought into."""
        return None if self.normalize == "none" else self.normalize

    @property
    def metric_options(self) -> list[str]:
        given = (options for choice in self.choices.values() for options in (choice.metric, choice))
        return [
            value for options in given for value in vars(options).values() if isinstance(value, str)
        ]

    @property
    def matches_verbatim(self) -> bool:
        metrics = self.chosen_metrics.values()
        plain = any(m.name == "exact_match" and not m.model_fields_set for m in metrics)
        return plain and not (self.extract or self.unicode_form)


SECRETS = {"webhook", "mlflow"}
"""URLs that may hold a token, and are therefore recorded nowhere."""

DATABASE_PASSWORD = re.compile(
    r"postgres(?:ql)?(?:\+\w+)?:/+[^/?:\[\s]*:(?!\d+[/?,'\s])\S*@"
    r"|(?:postgres(?:ql)?:|\b(?:host|dbname|server)=)[^']*\b(?:password|pwd)="
    r"|\bpassword=[^']*\b(?:host|dbname)=",
    re.IGNORECASE,
)
"""In a URL, even a mistyped one, or in a connection string such as `host=db password=…`."""

LOCATIONS = ("input", "truth", "out", "scratch", "table", "junit")
"""The settings that are paths or URLs."""


class Outlets(Exporting, Storing, Shaping):
    """Where a run's outcome goes, and under which day. An error needs no more than these."""

    @model_validator(mode="before")
    @classmethod
    def _name_in_paths(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        given = cls.canonical(given)
        name = str(given.get("name", cls.model_fields["name"].default))

        def named(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return list(map(named, value))
            text = os.fspath(value) if isinstance(value, os.PathLike) else value
            return text.replace("{name}", name) if isinstance(text, str) else value

        return given | {key: named(given[key]) for key in LOCATIONS if key in given}

    def days_on(self, moment: dt.datetime) -> dt.date | DateRange:
        """The day or days to evaluate at that moment."""
        today = moment.astimezone(ZoneInfo(self.timezone)).date()
        date = self.date or RelativeDays([self.lag])
        return date.on(today) if isinstance(date, RelativeDays) else date

    def first_day_on(self, moment: dt.datetime) -> dt.date:
        days = self.days_on(moment)
        return days.first if isinstance(days, DateRange) else days


class Settings(Executing, Outlets, Reading, Scoring):
    """Every section at once, as it is parsed. `only` gives a stage its own."""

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
        if not self.out and self.follows_earlier_runs:
            raise ValueError(f"--baseline {self.baseline} needs --out, where runs are kept")
        if not self.out and self.revisit:
            raise ValueError("--revisit needs --out, where runs are kept")
        if any(map(DATABASE_PASSWORD.search, [*self.input, *self.truth, self.sql or ""])):
            raise ValueError(
                "the input and --sql are recorded, so they must not hold a password. Give "
                "PostgreSQL's in the variable PGPASSWORD or in ~/.pgpass, and write "
                "postgresql://USER@HOST:PORT/DATABASE"
            )
        for sql in filter(None, [self.where, self.sql, *self.column]):
            refuse_false_placeholders(sql)
        self._check_days()
        return self

    def _check_days(self) -> None:
        several_days = {
            "--window": self.window > 1,
            "--revisit": self.revisit,
            f"--date {self.date}": isinstance(self.date, tuple) and len(self.date) > 1,
        }
        for flag, given in several_days.items():
            if given and not self.reads_by_date:
                raise ValueError(
                    f"{flag} needs {{date}} in the input's path, in --where or in --sql, to tell "
                    "the days apart"
                )

    @property
    def follows_earlier_runs(self) -> bool:
        return self.baseline == "last" or self.baseline_days is not None

    @property
    def reads_by_date(self) -> bool:
        columns = self.column if self.window == 1 else ()  # which are those of a window's last day
        return self._input_names_date or any(map(names_date, [self.where, *columns]))

    @property
    def _input_names_date(self) -> bool:
        return any(map(names_date, [*self.input, *self.truth, self.sql]))

    def on(self, moment: dt.datetime) -> Self:
        """With `date` settled by the day of `moment`: to a range, or to one day as by `for_day`."""
        date = self.days_on(moment)
        if isinstance(date, DateRange):
            return self.model_copy(update={"date": date})
        return self.for_day(date)

    def for_day(self, date: dt.date) -> Self:
        """With that day, or each day of the window that ends with it, in place of `{date}`."""
        window = DateRange(date - dt.timedelta(self.window - 1), date).days()

        def each_day(*texts: str) -> tuple[str, ...]:
            each = (dict.fromkeys(dated(text, day) for day in window) for text in texts)
            return tuple(text for distinct in each for text in distinct)

        changes = {
            "date": date,
            "input": each_day(*self.input),
            "truth": each_day(*self.truth),
            "source": self.source and dated(self.source, date),
            "where": self.where and _any_of(each_day(self.where)),
            "column": tuple(dated(definition, date) for definition in self.column),
            "sql": self.sql and dated(self.sql, date),
            "table": tuple(dated(path, date) for path in self.table),
            "junit": self.junit and dated(self.junit, date),
        }
        day = self.model_copy(update=changes)
        if self.window > 1 and self._input_names_date:
            single = self.model_copy(update={"window": 1})
            day._window_days = tuple(single.for_day(each).only(Reading) for each in window)
        return day

    @property
    def parts(self) -> Sequence["Settings"]:
        """The evaluations that read rows: this one, or a suite's tasks."""
        return [self]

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


def _any_of(conditions: Sequence[str]) -> str:
    """A condition may end in a comment, so its bracket closes on the next line."""
    if len(conditions) == 1:
        return conditions[0]
    return " OR ".join(f"({condition}\n)" for condition in conditions)
