"""The index of the stored runs: for each an empty file, whose name says what runs are chosen by.

So one listing finds the runs of an evaluation and a day, and none is opened. Runs share no file, so
they may publish at once. `scores/` alone says which runs exist: an entry without its file there is
ignored, and a run without an entry is read.
"""

import datetime as dt
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from saiten.infra.hashing import digest

INDEX = "_index"
_FLAGS = ("passed", "ungated", "afresh", "unpaired")
_ENTRY = re.compile(rf"{INDEX}/(.+)\.(\d+)\.([0-9a-f]+)\.(\d{{4}}-\d\d-\d\d)\.(\d+)\.([01]{{4}})")


class Entry(NamedTuple):
    run_id: str
    size: int
    """That of the run's file in `scores/`. The entry does not hold for a file of another size."""
    name_hash: str
    date: dt.date
    window: int | None
    """None if the run's manifest cannot be read."""
    passed: bool
    ungated: bool
    """Whether it had no gates, and was not stored as a baseline either."""
    afresh: bool
    """Whether it began a series, with `--baseline ''`."""
    unpaired: bool

    @staticmethod
    def of(run: Mapping[str, Any], size: int, settings: Mapping[str, Any]) -> "Entry":
        """`run` is a manifest, or a line of `scores/`."""
        afresh = settings.get("baseline") == ""
        return Entry(
            run_id=run["run_id"],
            size=size,
            name_hash=digest(run["name"]),
            date=dt.date.fromisoformat(str(run["date"])),
            window=settings.get("window"),
            passed=run["passed"],
            ungated=bool(settings) and not (settings["gate"] or afresh),
            afresh=afresh,
            unpaired=bool(settings.get("unpaired")),
        )

    @staticmethod
    def parse(file_name: str) -> "Entry | None":
        """None for a file that is no entry."""
        if not (match := _ENTRY.fullmatch(file_name)):
            return None
        run_id, size, name_hash, date, window, flags = match.groups()
        day = dt.date.fromisoformat(date)
        return Entry(run_id, int(size), name_hash, day, int(window), *(f == "1" for f in flags))

    @property
    def file_name(self) -> str:
        flags = "".join(str(int(getattr(self, flag))) for flag in _FLAGS)
        fields = self.run_id, self.size, self.name_hash, self.date, self.window, flags
        return f"{INDEX}/{'.'.join(map(str, fields))}"
