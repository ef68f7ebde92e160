"""Settles a file's format: by its first bytes, by `--format`, by its name, or by its head."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import quote
from saiten.infra.storage.files import File
from saiten.tasks.read.formats import trec
from saiten.tasks.read.formats.annotations import CocoCaptions, KarpathySplits, Reshaped, Squad
from saiten.tasks.read.formats.arrow import FILE_MAGIC, STREAM_MAGIC, Arrow
from saiten.tasks.read.formats.columns import TEXT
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

_SUFFIXES = {".csv": "csv", ".tsv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl", ".trn": "trn"}
_BENCHMARKS: dict[str, type[Reshaped]] = {
    "annotations": CocoCaptions,
    "images": KarpathySplits,
    "data": Squad,
}
"""By the key under which their files keep the rows."""
_UNREAD = {
    "an old or encrypted Excel workbook": rb"\xd0\xcf\x11\xe0",
    "compressed with xz, LZ4 or 7-Zip": rb"\xfd7zXZ|\x04\x22\x4d\x18|7z\xbc\xaf",
    "a tar archive": rb".{257}ustar(\0|  \0)",
    "a compressed Parquet, Arrow or xlsx file": rb"PAR1\x15|ARROW1\0|PK\x03\x04",
    "an ORC file": rb"ORC.{0,64}[\0-\x08]",
    "an Avro file": rb"Obj\x01",
    "a NumPy array": rb"\x93NUMPY",
    "a pickle": rb"\x80[\x02-\x05]",
    "an HDF5 file": rb"\x89HDF",
    "an SQLite database": rb"SQLite format 3\0",
    "a DuckDB database": rb".{8}DUCK..\0\0",
    "an R data file": rb"(RDX\d\n)?X\n\0\0",
    "a Stata or SPSS file": rb"<stata_dta>|\$FL[23]@",
}


@dataclass(frozen=True)
class Opener:
    """Opens the files of one side of a run."""

    settings: Reading
    truth_of: Source | None = None
    """For the files of `--truth`, the first file of predictions."""
    named: tuple[str, ...] = ()
    """The columns that the settings mention."""
    sought: tuple[str, ...] = ()
    """Those of them for which a JSON file is searched beyond its head."""
    matches_verbatim: bool = False
    """Whether `exact_match` is asked for, with nothing to say how answers are compared."""

    def __call__(self, file: File) -> Source:
        source = self._open(file)
        if isinstance(source, JsonRecords):
            source = self._described(source)
        named = () if isinstance(source, ItemSource) else self.named
        return replace(source, schema=with_paths(source.schema, named, source.untyped))

    def _open(self, file: File) -> Source:
        start = b"PAR1" if file.url.endswith(".parquet") else _start(Stream(file, None))
        if start.startswith(b"PAR1"):
            return Parquet.open(file)
        if start.startswith((FILE_MAGIC, STREAM_MAGIC)):
            return Arrow.open(file)
        if start.startswith(b"PK\x03\x04") and _suffix(file) == ".eval":
            return InspectArchive(file, pa.schema([]))
        if start.startswith(b"PK\x03\x04"):
            return Xlsx.open(file, self.settings.sheet, self._expected, self.settings.decimal)
        stream = Stream(file, _known(COMPRESSIONS, start))
        start = _start(stream) if stream.compression else start
        if unread := _known(_UNREAD, start):
            raise InputError(
                f"{shown(file)} is {unread}, which Saiten does not read. "
                "Save it as xlsx, CSV, JSONL or Parquet; text may be compressed with gzip or zstd."
            )
        stream = stream.decoded(start, self.settings.encoding)
        return self._open_text(stream, self._declared(file) or self._detected(stream))

    def _open_text(self, stream: Stream, format_name: str) -> Source:
        file, decimal = stream.file, self.settings.decimal
        column = "prediction" if self.truth_of is None else "reference"
        match format_name:
            case "jsonl":
                return JsonLines(file, pa.schema([]), stream)
            case "json":
                return JsonDocument.open(
                    stream, self._expected, column if self.settings.truth else None
                )
            case "trec":
                return (trec.TrecRun if self.truth_of is None else trec.Qrels).open(stream)
            case "text":
                return Lines(file, pa.schema({column: TEXT}), stream, decimal)
            case "kaldi" | "trn":
                return Transcripts(file, pa.schema({"id": TEXT, column: TEXT}), stream, format_name)
        return Delimited.open(stream, format_name != "unquoted-tsv", self._expected, decimal)

    def _described(self, records: JsonRecords) -> JsonRecords:
        """The files of well-known benchmarks and harnesses get the usual column names."""
        records = records.described(self.sought)
        fields, parts = set(records.schema.names), (records.file, records.schema, records)
        if fields >= HarnessSamples.marks:
            unnamed = self.settings.system is None and not self.settings.system_per_file
            checked = "reference" not in map(normalize_name, self.named)
            samples = HarnessSamples(*parts, unnamed, checked, self.matches_verbatim)
            return samples.described(self.sought)
        if fields >= InspectSamples.marks or isinstance(records, InspectArchive):
            missing = self.settings.missing
            # Only the truth can supply the samples that a log lacks, to be scored as empty.
            if missing == "error" or (missing == "empty" and not self.settings.truth):
                require_finished(records)
            return InspectSamples(*parts, missing).described(self.sought)
        layout = _BENCHMARKS.get(getattr(records, "key_of_rows", "")) if self.truth_of else None
        if layout and fields >= layout.marks:
            return layout(*parts).described(self.sought)
        return records

    def _declared(self, file: File) -> str | None:
        """`--format` is about the input, and about truth whose name ends in the same way."""
        if self.truth_of is None or _suffix(file) == _suffix(self.truth_of.file):
            return self.settings.format
        return None

    def _detected(self, stream: Stream) -> str:
        head, suffix = stream.head().lstrip(), _suffix(stream.file)
        if re.search(rb"[\0-\x03]", head[:16]):
            raise InputError(
                f"{shown(stream.file)} is not text, Parquet, Arrow or xlsx. If it is text, name "
                "its encoding with --encoding; if it is compressed, decompress it."
            )
        if suffix in (".json", ".jsonl", ".ndjson"):
            return _json_layout(head, lines_likely=suffix != ".json")
        if self.settings.format in ("text", "kaldi", "trn") and suffix not in _SUFFIXES:
            return self.settings.format
        is_table = has_header(head, self._expected)
        if suffix not in (".csv", ".trn") and self._is_trec(head, suffix, is_table):
            return "trec"
        if suffix in _SUFFIXES:
            return _SUFFIXES[suffix]
        if re.match(rb'(\[\s*)?\{\s*"', head) and not isinstance(self.truth_of, Lines):
            return _json_layout(head, lines_likely=True)
        first = head.partition(b"\n")[0].decode().strip()
        if not self.truth_of and normalize_name(first) == normalize_name(
            self.settings.prediction or "prediction"
        ):
            raise InputError(
                f"{stream.locate(1)}: {quote(first, 'the line')} may be a header or a row. "
                "Remove the headers of files that are matched by line, or pass --format text."
            )
        return "csv" if is_table else "text"

    def _is_trec(self, head: bytes, suffix: str, is_table: bool) -> bool:
        short = (
            not is_table
            and re.match(rb"\S+\t\S+\t\d+\r?\n", head)
            and trec.looks_like(trec.SHORT, head)
        )
        if self.truth_of is None:
            long = (self.settings.truth or b"Q0" in head) and trec.looks_like(trec.RUN, head)
            return bool(long or (short and self.settings.truth))
        if isinstance(self.truth_of, trec.TrecRun) and suffix not in _SUFFIXES:
            return not head.startswith((b"{", b"["))
        beir = re.match(trec.BEIR_HEADER.encode(), head) and "corpus-id" not in self._expected
        return not isinstance(self.truth_of, Lines) and bool(
            beir or short or trec.looks_like(trec.QRELS, head)
        )

    @property
    def _expected(self) -> frozenset[str]:
        """The column names that mark a row as the header."""
        given = self.settings
        named = [given.prediction, given.score, given.system, *given.reference, *given.id]
        usual = [name for names in ROLES.values() for name in names]
        names = [*named, *self.named, *usual, "id", "system"]
        return frozenset(
            normalize_name(part) for name in names if name for part in (name, name.split(".")[0])
        )


def _start(stream: Stream) -> bytes:
    return next(stream.raw(512), b"")


def _known(magics: Mapping[str, bytes], start: bytes) -> str | None:
    return next((name for name, magic in magics.items() if re.match(magic, start, re.S)), None)


def _suffix(file: File) -> str:
    return PurePosixPath(COMPRESSED.sub("", file.url)).suffix.lower()


def _json_layout(head: bytes, lines_likely: bool) -> str:
    """People name files .json and .jsonl whichever they hold."""
    first, _, rest = head.partition(b"\n")
    if head.startswith(b"[") or first.strip() == b"{":
        return "json"
    with suppress(ValueError, RecursionError):
        if rest.strip() and isinstance(json.loads(first), dict):
            return "jsonl"
    return "jsonl" if lines_likely else "json"
