"""Where the data is and how to read it. The names are those of the command line's flags."""

import codecs
import os
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from saiten.metrics.settings import Repeatable, Scoring


def _path_as_text(value: Any) -> Any:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _codec(name: str) -> str:
    try:
        "".encode(name)
    except (LookupError, UnicodeError):
        raise ValueError(f"there is no encoding {name!r}. Try cp932, cp1252 or utf-16") from None
    # Windows writes these supersets under the older names.
    wider = {"shift_jis": "cp932", "euc_kr": "cp949", "gb2312": "gb18030", "utf-8-sig": "utf-8"}
    return wider.get(canonical := codecs.lookup(name).name, canonical)


Location = Annotated[str, BeforeValidator(_path_as_text)]
Locations = Annotated[tuple[Location, ...], Repeatable]


class Reading(Scoring):
    input: Annotated[Locations, Field(min_length=1)]
    truth: Locations = ()
    missing: Literal["error", "empty", "skip"] = "error"
    """What becomes of a reference in `truth` that has no prediction."""
    system_per_file: bool = False
    format: Literal["csv", "unquoted-tsv", "jsonl", "json", "text", "trec"] | None = None
    """For a text file whose name and head mislead. Binary formats are known by their bytes."""
    encoding: Annotated[str, AfterValidator(_codec)] | None = None
    sheet: str | None = None
    decimal: Literal[".", ","] | None = None
