"""The rules about texts, their languages and their words."""

from saiten.tasks.shape.rules.english_captions import EnglishCaptions
from saiten.tasks.shape.rules.language import InferredLanguage, SuitableTokenizer
from saiten.tasks.shape.rules.rule import Rule, Tally
from saiten.tasks.shape.rules.sentences import RunningText

BEFORE_MEASURING: dict[int, list[type[Rule]]] = {
    2: [EnglishCaptions, InferredLanguage, RunningText]
}
WHILE_MEASURING: list[type[Rule]] = [SuitableTokenizer]
TALLIES: list[Tally] = []
