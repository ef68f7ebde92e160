"""The command, killed at a chosen moment.

A moment is a job's label (while some of its tasks are done), `Scoring`, or `before:` or `after:`
and the start of the name of a file that the driver writes.
"""

import multiprocessing
import os
import signal
import sys

_IMPORTS = [
    *("s3fs", "saiten.flows.cli.commands", "saiten.flows.cli.launch"),
    *("saiten.infra.dask", "saiten.infra.jit", __name__),
]


def killed_at(moment, arguments):
    """The exit status. The process is forked with its imports done, as they take most time."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(_IMPORTS)
    driver = context.Process(target=_drive, args=(moment, arguments, dict(os.environ)))
    driver.start()
    driver.join(300)
    driver.kill()
    return driver.exitcode


def _drive(fatal, arguments, environment):
    from saiten.flows import pipeline, run
    from saiten.flows.cli import commands
    from saiten.infra.executor import watching_progress
    from saiten.infra.storage.files import Folder

    def reach(moment):
        if moment.startswith(fatal):
            os.kill(os.getpid(), signal.SIGKILL)

    def progress(label, done, total):
        if done or total == 1:
            reach(label)

    def watched_write(folder, name, data, write=Folder.write):
        reach(f"before:{name}")
        write(folder, name, data)
        reach(f"after:{name}")

    Folder.write = watched_write
    run.progress_bars = lambda: watching_progress(progress)
    if fatal == "Scoring":
        pipeline.compute_scores = lambda *_, **__: reach("Scoring")
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = arguments
    commands.main()
