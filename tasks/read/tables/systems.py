"""Makes each file a system, named after the file."""

import os
import re
from collections.abc import Sequence
from pathlib import PurePosixPath

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.tasks.plan.layout import ColumnIndex
from saiten.tasks.read.formats.columns import TEXT
from saiten.tasks.read.formats.detect import COMPRESSED
from saiten.tasks.read.formats.trec import TrecRun
from saiten.tasks.read.lakehouse.live_files import LiveFile
from saiten.tasks.read.tables.collection import Collection
from saiten.tasks.read.tables.member import Origin, TableFile
from saiten.tasks.settings.reading import Reading


def with_systems(
    files: Collection, settings: Reading, aligned: bool, days: Sequence[Reading] = ()
) -> Collection:
    """Several files that are each `aligned` with all of the truth can only be systems."""
    column = ColumnIndex(files.schema, files.name).find(settings.system or "system")
    if settings.system_per_file and (column or settings.system is not None):
        raise InputError(
            f"--system-per-file names systems after files, but "
            f"{f'{files.name} has a column {column!r}' if column else '--system is given'} too. "
            "Use one of the two."
        )
    if not settings.system_per_file and (
        column or not aligned or len(files.members) + len(files.empty) == 1
    ):
        _refuse_merged_runs(files, column)
        return files
    files.refuse_empty()
    names: dict[str, str] = {}
    for day in [{*day.input} for day in days] or [set()]:
        urls = {_url(m) for m in files.members if not day or m.locations & day}
        names |= dict(zip(urls, _names([*urls]), strict=True)) if urls else {}
    members = [
        member.adding({"system": Origin.of_value(pa.scalar(names[_url(member)], TEXT))})
        for member in files.members
    ]
    return Collection.of(files.name, members)


def _url(member: TableFile) -> str:
    """All the files of a Delta or Iceberg table are one system."""
    return member.source.table if isinstance(member.source, LiveFile) else member.source.file.url


def _refuse_merged_runs(files: Collection, system: str | None) -> None:
    tags = sorted({m.source.tag for m in files.members if isinstance(m.source, TrecRun)})
    if len(tags) > 1 and not system:
        raise InputError(
            f"{files.name} holds different runs, such as {tags[0]!r} and {tags[1]!r}. "
            "Pass --system-per-file to score each of them."
        )


def _names(urls: Sequence[str]) -> list[str]:
    """The shortest form that tells all the files apart: stem, name, folder or path."""
    paths = [PurePosixPath("/", url) for url in urls]
    common = os.path.commonpath([path.parent for path in paths])
    forms = (
        [re.sub(r"(?<=.)\.[A-Za-z]+$", "", COMPRESSED.sub("", path.name)) for path in paths],
        [path.name for path in paths],
        [str(path.parent.relative_to(common)) for path in paths],
        [str(path.relative_to(common)) for path in paths],
    )
    return next(form for form in forms if len(set(form)) == len(form) and "." not in form)
