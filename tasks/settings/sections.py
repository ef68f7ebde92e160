"""The sections of the settings, as `--help` lists them. Each stage is given its own.

A field is at once a flag, a key of the YAML file and a keyword of `saiten.score`.
"""

import codecs
import datetime as dt
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    ValidatorFunctionWrapHandler,
    WrapValidator,
    model_validator,
)

from saiten.infra.errors import InputError, explain, suggest
from saiten.tasks.settings.days import MOST_DAYS, Days

Part = TypeVar("Part", bound="Section")
_PATH = re.compile(r"[^\W\d]\w*(?:\.(?:-?\w+|\*))+")
_SYNONYMS = {
    "metric": "metrics",
    "slices": "slice",
    "gates": "gate",
    "inputs": "input",
    "cron": "schedule",
}


@dataclass(frozen=True)
class Flag:
    """Annotating a setting with this makes it a flag of the command line, under its own name.

    The flag is a switch if the setting is a `bool`, and repeatable if its default is `()`.
    """

    help: str
    metavar: str | None = None
    names: tuple[str, ...] = ()


def _listed(value: Any) -> Any:
    """A setting that can be repeated also takes a single value."""
    return value if isinstance(value, list | tuple | range) else [value]


def _as_text(value: Any) -> Any:
    return str(value).lower() if isinstance(value, bool) else value


def _split(value: Any) -> Any:
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else _listed(value)


def _negated(key: str, value: Any) -> bool | None:
    try:
        return None if value is None else not TypeAdapter(bool).validate_python(value)
    except ValidationError:
        raise ValueError(f"{key!r} must be true or false") from None


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(values)) < len(values):
        raise ValueError("a value is repeated")
    return values


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Repeatable = BeforeValidator(_listed)
Scalar = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[tuple[str, ...], Repeatable]
CommaSeparated = Annotated[tuple[Scalar, ...], BeforeValidator(_split), AfterValidator(_distinct)]
Location = Annotated[str, BeforeValidator(_path_as_text)]
Locations = Annotated[tuple[Location, ...], Repeatable]


class Section(BaseModel):
    """Settings as people type them: dashes or underscores, and singular or plural names."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )
    heading: ClassVar[str] = ""
    """Under which `--help` lists the flags that this section adds."""

    @model_validator(mode="before")
    @classmethod
    def _known_names(cls, given: Any) -> Any:
        return cls.canonical(given) if isinstance(given, Mapping) else given

    @classmethod
    def canonical(cls, given: Mapping[str, Any]) -> dict[str, Any]:
        """The settings that have a value, under their fields' names."""
        settings = {}
        for key, value in given.items():
            name = str(key).replace("-", "_")
            name = _SYNONYMS.get(name, name)
            if name in ("no_ci", "no_cache"):
                name, value = name.removeprefix("no_"), _negated(key, value)
            if name not in cls.model_fields:
                raise ValueError(f"there is no setting {key!r}.{suggest(name, cls.model_fields)}")
            if name in settings:
                raise ValueError(f"the setting {name!r} is given twice")
            if value is not None:
                settings[name] = value
        return settings

    @classmethod
    def parse(cls, given: Mapping[str, Any], source: str = "the settings") -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            raise InputError(f"In {source}, {explain(error)}".replace("?.", "?")) from None

    def only(self, section: type[Part]) -> Part:
        """The values of one of the sections that this one combines, for the stage that uses it."""
        return section.model_construct(
            **{name: getattr(self, name) for name in section.model_fields}
        )


class Columns(Section):
    heading = "Columns"

    prediction: Annotated[str | None, Flag("Default: prediction.", "COL")] = None
    reference: Annotated[
        Names, Flag("Repeatable. Default: references, reference, target, label or relevant.", "COL")
    ] = ()
    score: Annotated[str | None, Flag("Default: probabilities, probability or score.", "COL")] = (
        None
    )
    source: Annotated[
        Annotated[str, BeforeValidator(_path_as_text)] | None,
        Flag("What the model was given: a column, or a file of lines. Default: source.", "NAME"),
    ] = None
    id: Annotated[Names, Flag("Repeatable. Default: id, else the row's position.", "COL")] = ()
    system: Annotated[
        str | None, Flag("Each system is scored separately. Default: system; '' for none.", "COL")
    ] = None


def _codec(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"there is no encoding {name!r}. Try cp932, cp1252 or utf-16") from None
    # Windows writes these supersets under the older names.
    wider = {"shift_jis": "cp932", "euc_kr": "cp949", "gb2312": "gb18030", "utf-8-sig": "utf-8"}
    return wider.get(canonical := codecs.lookup(name).name, canonical)


Format = Literal["csv", "unquoted-tsv", "jsonl", "json", "text", "trec", "kaldi", "trn"]
Encoding = Annotated[str, AfterValidator(_codec)]


class MissingPredictions(Section):
    """The join reads this, and so does the ranking of a group's items."""

    heading = "Files"

    missing: Annotated[
        Literal["error", "empty", "skip"],
        Flag("What a reference without a prediction does. Default: error.", "error|empty|skip"),
    ] = "error"


class Reading(Columns, MissingPredictions):
    heading = "Files"

    input: Annotated[Locations, Field(min_length=1)]
    truth: Annotated[
        Locations,
        Flag("References in another file: a table, qrels, COCO annotations or lines.", "FILE"),
    ] = ()
    sql: Annotated[
        str | None, Flag("The query, where the input is PostgreSQL, SQLite or DuckDB.", "QUERY")
    ] = None
    unlabelled: Annotated[
        Literal["error", "skip", "keep"],
        Flag("What a prediction with no row in --truth does. Default: error.", "error|skip|keep"),
    ] = "error"
    snapshot: Annotated[
        int | None, Flag("A Delta table's version, or an Iceberg table's snapshot.", "ID")
    ] = None
    truth_snapshot: Annotated[
        int | None, Flag("The same for --truth, where the input is a table too.", "ID")
    ] = None
    system_per_file: Annotated[bool, Flag("Score each file as a system, named after it.")] = False
    format: Annotated[
        Format | None,
        Flag(
            f"For a text file whose name and head mislead: {', '.join(get_args(Format))}.", "NAME"
        ),
    ] = None
    encoding: Annotated[
        Encoding | None,
        Flag("For text that is neither UTF-8 nor marked by a BOM, e.g. cp932.", "NAME"),
    ] = None
    sheet: Annotated[str | None, Flag("The sheet of a workbook.", "NAME")] = None
    decimal: Annotated[
        Literal[".", ","] | None, Flag("The decimal mark, where a file leaves it open.", ".|,")
    ] = None


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("give an IANA time zone, such as Asia/Tokyo or UTC") from None
    return name


def _definitions(given: Any) -> Any:
    """YAML and Python may also map each name to its expression."""
    if isinstance(given, Mapping):
        return [f"{name}={expression}" for name, expression in given.items()]
    return given


class Shaping(Section):
    heading = "Rows"

    column: Annotated[
        Names,
        BeforeValidator(_definitions),
        Flag("A new column, from a SQL expression of one row; repeatable.", "NAME=SQL"),
    ] = ()
    where: Annotated[str | None, Flag("Keep the rows for which this is true.", "SQL")] = None
    weight: Annotated[str | None, Flag("Sample weights.", "COL")] = None
    system_per_column: Annotated[
        CommaSeparated | None, Flag("Score each of these columns as a system.", "A,B")
    ] = None
    group: Annotated[
        str | None, Flag("The rows of a user, query or problem form one unit.", "COL")
    ] = None
    item: Annotated[str | None, Flag("What each row of a group ranks.", "COL")] = None
    extract: Annotated[
        str | None, Flag("The prediction is the first group of the last match.", "REGEX")
    ] = None
    timezone: Annotated[
        str,
        AfterValidator(_known_zone),
        Flag("For dates, and slices by time. Default: UTC.", "ZONE"),
    ] = "UTC"

    @model_validator(mode="after")
    def _items_are_in_groups(self) -> Self:
        if self.item and not self.group:
            raise ValueError("--item needs --group, the column of the user or query")
        return self


SliceChoice = dict[str, Scalar | None] | CommaSeparated


class GateSetting(Section):
    gate: str
    slice: Annotated[tuple[SliceChoice, ...], Repeatable] = ()
    """Columns, for each of their slices, or columns with values. The corpus is always gated
    when this is empty; `{}` names it beside slices."""


def _gate(value: Any) -> Any:
    return {"gate": value} if isinstance(value, str) else value


def _baseline(name: str) -> str:
    if name.startswith("last:") and not re.fullmatch(r"last:[1-9][0-9]*", name):
        raise ValueError("give the number of earlier days, as in last:14")
    return name


Gates = Annotated[tuple[Annotated[GateSetting, BeforeValidator(_gate)], ...], Repeatable]


class Deciding(Section):
    heading = "Decisions"

    slice: Annotated[
        tuple[CommaSeparated, ...],
        Repeatable,
        Flag("Also score each value or combination; repeatable.", "COL[,COL]"),
    ] = ()
    ci: Annotated[bool, Flag("95% intervals. Default: on.")] = True
    seed: Annotated[NonNegativeInt, Flag("For resampling. Default: 0.", "N")] = 0
    cluster_by: Annotated[str | None, Flag("Resample whole groups of correlated rows.", "COL")] = (
        None
    )
    baseline: Annotated[
        Annotated[str, AfterValidator(_baseline)] | None,
        Flag("Compare with a system, a stored run, last (that passed) or last:N (days).", "NAME"),
    ] = None
    unpaired: Annotated[bool, Flag("The baseline has other rows, as live data does.")] = False
    gate: Annotated[
        Gates,
        Flag(
            "bleu>=0.3, bleu:ci_low>=0.3, bleu:no-regression[=DROP], bleu:non-inferior=DROP, "
            "bleu:improves, mean:stable[=CHANGE], recall:gap<=0.05 or recall:ratio>=0.8; "
            "repeatable.",
            "EXPR",
        ),
    ] = ()
    rank: Annotated[bool, Flag("Test all pairs of systems, and rank them in clusters.")] = False
    find_slices: Annotated[
        CommaSeparated | None,
        Flag("Search these columns and their pairs for where the score is worst or fell.", "A,B,C"),
    ] = None
    agreement: Annotated[
        str | None, Flag("People's scores, which each metric is correlated with.", "COL")
    ] = None

    @model_validator(mode="after")
    def _compares(self) -> Self:
        if self.unpaired and self.baseline is None and not self.rank:
            raise ValueError("--unpaired needs --baseline or --rank, which it applies to")
        return self

    @property
    def baseline_days(self) -> int | None:
        """The N of `last:N`."""
        name = self.baseline or ""
        return int(name.removeprefix("last:")) if name.startswith("last:") else None

    @property
    def resamples(self) -> bool:
        """Whether rows must be hashed into buckets."""
        return self.ci or self.rank or self.baseline is not None or bool(self.find_slices)

    @property
    def pairs_rows(self) -> bool:
        """Whether rows are matched by id with another system's or run's, now or later."""
        by_baseline = self.baseline is not None and self.baseline_days is None
        return (by_baseline or self.rank) and not self.unpaired


class ColumnUses(Deciding, Shaping, Columns):
    """The settings that name columns, which a reader needs in order to make sense of a file."""

    @property
    def metric_options(self) -> list[str]:
        """The texts among the metrics' options, any of which may name a column."""
        return []

    @property
    def matches_verbatim(self) -> bool:
        """Whether predictions are compared with references just as they stand."""
        return False

    @property
    def named_columns(self) -> list[str]:
        """Every text in the settings that may name a column, so that readers can follow paths."""
        texts = [self.prediction, self.score, self.source, self.system, self.weight]
        texts += [self.group, self.item, self.cluster_by, self.agreement, *self.reference, *self.id]
        texts += [*(self.system_per_column or ()), *(self.find_slices or ())]
        texts += [name.partition(":")[0] for names in self.slice for name in names]
        texts += self.metric_options
        # Paths inside SQL, or inside a longer option such as a rubric.
        for text in filter(None, [*texts, *self.column, self.where]):
            texts += _PATH.findall(text)
        return list(dict.fromkeys(filter(None, texts)))


class Storing(Section):
    heading = "Storage and days"

    out: Annotated[Location | None, Flag("A folder or URL for results and checkpoints.", "URL")] = (
        None
    )
    name: Annotated[str, Flag("The evaluation's name.", "NAME")] = "default"
    date: Annotated[
        Days | None,
        Flag("What {date} stands for: a date, yesterday, -3, or A..B. Default: today.", "DAY"),
    ] = None
    lag: Annotated[
        int, Field(ge=0, le=MOST_DAYS), Flag("Without --date, score the day N before today.", "N")
    ] = 0
    revisit: Annotated[
        int,
        Field(ge=0, le=MOST_DAYS),
        Flag("Without --date, also rerun those of N earlier days whose input has changed.", "N"),
    ] = 0
    window: Annotated[
        int, Field(ge=1, le=MOST_DAYS), Flag("Score the N days up to --date as one corpus.", "N")
    ] = 1
    schedule: str | None = None
    webhook: Annotated[
        str | None, Flag("Receives the summary. $NAME reads it from the environment.", "URL")
    ] = None
    notify: Annotated[
        Literal["always", "failures"],
        Flag("Which runs post to the webhook. Default: always.", "always|failures"),
    ] = "always"
    dry_run: Annotated[
        bool, Flag("Check everything, say what would be measured, and store nothing.")
    ] = False

    @property
    def day(self) -> dt.date:
        """`date`, once it is settled to one day."""
        assert isinstance(self.date, dt.date)
        return self.date


class ClientAddress(str):
    """The address of a Dask client's scheduler, which is all that is stored or copied of it."""

    client: Any

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def _address(given: Any, as_text: ValidatorFunctionWrapHandler) -> Any:
    """Takes a Dask client or cluster too. A client is kept, as it holds the TLS settings."""
    if isinstance(given, ClientAddress):
        return given
    if not (hasattr(given, "submit") and hasattr(given, "scheduler")):
        return as_text(getattr(given, "scheduler_address", given))
    if given.status != "running" or given.asynchronous:
        raise ValueError("a Dask client must be open, and not asynchronous")
    address = ClientAddress(given.scheduler.address)
    address.client = given
    return address


class Executing(Section):
    heading = "Cluster"

    workers: Annotated[
        PositiveInt | None,
        Flag("A local cluster of N processes. Default: a thread for each core.", "N"),
    ] = None
    scheduler: Annotated[
        str | None, WrapValidator(_address), Flag("An existing Dask cluster.", "ADDRESS")
    ] = None
    scratch: Annotated[Location | None, Flag("For temporary files that workers share.", "URL")] = (
        None
    )
    cache: Annotated[bool, Flag("Use checkpoints under --out. Default: on.")] = True

    @model_validator(mode="after")
    def _one_cluster(self) -> Self:
        if self.workers and self.scheduler:
            raise ValueError("--workers sizes a local cluster, so it cannot go with --scheduler")
        return self


def _table_file(name: str) -> str:
    if not name.lower().endswith((".md", ".tex", ".csv")):
        raise ValueError("name a file that ends in .md, .tex or .csv")
    return name


class Exporting(Section):
    heading = "Exports"

    table: Annotated[
        tuple[Annotated[Location, AfterValidator(_table_file)], ...],
        Repeatable,
        Flag("Systems by metrics, as .md, .tex or .csv; repeatable.", "FILE"),
    ] = ()
    percent: Annotated[bool, Flag("Show fractions times 100, here and in tables.")] = False
    long: Annotated[bool, Flag("Print every score, comparison and gate, a line for each.")] = False
    junit: Annotated[
        Location | None, Flag("JUnit XML, with a test case for each gate.", "FILE")
    ] = None
    mlflow: Annotated[
        Location | None,
        Flag("Log the scores, settings and report to this tracking server, or to $NAME.", "URI"),
    ] = None
