"""Polars, imported when one of its names is first used. Most runs of the command use none."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from polars import *  # noqa: F403
    from polars import __version__ as __version__
else:

    def __getattr__(name: str) -> object:
        if name.startswith("__") and name != "__version__":  # tools ask every module for these
            raise AttributeError(name)
        return getattr(import_module("polars"), name)
