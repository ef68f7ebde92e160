"""Keeps a statistic's own names apart from the pipeline's keys, which share a table with them."""

from collections.abc import Mapping
from typing import TypeVar

import pyarrow as pa

from saiten.infra.buffers import Array

RESERVED = ("group", "bucket")
_KEY, _SUM = "key:", "sum:"
Value = TypeVar("Value")


def escaped(
    keys: Mapping[str, pa.Array], columns: Mapping[str, Array]
) -> tuple[dict[str, pa.Array], dict[str, Array]]:
    """Only a name that is taken, or that looks escaped, gets a prefix.

    >>> escaped({"group": 1, "label": 2}, {"label": 3, "hits": 4})
    ({'key:group': 1, 'label': 2}, {'sum:label': 3, 'hits': 4})
    """
    return _prefixed(keys, _KEY, RESERVED), _prefixed(columns, _SUM, (*RESERVED, *keys))


def unescaped(named: Mapping[str, Value]) -> dict[str, Value]:
    """Under the names that the statistic gave."""
    return {
        name[len(_KEY) :] if name.startswith((_KEY, _SUM)) else name: value
        for name, value in named.items()
    }


def _prefixed(named: Mapping[str, Value], prefix: str, taken: tuple[str, ...]) -> dict[str, Value]:
    return {
        prefix + name if name in taken or name.startswith((_KEY, _SUM)) else name: value
        for name, value in named.items()
    }
