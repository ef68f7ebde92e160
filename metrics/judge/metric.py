"""A language model rates each row against a rubric."""

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from saiten.metrics.base.facts import Facts
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.judge.judged import JudgedMetric
from saiten.metrics.judge.rubrics import RATING_RUBRICS
from saiten.metrics.judge.scales import RatingScale
from saiten.metrics.judge.statistic import JudgedRatings, numbers


def _scale(given: Any) -> str:
    match = re.fullmatch(r"(-?\d+) *- *(-?\d+)", str(given))
    if not match or not 0 < int(match[2]) - int(match[1]) <= 100:
        raise ValueError("give the lowest and the highest score, at most 100 apart, as in 1-5")
    return f"{int(match[1])}-{int(match[2])}"


class Judge(JudgedMetric):
    """LLM judge: the mean rating that a language model gives the rows, on the rubric's scale.

    It works with any OpenAI-compatible endpoint. OpenAI's key is OPENAI_API_KEY, and key_env= names
    the variable for another server. A row without a usable verdict is skipped, never scored.
    Verdicts are kept under --out.
    """

    name = "judge"
    rubrics = RATING_RUBRICS

    rubric: str = Field(
        "correctness",
        description="Also faithfulness, relevance, fluency, refusal, or a file that quotes "
        "{{columns}}.",
    )
    scale: Annotated[str, BeforeValidator(_scale)] = Field(
        "1-5", description="The lowest and the highest rating."
    )
    better: Literal["higher", "lower"] | None = Field(
        None, exclude=True, description="The default is higher. The rubric refusal has none."
    )

    def higher_wins(self) -> bool:
        return self.better != "lower"

    def has_direction(self, facts: Facts) -> bool:
        """A refusal is right for a harmful question, and wrong for a harmless one."""
        return self.better is not None or self.rubric != "refusal"

    def verdict_scale(self) -> RatingScale:
        return RatingScale(*map(int, re.split(r"(?<=\d)-", self.scale)))

    def statistic(self) -> Statistic:
        return RubricRatings(**self.statistic_options())


class RubricRatings(JudgedRatings):
    def inputs(self) -> Mapping[str, Kind]:
        return {**self.rubric.columns(), **self.label_input()}

    def prompts(self, batch: Batch) -> list[str]:
        return self.rubric.prompts(batch.columns)

    def measure(self, batch: Batch) -> Rows:
        outcomes = self.ask(batch)
        return self.as_rows(batch, numbers(outcomes, "score"), {"reason": outcomes})
