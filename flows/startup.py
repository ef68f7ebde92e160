"""Shortens the start of the command. This does not suit a program that only imports Saiten."""

from collections.abc import Iterable

import pyarrow as pa

from saiten.infra.imports import hidden
from saiten.metrics.base.metric import Metric


def skip_pandas_import(metrics: Iterable[Metric]) -> None:
    """Arrow's first conversion imports pandas, only to ask whether it was given a Series.

    A plugin may well give it one, and then Arrow is left to do so.
    """
    if all(map(is_built_in, metrics)):
        with hidden("pandas"):
            pa.array([])


def is_built_in(author: object) -> bool:
    return type(author).__module__.startswith("saiten.")
