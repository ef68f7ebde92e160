"""Whether a stored score was measured as this run's is, and which setting would make it so."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from saiten.metrics.base.facts import Facts
from saiten.metrics.base.metric import Metric
from saiten.metrics.registry import format_options
from saiten.tasks.per_value import PerValue

_DESCRIPTIVE = {"nrefs", "dictionary", "revision", "windowed"}
"""These describe the data or what was there all along, so either side may lack them."""
_EFFECTS = {
    "long": ["windowed"],
    "literal": ["reasoning", "unfinished", "read_by_value", "kept_marks", "parted_words"],
    "exact_match:literal": ["emptied_reference"],  # token_f1 has the same statistic
    "ignore_spaces": ["spaces_ignored"],
}
"""Options whose default changes few rows or none, with the facts that count those rows. Without
such rows, the score is that of a signature which lacks the option. `METRIC:option` holds for that
metric alone."""
_RULES = {"labels": "spellings", "empty": "spellings", "booleans": "spellings"}
"""The name for `--as-is` of each rewrite whose rule has another name than its own."""
_READINGS = {
    "copies": ("ids", "counts a row and its copies once"),
    "match_in_reasoning": ("reasoning", "hides reasoning from --extract"),
    "later_group": ("groups", "takes answers from later groups of --extract"),
    "rounded_threshold": ("thresholds", "rounds thresholds to the type of their column"),
}
"""Ways of reading that no signature shows, by the fact that counts the rows they change: the name
for `--as-is`, and what a run does without it."""
_FLAGS = {"normalize": "none", "weight": "''", "group": None, "item": None, "labels": None}
"""The fields that come from a flag of the same name, with the value that switches it off."""


@dataclass(frozen=True)
class Signature:
    text: str
    settings: Mapping[str, Any]
    """Those of its run, as a manifest has them."""

    @property
    def name(self) -> str:
        return self.text.partition("|")[0]

    @cached_property
    def fields(self) -> dict[str, str]:
        """Each value by its field. A value may hold a bar."""
        _, *parts = re.split(r"\|(?=[-\w]+=)", self.text)
        return dict(part.split("=", 1) for part in parts)

    def follows(self, rule: str) -> bool:
        """A run whose settings lack `as_is` comes from a version that had none of these rules."""
        return "as_is" in self.settings and rule not in self.settings["as_is"]

    def rewrites_not_open_to(self, other: "Signature") -> list[str]:
        """The rewrites in the field `read` that the other's run would not have made.

        A run that would have made one, and did not, had rows that needed none.
        """

        def would_make(rewrite: str) -> bool:
            kept = rewrite == "nfc" and other.settings.get("normalize") == "none"
            return not kept and other.follows(_RULES.get(rewrite, rewrite))

        made = filter(None, self.fields.get("read", "").split("+"))
        return [rewrite for rewrite in made if not would_make(rewrite)]

    def differences(self, theirs: "Signature", optional: Collection[str]) -> list[str]:
        """The fields that keep two signatures of one metric from being compared.

        `optional` are those that either may lack.
        """
        our_fields, their_fields = self.fields, theirs.fields

        def differs(field: str) -> bool:
            if field == "read":
                return bool(self.rewrites_not_open_to(theirs) or theirs.rewrites_not_open_to(self))
            if field == "unlabelled":  # without the field, a run left out only what it was told to
                unsigned = (side for side in (self, theirs) if field not in side.fields)
                return any(side.settings.get(field) == "skip" for side in unsigned)
            if field in our_fields and field in their_fields:
                return our_fields[field] != their_fields[field]
            return field not in _DESCRIPTIVE and field not in optional

        return [field for field in our_fields | their_fields if differs(field)]

    def is_like(self, theirs: "Signature", optional: Collection[str]) -> bool:
        return self.name == theirs.name and not self.differences(theirs, optional)


@dataclass(frozen=True)
class SignedMetric:
    """A metric of this run, with its signature."""

    label: str
    metric: Metric
    signature: Signature
    measured_fields: Collection[str]
    """The fields that measuring has added to the signature."""
    facts: Facts

    def matches(self, theirs: Signature) -> bool:
        """Shared fields must agree, and a field that one side lacks must not change the measure."""
        return self.signs_like(theirs) and not self.readings_not_open_to(theirs)

    def signs_like(self, theirs: Signature) -> bool:
        return self.signature.is_like(theirs, self.optional_fields())

    def optional_fields(self) -> list[str]:
        """The fields of its signature that another may lack, and still be of the same measure."""
        ours, options = self.signature, type(self._bare).model_fields
        defaults = format_options({key: option.default for key, option in options.items()})

        def is_optional(field: str, value: str) -> bool:
            # A judge's `question` is signed by measuring, but it changes scores.
            if field in self.measured_fields and field != "question":
                return True
            keys = field, f"{ours.name}:{field}"
            effects = (fact for key in keys for fact in _EFFECTS.get(key, ()))
            return f"{field}={value}" in defaults and not any(map(self.facts.named, effects))

        return [field for field, value in ours.fields.items() if is_optional(field, value)]

    def readings_not_open_to(self, theirs: Signature) -> dict[str, str]:
        """The `_READINGS` that changed a row here, and that the other's run did not follow."""
        used = (reading for fact, reading in _READINGS.items() if self.facts[fact])
        return {rule: action for rule, action in used if not theirs.follows(rule)}

    def settings_for(self, theirs: Signature) -> list[str]:
        """What to type so that this metric is measured as `theirs` was: its name with options,
        and flags. There are none if no setting can do that."""
        differences = self.signature.differences(theirs, self.optional_fields())
        if theirs.name != self.signature.name or "version" in differences:
            return []
        options, flags = {}, []
        for field in differences:
            value, flag = theirs.fields.get(field), field.removeprefix("--")
            if field in type(self._bare).model_fields:
                options[field] = self._meaning_of_absent(field) if value is None else value
            elif field in ("per", "per_weight"):
                options[field] = value
            elif field == "sample":
                options[field] = value or "1"
            elif flag in _FLAGS and (value := value or _FLAGS[flag]):
                flags.append(f"--{flag} {value.replace('/', ',') if flag == 'labels' else value}")
        if "normalize" not in differences:
            flags += map(_setting_aside, self.signature.rewrites_not_open_to(theirs))
            flags += (
                f"no {_setting_aside(r)}" for r in theirs.rewrites_not_open_to(self.signature)
            )
        flags += (f"--as-is {rule}" for rule in self.readings_not_open_to(theirs))
        known = {option: value for option, value in options.items() if value is not None}
        return [self._typed_with(known), *flags] if known else flags

    @property
    def _bare(self) -> Metric:
        return self.metric.metric if isinstance(self.metric, PerValue) else self.metric

    def _meaning_of_absent(self, option: str) -> object:
        """The option's value in a signature that lacks it."""
        if option == "question":
            return "question" not in self.measured_fields
        return next(self._unsigned_values(option), type(self._bare).model_fields[option].default)

    def _unsigned_values(self, option: str) -> Iterator[object]:
        """The values of an option that its metric leaves out of the signature."""
        field = type(self._bare).model_fields[option]
        for value in [field.default, *_choices(field.annotation)]:
            changed = self._bare.model_copy(update={option: value})
            if value is not None and option not in changed.conventions():
                yield value

    def _typed_with(self, options: Mapping[str, object]) -> str:
        """The metric as the user typed it, with these options in place of its own."""
        head, _, typed = self.label.partition(":")
        name, at, _ = head.partition("@")
        if name.lower() != re.split("[@:]", self.signature.name)[0].lower():  # named by as=
            return f"{','.join(format_options(options))} for {self.label}"
        if at and "k" in options:
            head, options = f"{name}@{options['k']}", {o: v for o, v in options.items() if o != "k"}
        parts = filter(None, re.split(r",\s*(?=[-\w]+=)", typed))
        kept = [part for part in parts if part.partition("=")[0].replace("-", "_") not in options]
        return f"{head}:{','.join([*kept, *format_options(options)])}".removesuffix(":")


def match_metrics(
    ours: Collection[SignedMetric], stored: Mapping[str, Signature]
) -> tuple[dict[str, str], dict[str, Signature]]:
    """By this run's labels: the stored label of each metric that was measured alike, and the
    stored signature of each that was measured in another way. `stored` is by label."""
    matched: dict[str, str] = {}
    for metric in ours:
        for label in sorted(stored, key=metric.label.__ne__):
            if metric.matches(stored[label]):
                matched.setdefault(metric.label, label)
    unused = {label: theirs for label, theirs in stored.items() if label not in matched.values()}
    by_name = {theirs.name: theirs for theirs in unused.values()}
    changed = {}
    for metric in ours:
        theirs = unused.get(metric.label, by_name.get(metric.signature.name))
        if theirs and metric.label not in matched:
            changed[metric.label] = theirs
    return matched, changed


def _setting_aside(rewrite: str) -> str:
    return "--normalize none" if rewrite == "nfc" else f"--as-is {_RULES.get(rewrite, rewrite)}"


def _choices(annotation: Any) -> list[object]:
    """The values that a type lists: those of `bool` and of each `Literal` in it."""
    if annotation is bool:
        return [False, True]
    if isinstance(annotation, str):
        return [annotation]
    return [value for part in get_args(annotation) for value in _choices(part)]
