"""The logs of Inspect (inspect.aisi.org.uk), as `.eval` archives or as JSON."""

import math
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from io import BufferedReader
from typing import Any

import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.tasks.read.formats import limits
from saiten.tasks.read.formats.annotations import Reshaped
from saiten.tasks.read.formats.json_document import Cursor, JsonDocument
from saiten.tasks.read.formats.jsonl import Chunk, JsonRecords, Record
from saiten.tasks.read.formats.paths import DECODER
from saiten.tasks.read.formats.source import Wanted

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
"""Correct, partly correct, incorrect and no answer, as Inspect's `value_to_float` has them."""
_WORDS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
"""That function takes these in any case."""
_UNFINISHED = {
    "started": "is still running, or has crashed",
    "cancelled": "was cancelled",
    "error": "ended with an error",
}
"""By the log's `status`."""


@dataclass(frozen=True)
class InspectArchive(JsonRecords):
    """An `.eval` file: a zip archive with a JSON file for each sample and epoch."""

    unit = "sample"

    def chunks(self, size: int) -> Iterator[Chunk]:
        with self._archive() as archive:
            # A sample that was tried again is written again, and the last one counts.
            last = {e.filename: e for e in archive.infolist() if e.filename.startswith("samples/")}
            entries = [last[name] for name in sorted(last, key=lambda name: (len(name), name))]
            limits.check_expansion(str(self), self.file.size, sum(e.file_size for e in entries))
            chunk, size_so_far = [], 0
            for position, entry in enumerate(entries, 1):
                if entry.file_size > limits.ROW_BYTES:
                    raise limits.row_too_long(self.locate(position))
                chunk.append((position, DECODER.decode(archive.read(entry).decode())))
                size_so_far += entry.file_size
                if size_so_far > size or position == len(entries):
                    yield chunk
                    chunk, size_so_far = [], 0

    def header(self) -> Record:
        """Inspect writes the header last, so a log without one is running, or has crashed."""
        with self._archive() as archive:
            if "header.json" not in archive.namelist():
                return {"status": "started"}
            size = archive.getinfo("header.json").file_size
            limits.check_expansion(str(self), self.file.size, size)
            return dict(DECODER.decode(archive.read("header.json").decode()))

    def estimated_bytes(self, wanted: Wanted) -> float:
        return 10 * self.file.size

    @contextmanager
    def _archive(self) -> Iterator[Any]:
        if sys.version_info >= (3, 14):
            import zipfile

            from compression.zstd import ZstdError
        else:
            from backports.zstd import ZstdError, zipfile

        damage = zipfile.BadZipFile, ZstdError, zlib.error, EOFError, NotImplementedError
        with self.file.open() as stored:
            try:
                yield zipfile.ZipFile(BufferedReader(stored, limits.MIB))  # type: ignore[type-var]
            except InputError:
                raise
            except (*damage, ValueError, OSError, RecursionError) as error:
                raise InputError(
                    f"{self} cannot be read as a log of Inspect{private(f' ({error})')}. "
                    "It may be cut off or damaged: write or copy it again."
                ) from None


@dataclass(frozen=True)
class InspectSamples(Reshaped):
    """A row for each sample and epoch."""

    missing: str = "error"
    """What `--missing` says of a sample that ended with an error, and so has no prediction."""

    title = "a sample of Inspect"
    known_by = frozenset({"id", "epoch", "input", "target", "output", "messages"})

    def _rows(self, record: Record) -> Iterator[Record]:
        def text(content: Any) -> Any:
            """Content is a text, or a list of parts. A long text may be kept as an attachment."""
            if isinstance(content, list):
                return "\n".join(text(part["text"]) for part in content if part["type"] == "text")
            attached = record.get("attachments") or {}
            return content and attached.get(content.removeprefix("attachment://"), content)

        if self.missing == "skip" and _has_failed(record):
            return
        asked, output = record["input"], record["output"]
        answers = [choice["message"]["content"] for choice in output.get("choices", [])]
        row = {
            "prediction": text(output.get("completion") or next(iter(answers), None)),
            "source": text(asked[-1]["content"] if isinstance(asked, list) else asked),
            "model": output.get("model"),
        }
        for scorer, score in (record.get("scores") or {}).items():
            row[f"score_{scorer}"] = _as_number(score["value"])
        yield row | {k: v for k, v in record.items() if not k.startswith(("events", "attachments"))}

    def _table(self, chunk: Chunk, wanted: Wanted) -> pa.Table:
        if self.missing == "error" and "prediction" in wanted:
            for position, row in chunk:
                if _has_failed(row):
                    raise InputError(
                        f"{self.locate(position)}: the sample ended with an error, and Inspect did "
                        "not score it. Pass --missing skip to leave such samples out, as Inspect "
                        "does, or --missing empty to score whatever they had answered."
                    )
        return super()._table(chunk, wanted)


def require_finished(log: JsonRecords) -> None:
    """Refuses a log that lacks samples, as those that finish first are no fair share of all."""
    header = log.header() if isinstance(log, InspectArchive) else _header_of_json(log)
    problem, results = _UNFINISHED.get(str(header.get("status"))), header.get("results") or {}
    # A task that was drained has the status "success", and this count.
    logged, planned = results.get("logged_samples"), results.get("total_samples", 0)
    if not problem and logged is not None and logged < planned:
        problem = f"was stopped after {logged:,} of its {planned:,} samples"
    if problem:
        raise InputError(
            f"{log} is the log of an evaluation that {problem}. Finish it with inspect "
            "eval-retry, or pass --missing skip to score the samples that it has."
        )


def _header_of_json(log: JsonRecords) -> Record:
    """Inspect writes these fields before the samples. Samples saved by themselves have none."""
    header: Record = {}
    if isinstance(log, JsonDocument) and log.key_of_rows:
        for key, value in Cursor(log.stream).fields():
            if key == log.key_of_rows and "status" in header:
                break
            header[key] = value
    return header


def _has_failed(sample: Record) -> bool:
    return bool(sample.get("error")) and not sample.get("scores")


def _as_number(value: Any) -> Any:
    """A score as Inspect's metrics count it. Text that it would count as 0 by default stays text.

    >>> _as_number({"tone": "P", "facts": ["Yes", "0.25"], "topic": "law"})
    {'tone': 0.5, 'facts': [1.0, 0.25], 'topic': 'law'}
    """
    if isinstance(value, dict):
        return {key: _as_number(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return [_as_number(inner) for inner in value]
    if not isinstance(value, str):
        return value
    with suppress(ValueError):
        if math.isfinite(number := float(value)):
            return number
    return _GRADES.get(value, _WORDS.get(value.lower(), value))
