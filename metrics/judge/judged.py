"""What the metrics that ask a language model share: their options, and their signature."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.judge.access import require_plain, require_variable_name
from saiten.metrics.judge.requests import Connection
from saiten.metrics.judge.rubrics import (
    NEEDS_QUESTION,
    QUESTION_COLUMNS,
    Rubric,
    placeholders,
    read_rubric,
)
from saiten.metrics.judge.scales import RatingScale, WinnerScale
from saiten.metrics.judge.statistic import TOKEN_COUNTS
from saiten.metrics.means.human import MeanOfRatings

Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]


def _unsigned(default: Any, description: str, **limits: Any) -> Any:
    """An option that stays out of the signature."""
    return Field(default, exclude=True, description=description, **limits)


class JudgedMetric(MeanOfRatings):
    rubrics: ClassVar[Mapping[str, str]]
    """The built-in templates."""

    model: str = Field(min_length=1, description="The model's name at the endpoint.")
    rubric: str
    max_tokens: PositiveInt | None = Field(None, description="The longest reply.")
    temperature: Annotated[float, Field(ge=0, le=2)] | Literal["default"] | None = Field(
        None, description="Unless set, 0 where the server takes that. default sends none."
    )
    reasoning_effort: Effort | None = Field(None, description="For a model that reasons.")
    question: bool | str = _unsigned(
        True,
        "Whether a built-in rubric shows the question, or the column that holds it.",
        union_mode="left_to_right",
    )
    base_url: str | None = _unsigned(None, "The default is OPENAI_BASE_URL, else OpenAI's.")
    key_env: str | None = _unsigned(None, "The variable that holds the key to base_url.")
    server: str | None = _unsigned(None, "Names a server whose address changes, for the cache.")
    concurrency: PositiveInt = _unsigned(8, "Requests at a time, in the whole run.")
    rpm: PositiveFloat | None = _unsigned(None, "Requests a minute, in the whole run.")
    timeout: PositiveFloat = _unsigned(120, "Seconds to wait for an answer.", le=86_400)
    retries: NonNegativeInt = _unsigned(5, "After a 429, a 5xx or a time-out.")
    max_failed: float = _unsigned(0.1, "The share of rows that may fail.", ge=0, le=1)
    max_requests: NonNegativeInt | None = _unsigned(None, "A run that needs more sends none.")

    def settle(self, context: Context) -> Self:
        if self.base_url is not None:
            require_plain(self.base_url)
        if self.key_env is not None:
            require_variable_name(self.key_env)
        question = self._question_column(context)
        rubric = read_rubric(self.rubric, self.rubrics)
        if self.human in (question, *placeholders(self.rubrics.get(rubric, rubric))):
            raise InputError(
                f"The rubric shows the judge the column {self.human!r}, which human= names. "
                "Keep people's labels in a column that the judge does not see."
            )
        return self.model_copy(update={"rubric": rubric, "question": question})

    def _question_column(self, context: Context) -> str | Literal[False]:
        usual = QUESTION_COLUMNS.get(self.rubric, ())
        if isinstance(self.question, str):
            if usual:
                return self.question
            raise InputError(
                f"question={self.question} is for the rubrics {', '.join(QUESTION_COLUMNS)}. "
                "In a template of your own, quote the column in double braces."
            )
        present = [column for column in usual if self.question and context.has(column)]
        if self.rubric == NEEDS_QUESTION and not present:
            raise InputError(
                f"The rubric {self.rubric} needs the question. Keep it in a column 'question' or "
                "'source', or name its column with question=COLUMN."
            )
        return present[0] if present else False

    @abstractmethod
    def verdict_scale(self) -> RatingScale | WinnerScale: ...

    def statistic_options(self) -> dict[str, Any]:
        template = self.rubrics.get(self.rubric, self.rubric)
        question = self.question if isinstance(self.question, str) else None
        return {
            "model": self.model,
            "rubric": Rubric(template, self.verdict_scale(), question),
            "max_tokens": self.max_tokens,
            "temperature": self.temperature,
            "reasoning_effort": self.reasoning_effort,
            "max_requests": self.max_requests,
            "human": self.human,
            "connection": Connection(*(getattr(self, field.name) for field in fields(Connection))),
        }

    def details(self, totals: Totals) -> Mapping[str, Any]:
        tokens = {name: totals[name] for name in TOKEN_COUNTS}
        for name in TOKEN_COUNTS:
            new = totals[f"new_{name}"]
            tokens |= {f"new_{name}": new, f"cached_{name}": totals[name] - new}
        return {**super().details(totals), **tokens}

    def skipped_bounds(self, totals: Totals, skipped: float) -> tuple[float, float] | None:
        """With `human=` too: the estimate is of the scored rows, and people might give the others
        any label on the scale."""
        scale, rows = self.verdict_scale(), float(totals.rows)
        total = float(self.value(totals)) * rows
        low, high = ((total + skipped * end) / (rows + skipped) for end in (scale.low, scale.high))
        return low, high

    def conventions(self) -> Mapping[str, Any]:
        custom = f"custom-{hashlib.sha256(self.rubric.encode()).hexdigest()[:12]}"
        options = {**super().conventions()}
        options["rubric"] = self.rubric if self.rubric in self.rubrics else custom
        if self.temperature == 0:  # it sends what the default sends
            del options["temperature"]
        # Stored signatures have these last, and are compared as text.
        last = {name: options.pop(name) for name in ("max_tokens", "human") if name in options}
        return options | last
