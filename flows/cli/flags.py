"""Turns the settings into flags, so that a setting is declared in one place."""

from collections.abc import Callable, Iterator, Mapping
from inspect import Parameter, signature
from typing import Annotated, Any

from pydantic.fields import FieldInfo
from typer import Option
from typer.core import TyperArgument, TyperCommand, TyperGroup

from saiten.infra.errors import InputError
from saiten.tasks.settings.run import Settings
from saiten.tasks.settings.sections import Executing, Exporting, Flag, Section

Command = Callable[..., None]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
_HEADINGS = ("Metrics", "Columns", "Files", "Rows", "Decisions", "Storage and days", "Exports")
_SEVERAL_COLUMNS = "To compare columns, use --system-per-column {0}, or a metric's own {1}= option."
_REMEDIES = {
    "score": _SEVERAL_COLUMNS,
    "prediction": _SEVERAL_COLUMNS,
    "where": "Join the conditions with AND.",
    "date": "For several days, write --date FIRST..LAST.",
    **dict.fromkeys(["labels", "system_per_column", "find_slices"], "Join them with commas."),
}
_LATER_WINS = {
    *Executing.model_fields,
    *Exporting.model_fields,
    *("name", "out", "webhook", "partition_rows"),
}
"""These say where a run happens and where its result goes, so a script may override its own."""


def with_setting_flags(command: Command) -> Command:
    """Give the command every setting's flag, which it takes as `**flags` for `read_flags`."""
    declared = [p for p in signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
    parameters = [*declared, *_parameters()]
    vars(command)["__signature__"] = signature(command).replace(parameters=parameters)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def read_flags(flags: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that were given. One that takes a single value must not be given two."""
    given = {name: value for name, value in flags.items() if value is not None}
    for name, values in given.items():
        if isinstance(values, list) and Settings.model_fields[name].default != ():
            if len(set(values)) > 1 and name not in _LATER_WINS:
                raise InputError(_given_twice(name, values))
            given[name] = values[-1]
    return given


def _given_twice(name: str, values: list[str]) -> str:
    """Only the names of columns are quoted: another flag's value may be a secret."""
    remedy = _REMEDIES.get(name, "Give it once.").format(",".join(dict.fromkeys(values)), name)
    return f"--{name.replace('_', '-')} takes one value, and was given {len(values)}. {remedy}"


def _parameters() -> Iterator[Parameter]:
    # A setting stands under the heading of the section that declares it.
    sections = [section for section in Settings.__mro__ if issubclass(section, Section)]
    headings = {name: section.heading for section in sections for name in section.model_fields}
    order = list(dict.fromkeys([*_HEADINGS, *headings.values()]))
    for name in sorted(headings, key=lambda name: order.index(headings[name])):
        field = Settings.model_fields[name]
        for flag in (note for note in field.metadata if isinstance(note, Flag)):
            annotation = _annotation(name, field, flag, headings[name])
            yield Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _annotation(name: str, field: FieldInfo, flag: Flag, heading: str) -> Any:
    dashed = name.replace("_", "-")
    names = flag.names or [f"--{dashed}" + f"/--no-{dashed}" * (field.default is True)]
    text = flag.help.replace("[", r"\[")  # Rich would read [@K] as markup
    option = Option(
        *names, metavar=flag.metavar, help=text, rich_help_panel=heading, show_default=False
    )
    kind = bool if field.annotation is bool else list[str]
    return Annotated[kind | None, option]


# `--help` without Python's type names, such as `<bool>`


def _without_types(parameters: list[Any]) -> list[Any]:
    for parameter in parameters:
        if isinstance(parameter, TyperArgument) or parameter.metavar is None:
            vars(parameter)["display_type_rich"] = lambda ctx: None
    return parameters


class PlainCommand(TyperCommand):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))


class PlainGroup(TyperGroup):
    def get_params(self, ctx: Any) -> list[Any]:
        return _without_types(super().get_params(ctx))
