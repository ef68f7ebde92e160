"""Python's objects that were printed into a text column: `tensor(1)`, `b'…'`, `['…']`, `{…}`."""

import ast
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, is_list, is_text, list_buffers, text_buffers, to_numpy
from saiten.infra.errors import InputError
from saiten.infra.quoting import such_as
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.kinds import Text, Texts
from saiten.metrics.classification.kinds import Label, Labels
from saiten.tasks.plan.plan import Input, Rewrite, Ruling
from saiten.tasks.read.formats.lists import parse_cell, texts_in
from saiten.tasks.read.stage import count_predicted_lists, lists_are_answers
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule, labels_of, leaves

_CALL = re.compile(r"(?:tensor|array|np\.\w+)\((.*?)(?:,\s*\w+=[^=]*)*\)|np\.(True|False)_", re.S)
"""With keywords such as `device='cuda:0'` after the value."""
_BYTES = re.compile(r"b'.*'|b\".*\"", re.S)
_OBJECT = (
    r"""(?s)^(\[\s*(np\.str_\(|b|\[)?['"].*\]|\[?\{['"].*\}\]?|\(['"].*['"],.*\)"""
    r"""|b'.*'|b".*"|\[?(tensor|array|np\.\w+)\(.*\)\]?)\s*$"""
)
"""Texts that no sentence looks like. `[1]` and `[laughs]` are not among them."""
_OPENS, _CLOSES = (np.isin(np.arange(256), list(marks)) for marks in (b"[({btan", b"])}'\"\n"))
_COMPARE_WORDS = ("answers", "captions", "models", "speech", "spice", "structured", "text")
"""The domains whose metrics take prose. A judge or a plugin may well be meant to read JSON."""
_FIRST_ROWS = 8


def value_inside(text: str, numbers: bool = True) -> str | None:
    """The one value that a printed object holds, as text, or None if the text is no such object.

    Where prose is expected, `numbers` is false, as `[1]` may then be a footnote's mark.

    >>> list(map(value_inside, ["tensor(1, device='cuda:0')", "b'tea'", "['a']", "a"]))
    ['1', 'tea', 'a', None]
    """
    text = text.strip()
    if _BYTES.fullmatch(text):
        with suppress(ValueError, SyntaxError, AttributeError):
            return ast.literal_eval(text).decode()
        return None
    if call := _CALL.fullmatch(text):
        value, numbers = parse_cell(f"[{call[2] or call[1]}]"), True
    elif text.startswith("[b") and text.endswith("]"):
        return value_inside(text[1:-1])
    else:
        value = parse_cell(text) if text.startswith(("[", "(")) else None
    while isinstance(value, list) and len(value) == 1:
        [value] = value
    return str(value) if isinstance(value, (str, int, float) if numbers else str) else None


@dataclass(frozen=True)
class Unprinted(Rewrite):
    name = "printed"

    def apply(self, values: pa.Array) -> pa.Array:
        if is_list(values.type):
            items, offsets = list_buffers(values)
            return pa.LargeListArray.from_arrays(offsets, self.apply(items), mask=values.is_null())
        encoded = values.dictionary_encode()
        inside = [value_inside(text) for text in encoded.dictionary.to_pylist()]
        return pa.array(inside, pa.large_string()).fill_null("").take(encoded.indices)


@dataclass(frozen=True)
class PrintedColumn(Rule):
    """Reads the values inside, where every cell that is not empty prints one."""

    name = "printed"
    source: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        for source in metric.inputs():
            is_prose = isinstance(source.kind, Text | Texts) and _compares_words(metric)
            if is_prose or source.kind.numeric or isinstance(source.kind, Label):
                dtype = metric.type_of(source)
                if is_text(dtype.value_type if is_list(dtype) else dtype):
                    yield cls(source)

    def count(self, partition: LoadedPartition) -> Facts:
        """One cell that is no printed value refutes the rule, so the counting stops there."""
        texts, _ = leaves(partition.values(self.source))
        numbers = not isinstance(self.source.kind, Text | Texts)
        for some in (texts[:_FIRST_ROWS], texts):
            cells = [text for text in pc.unique(some).to_pylist() if text and text.strip()]
            if any(value_inside(text, numbers) is None for text in cells):
                return Facts({"plain": 1})
        return Facts({"printed": len(cells)}, {"printed": min(cells)} if cells else {})

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return facts["plain"] > 0

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        if facts["printed"]:
            yield Ruling(
                f"Column {self.source.quoted} holds printed objects"
                f"{such_as(facts.examples['printed'])}, and the values inside were read.",
                rewrites={self.source.name: Unprinted()},
            )


@dataclass(frozen=True)
class PrintedAgainstProse(Rule):
    """Refuses a side that is mostly printed objects, unless the other side has some too."""

    name = "printed"
    prediction: Input
    reference: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        prediction, reference = metric.input("prediction", Text), metric.input("reference", Texts)
        if prediction and reference and _compares_words(metric):
            yield cls(prediction, reference)

    def count(self, partition: LoadedPartition) -> Facts:
        names = [name or "" for name in partition.systems.dictionary.to_pylist()]
        systems = to_numpy(partition.systems.indices)
        members = {"rows": systems}
        examples: dict[Fact, str] = {}
        for side in (self.prediction, self.reference):
            texts, rows = leaves(partition.values(side))
            if is_text(texts.type) and len(objects := _printed_objects(texts)):
                members[side.name] = systems[np.unique(rows[objects])]
                examples[side.name] = pc.min(texts.take(objects)).as_py()
        counts: dict[Fact, int] = {
            (f"printed {what}", name): size
            for what, own in members.items()
            for name, size in zip(names, np.bincount(own, minlength=len(names)), strict=True)
        }
        return Facts(counts, examples)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        for (system,), rows in facts.named("printed rows").items():
            count = facts["printed prediction", system]
            if count > rows / 2 and not facts["printed reference", system]:
                whose = f" of the system {system!r}" if system else ""
                raise InputError(
                    f"{count:,} of the {rows:,} rows{whose} hold a printed object in column "
                    f"{self.prediction.quoted}{such_as(facts.examples['prediction'])}, and "
                    f"{labels_of(metrics)} would score its brackets as words. Save the text alone, "
                    "or pick it out with --extract. --as-is printed scores it as it is."
                )
        # A model that fails to write the objects that are asked for is merely wrong, but where no
        # system writes any, they were hardly asked for.
        count = sum(facts.named("printed reference").values())
        if count > facts.rows / 2 and not facts.named("printed prediction"):
            raise InputError(
                f"{count:,} of the {facts.rows:,} rows hold a printed object in column "
                f"{self.reference.quoted}{such_as(facts.examples['reference'])}, and no prediction "
                "does. Save the text alone. --as-is printed scores it as it is."
            )
        return ()


def _compares_words(metric: BoundMetric) -> bool:
    module = type(metric.metric).__module__
    return module.startswith(tuple(f"saiten.metrics.{domain}." for domain in _COMPARE_WORDS))


def _printed_objects(texts: pa.LargeStringArray) -> Array:
    """Their indices. The first and the last byte rule out nearly every text."""
    data, offsets = text_buffers(texts)
    filled = np.flatnonzero(np.diff(offsets))
    opening = filled[_OPENS[data[offsets[filled]]]]
    enclosed = opening[_CLOSES[data[offsets[opening + 1] - 1]]]
    if not len(enclosed):
        return enclosed
    matches = pc.match_substring_regex(texts.take(enclosed), _OBJECT)
    return enclosed[to_numpy(matches.fill_null(False))]


# References or labels that were stored as the text of a list: `['Oslo', 'Christiania']`

_LISTS = pa.large_list(pa.large_string())


class Listed(Rewrite):
    name = "lists"

    def apply(self, values: pa.Array) -> pa.Array:
        lists = ((cell, texts_in(cell)) for cell in values.to_pylist())
        return pa.array([[cell] if items is None else items for cell, items in lists], _LISTS)

    def type_after(self, dtype: pa.DataType) -> pa.DataType:
        return _LISTS


class ListedOrNull(Listed):
    def apply(self, values: pa.Array) -> pa.Array:
        cells = values.dictionary_encode()
        lists = pa.array(map(texts_in, cells.dictionary.to_pylist()), _LISTS)
        return lists.take(cells.indices)


@dataclass(frozen=True)
class ListedLabels(Rule):
    """Reads lists of labels or tags, as from CSV, where every cell that is not empty spells one.

    A column of nothing but lists of one is left to `PrintedColumn`.
    """

    name = PrintedColumn.name
    source: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        for source in metric.inputs():
            if isinstance(source.kind, Labels) and is_text(metric.type_of(source)):
                yield cls(source)

    def count(self, partition: LoadedPartition) -> Facts:
        texts, others = partition.values(self.source), 0
        for some in (texts[:1], texts):  # the first row usually settles it
            for value in some.unique():
                if (cell := value.as_py()) and cell.strip():
                    if (items := texts_in(cell)) is None:
                        return Facts({"plain": 1})
                    others += len(items) != 1
        return Facts({"not of one": others})

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return facts["plain"] > 0

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        if facts["not of one"]:
            yield Ruling(
                f"Column {self.source.quoted} spells lists, whose items were read as the labels.",
                rewrites={self.source.name: ListedOrNull()},
            )


@dataclass(frozen=True)
class ListedReferences(Rule):
    """Reads several references, where every cell that is not empty spells a list of texts.

    A column of nothing but lists of one is left to `PrintedColumn`.
    """

    name = "lists"
    prediction: Input
    reference: Input

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        prediction, reference = metric.input("prediction", Text), metric.input("reference", Texts)
        if not (prediction and reference) or PrintedColumn.name in metric.plan.settings.as_is:
            return
        if is_text(metric.type_of(prediction)) and is_text(metric.type_of(reference)):
            yield cls(prediction, reference)

    def count(self, partition: LoadedPartition) -> Facts:
        others = 0
        for value in partition.values(self.reference):
            if (cell := value.as_py()) and cell.strip():
                if (items := texts_in(cell)) is None:
                    return Facts({"plain": 1})
                others += len(items) != 1
        predicted = Facts(dict(count_predicted_lists(partition.values(self.prediction)).items()))
        return Facts.merge([predicted, Facts({"not of one": others})])

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return facts["plain"] > 0

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        if facts["not of one"] and not lists_are_answers(facts.counts, self.reference.quoted):
            yield Ruling(
                f"Column {self.reference.quoted} spells lists, whose items were read as the "
                "references.",
                rewrites={self.reference.name: Listed()},
            )
