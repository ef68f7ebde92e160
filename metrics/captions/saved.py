"""The file in which CIDEr's document frequencies are kept for later runs.

It is Parquet. Each line has the `key` of an n-gram that two or more rows have, and the `count`
of those rows. The metadata says how many rows there were, and how they were tokenised.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Self

import pyarrow as pa
import pyarrow.parquet as pq

from saiten.infra.buffers import to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.statistic import Options
from saiten.metrics.captions.counts import SCHEMA, SHARD_ENTRIES

FORMAT_VERSION = 1
_METADATA = b"saiten.cider"
_REMEDY = "Make it with -m cider:save_frequencies=FILE."


class SavedFrequencies(Options):
    path: Path
    digest: str
    rows: int
    tokenize: str

    @classmethod
    def open(cls, path: Path) -> Self:
        try:
            about = json.loads((pq.read_schema(path).metadata or {})[_METADATA])
            with path.open("rb") as file:
                digest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
        except FileNotFoundError:
            raise InputError(f"There is no file {path} of frequencies. {_REMEDY}") from None
        except (OSError, KeyError, ValueError):
            raise InputError(f"{path} is not a file of CIDEr's frequencies. {_REMEDY}") from None
        if about["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {about['format_version']}, and this Saiten reads "
                f"version {FORMAT_VERSION}. {_REMEDY}"
            )
        return cls(path=path, digest=digest, rows=about["rows"], tokenize=about["tokenize"])

    def read(self) -> Iterator[pa.Table]:
        try:
            with pq.ParquetFile(self.path, page_checksum_verification=True) as file:
                for batch in file.iter_batches(SHARD_ENTRIES):
                    if (to_numpy(batch["key"]) < 0).any():
                        raise InputError(f"{self.path} is damaged: a key is negative. {_REMEDY}")
                    yield pa.table([batch["key"], batch["count"]], schema=SCHEMA).sort_by("key")
        except (OSError, pa.ArrowException) as error:
            raise InputError(f"{self.path} is damaged: {error}. {_REMEDY}") from error


def save(path: Path, shards: Iterable[pa.Table], rows: int, tokenize: str) -> None:
    """Readers see the whole file or none of it."""
    about = {"format_version": FORMAT_VERSION, "rows": rows, "tokenize": tokenize}
    schema = SCHEMA.with_metadata({_METADATA: json.dumps(about)})
    unfinished = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with pq.ParquetWriter(
            unfinished, schema, use_dictionary=["count"], write_page_checksum=True
        ) as writer:
            for counts in shards:
                writer.write_table(counts)
        unfinished.replace(path)
    except OSError as error:
        raise InputError(f"The frequencies cannot be saved as {path}: {error}.") from error
    finally:
        if unfinished.exists():
            unfinished.unlink()
