"""Which operating systems can read files and run workers."""

import platform

from saiten.infra.errors import InputError


def require_posix() -> None:
    """Paths, atomic renames, signals and process groups are all taken to be those of POSIX."""
    if platform.system() == "Windows":
        raise InputError(
            "Saiten runs on Linux and macOS. On Windows, install it in WSL 2 or a container."
        )
