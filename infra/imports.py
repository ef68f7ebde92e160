"""Keeps libraries from importing large optional ones that a run does not use."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def hidden(module: str) -> Iterator[None]:
    """To this thread the module seems not to be installed, unless it is imported already."""
    thread = threading.get_ident()

    class Refusal:
        def find_spec(self, name: str, *_: object) -> None:
            if name == module and threading.get_ident() == thread:
                raise ModuleNotFoundError(name, name=name)

    sys.meta_path = [refusal := Refusal(), *sys.meta_path]  # another thread may be going through it
    try:
        yield
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not refusal]
