"""Exact corpus-level scores for prediction datasets of any size.

This folder is also installed as `saiten` itself. Its names load on first use, so that importing
it, or any module below it, costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from saiten.flows.api.scorers import scorer as scorer
    from saiten.flows.api.scoring import score as score
    from saiten.flows.api.stored import accept as accept
    from saiten.flows.api.stored import compare as compare
    from saiten.flows.api.stored import history as history
    from saiten.flows.api.stored import load as load
    from saiten.flows.api.stored import status as status
    from saiten.infra.errors import InputError as InputError
    from saiten.infra.errors import RunError as RunError
    from saiten.infra.errors import SaitenError as SaitenError
    from saiten.tasks.result import Result as Result

    __version__: str

_STORED = ("accept", "compare", "history", "load", "status")
_HOMES = {"score": "flows.api.scoring", "scorer": "flows.api.scorers"}
_HOMES |= dict.fromkeys(_STORED, "flows.api.stored")
__all__ = [
    "InputError",
    "Result",
    "RunError",
    "SaitenError",
    "accept",
    "compare",
    "history",
    "load",
    "score",
    "scorer",
    "status",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version("saiten")
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        globals()[name] = getattr(import_module(f"saiten.{_HOMES.get(name, 'metrics')}"), name)
        return globals()[name]

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
