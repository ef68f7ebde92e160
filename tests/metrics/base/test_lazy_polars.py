import subprocess
import sys

PROGRAM = """
import signal, sys, threading, time
import polars as pl

def interrupt():
    while not stopped:
        time.sleep(0.2)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

signal.signal(signal.SIGINT, signal.default_int_handler)
assert "polars" not in sys.modules
assert pl.Series([1, 2]).sum() == 3
stopped = False
try:
    threading.Thread(target=interrupt, daemon=True).start()
    threading.Event().wait()
except KeyboardInterrupt:
    stopped = True
    print("interrupted")
"""


def test_ctrl_c_still_ends_a_wait_once_polars_is_loaded():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=60)
    assert done.stdout == b"interrupted\n", done.stderr
