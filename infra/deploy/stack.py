"""Starts the deployment on this machine without containers, and prints the environment to use.

Run it as `python -m saiten.infra.deploy.stack FOLDER`. Ctrl-C stops every service.
"""

import secrets
import shlex
import shutil
import signal
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, BadParameter, Option

from saiten.infra.deploy import services
from saiten.infra.deploy.prefect_server import CLIENT_AUTH, SERVER_AUTH, new_auth_string
from saiten.infra.errors import RunError
from saiten.infra.workers import dask_variables, write_pem

_NO_WEB_PAGES = {"DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES": "[]"}
"""The scheduler's plain HTTP port would show anyone its logs and its tasks' errors."""


def main(
    folder: Annotated[Path, Argument(resolve_path=True, help="Where data and logs are kept.")],
    s3: Annotated[bool, Option(help=f"SeaweedFS, with the bucket {services.BUCKET}.")] = True,
    prefect: Annotated[bool, Option(help="A Prefect server.")] = True,
    dask: Annotated[bool, Option(help="A Dask scheduler and its workers.")] = True,
    workers: Annotated[int, Option(min=0, help="How many CPU workers.")] = 2,
    gpu: Annotated[bool, Option("--gpu", help="Also a worker for each GPU.")] = False,
    weed: Annotated[str, Option(help="The SeaweedFS program.")] = "weed",
) -> None:
    """Start S3, Prefect and Dask on loopback, until Ctrl-C. Each asks for a new key."""
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    environment: dict[str, str] = {}
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    pem = write_pem(folder / "stack.pem")
    with ExitStack() as running:

        def start(service: services.Service) -> None:
            environment.update(running.enter_context(service).environment)

        if s3:
            if (program := shutil.which(weed)) is None:
                raise BadParameter(f"{weed} is not installed. Give --weed PATH, or --no-s3.")
            program = str(Path(program).absolute())
            start(services.s3(folder / "s3", program, "saiten", secrets.token_hex(16), pem))
        if prefect:
            auth = environment[CLIENT_AUTH] = new_auth_string()
            start(services.prefect_server(folder / "prefect", {SERVER_AUTH: auth}))
        if dask:
            environment.update(tls := dask_variables(pem))
            start(services.scheduler(folder / "scheduler", tls | _NO_WEB_PAGES, "tls"))
            address = environment["SCHEDULER"]
            if workers:
                start(
                    services.workers(folder / "cpu", address, f"--workers={workers}", environment)
                )
            if gpu:
                start(services.workers(folder / "gpu", address, "--gpu", environment))
        lines = [f"export {name}={shlex.quote(value)}" for name, value in environment.items()]
        print(*lines, f"# Ready. The logs are under {folder}.", sep="\n", flush=True)
        signal.pause()


if __name__ == "__main__":
    try:
        typer.run(main)
    except RunError as error:
        sys.exit(str(error))
