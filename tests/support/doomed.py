"""`python -m support.doomed MOMENT ARGUMENT...` is the command, killed at that moment.

A moment is a job's label (while some of its tasks are done), `Scoring`, or `before:` or `after:`
and the start of the name of a file that the driver writes.
"""

import os
import signal
import sys
from contextlib import nullcontext

from saiten.flows import cli, pipeline
from saiten.infra.folder import Folder
from saiten.tasks import stages

MOMENT = sys.argv.pop(1)
write = Folder.write


def reach(moment):
    if moment.startswith(MOMENT):
        os.kill(os.getpid(), signal.SIGKILL)


def progress(label, done, total):
    if done or total == 1:
        reach(label)


def watched_write(folder, name, data):
    reach(f"before:{name}")
    write(folder, name, data)
    reach(f"after:{name}")


Folder.write = watched_write
pipeline.progress_bars = lambda: nullcontext(progress)
if MOMENT == "Scoring":
    stages.conclude = lambda *_: reach("Scoring")
cli.main()
