"""Makes the settings of a command or a flow run, from a YAML file and from flags or keywords."""

import os
import re
import unicodedata
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import yaml

from saiten.infra.errors import InputError
from saiten.tasks.settings.run import Settings

_LOCATIONS = ("input", "truth", "out", "scratch", "table", "junit")


def load_settings(config: str | os.PathLike[str] | None, overrides: Mapping[str, Any]) -> Settings:
    """The file's settings, if there is one, with `overrides` on top."""
    source = "the settings" if config is None else str(Path(config))
    given = overrides if config is None else _with_file(Path(config), overrides)
    settings = Settings.parse(given, source)
    if settings.per_row and not settings.out:  # only `saiten.score` hands the rows to its caller
        raise InputError(f"In {source}, --per-row needs --out, where runs are kept.")
    return settings


def _with_file(path: Path, overrides: Mapping[str, Any]) -> dict[str, Any]:
    try:
        given = Settings.canonical(_read_yaml(path))
        overrides = Settings.canonical(overrides)
    except ValueError as error:
        raise InputError(f"In {path}, {str(error).rstrip('.')}.".replace("?.", "?")) from None
    for name in set(_LOCATIONS) & set(given):
        given[name] = _relative_to(path.parent, given[name])
    if overrides.keys() & {"workers", "scheduler"}:  # each replaces the other
        given = {key: value for key, value in given.items() if key not in ("workers", "scheduler")}
    return {"name": path.stem, **given, **overrides}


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
