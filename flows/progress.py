"""Progress on standard error: a bar on a terminal, and an occasional line in a log."""

import logging
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context

from saiten.infra.executor import watching_progress

log = logging.getLogger("saiten")
PROGRESS_VARIABLE = "SAITEN_PROGRESS_SECONDS"
_FIRST_LINE_SECONDS, _LONGEST_PAUSE_SECONDS = 5, 60
_FIRST_BAR_SECONDS, _REDRAW_SECONDS = 1, 0.1


@contextmanager
def progress_bars() -> Iterator[None]:
    """Shows progress from a thread, so a short run prints nothing and a long task is not silent."""
    if not (pause := float(os.environ.get(PROGRESS_VARIABLE, _FIRST_LINE_SECONDS))):
        yield
        return
    display = _Display(pause)
    show = display.draw_bar if sys.stderr and sys.stderr.isatty() else display.log_lines
    thread = threading.Thread(target=copy_context().run, args=(show,), daemon=True)
    thread.start()
    try:
        with watching_progress(display.update):
            yield
    finally:
        display.finished.set()
        thread.join()


class _Display:
    def __init__(self, pause: float) -> None:
        self.finished = threading.Event()
        self._pause, self._start = pause, time.monotonic()
        self._latest = ("", 0, 0)

    def update(self, label: str, done: int, total: int) -> None:
        self._latest = label, done, total

    def describe(self) -> str:
        label, done, total = self._latest
        count = f": {done:,} of {total:,} done" if total > 1 else ""
        doing = label + count if done < total else "Working"
        return f"{doing}, {time.monotonic() - self._start:.0f} s into the run."

    def log_lines(self) -> None:
        pause = self._pause
        while not self.finished.wait(pause):
            log.info("%s", self.describe())
            pause = max(pause, min(2 * pause, _LONGEST_PAUSE_SECONDS))

    def draw_bar(self) -> None:
        if self.finished.wait(min(self._pause, _FIRST_BAR_SECONDS)):
            return
        from rich.console import Console
        from rich.progress import BarColumn, Progress, SpinnerColumn

        columns = SpinnerColumn(), BarColumn(), "{task.description}"
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bars:
            bar = bars.add_task(self.describe())
            while not self.finished.wait(_REDRAW_SECONDS):
                _, done, total = self._latest
                share = 100 * done / total if done < total else 0
                bars.update(bar, description=self.describe(), completed=share)
