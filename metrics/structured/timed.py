"""Checks rows with a library that a model's output can keep busy for ever.

Python cannot stop a thread, so each thread hands its rows to a child process, one at a time. A row
that takes too long ends that process, and the next row gets a new one. Threads only wait meanwhile,
so they use every core although the library holds the GIL.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from queue import Empty, LifoQueue
from typing import Any, TypeAlias

from pydantic import Field

from saiten.infra.errors import RunError
from saiten.infra.threads import stop_if_interrupted
from saiten.metrics.base.statistic import Statistic

Row: TypeAlias = tuple[Hashable, ...]
_Child: TypeAlias = subprocess.Popen[bytes]
_idle = LifoQueue[_Child]()


def timeout_option() -> Any:
    return Field(5, ge=0.01, le=3600, description="The seconds of CPU time that a row may take.")


class TimedStatistic(Statistic):
    timeout: float

    def check_rows(
        self, maker: Callable[..., Callable[..., Any]], options: Row, rows: Iterable[Row]
    ) -> list[Any]:
        """`maker(*options)(*row)` for each row, or None where that raised or took too long.

        The child imports `maker`, and the time of that is no row's. Equal rows are checked once.
        """
        name, rows = f"{maker.__module__}:{maker.__name__}", list(rows)
        outcomes = {row: _ask((name, options, self.timeout, row)) for row in dict.fromkeys(rows)}
        return [outcomes[row] for row in rows]


def _ask(request: tuple[Any, ...]) -> Any:
    """If the child ends for another reason than the row's time, a new one gets the row."""
    stop_if_interrupted()
    for get_child in (_take, _start):
        child = get_child()
        assert child.stdin and child.stdout
        try:
            child.stdin.write(pickle.dumps(request))
            child.stdin.flush()
            reply = pickle.load(child.stdout)
        except BaseException as error:
            died = isinstance(error, EOFError | BrokenPipeError)
            _stop(child, died)
            if not died:
                raise
            if child.returncode == -signal.SIGPROF:
                return None
            continue
        _idle.put(child)
        if isinstance(reply, RuntimeError):
            raise RunError(f"The process that checks rows cannot start. {reply}")
        return reply
    if child.returncode >= 0:
        raise RunError(f"The process that checks rows ended with status {child.returncode}.")
    return None  # the row crashed it twice


def _take() -> _Child:
    try:
        return _idle.get_nowait()
    except Empty:
        return _start()


def _start() -> _Child:
    # A fixed seed for Python's hashes fixes the order of SymPy's sets, and so its outcomes.
    environment = {"PYTHONPATH": os.pathsep.join(sys.path), "PYTHONHASHSEED": "0"}
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "saiten.metrics.structured.child"],
        env=os.environ | environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,  # libraries quote the rows there
        start_new_session=True,  # Ctrl-C is for the parent
    )


def _stop(child: _Child, died: bool = False) -> None:
    if not died:
        child.kill()
    with suppress(BrokenPipeError), child:  # closes the pipes, and waits
        pass


@atexit.register
def stop_idle_children() -> None:
    with suppress(Empty):
        while True:
            _stop(_idle.get_nowait())


os.register_at_fork(after_in_child=_idle.queue.clear)  # two processes must not share a pipe
