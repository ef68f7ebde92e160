"""`saiten worker`: this machine's share of a cluster."""

import logging

from saiten.infra.errors import InputError, RunError
from saiten.infra.gpus import usable_gpus
from saiten.infra.threads import usable_cores
from saiten.infra.workers import Workers

log = logging.getLogger("saiten")


def work(address: str, gpu: bool, count: int | None, host: str) -> None:
    if gpu and count:
        raise InputError(
            "--gpu starts one worker for each GPU. Limit CUDA_VISIBLE_DEVICES instead."
        )
    devices: list[str | None] = [*usable_gpus()] if gpu else [None] * (count or usable_cores())
    if not devices:
        raise InputError("No usable GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    with Workers(address, devices, host).running() as workers:
        log.info("Started %s %s workers for %s.", len(devices), "GPU" if gpu else "CPU", address)
        if not workers.wait():
            raise RunError(f"The workers could not join {address}. Check that it is running.")
