"""A metric as it was asked for: its label, its own options, and those that every metric has."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import Field, InstanceOf, ValidationError

from saiten.infra.errors import InputError, explain
from saiten.metrics import registry
from saiten.metrics.base.function import FunctionMean, function_in_file, function_metric
from saiten.metrics.base.metric import Metric
from saiten.metrics.base.statistic import Options
from saiten.metrics.registry import build


class Choice(Options):
    """A metric's own option wins over one of these with the same name."""

    metric: InstanceOf[Metric]
    prediction: str | None = None
    reference: str | None = None
    score: str | None = None
    source: str | None = None
    weight: str | None = None
    """Empty for none, in a run that has weights."""
    label: str | None = Field(None, alias="as", min_length=1)
    per: str | None = Field(None, min_length=1)
    per_weight: Literal["equal", "rows"] = "equal"
    sample: float = Field(1, gt=0, le=1)
    """The share of the ids that is scored."""


COMMON_OPTIONS = [f.alias or name for name, f in Choice.model_fields.items() if name != "metric"]


def choose(given: Iterable[str | Metric | Mapping[str, Any]]) -> dict[str, Choice]:
    """By label: `as=`, or else the text that was typed, or that would give the same metric."""
    choices: dict[str, Choice] = {}
    for text, choice in map(_parse, given):
        label = choice.label or text
        both = choice, choices.setdefault(label, choice)
        if both[0] != both[1] and any(c.label or isinstance(c.metric, FunctionMean) for c in both):
            raise InputError(f"Two metrics are named {label!r}. Give each its own as=NAME.")
        choices[label] = choice
    return choices


def _parse(given: str | Metric | Mapping[str, Any]) -> tuple[str, Choice]:
    more = (
        {str(k).replace("-", "_"): v for k, v in given.items()}
        if isinstance(given, Mapping)
        else {}
    )
    named = more.pop("metric", given)
    options: dict[str, Any]
    if isinstance(named, Metric):
        kind, options = type(named), {}
        own = named.model_dump(mode="json", exclude_unset=True)
        text = _with_options(kind.name.partition(":")[0], own | more)
    elif callable(named) and not isinstance(named, type):
        kind, options = function_metric(named), {}
        text = _with_options(kind.name, more)
    elif isinstance(named, str):
        kind, named = function_in_file(named) or (registry.find(named), named)
        options, text = registry.options_in(named), _with_options(named, more)
    else:
        raise InputError(f"{given!r} names no metric. Write it as {{metric: ndcg@10, as: top}}.")
    if twice := options.keys() & more.keys():
        raise InputError(f"In {text!r}, the option {min(twice)!r} is given twice. Keep one.")
    options |= more
    shared = (name for name in COMMON_OPTIONS if name in options and name not in kind.model_fields)
    common = {name: options.pop(name) for name in shared}
    if isinstance(named, Metric) and options:
        raise InputError(f"In {text!r}, give {next(iter(options))!r} to the instance itself.")
    metric = named if isinstance(named, Metric) else build(kind, options, text, COMMON_OPTIONS)
    try:
        return text, Choice.model_validate({"metric": metric, **common})
    except ValidationError as error:
        raise InputError(f"In {text!r}, {explain(error)}") from None


def _with_options(text: str, options: Mapping[str, Any]) -> str:
    added = ",".join(registry.format_options(options))
    return f"{text}{',' if ':' in text else ':'}{added}" if added else text
