"""CIDEr's first pass: in how many of a system's rows the references have each n-gram."""

import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, offsets_of, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.executor import Store
from saiten.infra.hashing import hash_rows
from saiten.metrics.base.kinds import TEXT, TEXTS, Kind
from saiten.metrics.base.statistic import Batch, Corpus, CorpusPass
from saiten.metrics.captions.counts import SCHEMA, Repeated, StoredCounts, add_up, count
from saiten.metrics.captions.saved import SavedFrequencies, save
from saiten.metrics.captions.vectors import ngrams
from saiten.metrics.text.statistic import tokenize
from saiten.metrics.text.tokenizers import Tokenizer

System = str | None


@dataclass(frozen=True)
class _Collected:
    pieces: list[StoredCounts]
    rows: Counter[System]
    ngram_sets: Mapping[System, set[int]]
    """Hashes of the sets of n-grams that the rows' references have. Two are enough to show that
    rows differ, so only the least and the greatest are kept."""


@dataclass(frozen=True)
class Frequencies:
    repeated: Repeated
    """An n-gram that one row has weighs the same as one that none has, so it is not listed."""
    rows: Mapping[System, int]
    """The size of the corpus that each system is weighed by."""
    weightless: frozenset[System]
    """The systems whose references have no n-gram but those that every row has."""

    def corpus_sizes(self, batch: Batch) -> Array:
        sizes = [self.rows.get(system, 0) for system in batch.systems.dictionary.to_pylist()]
        return np.array(sizes)[to_numpy(batch.systems.indices)]

    def are_weightless(self, batch: Batch) -> Array:
        of_systems = [system in self.weightless for system in batch.systems.dictionary.to_pylist()]
        return np.array(of_systems)[to_numpy(batch.systems.indices)]


class DocumentFrequencies(CorpusPass[Frequencies | None]):
    tokenizer: Tokenizer
    saved: SavedFrequencies | None
    """Stands in for the references of every system."""
    save_as: Path | None
    weighs_rows = True

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": TEXT, "reference": TEXTS}

    def identity(self) -> str:
        """Where the files lie makes no difference."""
        return f"cider/{self.version}/{self.tokenizer.name}/{self.saved and self.saved.digest}"

    def fingerprint(self, finding: Frequencies | None) -> str | None:
        return self.saved.digest if self.saved else None

    def salts(self, batch: Batch) -> Array:
        """Keeps the systems' n-grams apart in one table."""
        if self.saved:
            return np.zeros(len(batch), np.int64)
        return _salts(batch.systems.dictionary)[to_numpy(batch.systems.indices)]

    def run(self, corpus: Corpus) -> Frequencies | None:
        store = corpus.executor.scratch
        folder = f"cider/{secrets.token_hex(8)}"  # a pass may run again, on other columns
        collected = corpus.reduce(partial(self._collect, store, folder), _merge)
        if collected is None:
            return None
        pieces, rows = collected.pieces, collected.rows
        weightless = {system for system, sets in collected.ngram_sets.items() if len(sets) == 1}
        if self.save_as and len(rows) > 1:
            raise InputError(
                f"save_frequencies saves those of one system, and the data has {len(rows)}. "
                "Save them from one system's rows; they then serve any number of systems."
            )
        if self.saved:
            rows = Counter(dict.fromkeys(rows, self.saved.rows))
            weightless = set(rows) if self.saved.rows == 1 else set()
            for number, counts in enumerate(self.saved.read()):
                pieces.append(StoredCounts.write(store, f"{folder}/pieces/s{number}", counts, None))
        repeated = add_up(corpus.executor, folder, pieces, keep=bool(self.save_as))
        store.delete(f"{folder}/pieces")
        if self.save_as:
            [(system, size)] = rows.items()
            save(self.save_as, _unsalted(repeated, system), size, self.tokenizer.name)
        return Frequencies(repeated, rows, frozenset(weightless))

    def _collect(self, store: Store, folder: str, batch: Batch) -> _Collected:
        """The predictions' n-grams count for nothing, and are listed to get a reply."""
        hashes = np.zeros(len(batch), np.int64)

        def each_order() -> Iterator[tuple[Array, Array]]:
            for grams in ngrams(tokenize(batch, self.tokenizer), self.salts(batch)):
                hashes[:] += _sums_by_row(grams.keys * grams.in_references, grams.per_row)
                yield grams.keys, grams.in_references & (self.saved is None)

        name = f"{folder}/pieces/{batch.partition}"
        piece = StoredCounts.write(store, name, count(each_order()), batch.partition)
        rows, ngram_sets, codes = Counter[System](), {}, to_numpy(batch.systems.indices)
        for code, system in enumerate(batch.systems.dictionary.to_pylist()):
            if len(own := hashes[codes == code]):
                rows[system], ngram_sets[system] = len(own), {int(own.min()), int(own.max())}
        return _Collected([piece], rows, ngram_sets)


def _sums_by_row(keys: Array, per_row: Array) -> Array:
    """They wrap around, which does a hash no harm."""
    sums, filled = np.zeros(len(per_row), np.int64), per_row > 0
    sums[filled] = np.add.reduceat(keys, offsets_of(per_row)[:-1][filled])
    return sums


def _merge(parts: list[_Collected]) -> _Collected:
    ngram_sets: dict[System, set[int]] = {}
    for system, own in (pair for part in parts for pair in part.ngram_sets.items()):
        both = own | ngram_sets.get(system, set())
        ngram_sets[system] = {min(both), max(both)}
    pieces = [piece for part in parts for piece in part.pieces]
    return _Collected(pieces, sum((part.rows for part in parts), Counter()), ngram_sets)


def _salts(systems: pa.Array) -> Array:
    return (hash_rows([systems]) >> np.uint64(1)).astype(np.int64)


def _unsalted(repeated: Repeated, system: System) -> Iterable[pa.Table]:
    [salt] = _salts(pa.array([system], pa.large_string()))
    for shard in repeated:
        yield pa.table([shard["key"].to_numpy() ^ salt, shard["count"]], schema=SCHEMA)
