"""What a gate asks for, as parsed from `bleu>=0.3` or `bleu:no-regression=0.01`."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace

from saiten.infra.errors import InputError, suggest
from saiten.metrics.base.metric import Metric
from saiten.tasks.plan.slice_columns import slice_name
from saiten.tasks.result import find_label
from saiten.tasks.settings.sections import Deciding, GateSetting, SliceChoice

_THRESHOLD = re.compile(
    r"(?P<metric>.+?)(\s*:\s*(?P<field>ci_low|ci_high|rows|skipped|gap|ratio))?"
    r"\s*(?P<test>[<>]=?)\s*(?P<number>[^<>=]+)"
)
_AGAINST_BASELINE = re.compile(
    r"(?P<metric>.+?)\s*:\s*"
    r"(?P<test>no-regression|stable|non-inferior(?==)|improves$)(=(?P<number>.+))?"
)


@dataclass(frozen=True)
class Gate:
    text: str
    metric: str
    """The label of the metric that is gated."""
    test: str
    """A comparison operator, `no-regression`, `stable`, `non-inferior` or `improves`."""
    number: float
    """The threshold, or the drop that is tolerated."""
    slices: tuple[SliceChoice, ...]
    field: str = "value"
    """The field of a score, or of a gap between slices, that a threshold applies to."""

    @property
    def needs_baseline(self) -> bool:
        return self.test[0] not in "<>"

    @property
    def needs_direction(self) -> bool:
        """Whether it must know which way the metric is better."""
        return self.needs_baseline and self.test != "stable"

    @property
    def passes_on_noise(self) -> bool:
        """Whether it takes evidence to fail the gate, and not evidence to pass it."""
        return self.test in ("no-regression", "stable")

    @property
    def guards_against_drift(self) -> bool:
        return self.needs_baseline and self.test != "improves"

    @property
    def is_on_gap(self) -> bool:
        return self.field in ("gap", "ratio")

    def tolerates(self, drop: float, value: float) -> bool:
        """Whether a drop to `value` is within the margin. Rounding errors do not decide that."""
        return drop <= self.number * (1 + 1e-9) + 1e-12 * abs(value)

    def covers(self, values: Mapping[str, str | None]) -> bool:
        """Whether the gate applies to this slice, where `{}` is the corpus."""
        return any(
            choice == values
            if isinstance(choice, Mapping)
            else {*map(slice_name, choice)} == {*values}
            for choice in self.slices
        )


def parse_gate(setting: GateSetting, metrics: Mapping[str, Metric], settings: Deciding) -> Gate:
    text = setting.gate
    match = _AGAINST_BASELINE.fullmatch(text.strip()) or _THRESHOLD.fullmatch(text.strip())
    number = _number(match["number"] or "0") if match else math.nan
    if match is None or not math.isfinite(number):
        raise InputError(
            f"The gate {text!r} cannot be read. Write it as bleu>=0.3, rmse<=1.2, bleu:ci_low>=0.3 "
            "(or ci_high, rows, skipped, gap, ratio), bleu:improves, bleu:no-regression, "
            "mean:stable or, with the drop that is tolerated, bleu:no-regression=0.01 or "
            "bleu:non-inferior=0.01."
        )
    if (label := find_label(match["metric"], list(metrics))) is None:
        raise InputError(
            f"The gate {text!r} must name one of the run's metrics: {', '.join(metrics)}."
            f"{suggest(match['metric'], metrics)}"
        )
    field = match.groupdict().get("field") or "value"
    gate = Gate(text, label, match["test"], number, setting.slice or ({},), field)
    if gate.is_on_gap:
        gate = replace(gate, slices=setting.slice or settings.slice)
        if not gate.slices or any(isinstance(choice, Mapping) for choice in gate.slices):
            raise InputError(
                f"The gate {text!r} compares all the slices of a column. Name one with --slice."
            )
    if gate.needs_baseline and settings.baseline is None:
        raise InputError(f"The gate {text!r} needs --baseline: a system, a run's id or last.")
    if gate.needs_baseline and number < 0:
        raise InputError(f"In the gate {text!r}, give the tolerated drop without a sign.")
    if field.startswith("ci_") and not settings.ci:
        raise InputError(f"The gate {text!r} needs intervals. Leave out --no-ci.")
    for choice in filter(None, setting.slice):
        if set(map(slice_name, choice)) not in (
            {*map(slice_name, names)} for names in settings.slice
        ):
            raise InputError(f"The gate {text!r} needs --slice {','.join(choice)}. Add it.")
    return gate


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
