"""Infers the language of the references, and refuses a tokenizer that cannot find their words."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Self

from saiten.infra.errors import InputError
from saiten.metrics.base.facts import Facts
from saiten.metrics.base.metric import Context, Metric
from saiten.metrics.text.writing import Script, Spacing
from saiten.tasks.plan.plan import Ruling
from saiten.tasks.shape.rules.rule import BoundMetric
from saiten.tasks.shape.rules.writing_counts import (
    CJK,
    SIZEABLE,
    Writing,
    WritingRule,
    WrittenGroup,
)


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
    """The first sizeable part of a system or slice that the metric's tokenizer does not suit."""
    splitting, is_split = _splitting_of(metric), writing.is_split
    for group in writing.groups:
        if splitting in (Splitting.AT_SPACES, Splitting.ANY_SCRIPT):
            misfits = _unspaced(group, is_split, splitting, metric.name)
        else:
            misfits = _foreign(group, splitting)
        for misfit in misfits:
            if group.is_sizeable(misfit.rows):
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
