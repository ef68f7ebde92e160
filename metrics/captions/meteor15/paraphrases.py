"""Meteor's five million English paraphrases, indexed once and then mapped from the user's cache."""

import fcntl
import logging
import os
import tempfile
import threading
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, offsets_of, to_numpy
from saiten.metrics.captions.meteor15.word_lists import installed_file
from saiten.metrics.text.tokens import number_words

_LOADING = threading.Lock()


class Paraphrases(NamedTuple):
    """A trie of phrases. Node 0 is the empty one, and node n has `edges[n - 1]`."""

    edges: Array
    """Sorted: the parent node << 32 | the last word's index in the table's vocabulary."""
    offsets: Array
    partners: Array
    """The paraphrases of node n, in order, are `partners[offsets[n]:offsets[n + 1]]`."""


def paraphrases_for(vocabulary: pa.LargeStringArray) -> tuple[Paraphrases, Array]:
    """The table, and its number for each of these words, or -1."""
    with _LOADING:
        table, words = _load()
    indices = to_numpy(pc.index_in(words, vocabulary).fill_null(-1))
    numbers = np.full(len(vocabulary), -1, np.int64)
    numbers[indices[indices >= 0]] = np.flatnonzero(indices >= 0)
    return table, numbers


@cache
def _load() -> tuple[Paraphrases, pa.LargeStringArray]:
    source = installed_file("data/paraphrase-en.gz")
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111
    path = Path(home, "saiten", f"meteor-paraphrases-1-{source.stat().st_size}.arrow")
    with ExitStack() as held:
        with suppress(OSError):  # indexing takes a gigabyte, so workers wait for the first
            path.parent.mkdir(parents=True, exist_ok=True)
            fcntl.flock(held.enter_context(path.with_suffix(".lock").open("w")), fcntl.LOCK_EX)
        try:
            index = pa.ipc.open_file(pa.memory_map(str(path))).get_batch(0)
        except (OSError, pa.ArrowInvalid):
            index = _index(source)
            with suppress(OSError):  # without a cache, each process makes its own
                _save(index, path)
    *arrays, words = (column.values for column in index.columns)
    return Paraphrases(*map(to_numpy, arrays)), words


def _save(index: pa.RecordBatch, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent) as folder:
        draft = Path(folder, path.name)
        with pa.ipc.new_file(str(draft), index.schema) as writer:
            writer.write_batch(index)
        draft.replace(path)


def _index(source: Path) -> pa.RecordBatch:
    """One row, whose cells are the arrays of `Paraphrases` and the vocabulary."""
    logging.getLogger("saiten").info("Indexing Meteor's paraphrases; later runs reuse them.")
    phrases, pairs = _read(source)
    tokens = number_words(phrases)
    nodes, levels, count = np.zeros(len(phrases), np.int64), [], 1
    for depth in range(tokens.lengths.max()):
        longer = np.flatnonzero(tokens.lengths > depth)
        keys = nodes[longer] << 32 | tokens.ids[tokens.offsets[longer] + depth]
        edges, indices = np.unique(keys, return_inverse=True)
        nodes[longer], count = count + indices, count + len(edges)
        levels.append(edges)
    links = np.sort(nodes[pairs[0::2]] << 32 | nodes[pairs[1::2]])
    offsets = offsets_of(np.bincount(links >> 32, minlength=count)).astype(np.int32)
    columns: list[pa.Array] = [
        np.concatenate(levels),
        offsets,
        links.astype(np.int32),
        tokens.vocabulary,
    ]
    cells = [pa.LargeListArray.from_arrays([0, len(column)], column) for column in columns]
    return pa.record_batch(cells, names=[*Paraphrases._fields, "words"])


def _read(source: Path) -> tuple[pa.LargeStringArray, Array]:
    """Each entry is three lines: a probability, a phrase and its paraphrase."""
    from pyarrow import csv

    reader = csv.open_csv(
        source,
        csv.ReadOptions(column_names=["line"]),
        csv.ParseOptions(delimiter="\x01", quote_char=False, ignore_empty_lines=False),
        csv.ConvertOptions(column_types={"line": pa.string()}),
    )
    chunks, done = [], 0
    for batch in reader:
        chunks.append(batch["line"].filter(np.arange(done, done + len(batch)) % 3 > 0))
        done += len(batch)
    encoded = pa.chunked_array(chunks).dictionary_encode().chunks
    phrases = encoded[-1].dictionary.cast(pa.large_string())
    return phrases, np.concatenate([to_numpy(chunk.indices) for chunk in encoded])
