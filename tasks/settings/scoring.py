"""What to score and how: all that the plan is made from, wherever the rows are."""

import re
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

from pydantic import AfterValidator, PositiveInt, model_validator

from saiten.metrics.presets import PRESETS
from saiten.tasks.settings.columns import Columns
from saiten.tasks.settings.deciding import Deciding
from saiten.tasks.settings.language import Language
from saiten.tasks.settings.reading import MissingPredictions
from saiten.tasks.settings.section import CommaSeparated, Flag, Names, Repeatable
from saiten.tasks.settings.shaping import Shaping

if TYPE_CHECKING:
    from saiten.metrics.base.metric import Metric
    from saiten.tasks.settings.choices import Choice

_CREDENTIALS = re.compile(r"://[^/\s]*@|://\S*\?|(?i:\bapi[-_]?key\s*=)")
_PATH = re.compile(r"[^\W\d]\w*(?:\.-?\w+)+")


def _metric(given: Any) -> Any:
    from saiten.metrics.base.metric import Metric

    if not isinstance(given, str | Metric | Mapping):
        raise ValueError(
            "give a metric's name, a mapping with `metric:`, or an instance of a Metric"
        )
    return given


def _texts(given: Any) -> list[str]:
    if isinstance(given, Mapping):
        return [f"{option}={value}" for option, value in given.items() if isinstance(value, str)]
    return [given] if isinstance(given, str) else []


Metrics = Annotated[tuple[Annotated[Any, AfterValidator(_metric)], ...], Repeatable]
RuleName = Literal[
    "captions", "class-order", "confidence", "groups", "id-spelling", "ids", "labels", "language",
    "lists", "long-table", "names", "printed", "reasoning", "spellings", "thresholds",
    "utterance-ids",
]  # fmt: skip


class Scoring(Deciding, Shaping, Columns, MissingPredictions):
    heading = "Metrics"

    metrics: Annotated[
        Metrics, Flag("NAME[@K][:option=value,...]; repeatable.", "NAME", ("-m", "--metric"))
    ] = ()
    preset: Annotated[Names, Flag(f"A field's usual metrics: {', '.join(PRESETS)}.", "NAME")] = ()
    labels: Annotated[
        CommaSeparated | None,
        Flag("The label set and its order. Default: the corpus's, sorted.", "A,B,C"),
    ] = None
    language: Annotated[
        Language | None, Flag("Picks the usual tokenizers and models, e.g. ja or zh.", "CODE")
    ] = None
    normalize: Annotated[
        Literal["nfc", "nfkc", "none"] | None,
        Flag("Unicode form of all text. Default: NFC where one side is NFD.", "nfc|nfkc|none"),
    ] = None
    as_is: Annotated[
        tuple[RuleName, ...],
        Repeatable,
        Flag("A rule to set aside, so that the rows are scored as they stand.", "RULE"),
    ] = ()
    on_invalid: Annotated[
        Literal["error", "skip"],
        Flag("What a row that cannot be scored does. Default: error.", "error|skip"),
    ] = "error"
    per_row: Annotated[bool, Flag("Keep each row's scores.")] = False
    partition_rows: Annotated[PositiveInt | None, Flag("The partition size.", "N")] = None

    @model_validator(mode="after")
    def _usable_metrics(self) -> Self:
        if unknown := [name for name in self.preset if name not in PRESETS]:
            raise ValueError(f"there is no preset {unknown[0]!r}. Choose from {', '.join(PRESETS)}")
        if any(_CREDENTIALS.search(text) for given in self.metrics for text in _texts(given)):
            raise ValueError(
                "a metric's options seem to hold credentials, and they are stored with the "
                "results. Put the key in the environment"
            )
        if not self.metrics and not self.preset:
            raise ValueError("no metric is named. Name one with -m; `saiten metrics` lists them")
        return self

    @cached_property
    def choices(self) -> "dict[str, Choice]":
        """The presets' metrics and the named ones, by label. This needs no data."""
        from saiten.tasks.settings.choices import choose

        return choose(
            [*(metric for name in self.preset for metric in PRESETS[name]), *self.metrics]
        )

    @property
    def chosen_metrics(self) -> "dict[str, Metric]":
        return {label: choice.metric for label, choice in self.choices.items()}

    @property
    def unicode_form(self) -> str | None:
        """The form that the user asked for all text to be brought into."""
        return None if self.normalize == "none" else self.normalize

    @property
    def named_columns(self) -> list[str]:
        """Every text in the settings that may name a column, so that readers can follow paths."""
        texts = [self.prediction, self.score, self.source, self.system, self.weight]
        texts += [self.group, self.item, self.cluster_by, *self.reference, *self.id]
        texts += [*(self.system_per_column or ()), *(self.find_slices or ())]
        texts += [name.partition(":")[0] for names in self.slice for name in names]
        for choice in self.choices.values():
            options = [*vars(choice.metric).values(), *vars(choice.options).values()]
            texts += [option for option in options if isinstance(option, str)]
        # Paths inside SQL, or inside a longer option such as a rubric.
        for text in filter(None, [*texts, *self.column, self.where]):
            texts += _PATH.findall(text)
        return list(dict.fromkeys(filter(None, texts)))
