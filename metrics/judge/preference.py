"""A language model says which of two answers is better (Zheng et al., NeurIPS 2023).

Models favour an answer for its position, so each pair is shown in both orders, and only a
preference that survives the swap counts as a win.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc
from pydantic import Field

from saiten.infra.buffers import to_numpy
from saiten.infra.errors import InputError
from saiten.metrics.base.kinds import TEXT, TEXTS, Invalid, Kind
from saiten.metrics.base.metric import Context, Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.judge.judged import JudgedMetric
from saiten.metrics.judge.rubrics import PREFERENCE_RUBRICS, placeholders
from saiten.metrics.judge.scales import WinnerScale
from saiten.metrics.judge.statistic import JudgedRatings, numbers

_ANSWERS = {"prediction": TEXT, "reference": TEXTS}
_POSITIONS = {"A", "B"}


class Preference(JudgedMetric):
    """Win rate: how often a language model prefers the prediction to the reference.

    Each row is asked in both orders. A tie, or two orders that disagree, is a half, so 0.5 means
    that neither side is better. Details say how often the orders disagree and the longer wins.
    """

    name = "preference"
    rubrics = PREFERENCE_RUBRICS

    rubric: str = Field(
        "helpfulness", description="Or a file that quotes {{A}}, {{B}} and any {{columns}}."
    )

    def settle(self, context: Context) -> Self:
        settled = super().settle(context)
        quoted = set(placeholders(self.rubrics.get(settled.rubric, settled.rubric)))
        if not quoted >= _POSITIONS or quoted & set(_ANSWERS):
            raise InputError(
                "A rubric for preference must quote the two answers as {{A}} and {{B}}, which "
                "change places, and never as {{prediction}} or {{reference}}."
            )
        return settled

    def verdict_scale(self) -> WinnerScale:
        return WinnerScale()

    def statistic(self) -> Statistic:
        return PairVerdicts(**self.statistic_options())

    def details(self, totals: Totals) -> Mapping[str, Any]:
        return {
            **{name: totals.mean(name) for name in ("wins", "losses", "orders_disagree")},
            "longer_wins": totals["longer_wins"] / totals["unequal_with_winner"],
            **super().details(totals),
        }


class PairVerdicts(JudgedRatings):
    def inputs(self) -> Mapping[str, Kind]:
        quoted = {n: kind for n, kind in self.rubric.columns().items() if n not in _POSITIONS}
        return {**_ANSWERS, **quoted, **self.label_input()}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        several = to_numpy(batch["reference"].value_lengths()) > 1
        yield Invalid("reference", several, "but preference needs one", "Keep one reference")
        yield from super().invalid(batch)

    def prompts(self, batch: Batch) -> list[str]:
        ours, theirs = batch["prediction"], batch["reference"].flatten()
        return [
            *self.rubric.prompts({**batch.columns, "A": ours, "B": theirs}),
            *self.rubric.prompts({**batch.columns, "A": theirs, "B": ours}),
        ]

    def measure(self, batch: Batch) -> Rows:
        ours, theirs = batch["prediction"], batch["reference"].flatten()
        outcomes = self.ask(batch)
        given, swapped = outcomes[: len(batch)], outcomes[len(batch) :]
        disagree = numbers(given, "score") != 1 - numbers(swapped, "score")
        scores = np.where(disagree, 0.5, numbers(given, "score"))
        longer = np.sign(to_numpy(pc.subtract(pc.utf8_length(ours), pc.utf8_length(theirs))))
        winner = np.sign(scores - 0.5)
        return self.as_rows(
            batch,
            scores,
            {"reason": given, "reason_swapped": swapped},
            wins=winner > 0,
            losses=winner < 0,
            orders_disagree=disagree,
            longer_wins=winner * longer > 0,
            unequal_with_winner=winner * longer != 0,
        )
