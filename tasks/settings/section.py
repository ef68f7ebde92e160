"""What every section of the settings is built from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    TypeAdapter,
    ValidationError,
    model_validator,
)

from saiten.infra.errors import InputError, explain, suggest

Part = TypeVar("Part", bound="Section")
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
