"""JSON Schemas, which the jsonschema library applies. Nothing that a schema names is fetched."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from saiten.infra.errors import InputError

_BUNDLED = ("http://json-schema.org/draft", "https://json-schema.org/draft")
"""The library has the schemas of the drafts themselves."""
_FRAMES = 5000
"""Enough for the deepest document that is parsed, under a schema that refers to itself."""


def read_schema(given: str) -> str:
    """The schema in a file, or `given` if that is one itself, as JSON in one spelling."""
    from jsonschema import SchemaError

    inline = given.lstrip().startswith("{")
    name = "The schema" if inline else f"The schema {given}"
    try:
        schema = json.loads(given if inline else Path(given).expanduser().read_text("utf-8-sig"))
        _validator_class(schema).check_schema(schema)
        _refuse_outside_references(name, schema)
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror}. Name a local file.") from None
    except SchemaError as error:
        raise InputError(f"{name} is wrong at {error.json_path}: {error.message}.") from None
    except InputError:
        raise
    except (ValueError, TypeError, RecursionError) as error:
        raise InputError(f"{name} is not a JSON Schema: {error}.") from None
    return json.dumps(schema, sort_keys=True)


def _refuse_outside_references(name: str, schema: Any) -> None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    draft = schema.get("$schema", "") if isinstance(schema, dict) else ""
    root = specification_with(draft, DRAFT202012).create_resource(schema)
    waiting: list[tuple[Resource[Any], Any]] = [(root, Registry().resolver_with_root(root))]
    while waiting:
        part, resolver = waiting.pop()
        waiting += [(inner, resolver.in_subresource(inner)) for inner in part.subresources()]
        keywords = part.contents if isinstance(part.contents, dict) else {}
        for target in filter(None, map(keywords.get, ("$ref", "$dynamicRef"))):
            try:
                if not target.startswith(_BUNDLED):
                    resolver.lookup(target)
            except Unresolvable:
                raise InputError(
                    f"{name} refers to {target!r}, which is not in it, and nothing is fetched. "
                    "Copy that schema into its $defs."
                ) from None


def schema_check(text: str, drop_nulls: bool) -> Callable[[str], bool]:
    """Whether a JSON text fits the schema. It runs in a child process."""
    from referencing import Registry

    sys.setrecursionlimit(_FRAMES)
    schema = json.loads(text)
    validator = _validator_class(schema)(schema, registry=Registry())
    decoder = json.JSONDecoder(object_hook=without_nulls if drop_nulls else None)
    return lambda document: validator.is_valid(decoder.decode(document))


def without_nulls(members: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in members.items() if value is not None}


def _validator_class(schema: Any) -> Any:
    from jsonschema import Draft202012Validator, validators

    return validators.validator_for(schema, Draft202012Validator)
