"""Settles a file's format, from its first bytes and its name."""

from saiten.infra.files import File
from saiten.metrics.engine.layout import ROLES
from saiten.tasks.reading.columns import folded
from saiten.tasks.reading.formats.delimited import Delimited
from saiten.tasks.reading.formats.jsonl import JsonLines
from saiten.tasks.reading.formats.parquet import Parquet
from saiten.tasks.reading.settings import Reading
from saiten.tasks.reading.source import Source
from saiten.tasks.reading.streams import Stream


def open_source(file: File, settings: Reading) -> Source:
    if file.url.endswith(".parquet"):
        return Parquet.open(file)
    with file.open() as stored:
        start = stored.read(64)
    if start.startswith(b"PAR1"):
        return Parquet.open(file)
    stream = Stream.of(file, start, settings.encoding)
    if stream.head(1024)[0].lstrip().startswith(b"{"):
        return JsonLines.open(stream)
    return Delimited.open(stream, None, _expected_names(settings), settings.decimal)


def _expected_names(settings: Reading) -> set[str]:
    named = [
        settings.prediction,
        settings.score,
        settings.system,
        *settings.reference,
        *settings.id,
    ]
    usual = [name for names in ROLES.values() for name in names]
    return {folded(name) for name in [*named, *usual, "id", "system"] if name}
