"""What `--out` holds of an evaluation beside its runs: errors, and the levels that were accepted.

Each is a small JSON file. Its name says whose it is, so one listing finds an evaluation's own.
"""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, fields
from typing import Any, ClassVar, Self

from saiten.infra.errors import RunError
from saiten.infra.hashing import digest
from saiten.infra.storage.files import Folder
from saiten.infra.threads import map_waiting
from saiten.tasks.result import RUN_ID, new_run_id

_FILE_NAME = re.compile(rf"\w+/([0-9a-f]+)/(\d{{4}}-\d\d-\d\d)\.({RUN_ID.pattern})\.json")


@dataclass(frozen=True, kw_only=True)
class Event:
    folder: ClassVar[str]

    name: str
    date: dt.date
    id: str = field(default_factory=new_run_id)
    """Like a run's, so that it sorts among those by time."""

    @property
    def file_name(self) -> str:
        return f"{self.folder}/{digest(self.name)}/{self.date}.{self.id}.json"

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"date": str(self.date)}

    def save(self, root: Folder) -> None:
        root.write(self.file_name, json.dumps(self.to_dict(), indent=1).encode())

    @classmethod
    def listed(cls, root: Folder, name: str | None = None) -> list[EventFile]:
        """The files of all events of this kind (and name), by date and then by time."""
        folder = cls.folder if name is None else f"{cls.folder}/{digest(name)}"
        matches = filter(None, map(_FILE_NAME.fullmatch, root.names(folder)))
        return sorted(EventFile(dt.date.fromisoformat(m[2]), m[3], m[1], m[0]) for m in matches)

    @classmethod
    def read(cls, root: Folder, file: EventFile) -> Self:
        try:
            stored = json.loads(root.read(file.path))
            known = {each.name: stored[each.name] for each in fields(cls) if each.name in stored}
            known["date"] = file.date
            return cls(**known)
        except (FileNotFoundError, ValueError, TypeError) as error:
            raise RunError(
                f"{root.locate(file.path)} is damaged ({error}). Restore it, or remove it."
            ) from error

    @classmethod
    def read_all(cls, root: Folder, name: str | None, warn: Callable[[str], object]) -> list[Self]:
        """`warn` hears of each file that is damaged, which is left out."""

        def read(file: EventFile) -> Any:
            try:
                return cls.read(root, file)
            except RunError as damage:
                warn(str(damage))
                return None

        return [event for event in map_waiting(read, cls.listed(root, name)) if event]


@dataclass(frozen=True, order=True)
class EventFile:
    date: dt.date
    id: str
    name_hash: str
    path: str

    def covers(self, date: dt.date, run_id: str) -> bool:
        """Whether that run was stored before this event, and is of its day or a later one."""
        return self.date <= date and run_id < self.id


@dataclass(frozen=True, kw_only=True)
class FailedRun(Event):
    """A run that ended in an error. It has no scores, and so is never a baseline."""

    folder = "errors"
    SETTINGS: ClassVar = frozenset({"window", "schedule", "timezone", "lag"})
    """The settings that are kept with it, which say when the next run is due."""

    error: str
    """The message, without the values of any row."""
    window: int = 1
    schedule: str | None = None
    timezone: str = "UTC"
    lag: int = 0


@dataclass(frozen=True, kw_only=True)
class Acceptance(Event):
    """The level from `date` on is the new normal."""

    folder = "accepted"

    note: str | None = None
