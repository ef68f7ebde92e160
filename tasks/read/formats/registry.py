"""The table of formats, and how a file is matched to one.

A file's first bytes decide, or else `--format`, or else its extension, or else its first lines.
To add a format, write its `Source` in a file of this folder, and give it a line in `FORMATS`.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import quote
from saiten.infra.storage.files import File, not_files, path_at
from saiten.tasks.read.formats import avro, orc, trec
from saiten.tasks.read.formats.annotations import CocoCaptions, KarpathySplits, Reshaped, Squad
from saiten.tasks.read.formats.arrow import FILE_MAGIC, STREAM_MAGIC, Arrow
from saiten.tasks.read.formats.delimited import Delimited
from saiten.tasks.read.formats.harness_logs import HarnessSamples
from saiten.tasks.read.formats.header import has_header
from saiten.tasks.read.formats.inspect_logs import InspectArchive, InspectSamples, require_finished
from saiten.tasks.read.formats.json_document import JsonDocument
from saiten.tasks.read.formats.jsonl import JsonLines, JsonRecords
from saiten.tasks.read.formats.lines import Lines, Transcripts
from saiten.tasks.read.formats.parquet import Parquet
from saiten.tasks.read.formats.paths import with_paths
from saiten.tasks.read.formats.source import ItemSource, Source, shown
from saiten.tasks.read.formats.streams import COMPRESSIONS, Stream
from saiten.tasks.read.formats.xlsx import Xlsx
from saiten.tasks.settings.sections import Reading
from saiten.tasks.table import ROLES, normalize_name

COMPRESSED = re.compile(r"\.(gz|gzip|zst|zstd|bz2)$", re.IGNORECASE)


@dataclass(frozen=True)
class Format:
    open: Callable[[Stream, Opener], Source]
    magic: bytes = b""
    """A pattern for the first bytes of a binary format."""
    extensions: tuple[str, ...] = ()
    """A binary format needs them only if it shares its magic with a later one."""


_NO_COLUMNS = pa.schema([])
"""A JSON file's columns are inferred once it is open."""
_ZIP = rb"PK\x03\x04"

FORMATS = {
    "parquet": Format(lambda stream, _: Parquet.open(stream.file), rb"PAR1"),
    "arrow": Format(lambda stream, _: Arrow.open(stream.file), FILE_MAGIC + b"|" + STREAM_MAGIC),
    "orc": Format(lambda stream, _: orc.Orc.open(stream.file), orc.MAGIC),
    "avro": Format(lambda stream, _: avro.Avro.open(stream.file), avro.MAGIC),
    "eval": Format(lambda stream, _: InspectArchive(stream.file, _NO_COLUMNS), _ZIP, (".eval",)),
    "xlsx": Format(
        lambda stream, opener: Xlsx.open(
            stream.file, opener.settings.sheet, opener.expected, opener.decimal
        ),
        _ZIP,
    ),
    "csv": Format(
        lambda stream, opener: Delimited.open(stream, True, opener.expected, opener.decimal),
        extensions=(".csv", ".tsv"),
    ),
    "unquoted-tsv": Format(
        lambda stream, opener: Delimited.open(stream, False, opener.expected, opener.decimal)
    ),
    "jsonl": Format(
        lambda stream, _: JsonLines(stream.file, _NO_COLUMNS, stream),
        extensions=(".jsonl", ".ndjson"),
    ),
    "json": Format(
        lambda stream, opener: JsonDocument.open(
            stream, opener.expected, opener.column if opener.settings.truth else None
        )
    ),
    "text": Format(lambda stream, opener: Lines.open(stream, opener.column, opener.decimal)),
    "kaldi": Format(lambda stream, opener: Transcripts.open(stream, opener.column, "kaldi")),
    "trn": Format(
        lambda stream, opener: Transcripts.open(stream, opener.column, "trn"), extensions=(".trn",)
    ),
    "trec": Format(
        lambda stream, opener: (trec.Qrels if opener.truth_of else trec.TrecRun).open(stream)
    ),
}
"""The text formats are also the choices of `--format`, which the settings list."""

_BY_EXTENSION = {
    extension: name
    for name, format in FORMATS.items()
    for extension in format.extensions
    if not format.magic
}
_BENCHMARKS: dict[str, type[Reshaped]] = {
    "annotations": CocoCaptions,
    "images": KarpathySplits,
    "data": Squad,
}
"""JSON files of references, by the key under which they keep their rows."""
SQLITE, DUCKDB = "an SQLite database", "a DuckDB database"
_DATABASES = {SQLITE: rb"SQLite format 3\0", DUCKDB: rb".{8}DUCK..\0\0"}
"""The first bytes of the files that `--sql` reads."""
_UNREAD = {
    "an old or encrypted Excel workbook": rb"\xd0\xcf\x11\xe0",
    "compressed with xz, LZ4 or 7-Zip": rb"\xfd7zXZ|\x04\x22\x4d\x18|7z\xbc\xaf",
    "a tar archive": rb".{257}ustar(\0|  \0)",
    "a compressed Parquet, Arrow or xlsx file": rb"PAR1\x15|ARROW1\0|PK\x03\x04",
    "a compressed ORC or Avro file": orc.MAGIC + b"|" + avro.MAGIC,
    "a NumPy array": rb"\x93NUMPY",
    "a pickle": rb"\x80[\x02-\x05]",
    "an HDF5 file": rb"\x89HDF",
    "an R data file": rb"(RDX\d\n)?X\n\0\0",
    "a Stata or SPSS file": rb"<stata_dta>|\$FL[23]@",
}
"""The first bytes of formats that are refused by name."""


@dataclass(frozen=True)
class Opener:
    """Opens the files of one side of a run."""

    settings: Reading
    truth_of: Source | None = None
    """For the files of `--truth`, the first file of predictions."""
    named: tuple[str, ...] = ()
    """The columns that the settings mention."""
    sought: tuple[str, ...] = ()
    """Those of `named` that a JSON file is searched for, if its first rows lack them."""
    matches_verbatim: bool = False
    """Whether `exact_match` is asked for, with nothing to say how answers are compared."""

    def __call__(self, file: File) -> Source:
        source = self._open(file)
        if isinstance(source, JsonRecords):
            source = self._with_columns(source)
        named = () if isinstance(source, ItemSource) else self.named
        return replace(source, schema=with_paths(source.schema, named))

    @property
    def expected(self) -> frozenset[str]:
        """The column names that mark a row as the header."""
        given = self.settings
        named = [given.prediction, given.score, given.system, *given.reference, *given.id]
        usual = [name for names in ROLES.values() for name in names]
        names = [*named, *self.named, *usual, "id", "system"]
        return frozenset(
            normalize_name(part) for name in names if name for part in (name, name.split(".")[0])
        )

    @property
    def column(self) -> str:
        """The name for the values of a format that names none."""
        return "prediction" if self.truth_of is None else "reference"

    @property
    def decimal(self) -> str | None:
        return self.settings.decimal

    def _open(self, file: File) -> Source:
        stream = Stream(file, None)
        start = b"PAR1" if file.url.endswith(".parquet") else _start(stream)  # saves a request
        if name := _binary_format(start, _extension(file)):
            return FORMATS[name].open(stream, self)
        stream = Stream(file, _by_magic(COMPRESSIONS, start))
        start = _start(stream) if stream.compression else start
        if database := _by_magic(_DATABASES, start):
            raise not_files(shown(file), database)
        if unread := _by_magic(_UNREAD, start):
            raise InputError(
                f"{shown(file)} is {unread}, which Saiten does not read. "
                "Save it as xlsx, CSV, JSONL or Parquet; text may be compressed with gzip or zstd."
            )
        stream = stream.with_encoding(start, self.settings.encoding)
        return FORMATS[self._declared(file) or self._detected(stream)].open(stream, self)

    def _with_columns(self, records: JsonRecords) -> JsonRecords:
        """Infers the columns. Those of known benchmarks and harnesses get the usual names."""
        records = records.with_schema(self.sought)
        fields, parts = set(records.schema.names), (records.file, records.schema, records)
        if fields >= HarnessSamples.known_by:
            unnamed = self.settings.system is None and not self.settings.system_per_file
            checked = "reference" not in map(normalize_name, self.named)
            samples = HarnessSamples(*parts, unnamed, checked, self.matches_verbatim)
            return samples.with_schema(self.sought)
        if fields >= InspectSamples.known_by or isinstance(records, InspectArchive):
            missing = self.settings.missing
            # Only the truth can supply the samples that a log lacks, to be scored as empty.
            if missing == "error" or (missing == "empty" and not self.settings.truth):
                require_finished(records)
            return InspectSamples(*parts, missing).with_schema(self.sought)
        layout = _BENCHMARKS.get(getattr(records, "key_of_rows", "")) if self.truth_of else None
        if layout and fields >= layout.known_by:
            return layout(*parts).with_schema(self.sought)
        return records

    def _declared(self, file: File) -> str | None:
        """`--format` is about the input, and about truth whose name ends in the same way."""
        if self.truth_of is None or _extension(file) == _extension(self.truth_of.file):
            return self.settings.format
        return None

    def _detected(self, stream: Stream) -> str:
        """The format of a text file, by its extension and its first lines."""
        head, extension = stream.head().lstrip(), _extension(stream.file)
        if re.search(rb"[\0-\x03]", head[:16]):
            raise InputError(
                f"{shown(stream.file)} is not text, nor a known table. If it is text, name "
                "its encoding with --encoding; if it is compressed, decompress it."
            )
        if extension in (".json", ".jsonl", ".ndjson"):
            return _json_format(head, lines_likely=extension != ".json")
        if self.settings.format in ("text", "kaldi", "trn") and extension not in _BY_EXTENSION:
            return self.settings.format
        is_table = has_header(head, self.expected)
        if extension not in (".csv", ".trn") and self._is_trec(head, extension, is_table):
            return "trec"
        if extension in _BY_EXTENSION:
            return _BY_EXTENSION[extension]
        if re.match(rb'(\[\s*)?\{\s*"', head) and not isinstance(self.truth_of, Lines):
            return _json_format(head, lines_likely=True)
        first = head.partition(b"\n")[0].decode().strip()
        header = normalize_name(self.settings.prediction or "prediction")
        if not self.truth_of and normalize_name(first) == header:
            raise InputError(
                f"{stream.locate(1)}: {quote(first, 'the line')} may be a header or a row. "
                "Remove the headers of files that are matched by line, or pass --format text."
            )
        return "csv" if is_table else "text"

    def _is_trec(self, head: bytes, extension: str, is_table: bool) -> bool:
        short = (
            not is_table
            and re.match(rb"\S+\t\S+\t\d+\r?\n", head)
            and trec.looks_like(trec.SHORT, head)
        )
        if self.truth_of is None:
            long = (self.settings.truth or b"Q0" in head) and trec.looks_like(trec.RUN, head)
            return bool(long or (short and self.settings.truth))
        if isinstance(self.truth_of, trec.TrecRun) and extension not in _BY_EXTENSION:
            return not head.startswith((b"{", b"["))
        beir = re.match(trec.BEIR_HEADER.encode(), head) and "corpus-id" not in self.expected
        return not isinstance(self.truth_of, Lines) and bool(
            beir or short or trec.looks_like(trec.QRELS, head)
        )


def database_in(file: File) -> str | None:
    """`SQLITE` or `DUCKDB`, if the file is one."""
    with path_at(file.url).open(file.size) as stream:  # unchecked, as it may be written meanwhile
        return _by_magic(_DATABASES, stream.read(16))


def _binary_format(start: bytes, extension: str) -> str | None:
    for name, format in FORMATS.items():
        is_named_so = extension in format.extensions or not format.extensions
        if format.magic and is_named_so and re.match(format.magic, start, re.S):
            return name
    return None


def _start(stream: Stream) -> bytes:
    return next(stream.raw(512), b"")


def _by_magic(magics: Mapping[str, bytes], start: bytes) -> str | None:
    return next((name for name, magic in magics.items() if re.match(magic, start, re.S)), None)


def _extension(file: File) -> str:
    return PurePosixPath(COMPRESSED.sub("", file.url)).suffix.lower()


def _json_format(head: bytes, lines_likely: bool) -> str:
    """Tells JSONL from JSON by the content, as people use either extension for both."""
    first, _, rest = head.partition(b"\n")
    if head.startswith(b"[") or first.strip() == b"{":
        return "json"
    with suppress(ValueError, RecursionError):
        if rest.strip() and isinstance(json.loads(first), dict):
            return "jsonl"
    return "jsonl" if lines_likely else "json"
