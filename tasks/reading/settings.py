"""Where the data is and how to read it. The names are those of the command line's flags."""

import os
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from saiten.metrics.settings import Repeatable, Scoring


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


Location = Annotated[str, BeforeValidator(_path_as_text)]
Locations = Annotated[tuple[Location, ...], Repeatable]


class Reading(Scoring):
    input: Annotated[Locations, Field(min_length=1)]
    truth: Locations = ()
    missing: Literal["error", "empty", "skip"] = "error"
    """What becomes of a reference in `truth` that has no prediction."""
    system_per_file: bool = False
    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
