"""What a machine needs to run Saiten: an operating system, and optional installs."""

import platform
from dataclasses import dataclass
from importlib.util import find_spec

from saiten.infra.errors import InputError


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
