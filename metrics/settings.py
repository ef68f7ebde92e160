"""What to score and how. The names are those of the command line's flags."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    InstanceOf,
    NonNegativeInt,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from saiten.metrics.contract.metric import Metric
from saiten.metrics.errors import InputError, suggest
from saiten.metrics.presets import PRESETS
from saiten.metrics.registry import explain

_CREDENTIALS = re.compile(r"://[^/\s]*@|://\S*\?|(?i:\bapi[-_]?key\s*=)")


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


def _bare_language(code: str) -> str:
    if not (match := re.fullmatch(r"([a-z]{2,3})([-_]\w+)*", code.lower())):
        raise ValueError("give a language code such as en, ja or zh")
    return {"eng": "en", "jpn": "ja", "jp": "ja", "zho": "zh"}.get(match[1], match[1])


Repeatable = BeforeValidator(_listed)
Scalar = Annotated[str, BeforeValidator(_as_text)]
Names = Annotated[tuple[str, ...], Repeatable]
CommaSeparated = Annotated[tuple[Scalar, ...], BeforeValidator(_split), AfterValidator(_distinct)]
SliceChoice = dict[str, Scalar | None] | CommaSeparated


class Section(BaseModel):
    """Settings as people type them: dashes or underscores, and singular or plural names."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, defer_build=True
    )
    synonyms: ClassVar[Mapping[str, str]] = {}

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
            name = cls.synonyms.get(name, name)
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


class GateSetting(Section):
    gate: str
    slice: Annotated[tuple[SliceChoice, ...], Repeatable] = ()
    """Columns, for each of their slices, or columns with values. The corpus is always gated
    when this is empty; `{}` names it beside slices."""

    synonyms = {"slices": "slice"}


def _gate(value: Any) -> Any:
    return {"gate": value} if isinstance(value, str) else value


class Scoring(Section):
    metrics: Annotated[tuple[str | InstanceOf[Metric], ...], Repeatable] = ()
    preset: Names = ()
    prediction: str | None = None
    reference: Names = ()
    score: str | None = None
    id: Names = ()
    system: str | None = None
    labels: CommaSeparated | None = None
    language: Annotated[str, AfterValidator(_bare_language)] | None = None
    normalize: Literal["nfc", "nfkc"] | None = None
    on_invalid: Literal["error", "skip"] = "error"
    slice: Annotated[tuple[CommaSeparated, ...], Repeatable] = ()
    ci: bool = True
    seed: NonNegativeInt = 0
    cluster_by: str | None = None
    baseline: str | None = None
    gate: Annotated[tuple[Annotated[GateSetting, BeforeValidator(_gate)], ...], Repeatable] = ()
    per_row: bool = False
    partition_rows: PositiveInt | None = None

    synonyms = {"metric": "metrics", "slices": "slice", "gates": "gate"}

    @model_validator(mode="after")
    def _usable_metrics(self) -> Self:
        if unknown := [name for name in self.preset if name not in PRESETS]:
            raise ValueError(f"there is no preset {unknown[0]!r}. Choose from {', '.join(PRESETS)}")
        if any(isinstance(text, str) and _CREDENTIALS.search(text) for text in self.metrics):
            raise ValueError(
                "a metric's options seem to hold credentials, and they are stored with the "
                "results. Put the key in the environment"
            )
        if not self.metrics and not self.preset:
            raise ValueError("no metric is named. Name one with -m; `saiten metrics` lists them")
        return self

    def all_metrics(self) -> list[str | Metric]:
        return [*(metric for name in self.preset for metric in PRESETS[name]), *self.metrics]
