"""A Prefect flow that tells the API of neither rows nor secrets, and starts no open server."""

import atexit
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from copy import copy
from functools import cache
from typing import Any

from prefect import Flow
from prefect.settings import get_current_settings

from saiten.flows.pipeline import Arguments, Value
from saiten.flows.privacy import in_prefect_run
from saiten.flows.run import FRAME, is_frame
from saiten.infra.deploy.prefect_server import connected_to, embedded_server
from saiten.infra.errors import InputError
from saiten.tasks.settings.run import SECRETS, Settings

KEEP_SECRETS = (
    "Give webhook and mlflow as $NAME, for a variable where the flow runs, or in the YAML file, "
    "and other credentials in their own variables."
)
_MASK = "********"
_DATA = ("config", "input", "inputs", "truth")
_PASSWORD = r"://[^/@\s]*:(?!\d+/)\S*@"  # digits and a slash after the colon are a port
_SIGNED = r"://\S*[?&][\w-]*(sig|token|key|secret|password|pwd|credential)[\w-]*="
_CREDENTIALS = re.compile(f"{_PASSWORD}|{_SIGNED}", re.IGNORECASE)
_TOKEN_AS_USER = re.compile(r"https?://[^/\s]*@", re.IGNORECASE)


class GuardedFlow(Flow[Arguments, Value]):
    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        """Prefect's own temporary server would take orders from every user of the machine."""
        settings = get_current_settings()
        if settings.api.url or not settings.server.ephemeral.enabled or in_prefect_run():
            return super().__call__(*arguments, **keywords)
        with connected_to(_server_of_this_process()):
            return super().__call__(*arguments, **keywords)

    def serialize_parameters(self, parameters: dict[str, Any]) -> dict[str, Any]:
        return _masked(super().serialize_parameters(_without_frames(parameters)))

    def with_options(self, **options: Any) -> "GuardedFlow[Arguments, Value]":
        """Prefect's would return a plain `Flow`."""
        changed = copy(self)
        vars(changed).update(vars(super().with_options(**options)))
        return changed

    # `serve` and `deploy` go through these two.
    def to_deployment(self, *arguments: Any, **options: Any) -> Any:
        _refuse_secrets(options)
        return super().to_deployment(*arguments, **options)

    async def ato_deployment(self, *arguments: Any, **options: Any) -> Any:
        _refuse_secrets(options)
        return await super().ato_deployment(*arguments, **options)


@cache
def _server_of_this_process() -> Mapping[str, str]:
    """It takes seconds to start, so it serves every later call too."""
    atexit.register((running := ExitStack()).close)
    return running.enter_context(embedded_server(schedules=False))


def _refuse_secrets(options: Mapping[str, Any]) -> None:
    """A deployment's runs get their parameters from the API, so a mask cannot help them."""
    schedules = [options.get("schedule"), *(options.get("schedules") or ())]
    for holder in [options, *schedules]:
        if isinstance(holder, Mapping):
            parameters = holder.get("parameters")
        else:
            parameters = getattr(holder, "parameters", None)
        if names := secrets_in(parameters or {}):
            raise InputError(
                f"Prefect stores a deployment's parameters, and {names[0]!r} holds a secret. "
                f"{KEEP_SECRETS}"
            )


def _without_frames(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """The flow's parameters, which are `config` and `settings`, with a name for each frame."""

    def named(given: Mapping[str, Any]) -> dict[str, Any]:
        return {**given, **{key: FRAME for key in _DATA if is_frame(given.get(key))}}

    return {**named(parameters), "settings": named(parameters.get("settings", {}))}


def _masked(parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Takes them as JSON data. A keyword that names no setting may be a mistyped `webhook`."""
    config, settings = parameters.get("config"), parameters["settings"]
    if isinstance(settings, Mapping):  # Prefect leaves only a type's name of what it cannot encode
        secret = [key for key, value in settings.items() if not _is_plain(key, value)]
        settings = {**settings, **dict.fromkeys(secret, _MASK)}
    return {"config": _MASK if _holds_credentials(config) else config, "settings": settings}


def secrets_in(parameters: Mapping[str, Any]) -> list[str]:
    """The settings that a deployment would have to store, secret and all, in order to run."""
    given = {**parameters, **(parameters.get("settings") or {})}
    given.pop("settings", None)
    return [
        key
        for key, value in given.items()
        if _holds_credentials(value) or (key == "webhook" and _is_literal(value))
    ]


def _is_plain(key: str, value: Any) -> bool:
    if key in SECRETS:
        return value is None or (isinstance(value, str) and value.startswith("$"))
    try:
        Settings.canonical({key: value})
    except ValueError:
        return False
    return not _holds_credentials(value)


def _is_literal(value: Any) -> bool:
    """As opposed to `$NAME`, or a reference to one of Prefect's blocks."""
    return isinstance(value, str) and "://" in value


def _holds_credentials(value: Any) -> bool:
    return any(_CREDENTIALS.search(text) or _TOKEN_AS_USER.search(text) for text in _texts(value))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
