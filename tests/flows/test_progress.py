import io
import logging
import sys

import pytest

from saiten.flows.progress import PROGRESS_VARIABLE, progress_bars
from saiten.infra.executor import watching_progress, with_progress
from saiten.infra.threads import InProcessExecutor
from support.processes import wait_until


@pytest.fixture(autouse=True)
def _soon(monkeypatch, caplog):
    monkeypatch.setenv(PROGRESS_VARIABLE, "0.01")
    caplog.set_level(logging.INFO, "saiten")


def stall_at_the_third(screen):
    with progress_bars():
        wait_until(lambda: "Working" in screen(), "a sign of life")
        for item in with_progress("Comparing", range(1200)):
            if item == 2:
                wait_until(lambda: "Comparing: 2 of 1,200 done" in screen(), "the count")


def test_a_log_gets_lines_even_while_one_step_takes_long(caplog):
    stall_at_the_third(lambda: caplog.text)
    assert caplog.messages[0].startswith("Working, ")


def test_a_terminal_gets_a_bar_and_no_lines(monkeypatch, caplog):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    stall_at_the_third(terminal.getvalue)
    assert caplog.messages == []


def test_a_short_run_shows_nothing(monkeypatch, caplog):
    monkeypatch.setenv(PROGRESS_VARIABLE, "600")
    with progress_bars():
        assert list(with_progress("Comparing", "ab")) == ["a", "b"]
    assert caplog.messages == []


def test_an_executor_counts_its_tasks():
    heard = []
    with watching_progress(lambda *news: heard.append(news)):
        InProcessExecutor(threads=2).map("Measuring", abs, [1, 2])
    assert heard == [("Measuring", done, 2) for done in range(3)]
