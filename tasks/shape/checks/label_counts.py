"""What the labels of each system, counted on either side, show to be doubtful."""

from collections import Counter
from collections.abc import Iterable, Mapping

import numpy as np
import pyarrow as pa

from saiten.metrics.base import lazy_polars as pl
from saiten.metrics.base.buffers import is_list, to_numpy
from saiten.metrics.base.cells import find_cells, tally
from saiten.metrics.classification.kinds import Label, Labels, spread
from saiten.metrics.classification.names import (
    MISSING,
    among,
    in_order,
    listing,
)
from saiten.tasks.shape.checks.base import InputCheck, Names, quoted, shortened
from saiten.tasks.shape.checks.label_spellings import (
    Counts,
    is_numeral,
    joined_tags,
    missing_labels,
    printed_labels,
)
from saiten.tasks.shape.checks.look_alikes import contrasted, look, look_alikes, look_or_number
from saiten.tasks.shape.loaded import LoadedPartition

MAX_LINES = 200_000
"""The facts keep this many pairs of a label and a system: those that sort first."""
_MANY = 20
_POSITIVE = {"yes", "y", "t", "true", "pos", "positive", "spam"}


class LabelCounts(InputCheck):
    reference: tuple[str, ...]
    prediction: tuple[str, ...]
    """Empty where the metrics read scores alone."""
    listed: tuple[str, ...] | None
    exclusive: bool
    """Which kind the metrics read the labels as, so that they are converted only once."""
    lacking_positive: Names = ()
    """The metrics that single out one of two classes, and were not told which."""
    averaging: Names = ()
    """Those that have a threshold, and take the macro average by default."""

    def columns(self) -> Iterable[str]:
        return (*self.reference, *self.prediction)

    def collect(self, partition: LoadedPartition) -> pa.Table:
        kind = (Label if self.exclusive else Labels)(self.listed)
        tables = [
            _count(partition.systems, partition.read(side, columns, kind).values, side)
            for side, columns in self._sides.items()
        ]
        facts = pa.concat_tables(tables)
        return self.merge(facts) if len(facts) > MAX_LINES else facts

    def merge(self, facts: pa.Table) -> pa.Table:
        merged = pl.DataFrame(facts).group_by("label", "system").sum()
        if len(merged) > MAX_LINES:
            merged = merged.sort("label", "system").head(MAX_LINES)
        return merged.to_arrow().cast(facts.schema)

    def warnings(self, facts: pa.Table) -> Iterable[str]:
        facts = self.merge(facts)
        systems: dict[str | None, dict[str, Counter[str]]] = {}
        counts = {side: Counter[str]() for side in self._sides}
        for line in sorted(facts.to_pylist(), key=lambda at: (at["system"] or "", at["label"])):
            own = systems.setdefault(line["system"], {side: Counter() for side in counts})
            for side in counts:
                if line[side] and line["label"] != MISSING:
                    counts[side][line["label"]] += line[side]
                    own[side][line["label"]] += line[side]
        everywhere = set().union(*counts.values())
        if not self.listed:
            for side, columns in self._sides.items():
                yield from printed_labels(quoted(columns), counts[side])
                yield from missing_labels(quoted(columns), counts[side], everywhere)
            yield from joined_tags(quoted(self.reference), counts["reference"])
            yield from self._look_alikes(everywhere)
            yield from self._too_many(systems.values())
            yield from self._positive(counts["reference"], everywhere)
        if self.prediction and len(facts) < MAX_LINES:
            yield from self._disjoint(systems)
        if self.averaging and len(self.listed or counts["reference"]) <= 2:
            yield (
                f"{', '.join(self.averaging)} is the mean over both classes of column "
                f"{quoted(self.reference)}, so a model that finds nothing can score 0.5. For the "
                "positive class alone add average=binary; to keep the mean, average=macro."
            )

    @property
    def _sides(self) -> dict[str, tuple[str, ...]]:
        sides = {"reference": self.reference, "prediction": self.prediction}
        return {side: columns for side, columns in sides.items() if columns}

    def _look_alikes(self, labels: set[str]) -> Iterable[str]:
        if alike := look_alikes(labels, look_or_number):
            yield (
                f"Labels in {' and '.join(map(quoted, self._sides.values()))} that differ only by "
                f"case, spaces or spelling count as different classes: {contrasted(alike)}. If "
                "they are one, spell them alike; if not, list the classes with --labels."
            )

    def _too_many(self, systems: Iterable[Mapping[str, Counts]]) -> Iterable[str]:
        for side, labels in (pair for own in systems for pair in own.items()):
            phrases = [label for label in labels if " " in label]
            text = len(phrases) > len(labels) / 2
            if len(labels) >= _MANY and len(labels) > (0.5 if text else 0.9) * sum(labels.values()):
                yield (
                    f"Most values of column {quoted(self._sides[side])} occur once, such as "
                    f"{shortened(min(phrases or labels))!r}, and each counts as a class. For free "
                    f"text use token_f1 or exact_match; if they are ids, name another --{side}."
                )
                return

    def _positive(self, true: Counts, everywhere: set[str]) -> Iterable[str]:
        pair = in_order(true if len(true) == 2 else everywhere)
        named = len(pair) == 2 and not all(map(is_numeral, pair))
        if self.lacking_positive and named and look(pair[1]) not in _POSITIVE:
            yield (
                f"{', '.join(self.lacking_positive)} takes {pair[1]!r} as the positive class of "
                f"column {quoted(self.reference)}, only because it sorts after {pair[0]!r}. Name "
                "it with the option positive=, or list it second in --labels."
            )

    def _disjoint(self, systems: Mapping[str | None, Mapping[str, Counts]]) -> Iterable[str]:
        for system, own in systems.items():
            true, predicted = own["reference"], own["prediction"]
            if true and predicted and not any(among(label, true) in true for label in predicted):
                shown = [
                    listing(list(map(shortened, in_order(side)))) for side in (predicted, true)
                ]
                yield (
                    f"No predicted label{f' of system {system!r}' * (system is not None)} is ever "
                    f"a true one: column {quoted(self.prediction)} holds {shown[0]}, and "
                    f"{quoted(self.reference)} holds {shown[1]}. Spell the classes alike, and "
                    "check that the references are not placeholders."
                )
                return


def _count(systems: pa.DictionaryArray, values: pa.Array, side: str) -> pa.Table:
    labels = values
    if is_list(values.type):
        labels, owners = spread(values)
        systems = systems.take(owners)
    if len(systems.dictionary) == 1:
        rows = tally(to_numpy(labels.indices), len(labels.dictionary))
        used = np.flatnonzero(rows)
        keys, rows = [labels.dictionary.take(used), systems.dictionary.take(0 * used)], rows[used]
    else:
        cells = find_cells([labels, systems], len(labels))
        keys = [key.take(cells.first_rows).cast(pa.large_string()) for key in (labels, systems)]
        rows = tally(cells.of_row, len(cells))
    counts = {name: rows * (name == side) for name in ("reference", "prediction")}
    return pa.table({"label": keys[0], "system": keys[1], **counts})
