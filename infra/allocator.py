"""Has glibc keep freed memory. It would return each NumPy temporary, and fault it in again."""

import ctypes
import os
import platform

_OPTIONS = {
    "MALLOC_TRIM_THRESHOLD_": (-1, 1 << 30),
    "MALLOC_MMAP_MAX_": (-4, 0),
    "MALLOC_ARENA_MAX": (-8, 1),
}
"""By the variable with which a user can choose otherwise: the number for `mallopt`, and a value."""


def keep_freed_memory() -> None:
    """This holds for the whole process, so only the command and the workers call it."""
    if platform.libc_ver()[0] == "glibc":
        for variable in _OPTIONS.keys() - os.environ.keys():
            ctypes.CDLL(None).mallopt(*_OPTIONS[variable])


def return_freed_memory() -> None:
    """Before work in Arrow or Polars, which have their own allocators and cannot reuse it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
