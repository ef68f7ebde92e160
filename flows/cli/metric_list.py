"""`saiten metrics`: what exists, read from the metrics themselves."""

import inspect
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from saiten.flows.report.overview import Goal
from saiten.flows.report.tables import Table
from saiten.infra.errors import InputError
from saiten.metrics import registry
from saiten.metrics.base.metric import Context, Metric
from saiten.metrics.means.direction import ColumnSummary
from saiten.metrics.registry import format_options
from saiten.tasks.plan.plan import extras
from saiten.tasks.settings.choices import COMMON_OPTIONS


def overview() -> Table:
    rows = []
    for name in registry.names():
        try:
            summary = _documentation(registry.find(name)).partition("\n\n")[0]
        except InputError as error:  # one broken package must not hide the rest
            summary = str(error)
        rows.append([name, " ".join(summary.split())])
    return Table(["metric", "what it measures"], rows, numeric=[False, False])


def describe(name: str) -> str:
    names = registry.names()
    needs_cutoff = name.lower() not in names and f"{name.lower()}@K" in names
    kind = registry.find(f"{name}@K" if needs_cutoff else name)
    higher_is_better = None if issubclass(kind, ColumnSummary) else kind.higher_is_better
    facts = {
        "Better": str(Goal(higher_is_better, kind.best_value)).removesuffix(" is better"),
        **_needs(kind),
        "Options": "\n         ".join(_option(*item) for item in registry.options_of(kind).items()),
        "Also": " ".join(f"{key}=" for key in COMMON_OPTIONS if key not in kind.model_fields),
        "Equals": kind.equals,
    }
    lines = [f"{heading + ':':9}{fact}" for heading, fact in facts.items() if fact]
    return "\n".join([kind.name, "", _documentation(kind), "", *lines])


def _documentation(kind: type[Metric]) -> str:
    return inspect.cleandoc(kind.__doc__ or "")


def _needs(kind: type[Metric]) -> dict[str, str]:
    """The columns and extras of the metric at its defaults."""
    fields = {name: field for name, field in kind.model_fields.items() if field.is_required()}
    required = {name: "any" if field.annotation is str else 1 for name, field in fields.items()}
    try:
        statistic = kind.model_construct(**required).settle(Context()).statistic()  # type: ignore[arg-type]
    except (InputError, ValidationError):
        return {"Columns": "depend on the options"}
    columns = (f"{name} ({wanted.description})" for name, wanted in statistic.inputs().items())
    return {
        "Columns": ", ".join(columns),
        "Extra": ", ".join(dict.fromkeys(extra.name for extra in extras(statistic))),
    }


def _option(name: str, field: FieldInfo) -> str:
    """As in `smooth=exp|none|floor`, with the default first."""
    default = [] if field.is_required() or field.default is None else [field.default]
    values = dict.fromkeys([*default, *_choices(field.annotation)])
    texts = [format_options({name: value})[0].partition("=")[2] for value in values]
    if _choices(field.annotation) and _takes_other_values(field.annotation):
        texts.append("...")
    shown = "|".join(texts) if default or not texts else f"({'|'.join(texts)})"
    notes = ["(required)" * field.is_required(), field.description]
    return "  ".join([f"{name}={shown or '...'}", *filter(None, notes)])


def _choices(annotation: Any) -> list[Any]:
    if annotation is bool:
        return [False, True]
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for part in get_args(annotation) for choice in _choices(part)]


def _takes_other_values(annotation: Any) -> bool:
    """Whether an option also takes a number or a name, beside its `_choices`."""
    if get_origin(annotation) in (Union, UnionType):
        return any(map(_takes_other_values, get_args(annotation)))
    return annotation is not NoneType and not _choices(annotation)
