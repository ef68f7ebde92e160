"""What the command line says on standard error, and the status with which it ends."""

import io
import logging
import os
import signal
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, NoReturn, ParamSpec

from saiten.flows.report.formatting import printable
from saiten.infra.errors import InputError, SaitenError
from saiten.infra.quoting import revealed, values_log

GATE_FAILED, BAD_INPUT, RUN_FAILED = 1, 2, 3
DEBUG_VARIABLE = "SAITEN_DEBUG"
Flags = ParamSpec("Flags")
log = logging.getLogger("saiten")


class Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds like Ctrl-C."""


class _StandardError(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "" if record.levelno < logging.WARNING else f"{record.levelname.capitalize()}: "
        # Looked up each time: a progress bar replaces sys.stderr, to print above itself.
        # `print` would not do, as Prefect's `log_prints` sends what it prints to the API.
        sys.stderr.write(f"{prefix}{printable(revealed(record.getMessage()), lines=True)}\n")


def run_command(command: Callable[[], Any]) -> None:
    """Errors end as a few plain lines and an exit status. SAITEN_DEBUG=1 shows the traceback."""
    _use_utf8()
    log.addHandler(_StandardError())
    values_log.handlers = [_StandardError()]
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, _terminate)
    if not os.environ.get(DEBUG_VARIABLE):
        # Dask would log, with tracebacks, the same failures that reach us as errors.
        os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
        logging.getLogger("distributed.client").addFilter(lambda _: False)  # it sets its own level
    if status := status_of(command):
        sys.exit(status)


def status_of(work: Callable[[], int | None]) -> int:
    """The exit status that the work returns, or that of its error, which is logged."""
    if os.environ.get(DEBUG_VARIABLE):
        return work() or 0
    try:
        return work() or 0
    except SaitenError as error:
        values_log.error("%s", error)
        return BAD_INPUT if isinstance(error, InputError) else RUN_FAILED
    except Exception as error:
        values_log.error("%s: %s\n%s=1 shows where.", type(error).__name__, error, DEBUG_VARIABLE)
        return RUN_FAILED


def interruptible(command: Callable[Flags, None]) -> Callable[Flags, None]:
    """End as shells expect of a signal: with 130 after Ctrl-C, and 143 after SIGTERM."""

    @wraps(command)
    def guarded(*arguments: Flags.args, **flags: Flags.kwargs) -> None:
        try:
            command(*arguments, **flags)
        except KeyboardInterrupt as stop:
            log.info("Stopped.")
            sys.exit(128 + (signal.SIGTERM if isinstance(stop, Terminated) else signal.SIGINT))

    return guarded


def _use_utf8() -> None:
    """Under an ASCII locale Python can neither read other names on the command line nor open
    such files, so it starts again in UTF-8 mode. What the output cannot show is escaped."""
    if sys.getfilesystemencoding() == "ascii" and not sys.flags.utf8_mode:
        environment = {"PYTHONIOENCODING": "ascii", **os.environ, "PYTHONUTF8": "1"}
        os.execve(sys.executable, [sys.executable, "-Xutf8", *sys.orig_argv[1:]], environment)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _terminate(*_: object) -> NoReturn:
    raise Terminated
