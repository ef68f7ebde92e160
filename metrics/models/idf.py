"""Inverse document frequencies of tokens. Each reference of a system is a document."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from saiten.infra.buffers import Array
from saiten.metrics.base.kinds import TEXTS, Kind
from saiten.metrics.base.statistic import Batch, Corpus, CorpusPass
from saiten.metrics.models.neural import ModelStep, RevisionLookup

System = str | None
_EVERY_DOCUMENT = -1
"""A token that every document is given, so that its frequency is their number."""


@dataclass(frozen=True)
class IdfWeights:
    tokens: Array
    """Sorted and distinct."""
    documents: Array

    @staticmethod
    def total(parts: list["IdfWeights"]) -> "IdfWeights":
        tokens, indices = np.unique(np.concatenate([p.tokens for p in parts]), return_inverse=True)
        documents = np.bincount(indices, np.concatenate([p.documents for p in parts]))
        return IdfWeights(tokens, documents.astype(np.int64))

    @staticmethod
    def of_document(ids: Array) -> "IdfWeights":
        tokens = np.unique(np.append(ids, _EVERY_DOCUMENT))
        return IdfWeights(tokens, np.ones_like(tokens))

    @cached_property
    def digest(self) -> str:
        return hashlib.sha256(self.tokens.tobytes() + self.documents.tobytes()).hexdigest()

    def idf(self, ids: Array) -> Array:
        """log((documents + 1) / (documents with the token + 1))"""
        indices = np.minimum(np.searchsorted(self.tokens, ids), len(self.tokens) - 1)
        having = np.where(self.tokens[indices] == ids, self.documents[indices], 0)
        return np.log((self.documents[0] + 1) / (having + 1))


class IdfPass(ModelStep, CorpusPass[Mapping[System, IdfWeights]]):
    """The vocabulary bounds a system's frequencies, so they are small enough to go with tasks."""

    truncate: bool

    weighs_rows = True

    def inputs(self) -> Mapping[str, Kind]:
        return {"reference": TEXTS}

    def run(self, corpus: Corpus) -> Mapping[System, IdfWeights]:
        revision = RevisionLookup(model=self.model, device=self.device).run(corpus)
        by_system = (
            corpus.reduce(partial(_count, self.model, revision, self.truncate), _merge) or {}
        )
        # Most systems have the same references, and one object is pickled once.
        distinct: dict[str, IdfWeights] = {}
        return {
            system: distinct.setdefault(weights.digest, weights)
            for system, weights in by_system.items()
        }

    def fingerprint(self, outcome: Mapping[System, IdfWeights]) -> str:
        return repr(sorted(repr((system, weights.digest)) for system, weights in outcome.items()))


def _count(model: str, revision: str, truncate: bool, batch: Batch) -> dict[System, IdfWeights]:
    from saiten.metrics.models.tokens import load_tokenizer

    distinct = batch["reference"].flatten().unique().to_pylist()
    tokens = load_tokenizer(model, revision, truncate)(distinct)
    documents = dict(zip(distinct, map(IdfWeights.of_document, tokens.split()), strict=True))
    rows = zip(batch.systems.to_pylist(), batch["reference"].to_pylist(), strict=True)
    return _merge([{system: documents[text]} for system, texts in rows for text in texts])


def _merge(parts: list[dict[System, IdfWeights]]) -> dict[System, IdfWeights]:
    by_system = defaultdict(list)
    for part in parts:
        for system, frequencies in part.items():
            by_system[system].append(frequencies)
    return {
        system: IdfWeights.total(parts_of_system) for system, parts_of_system in by_system.items()
    }
