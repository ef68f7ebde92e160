"""Rebuild the shipped tables from WordNet 3.0's database files, whose format is wndb(5).

Usage: python -m saiten.metrics.wordnet.build /usr/share/wordnet
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from saiten.metrics.wordnet.lexicon import DATA, PARTS_OF_SPEECH

_POSITION_MARKER = re.compile(r"\((a|p|ip)\)$")  # "galore(ip)" follows its noun


def senses(database: Path) -> pa.Table:
    """One row for each name in each synset, in the order that `WordNet` searches."""
    rows = []
    for code, part in enumerate(PARTS_OF_SPEECH):
        records = {fields[0]: fields for fields in _records(database / f"data.{part}")}
        for entry, _, count, *rest in _records(database / f"index.{part}"):
            for offset in rest[-int(count) :]:
                names = [name for name in _names(records[offset]) if name.lower() == entry]
                rows += [(name, code, offset, _is_being(records[offset])) for name in names]
    rows.sort(key=lambda row: row[0].lower())

    # Synsets numbered as they first appear mostly count up by one, which compresses well.
    numbers: dict[tuple[int, str], int] = {}
    synsets = [numbers.setdefault((code, offset), len(numbers)) for _, code, offset, _ in rows]
    return pa.table(
        {
            "name": [row[0] for row in rows],
            "part": pa.array([row[1] for row in rows], pa.uint8()),
            "synset": pa.array(synsets, pa.int32()),
            "being": [row[3] for row in rows],
        }
    )


def irregular(database: Path) -> pa.Table:
    """Irregular forms and their bases. Of a form listed twice, NLTK keeps the last line."""
    listed = {
        (form, code): bases
        for code, part in enumerate(PARTS_OF_SPEECH)
        for form, *bases in _records(database / f"{part}.exc")
    }
    return pa.Table.from_pylist(
        [{"form": form, "part": code, "bases": bases} for (form, code), bases in listed.items()]
    )


def _records(path: Path) -> Iterator[list[str]]:
    """The fields of each line below the licence, which is indented."""
    lines = path.read_text(encoding="utf-8").splitlines()
    return (line.split() for line in lines if not line.startswith(" "))


def _names(synset: list[str]) -> list[str]:
    count = int(synset[3], 16)
    return [_POSITION_MARKER.sub("", name) for name in synset[4 : 4 + 2 * count : 2]]


def _is_being(synset: list[str]) -> bool:
    """Whether it is filed under noun.animal or noun.person, or is at the top of those files."""
    return synset[1] in ("05", "18") or synset[4] in ("animal", "person", "people")


def _write(table: pa.Table, name: str, /, **encodings: str) -> None:
    pq.write_table(
        table,
        DATA / f"{name}.parquet",
        compression="zstd",
        compression_level=22,
        use_dictionary=["part"],
        column_encoding=encodings,
        max_rows_per_page=len(table),
    )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder = Path(sys.argv[1])
    _write(senses(folder), "senses", name="DELTA_BYTE_ARRAY", synset="BYTE_STREAM_SPLIT")
    _write(irregular(folder), "irregular", form="DELTA_BYTE_ARRAY")
