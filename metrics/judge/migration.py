"""Moves into the row cache the verdicts that earlier releases stored, one file each."""

import logging
import re
from contextlib import suppress
from functools import partial

from pydantic import TypeAdapter, ValidationError

from saiten.infra.errors import SaitenError
from saiten.infra.executor import Store, report_progress
from saiten.infra.packs import as_keys
from saiten.infra.row_cache import RowCache
from saiten.infra.threads import map_waiting
from saiten.metrics.judge.verdicts import EARLIER, Verdict, as_table

_FOLDER = "verdicts"
_NAME = re.compile(r"verdicts/([0-9a-f]{2})/([0-9a-f]{62})\.json")
"""The two parts are the digest that is also a verdict's key in the row cache."""
_AT_ONCE = 4096
_VERDICT = TypeAdapter(Verdict)

log = logging.getLogger("saiten")


def pack_earlier_verdicts(cache: RowCache) -> None:
    """The files go only once all are in packs. A dry run packs them in its scratch storage."""
    if cache.kept is None:
        return
    files = list(filter(None, map(_NAME.fullmatch, cache.kept.names(_FOLDER))))
    for start in range(0, len(files), _AT_ONCE):
        report_progress("Packing verdicts", start, len(files))
        some = files[start : start + _AT_ONCE]
        read = map_waiting(partial(_read, cache.kept), [file[0] for file in some])
        sound = {
            bytes.fromhex(file[1] + file[2]): verdict
            for file, verdict in zip(some, read, strict=True)
            if verdict
        }
        if sound:
            cache.durable().put(EARLIER, as_keys(sound), as_table(sound.values()), now=True)
    if files and cache.writable:
        try:
            cache.writable.delete(_FOLDER)
        except SaitenError as error:
            log.warning("The verdicts of an earlier release will be packed again. %s", error)


def _read(store: Store, name: str) -> Verdict | None:
    with suppress(FileNotFoundError, ValidationError):  # packed by another run, or damaged
        return _VERDICT.validate_json(store.read(name))
    return None
