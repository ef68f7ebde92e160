"""How far each row's scene graph overlaps that of its references."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array
from saiten.infra.platforms import Extra
from saiten.metrics.base.kinds import TEXT, TEXTS, Invalid, Kind
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.spice.graph import Proposition, SceneGraph, match
from saiten.metrics.spice.notation import Fact, read_graph, write_fact
from saiten.metrics.spice.parser import SPACY, Parser
from saiten.metrics.spice.vocabulary import COLORS, COUNTS, SIZES

LONGEST_CAPTION = 10_000
"""In characters. The time to read a caption grows faster than its length."""


def _attribute_among(words: frozenset[str]) -> Callable[[Proposition], bool]:
    return lambda parts: len(parts) == 2 and not words.isdisjoint(parts[1].words)


KINDS: Mapping[str, Callable[[Proposition], bool]] = {
    "object": lambda parts: len(parts) == 1,
    "attribute": lambda parts: len(parts) == 2,
    "relation": lambda parts: len(parts) == 3,
    "color": _attribute_among(COLORS),
    "count": _attribute_among(COUNTS),
    "size": _attribute_among(SIZES),
}


@dataclass(frozen=True)
class _Overlap:
    predicted: Sequence[Proposition]
    true: Sequence[Proposition]

    def scores(self) -> tuple[float, float, float]:
        """F1, precision and recall."""
        hits, said, due = len(match(self.predicted, self.true)), len(self.predicted), len(self.true)
        return (2 * hits / (said + due), hits / said, hits / due) if hits else (0.0, 0.0, 0.0)

    def of_kind(self, test: Callable[[Proposition], bool]) -> "_Overlap":
        return _Overlap(list(filter(test, self.predicted)), list(filter(test, self.true)))

    def tuples(self) -> dict[str, list[str]]:
        pairs = match(self.predicted, self.true)
        hits = set(pairs.values())
        shown = {
            "matched": [parts for index, parts in enumerate(self.predicted) if index in hits],
            "extra": [parts for index, parts in enumerate(self.predicted) if index not in hits],
            "missed": [parts for index, parts in enumerate(self.true) if index not in pairs],
        }
        return {
            name: [write_fact(tuple(map(str, parts))) for parts in propositions]
            for name, propositions in shown.items()
        }


class GraphOverlap(Statistic):
    """For texts that are scene graphs."""

    partition_rows = 20_000

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": TEXT, "reference": TEXTS}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        for name, rows in _rows_where(batch, lambda text: read_graph(text) is None):
            remedy = "Write it like '( man , ride , horse ) , ( horse , is , tall ) , ( sky )'"
            yield Invalid(name, rows, "which is not a scene graph", remedy)

    def facts(self, texts: Iterable[str]) -> Mapping[str, Sequence[Fact]]:
        return {text: read_graph(text) or () for text in texts}

    def measure(self, batch: Batch) -> Rows:
        predictions, references = batch["prediction"].to_pylist(), batch["reference"].to_pylist()
        facts = self.facts(dict.fromkeys(chain(predictions, *references)))

        def graph(texts: Sequence[str]) -> list[Proposition]:
            return SceneGraph(fact for text in texts for fact in facts[text]).propositions()

        scores, kind_f, kind_rows, tuples = [], [], [], []
        for prediction, truths in zip(predictions, references, strict=True):
            overlap = _Overlap(graph([prediction]), graph(truths))
            kinds = [overlap.of_kind(test) for test in KINDS.values()]
            scores.append(overlap.scores())
            kind_f.append([kind.scores()[0] for kind in kinds])
            kind_rows.append([bool(kind.true) for kind in kinds])
            if batch.per_row:
                tuples.append(overlap.tuples())
        columns = dict(zip(("f", "precision", "recall"), np.transpose(scores), strict=True))
        columns |= {"kind_f": np.array(kind_f), "kind_rows": np.array(kind_rows)}
        details = {
            name: pa.array([row[name] for row in tuples], pa.list_(pa.string()))
            for name in (tuples[0] if tuples else ())
        }
        return Rows(columns, details=details)


class CaptionOverlap(GraphOverlap):
    """For captions, which are parsed into scene graphs."""

    partition_rows = 2_000

    parser: Parser

    def extras(self) -> Iterable[Extra]:
        return [SPACY]

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        for name, rows in _rows_where(batch, lambda text: len(text) > LONGEST_CAPTION):
            problem = f"but spice reads captions of at most {LONGEST_CAPTION:,} characters"
            yield Invalid(name, rows, problem, "Shorten it")

    def facts(self, texts: Iterable[str]) -> Mapping[str, Sequence[Fact]]:
        return self.parser.parse(texts)


def _rows_where(batch: Batch, test: Callable[[str], bool]) -> Iterable[tuple[str, Array]]:
    """For each input, a mask of the rows in which any text passes the test."""
    yield "prediction", np.array([test(text) for text in batch["prediction"].to_pylist()])
    yield "reference", np.array([any(map(test, row)) for row in batch["reference"].to_pylist()])
