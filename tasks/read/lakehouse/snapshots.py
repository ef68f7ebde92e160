"""The snapshots that a run reads: one of each table, however often it is named."""

from importlib import import_module

from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra
from saiten.tasks.read.lakehouse.detection import LakeTable
from saiten.tasks.read.lakehouse.live_files import Snapshot

_EXTRAS = {"delta": Extra("delta", "deltalake"), "iceberg": Extra("iceberg", "pyiceberg")}


class Snapshots:
    def __init__(self) -> None:
        self._opened: dict[tuple[LakeTable, int | None], Snapshot] = {}

    def open(self, table: LakeTable, snapshot_id: int | None) -> Snapshot:
        """The latest, unless one is asked for."""
        if not (extra := _EXTRAS[table.format]).installed():
            raise InputError(
                f"{table.location} is a table that needs the {extra.name!r} extra, as its files "
                f"can hold deleted rows. {extra.remedy}"
            )
        if (key := (table, snapshot_id)) not in self._opened:
            reader = import_module(f"{__package__}.{table.format}")
            self._opened[key] = reader.open_snapshot(table.location, snapshot_id)
        return self._opened[key]

    @property
    def records(self) -> list[dict[str, str]]:
        """For the manifest. An id is text, as JSON's readers would round Iceberg's."""
        return [
            {"location": table.location, "format": table.format, "snapshot": str(snapshot.id)}
            for (table, _), snapshot in self._opened.items()
        ]
