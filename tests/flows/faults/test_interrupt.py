import subprocess
import sys

PROGRAM = """
import signal, threading, time
signal.signal(signal.SIGINT, signal.default_int_handler)
import saiten
from saiten.metrics import NUMBER, RowMean

def interrupt():
    time.sleep(0.2)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

class Waits(RowMean):
    def inputs(self):
        return {"prediction": NUMBER}

    def scores(self, batch):
        threading.Thread(target=interrupt, daemon=True).start()
        threading.Event().wait()

try:
    saiten.score({"prediction": [1]}, Waits())
except KeyboardInterrupt:
    print("interrupted")
"""


def test_ctrl_c_ends_a_wait_although_polars_has_its_own_handler():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, timeout=300)
    assert done.stdout == b"interrupted\n", done.stderr
