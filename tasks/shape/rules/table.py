"""The table of rules. `docs/reference/reading.md` says what each of them reads or refuses."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from saiten.infra.errors import InputError
from saiten.metrics.answers.exact_match import ExactMatches
from saiten.metrics.base.kinds import Kind, Number, Text, Texts
from saiten.metrics.base.metric import Metric
from saiten.metrics.captions.meteor import Meteor
from saiten.metrics.classification.kinds import Label, Scores
from saiten.metrics.classification.ratings import Rating
from saiten.metrics.classification.selection import SelectionRate
from saiten.metrics.judge.statistic import JudgedRatings
from saiten.metrics.models.neural import EncoderMetric
from saiten.metrics.retrieval.query_mean import QueryMean
from saiten.metrics.speech.error_rates import ErrorRate
from saiten.metrics.spice.metric import Spice
from saiten.metrics.structured.json_match import LeafMetric
from saiten.metrics.text.rouge import RougeLsum
from saiten.tasks.shape.rules.answers import FloatsAsText
from saiten.tasks.shape.rules.booleans import BooleanText
from saiten.tasks.shape.rules.class_scores import ClassOrder, OwnConfidence
from saiten.tasks.shape.rules.default_models import OtherScript, UntunedLayer
from saiten.tasks.shape.rules.english_captions import EnglishCaptions
from saiten.tasks.shape.rules.json_fields import CommonFields
from saiten.tasks.shape.rules.judges import AnsweringModels, FailedVerdicts
from saiten.tasks.shape.rules.label_counts import NotLabels
from saiten.tasks.shape.rules.label_spellings import LabelSpellings
from saiten.tasks.shape.rules.language import InferredLanguage, SuitableTokenizer
from saiten.tasks.shape.rules.lookalikes import DecomposedSide, UntidyNames
from saiten.tasks.shape.rules.percentages import BarePercentages
from saiten.tasks.shape.rules.positive_class import BinaryAverage, PositiveClass, SelectedClass
from saiten.tasks.shape.rules.printed import (
    ListedLabels,
    ListedReferences,
    PrintedAgainstProse,
    PrintedColumn,
)
from saiten.tasks.shape.rules.rankings import LongTable, RespelledIds
from saiten.tasks.shape.rules.rule import Rule, Tally
from saiten.tasks.shape.rules.sentences import RunningText
from saiten.tasks.shape.rules.speech import UtteranceIds
from saiten.tasks.shape.rules.token_labels import TokenLabels

Rules: TypeAlias = Mapping[type[Rule], Sequence[type]]
"""Each rule with what it is about: kinds of input, or else classes of metric or of statistic.
It is asked only about the metrics that involve one of them."""

BEFORE_MEASURING: list[Rules] = [
    {PrintedColumn: [Kind], ListedLabels: [Label], ListedReferences: [Texts]},
    {DecomposedSide: [Text, Texts], BooleanText: [Number, Scores, Label]},
    {
        TokenLabels: [Label],
        EnglishCaptions: [Spice, Meteor],
        InferredLanguage: [Texts],
        RunningText: [RougeLsum],
        CommonFields: [LeafMetric],
    },
    {LabelSpellings: [Label], OtherScript: [EncoderMetric]},
    {PositiveClass: [Label], BinaryAverage: [Label], SelectedClass: [SelectionRate]},
]
"""These may change how the rows are read. Each round sees the rulings of those before it."""

WHILE_MEASURING: Rules = {
    PrintedAgainstProse: [Texts],
    UntidyNames: [Metric],
    BarePercentages: [Number],
    NotLabels: [Label, Rating],
    ClassOrder: [Scores],
    OwnConfidence: [Scores],
    SuitableTokenizer: [Texts],
    FloatsAsText: [ExactMatches],
    UtteranceIds: [ErrorRate],
    RespelledIds: [QueryMean],
    LongTable: [QueryMean],
    FailedVerdicts: [JudgedRatings],
    AnsweringModels: [JudgedRatings],
    UntunedLayer: [EncoderMetric],
}
"""These only note or refuse, so no partition is read for them alone. Their facts include those
that the kinds and statistics count."""

TALLIES = [
    # Texts
    Tally(
        "empty_text", "Rows in which column {1} is empty or null, scored as empty text: {count}."
    ),
    # Labels and the scores of classes
    Tally(
        "two_flags",
        "Each row of column {1} holds two flags, which may be one for each class or the labels 0 "
        "and 1. Name the class of each flag with --labels, or pass --labels 0,1.",
        above=0.99,
        refusal=InputError,
        of_all_rows=True,
    ),
    Tally(
        "unnormalised", "Rows whose probabilities do not add up to 1, scored as they are: {count}."
    ),
    Tally("empty_label", "Rows whose prediction is empty or null, scored as wrong: {count}."),
    Tally("null_list", "Rows whose {0} is null, scored as no labels: {count}."),
    Tally("trivial_k", "accuracy@{0} is always 1, as there are {1} classes. Lower K."),
    # Short answers
    Tally(
        "doubtful_mark",
        "Rows that numeric_match finds wrong if 1,200 is 1200 and 1.200 is 1.2, and right if it is "
        "the other way round on one side: {count}. Say which side has decimal commas, with the "
        "option decimal_comma=prediction, reference, both or none.",
        above=0.01,
        refusal=InputError,
    ),
    Tally(
        "doubtful_unit",
        "Rows that numeric_match finds wrong if 一万五 is 10005, as in Japanese, and right if it "
        "is 15000, as in Chinese: {count}. Say which with --language ja or --language zh.",
        above=0.01,
        refusal=InputError,
    ),
    Tally(
        "doubtful_suffix",
        "Rows whose numeric_match depends on whether 5k and 2.5M are 5,000 and 2,500,000, or 5 and "
        "2.5 of some unit: {count}. Say which with the option suffix=scale or suffix=unit.",
        above=0.01,
        refusal=InputError,
    ),
    Tally(
        "doubtful_suffix",
        "Rows that numeric_match would score otherwise with suffix=scale, as 5k is 5,000: {count}.",
    ),
    Tally(
        "reasoning", "Rows of column {1} whose reasoning, up to </think>, was left out: {count}."
    ),
    Tally(
        "unfinished",
        "Rows of column {1} whose reasoning never closes, which is no answer: {count}.",
    ),
    Tally(
        "no_number", "Predictions whose answer is no number, scored as wrong: {count}.", above=0.05
    ),
    # Transcripts
    Tally("spaces_ignored", "Rows of Japanese or Chinese whose spaces cer left out: {count}."),
    # Rankings
    Tally("unjudged", "Queries without judgements, left out and counted in skipped: {count}."),
    Tally(
        "no_match",
        "Hardly any ranking holds an id that is judged relevant. Check that both sides take their "
        "ids from the same collection.",
        above=0.999,
    ),
    Tally("no_results", "Queries whose {0} holds no results: {count}."),
    Tally("option", "{0}"),
    # Models
    Tally("windowed", "Rows past the {0} tokens that {1} takes, encoded in windows: {count}."),
    Tally("idle_gpu", "Rows encoded on the CPU beside a GPU that torch cannot use: {count}."),
]
"""Notes and refusals about a fact that a kind or a statistic counts as it works."""
