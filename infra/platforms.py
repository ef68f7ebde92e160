"""What Saiten needs of the machine that it runs on: the system, the installs and the allocator."""

import ctypes
import os
import platform
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from importlib.util import find_spec

from saiten.infra.errors import InputError


@cache
def version() -> str:
    """The installed version of Saiten."""
    return metadata.version("saiten")


def require_posix() -> None:
    """Paths, atomic renames, signals and process groups are all taken to be those of POSIX."""
    if platform.system() == "Windows":
        raise InputError(
            "Saiten runs on Linux and macOS. On Windows, install it in WSL 2 or a container."
        )


@dataclass(frozen=True)
class Extra:
    """One of Saiten's optional installs, known by a module that it brings."""

    name: str
    module: str

    def installed(self) -> bool:
        return find_spec(self.module) is not None

    @property
    def remedy(self) -> str:
        return f'Install it from Saiten\'s source folder: pip install ".[{self.name}]"'


_MALLOC_OPTIONS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 1 << 30),
    "MALLOC_MMAP_MAX_": (-4, 0),
    "MALLOC_ARENA_MAX": (-8, 1),
}
"""By the variable with which a user can choose otherwise: the number for `mallopt`, and a value."""


def keep_freed_memory() -> None:
    """Have glibc keep freed memory, where it would return each NumPy temporary to the system.

    This holds for the whole process, so only the command and the workers call it, as they start.
    """
    if platform.libc_ver()[0] == "glibc":
        for variable in _MALLOC_OPTIONS.keys() - os.environ.keys():
            ctypes.CDLL(None).mallopt(*_MALLOC_OPTIONS[variable])
