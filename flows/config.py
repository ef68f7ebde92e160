"""Makes the settings of a command or a flow run, from a YAML file and from flags or keywords."""

import os
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeAlias

import yaml

from saiten.infra.errors import InputError
from saiten.tasks.settings.run import LOCATIONS, Outlets, Settings

Given: TypeAlias = dict[str, Any]
_CLUSTER = {"workers", "scheduler"}
"""Each of these replaces the other."""


def evaluation_files(paths: Sequence[Path]) -> list[Path]:
    """The files themselves, and the YAML files of each folder, less those that begin with `_`."""
    files = []
    for path in paths:
        inside = sorted(path.iterdir()) if path.is_dir() else None
        named = [f for f in inside or () if re.fullmatch(r"[^_.].*\.ya?ml", f.name, re.IGNORECASE)]
        if inside is not None and not named:
            raise InputError(f"{path} has no .yaml file, except any whose name begins with _.")
        files += named or [path]
    return list({file.resolve(): file for file in files}.values())


def load_settings(config: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> Settings:
    """The file's settings, if there is one, with `overrides` on top."""
    source = "the settings" if config is None else str(Path(config))
    given = overrides if config is None else _with_file(Path(config), overrides)
    if (tasks := given.get("tasks")) is None:
        return Settings.parse({key: given[key] for key in given if key != "tasks"}, source)
    with _blamed_on(source):
        shared = Settings.canonical({key: given[key] for key in given if key != "tasks"})
        tasks = _each_task(tasks, _named_as_fields)
    from saiten.tasks.settings.suite import parse_suite

    return parse_suite(shared, tasks, source)


def load_outlets(config: str | os.PathLike[str], overrides: Mapping[str, Any]) -> Outlets | None:
    """Where the outcome of a file's evaluation goes, if that can be told despite its mistakes."""

    def valid(given: Mapping[str, Any]) -> dict[str, Any]:
        kept = {}
        for key, value in given.items():
            with suppress(InputError):
                Outlets.parse({key: value})
                kept[key] = value
        return kept

    with suppress(InputError):
        return Outlets.parse(_with_file(Path(config), overrides, valid))
    return None


def _with_file(
    path: Path, overrides: Mapping[str, Any], keep: Callable[[Mapping[str, Any]], Given] = dict
) -> Given:
    with _blamed_on(path):
        overrides = Settings.canonical(keep(overrides))
    given = _extended(_read_file(path, keep), overrides)
    if "tasks" in given:  # a flag overrides the tasks' own settings too
        given["tasks"] = _each_task(
            given["tasks"], lambda task: {key: task[key] for key in task if key not in overrides}
        )
    return {"name": path.stem, **given}


def _read_file(
    path: Path, keep: Callable[[Mapping[str, Any]], Given], extending: tuple[Path, ...] = ()
) -> Given:
    """A file's settings, on top of those of the file that it extends."""
    with _blamed_on(path):
        if path.resolve() in extending:
            raise ValueError("`extends:` leads back to this file. Remove it here")
        content = _read_yaml(path)
        if not isinstance(base := content.pop("extends", None), str | None):
            raise ValueError("`extends:` takes the path of one file")
        own = _located(keep(content), path.parent)
    if base is None:
        return own
    inherited = _read_file(
        path.parent / Path(base).expanduser(), keep, (*extending, path.resolve())
    )
    return _extended(inherited, own)


def _located(content: Mapping[str, Any], folder: Path) -> Given:
    """The settings under their fields' names, with paths that start at the folder."""
    given = _named_as_fields({key: content[key] for key in content if key != "tasks"})
    for name in given.keys() & LOCATIONS:
        given[name] = _relative_to(folder, given[name])
    if isinstance(source := given.get("source"), str) and (folder / source).is_file():
        given["source"] = str(folder / source)  # else it names a column
    if given.get("metrics") is not None:
        given["metrics"] = _with_functions_in(folder, given["metrics"])
    if content.get("tasks") is not None:
        given["tasks"] = _each_task(content["tasks"], lambda task: _located(task, folder))
    return given


def _with_functions_in(folder: Path, metrics: Any) -> Any:
    """In `checks.py:longer`, the file is a path like any other."""
    if isinstance(metrics, list):
        return [_with_functions_in(folder, metric) for metric in metrics]
    if isinstance(metrics, Mapping) and "metric" in metrics:
        return {**metrics, "metric": _with_functions_in(folder, metrics["metric"])}
    names_a_file = isinstance(metrics, str) and re.match(r"[^:=]+\.py:", metrics)
    return str(folder / metrics) if names_a_file else metrics


def _named_as_fields(content: Mapping[str, Any]) -> Given:
    """A key without a value stays, as None, so that it takes back an inherited one."""
    emptied = Settings.canonical({key: False for key, value in content.items() if value is None})
    return dict.fromkeys(emptied) | Settings.canonical(content)


def _each_task(tasks: Any, change: Callable[[Mapping[str, Any]], Given]) -> dict[str, Given]:
    if not isinstance(tasks, Mapping):
        raise ValueError("`tasks:` takes a name and the settings of each task, as `qa: {input: …}`")
    changed = {}
    for name, task in tasks.items():
        try:
            if not isinstance(task, Mapping | None) or "tasks" in (task or ()):
                raise ValueError("settings are expected, such as `input:` and `metrics:`")
            changed[str(name)] = change(task or {})
        except ValueError as error:
            raise ValueError(f"the task {name!r}: {error}") from None
    return changed


def _extended(base: Mapping[str, Any], own: Mapping[str, Any]) -> Given:
    replaced = _CLUSTER if own.keys() & _CLUSTER else ()
    merged = {key: value for key, value in base.items() if key not in replaced} | dict(own)
    return {key: value for key, value in merged.items() if value is not None}


@contextmanager
def _blamed_on(path: Path | str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(f"In {path}, {str(error).rstrip('.')}.".replace("?.", "?")) from None


def _relative_to(folder: Path, location: Any) -> Any:
    """Relative paths start at the file's folder, so that the file works from anywhere."""
    if isinstance(location, list):
        return [_relative_to(folder, one) if isinstance(one, str) else one for one in location]
    if not isinstance(location, str) or "://" in location:
        return location
    return str(folder / Path(location).expanduser())


# Parsing YAML, and explaining the mistakes that people make in it

_LOOKS_LIKE_A_SPACE = re.compile(
    r"(?m)^ *(?:- +)*(?:-|[-\w]+:)? *([\xa0\u2000-\u200b\u202f\u3000])", re.ASCII
)
"""Where YAML needs a space. Text that is copied from a web page often has these in its place."""

_REMEDIES = {
    r"character '\\t'": "YAML allows no tab here. Replace it with spaces",
    r"character '`'": "Remove the lines of a Markdown code fence, and quote a value that holds `",
    r"escape": "Put a Windows path or a pattern in single quotes, or double each backslash",
    r"quoted scalar": "Close the quote",
    r"flow (sequence|mapping|node)": "Close each [ and {, and quote a value that holds one",
    r"<block end>": "Indent the line like its neighbours, and quote a value whole or not at all",
    r"mapping values": "Indent the line like its neighbours, or quote a value that holds ': '",
    r"expected ':'": "Write each setting as `key: value`, with a space after the colon",
    r"single document": "Keep one evaluation in a file, with no --- between its settings",
    r"": "Quote a value that begins with {, *, !, &, % or @",
}
"""By a pattern for PyYAML's message. The first that matches is given."""


class _Loader(yaml.SafeLoader):
    """Leaves values as text for the settings to read: the language `no` is not false, and the
    label `007` is not 7. A key that is given twice is an error, where YAML would keep the last."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                line = key.start_mark.line + 1
                raise ValueError(f"line {line}: {key.value!r} is repeated. Keep one of the two")
        return super().construct_mapping(node, deep)

    def construct_scalar(self, node: yaml.ScalarNode | yaml.MappingNode) -> Any:
        is_unquoted = isinstance(node, yaml.ScalarNode) and node.style is None
        if is_unquoted and (space := _LOOKS_LIKE_A_SPACE.match(node.value)):
            raise ValueError(_not_a_space(space[1], node.start_mark.line + 1))
        return super().construct_scalar(node)


def _read_yaml(path: Path) -> dict[str, Any]:
    """Raises ValueError, with a reason that completes "In FILE, ..."."""
    try:
        content = yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise ValueError(f"nothing can be read: {error.strerror}. Check the path") from None
    except yaml.MarkedYAMLError as error:
        raise ValueError(_explain(error)) from None
    except (yaml.YAMLError, RecursionError):
        raise ValueError("the text is not YAML in UTF-8. Save it as plain text in UTF-8") from None
    if not isinstance(content, dict):
        raise ValueError("settings are expected, such as `input:` and `metrics:`")
    return content


def _explain(error: yaml.MarkedYAMLError) -> str:
    """PyYAML stumbles some way after a false space, so one is looked for above the error."""
    mark = error.problem_mark
    assert mark is not None
    lines = (mark.buffer or "").splitlines()[: mark.line + 1]
    for number, line in enumerate(lines, 1):
        if (space := _LOOKS_LIKE_A_SPACE.match(line)) and not _is_in_block_text(lines[:number]):
            return _not_a_space(space[1], number)
    message = f"{error.context} {error.problem}"
    remedy = next(remedy for pattern, remedy in _REMEDIES.items() if re.search(pattern, message))
    if error.context_mark and "quoted scalar" in message:
        mark = error.context_mark  # where the quote opens
    return f"line {mark.line + 1}: {error.problem}. {remedy}"


def _is_in_block_text(lines: list[str]) -> bool:
    """Whether the last line continues a text after `|` or `>`, which may hold any character."""
    try:
        *_, last = (t for t in yaml.scan("\n".join(lines)) if isinstance(t, yaml.ScalarToken))
    except yaml.YAMLError:
        return False
    return last.style in ("|", ">")


def _not_a_space(character: str, line: int) -> str:
    name = unicodedata.name(character).lower()
    return (
        f"line {line}: the {name} (U+{ord(character):04X}) is no space to YAML. "
        "Replace it with an ordinary one"
    )
