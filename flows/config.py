"""Makes an evaluation's settings from its YAML file and its flags."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from saiten.infra.errors import InputError
from saiten.tasks.settings.run import Settings

FRAME = "a table in memory"
"""What stands in the settings as the input, when that is a frame."""
_LOCATIONS = ("input", "truth", "out", "scratch", "table", "junit")


def load_settings(config: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> Settings:
    """The file's settings, if there is one, with `overrides` on top."""
    if config is None:
        return Settings.parse(overrides)
    from saiten.flows.yaml_file import read_yaml

    path = Path(config)
    try:
        given = Settings.canonical(read_yaml(path))
        overrides = Settings.canonical(overrides)
    except ValueError as error:
        raise InputError(f"In {path}, {str(error).rstrip('.')}.".replace("?.", "?")) from None
    for name in set(_LOCATIONS) & set(given):
        given[name] = _beside(path, given[name])
    if overrides.keys() & {"workers", "scheduler"}:  # each replaces the other
        given = {key: value for key, value in given.items() if key not in ("workers", "scheduler")}
    return Settings.parse({"name": path.stem, **given, **overrides}, str(path))


def is_frame(data: object) -> bool:
    """Whether it holds the rows themselves, and not a location or a list of locations."""
    first = data[0] if isinstance(data, list | tuple) and data else data
    return not (data is None or isinstance(first, str | os.PathLike))


def _beside(path: Path, location: Any) -> Any:
    """Relative paths start at the file, so that it works from any folder."""
    if isinstance(location, list):
        return [_beside(path, one) if isinstance(one, str) else one for one in location]
    if not isinstance(location, str) or "://" in location:
        return location
    return str(path.parent / Path(location).expanduser())
