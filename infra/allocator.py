"""Has glibc keep freed memory. It would return each NumPy temporary, and fault it in again."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def keep_freed_memory() -> None:
    """This holds for the whole process, so only the command and the workers call it."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in {_M_TRIM_THRESHOLD: 1 << 30, _M_MMAP_MAX: 0, _M_ARENA_MAX: 1}.items():
            ctypes.CDLL(None).mallopt(option, value)
