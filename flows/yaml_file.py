"""Parses a YAML file of settings."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import yaml


class _Loader(yaml.SafeLoader):
    """Leaves values as text for the settings to read: the language `no` is not false, and the
    label `007` is not 7. A key that is given twice is an error, where YAML would keep the last."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [resolver for resolver in resolvers if resolver[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        keys = [key.value for key, _ in node.value]
        for place, (key, _) in enumerate(node.value):
            if key.value in keys[:place]:
                raise yaml.MarkedYAMLError(None, None, f"{key.value!r} is repeated", key.start_mark)
        return super().construct_mapping(node, deep)


def read_yaml(path: Path) -> dict[str, Any]:
    """Raises ValueError, with a reason that completes "In FILE, ..."."""
    try:
        with path.open("rb") as stream:
            content = yaml.load(stream, _Loader)
    except OSError as error:
        raise ValueError(f"nothing can be read: {error.strerror}. Check the path") from None
    except yaml.MarkedYAMLError as error:
        line = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(f"{line}{error.problem}. Quote a value that holds {{, * or ': '") from None
    except (yaml.YAMLError, RecursionError):
        raise ValueError("the text is not YAML in UTF-8") from None
    if not isinstance(content, dict):
        raise ValueError("settings are expected, such as `input:` and `metrics:`")
    return content
