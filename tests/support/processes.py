"""Servers for tests: on loopback, on free ports, and ended by their own process ids."""

import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import psutil


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, what, seconds=120):
    """The first true value of `condition()`, which may raise OSError until it is ready."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with suppress(OSError):
            if value := condition():
                return value
        time.sleep(0.05)
    raise TimeoutError(f"gave up waiting for {what}")


def start(command, log, **options):
    with log.open("ab") as output:
        arguments = [str(argument) for argument in command]
        return psutil.Popen(arguments, stdout=output, stderr=subprocess.STDOUT, **options)


def kill(process):
    """End a process that a test started, and its descendants."""
    with suppress(psutil.NoSuchProcess):
        for member in [process, *process.children(recursive=True)]:
            with suppress(psutil.NoSuchProcess):
                member.kill()
        process.wait(30)


@contextmanager
def running(command, log, **options):
    process = start(command, log, **options)
    try:
        yield process
    finally:
        kill(process)
