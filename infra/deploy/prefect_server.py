"""Finds the configured Prefect API, or runs one on loopback for as long as it is needed."""

import os
import secrets
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from saiten.infra.errors import RunError
from saiten.infra.workers import end_with_parent, start_child, stop_child

_START_SECONDS = 180
SERVER_AUTH, CLIENT_AUTH = "PREFECT_SERVER_API_AUTH_STRING", "PREFECT_API_AUTH_STRING"
SERVED = "SAITEN_SERVED"
"""This variable is set in the runs that `saiten serve` starts."""
QUIET_DEFAULTS = {
    "DO_NOT_TRACK": "1",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS": str(_START_SECONDS),
}


def use_quiet_defaults() -> None:
    """No analytics, and time for a server's first start. Call this before importing Prefect."""
    for name, value in QUIET_DEFAULTS.items():
        os.environ.setdefault(name, value)


def _home() -> Path:
    return Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()


def api_is_configured() -> bool:
    """Prefect is slow to import, so it is asked only if one of its files might name an API."""
    if os.environ.get("PREFECT_API_URL"):
        return True
    profiles = Path(os.environ.get("PREFECT_PROFILES_PATH", _home() / "profiles.toml"))
    hints = {
        profiles: b"PREFECT_API_URL",
        Path(".env"): b"PREFECT_API_URL",
        Path("prefect.toml"): b"url",
        Path("pyproject.toml"): b"[tool.prefect",
    }
    if not any(file.is_file() and hint in file.read_bytes() for file, hint in hints.items()):
        return False
    use_quiet_defaults()
    from prefect.settings import get_current_settings

    return bool(get_current_settings().api.url)


@contextmanager
def embedded_server(*, schedules: bool) -> Iterator[Mapping[str, str]]:
    """The variables that its clients need: the API's URL, and a password that only they know.

    The server uses the usual database, so `prefect server start` shows its runs. Prefect's own
    temporary server would outlive a killed driver, runs no schedules, and asks for no password.
    """
    import fcntl

    _home().mkdir(mode=0o700, parents=True, exist_ok=True)
    port, auth = free_port(), new_auth_string()
    client = {"PREFECT_API_URL": f"http://127.0.0.1:{port}/api", CLIENT_AUTH: auth}
    environment = {**QUIET_DEFAULTS, "PREFECT_UI_ENABLED": "false", SERVER_AUTH: auth}
    with tempfile.TemporaryFile() as log, (_home() / "saiten.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two first starts would both migrate the database
        arguments = [str(port), *(["schedules"] if schedules else [])]
        server = start_child(__name__, arguments, environment, log)
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _listens(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    last = log.read().decode(errors="replace").strip().rpartition("\n")[2]
                    raise RunError(
                        f"The embedded Prefect server did not start. {last} Set PREFECT_API_URL "
                        "to a running one, or PREFECT_HOME to an empty folder."
                    )
                time.sleep(0.1)
            fcntl.flock(lock, fcntl.LOCK_UN)
            yield client
        finally:
            stop_child(server, grace=5)


@contextmanager
def connected_to(server: Mapping[str, str]) -> Iterator[None]:
    """Has this thread's Prefect use an embedded server."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker
    from prefect.settings import PREFECT_API_AUTH_STRING, PREFECT_API_URL, temporary_settings

    url, auth = server["PREFECT_API_URL"], server[CLIENT_AUTH]
    with temporary_settings({PREFECT_API_URL: url, PREFECT_API_AUTH_STRING: auth}):
        try:
            yield
        finally:  # Prefect sends task states and logs in the background, and the server may stop
            EventsWorker.drain_all(timeout=10)
            APILogWorker.drain_all(timeout=10)


def new_auth_string() -> str:
    return f"saiten:{secrets.token_hex(16)}"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _listens(port: int) -> bool:
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
        return True
    return False


if __name__ == "__main__":
    end_with_parent()
    import uvicorn
    from prefect.server.api.server import create_app

    app = create_app(ephemeral="schedules" not in sys.argv, final=True)
    uvicorn.run(app, host="127.0.0.1", port=int(sys.argv[1]), log_level="error", lifespan="on")
