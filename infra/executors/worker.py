"""One Dask worker process. `infra.workers` starts and restarts these."""

import asyncio
import gc
import json
import logging
import os
import signal
import sys
from importlib import import_module
from typing import Any

from saiten.infra.allocator import keep_freed_memory
from saiten.infra.executors.children import end_with_parent
from saiten.infra.executors.tls import PEM_VARIABLE, security_from
from saiten.infra.executors.workers import CANNOT_START, LEAN_DASK, LOOPBACK, NO_WEB_PAGES

log = logging.getLogger("saiten")


async def work(address: str, host: str, quiet: bool, preload: str | None, **options: Any) -> None:
    gc.disable()  # the libraries hold no garbage worth searching for, now or later
    import dask

    dask.config.set(LEAN_DASK | NO_WEB_PAGES)
    if quiet:  # the driver reports what goes wrong
        dask.config.set({"logging.distributed": "critical"})
    from distributed import Worker

    if preload:
        import_module(preload)
    gc.freeze()
    gc.enable()
    if quiet:
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
    protocol = "tls" if address.startswith("tls://") else "tcp"
    if pem := os.environ.pop(PEM_VARIABLE, None):
        options["security"] = security_from(pem)
    worker = Worker(
        address,
        host=host,
        protocol=protocol,
        nthreads=1,
        dashboard_address=f"{LOOPBACK}:0",
        memory_limit=0,  # tasks hold their memory themselves, so there is nothing to spill
        **options,
    )
    async with worker:
        if not quiet:
            log.info("Joined %s from %s.", address, worker.address)
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGTERM, lambda: loop.create_task(worker.close(timeout=2)))
        await worker.finished()


if __name__ == "__main__":
    keep_freed_memory()
    end_with_parent()
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    try:
        asyncio.run(work(**json.loads(sys.argv[1])))
    except Exception as error:
        log.error("A worker could not start: %s", error.__cause__ or error)
        sys.exit(CANNOT_START)
