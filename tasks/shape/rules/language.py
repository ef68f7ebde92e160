"""Infers the language of the references, and refuses a tokenizer that cannot find their words.

Both rules count how the references are written, for each system and slice that gets a score.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

import numpy as np
import pyarrow as pa

from saiten.infra.buffers import Array, is_text, list_buffers, plain, to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Fact, Facts
from saiten.metrics.base.kinds import TEXTS, Text, Texts
from saiten.metrics.base.metric import Context, Metric
from saiten.metrics.text.writing import Script, Spacing, writing_of
from saiten.tasks.plan.plan import Input, Ruling
from saiten.tasks.shape.loaded import LoadedPartition
from saiten.tasks.shape.rules.rule import BoundMetric, Rule
from saiten.tasks.slices import SliceKey, as_text, name_slice

CJK = (Script.JAPANESE, Script.CHINESE, Script.HAN)
SIZEABLE = 0.1
"""A part of more than this share of the rows is no stray quotation. In WMT's Japanese and Chinese
references, under a hundredth is in any other script."""

_ENOUGH_ROWS = 10
"""With fewer, a part of a slice must be over half of it, as one stray row can be a tenth."""
_MOST_VALUES = 1_000
"""A column with more values does not tell languages apart, and would be costly to count by."""
_STRAY_GROUPS = 0.01
"""Up to this share of the groups in a mean may be quotations, as single rows of WMT are."""
_CELLS = len(Script), len(Spacing)


@dataclass(frozen=True)
class Group:
    """The rows that share a score."""

    key: SliceKey
    rows: int

    @property
    def name(self) -> str:
        """Completes "of the 90 rows": nothing, or " with lp=ja"."""
        system = "" if self.key.system is None else f" of the system {self.key.system!r}"
        return system + (f" with {name_slice(dict(self.key.slice))}" if self.key.slice else "")

    def is_sizeable(self, part: int) -> bool:
        enough = not self.key.slice or part >= _ENOUGH_ROWS
        return 2 * part > self.rows or (enough and part > SIZEABLE * self.rows)


@dataclass(frozen=True)
class WrittenGroup(Group):
    counts: Array
    """Its rows by `Script` and `Spacing`."""
    share: float = 1.0
    """Its part in a score, which is less than all for one of the groups of a mean."""

    @classmethod
    def of(cls, key: SliceKey, counts: Array, share: float = 1.0) -> Self:
        return cls(key, int(counts.sum()), counts, share)

    def count(self, *scripts: Script) -> int:
        return int(self.counts[list(scripts)].sum())


@dataclass(frozen=True)
class Writing:
    """The totals of a `WritingRule`'s facts."""

    corpus: WrittenGroup
    groups: list[WrittenGroup]
    """Each system, and each of its slices."""

    @classmethod
    def of(cls, facts: Facts) -> Self:
        tables = {SliceKey.parse(k): own for k, own in _tables(facts.named("writing")).items()}
        of_systems = (counts for key, counts in tables.items() if not key.slice)
        corpus = WrittenGroup.of(SliceKey(None), sum(of_systems, np.zeros(_CELLS, np.int64)))
        groups = [WrittenGroup.of(key, counts) for key, counts in tables.items()]
        for (column,) in facts.named("values"):
            by_value = _tables(facts.named(f"writing by {column}"))
            if not facts["many_values", column] and len(by_value) <= _MOST_VALUES:
                share = 1 / len(by_value) if facts["averaged", column] else 1.0
                for value, counts in by_value.items():
                    groups.append(
                        WrittenGroup.of(SliceKey(None, ((column, value),)), counts, share)
                    )
        return cls(corpus, groups)

    @property
    def is_split(self) -> bool:
        """Whether the Japanese and Chinese has been split into words. Short texts cannot show
        that, so a quarter of the rows is enough, if fewer say otherwise."""
        rows = self.corpus.counts[list(CJK)].sum(axis=0)
        return bool(
            rows[Spacing.SPLIT] > rows[Spacing.UNSPLIT] and 4 * rows[Spacing.SPLIT] >= rows.sum()
        )

    @property
    def is_split_throughout(self) -> bool:
        """Whether that holds for every system and slice."""
        unsplit = (
            group.share
            for group in self.groups
            if group.is_sizeable(int(group.counts[list(CJK), Spacing.UNSPLIT].sum()))
        )
        return self.is_split and sum(unsplit) <= _STRAY_GROUPS


@dataclass(frozen=True)
class WritingRule(Rule):
    """Counts how each row's first reference is written. `--as-is language` sets them all aside."""

    name = "language"

    prediction: Input
    reference: Input
    by_value: tuple[str, ...]
    """The columns of `per=` and `--find-slices`, whose values are scored apart as slices are."""
    averaged: str | None
    """That of `--group`, or a `per=` of numbers. Its values may be languages, or mere ids."""

    @classmethod
    def if_text(cls, metric: BoundMetric) -> list[Self]:
        prediction, reference = metric.input("prediction", Text), metric.input("reference", Texts)
        if not prediction or not reference or not TEXTS.accepts(metric.type_of(reference)):
            return []
        plan = metric.plan
        has_per = plan.settings.choices[metric.label].per
        per = plan.binding(metric.label).per
        columns = [per if has_per else None, *plan.searched.values()]
        by_value = [column for column in columns if column and is_text(plan.types[column])]
        averaged = None if per in by_value else per
        by_value += filter(None, [averaged])
        return [cls(prediction, reference, tuple(dict.fromkeys(by_value)), averaged)]

    def columns(self) -> list[str]:
        return [*super().columns(), *self.by_value]

    def count(self, partition: LoadedPartition) -> Facts:
        scripts, spacings = writing_of(first_texts(partition.read(self.reference).values))
        # A split reference is of no use unless the prediction is split too.
        if len(split := np.flatnonzero(spacings == Spacing.SPLIT)):
            _, of_predictions = writing_of(partition.read(self.prediction).values.take(split))
            spacings[split[of_predictions == Spacing.UNSPLIT]] = Spacing.UNSPLIT
        cells = scripts * len(Spacing) + spacings
        counts: dict[Fact, int] = {}
        for grouping in partition.groupings:
            counts.update(_count_by("writing", grouping.keys["group"], grouping.of_members(cells)))
        for column in self.by_value:
            values = plain(as_text(partition.column(column))).fill_null("null").dictionary_encode()
            counts["values", column] = partition.size
            counts["averaged", column] = partition.size if column == self.averaged else 0
            if len(values.dictionary) > _MOST_VALUES:
                counts["many_values", column] = partition.size
            else:
                counts.update(_count_by(f"writing by {column}", values, cells))
        return Facts(counts)


def first_texts(lists: pa.LargeListArray) -> pa.LargeStringArray:
    """Each row's first reference, or an empty text where it has none."""
    items, offsets = list_buffers(lists)
    missing = np.diff(offsets) == 0
    if len(items) == len(lists) and not missing.any():
        return items
    return items.take(pa.array(offsets[:-1], mask=missing)).fill_null("")


def _count_by(name: str, groups: pa.DictionaryArray, cells: Array) -> Iterator[tuple[Fact, int]]:
    size, keys = len(Script) * len(Spacing), groups.dictionary.to_pylist()
    counts = np.bincount(to_numpy(groups.indices).astype(np.int64) * size + cells)
    for place in np.flatnonzero(counts).tolist():
        yield (name, keys[place // size], str(place % size)), int(counts[place])


def _tables(counts: Mapping[tuple[str, ...], int]) -> dict[str, Array]:
    tables: dict[str, Array] = {}
    for (key, cell), count in counts.items():
        tables.setdefault(key, np.zeros(_CELLS, np.int64)).flat[int(cell)] = count
    return tables


# The rules


class Splitting(Enum):
    """How a metric finds words."""

    AT_SPACES = auto()
    ANY_SCRIPT = auto()
    """At spaces, and around each Han or kana character."""
    JAPANESE = auto()
    CHINESE = auto()
    JAPANESE_OR_CHINESE = auto()


_TOKENIZERS = {
    **dict.fromkeys(["13a", "intl", "none", "ascii", "ptb"], Splitting.AT_SPACES),
    "unicode": Splitting.ANY_SCRIPT,
    "ja-mecab": Splitting.JAPANESE,
    "zh": Splitting.CHINESE,
}
_NAMES = {"ja": "Japanese", "zh": "Chinese"}
_EITHER = "Han characters that may be Japanese or Chinese"
_OTHER_LANGUAGES = (Script.SPACED, Script.KOREAN, Script.THAI)
_THAI = "Thai, Lao, Khmer or Burmese that is not split into words"
_CJK = "Japanese or Chinese that is not split into words"
_STRAY_ROWS = 2
"""A slice no larger than this, such as a short document, may be all quotation."""


@dataclass(frozen=True)
class Misfit:
    """Rows whose words a tokenizer does not find."""

    group: WrittenGroup
    rows: int
    are: str


@dataclass(frozen=True)
class InferredLanguage(WritingRule):
    """Only the references decide, so that every system and every night gets the same language.

    A metric that counts words is left alone where the language's tokenizer would not suit all the
    rows. `SuitableTokenizer` then refuses it, unless its default does.
    """

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        if metric.plan.settings.language or _chose_splitting(metric):
            return ()
        rules = cls.if_text(metric)
        return rules if rules and any(_depends_on(metric, code) for code in _NAMES) else ()

    def refuted(self, facts: Facts, unseen_rows: int) -> bool:
        return _ruled_out(Writing.of(facts).corpus, unseen_rows)

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        writing = Writing.of(facts)
        if _ruled_out(writing.corpus, unseen_rows=0):
            return
        japanese, chinese = map(writing.corpus.count, (Script.JAPANESE, Script.CHINESE))
        # In a mixture Japanese wins, as its models cope with Chinese and Chinese ones lack kana.
        code = "ja" if japanese > SIZEABLE * (japanese + chinese) else "zh"
        shows_chinese = chinese > SIZEABLE * writing.corpus.count(*CJK)
        name = _NAMES[code] if code == "ja" or shows_chinese else _EITHER
        found = f"Column {self.reference.quoted} is read as {name}"
        inferred, by_spaces = [], []
        for metric in metrics:
            try:
                in_language = _settled(metric, code)
            except InputError as error:
                raise InputError(f"{found}, as with --language {code}. {error.message}") from None
            splitting = _splitting_of(metric.metric)
            if splitting and writing.is_split_throughout:
                by_spaces += [metric] if splitting is Splitting.ANY_SCRIPT else []
            elif _depends_on(metric, code) and not (
                splitting and _find_misfit(in_language, writing)
            ):
                inferred.append(metric)
        # It names no metric, so that the run says it once however its metrics read the column.
        note = f"{found}, as with --language {code}."
        if writing.is_split_throughout:
            note += " It is split into words already, so metrics of words use tokenize=none."
        if inferred:
            yield Ruling(note, [metric.label for metric in inferred], language=code)
        if by_spaces:
            yield Ruling(note, [m.label for m in by_spaces], options={"tokenize": "none"})


@dataclass(frozen=True)
class SuitableTokenizer(WritingRule):
    """One tokenizer serves a whole run, so it must suit every system and slice."""

    @classmethod
    def for_metric(cls, metric: BoundMetric) -> Iterable[Self]:
        unchosen = _splitting_of(metric.metric) and not _chose_splitting(metric)
        return cls.if_text(metric) if unchosen else ()

    def decide(self, facts: Facts, metrics: Sequence[BoundMetric]) -> Iterable[Ruling]:
        writing = Writing.of(facts)
        for metric in metrics:
            if misfit := _find_misfit(metric.metric, writing):
                raise InputError(
                    f"{metric.label} counts words, and its tokenizer does not find them in "
                    f"{misfit.rows:,} of the {misfit.group.rows:,} rows{misfit.group.name}, where "
                    f"column {self.reference.quoted} holds {misfit.are}. {_remedy(metric, misfit)}"
                )
        return ()


def _ruled_out(seen: WrittenGroup, unseen_rows: int) -> bool:
    """Japanese and Chinese must be at least half of the rows that have letters and a sizeable part
    of all, with no sizeable part in other languages."""
    rows, at_most = seen.rows + unseen_rows, seen.count(*CJK) + unseen_rows
    other_languages = seen.count(*_OTHER_LANGUAGES)
    return (
        other_languages > SIZEABLE * rows
        or at_most <= SIZEABLE * rows
        or at_most < other_languages + seen.count(Script.TERM)
    )


def _depends_on(metric: BoundMetric, language: str) -> bool:
    """Whether the language changes the metric's signature, or has it refuse."""

    def conventions(code: str | None) -> Mapping[str, Any]:
        return _settled(metric, code).conventions()

    try:
        return conventions(language) != conventions(None)
    except InputError:
        return True


def _settled(metric: BoundMetric, language: str | None) -> Metric:
    """The metric that the user named, as that `--language` would leave it."""
    plan = metric.plan
    inputs = {**plan.layout.inputs, **plan.inputs(metric.label)}
    types = {**plan.types, **{name: plan.types[own[0]] for name, own in inputs.items()}}
    context = Context(language, plan.settings.labels, types)
    return plan.settings.choices[metric.label].metric.settle(context)


def _splitting_of(metric: Metric) -> Splitting | None:
    """None for a metric that counts no words, or finds them in a way of its own."""
    options = vars(metric)
    if metric.name == "ter":
        asian = options.get("asian_support") and options.get("normalized")
    elif metric.name == "token_f1":
        asian = options.get("normalizer") == "jsquad"
    else:
        return _TOKENIZERS.get(str(options.get("tokenize")))
    return Splitting.JAPANESE_OR_CHINESE if asian else Splitting.AT_SPACES


def _chose_splitting(metric: BoundMetric) -> bool:
    """Whether the user has said how the metric is to find words."""
    if metric.metric.name == "ter":
        unnormalized = metric.is_set("normalized") and not vars(metric.metric)["normalized"]
        return unnormalized or metric.is_set("asian_support")
    return metric.is_set("normalizer" if metric.metric.name == "token_f1" else "tokenize")


def _find_misfit(metric: Metric, writing: Writing) -> Misfit | None:
    """A sizeable part of a system, slice or group that the metric's tokenizer does not suit."""
    splitting, is_split, unsuited = _splitting_of(metric), writing.is_split, 0.0
    for group in writing.groups:
        if splitting in (Splitting.AT_SPACES, Splitting.ANY_SCRIPT):
            misfits = _unspaced(group, is_split, splitting, metric.name)
        else:
            misfits = _foreign(group, splitting)
        if misfit := next((part for part in misfits if group.is_sizeable(part.rows)), None):
            unsuited += group.share
            if unsuited > _STRAY_GROUPS:
                return misfit
    return None


def _unspaced(
    group: WrittenGroup, is_split: bool, splitting: Splitting, name: str
) -> Iterator[Misfit]:
    yield Misfit(group, int(group.counts[Script.THAI, Spacing.UNSPLIT]), _THAI)
    if splitting is Splitting.AT_SPACES:
        by_spacing = group.counts[list(CJK)].sum(axis=0)
        unclear = 0 if is_split else by_spacing[Spacing.UNCLEAR]
        yield Misfit(group, int(by_spacing[Spacing.UNSPLIT] + unclear), _CJK)
    if name == "bleu":  # sacreBLEU counts Korean morphemes, which spaces do not part
        yield Misfit(group, group.count(Script.KOREAN), "Korean")


def _foreign(group: WrittenGroup, splitting: Splitting | None) -> Iterator[Misfit]:
    """For the tokenizers of Japanese and Chinese. They make do with a stray row of anything, and
    with Latin terms, unless those are most of a system's rows."""
    if group.key.slice and group.rows <= _STRAY_ROWS:
        return
    if splitting is Splitting.JAPANESE:
        yield Misfit(group, group.count(Script.CHINESE), "Chinese")
    if splitting is Splitting.CHINESE:
        yield Misfit(group, group.count(Script.JAPANESE), "Japanese")
    with_terms = group.count(*_OTHER_LANGUAGES, Script.TERM)
    terms_count = not group.key.slice and 2 * with_terms > group.rows
    rows = with_terms if terms_count else group.count(*_OTHER_LANGUAGES)
    yield Misfit(group, rows, "neither Japanese nor Chinese")


def _remedy(metric: BoundMetric, misfit: Misfit) -> str:
    match metric.metric.name:
        case "ter":
            options = "asian_support=false, or normalized=true,asian_support=true to split Han"
        case "token_f1":
            options = "normalizer=jsquad counts characters, and normalizer=squad words"
        case "wer":
            options = "tokenize=none splits at spaces; cer counts characters instead"
        case _:
            options = "tokenize=char counts characters, and tokenize=none splits at spaces"
    if misfit.are in (_THAI, "Korean"):
        first = "Split the text with an analyser for that language"
    else:
        first = "Score each language by itself, with --where and its own --language"
    return f"{first}, or say how to split it: {options}."
