"""The `saiten` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from saiten.flows.cli import stored
from saiten.flows.cli.flags import Json, PlainCommand, PlainGroup, read_flags, with_setting_flags
from saiten.flows.cli.rows import rows
from saiten.flows.cli.terminal import interruptible, log, run_command
from saiten.infra.errors import InputError, RunError
from saiten.infra.platforms import keep_freed_memory

app = typer.Typer(
    cls=PlainGroup,
    help="Exact corpus-level scores for prediction datasets of any size.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

command = partial(app.command, cls=PlainCommand)

Configs = Annotated[
    list[Path], Argument(metavar="PATH...", help="YAML files of settings, or folders of them.")
]


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"saiten {version('saiten')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@command()
@interruptible
@with_setting_flags
def score(
    input: Annotated[
        list[str] | None, Argument(help="Files, folders, globs, tables or URLs.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="EVAL.yaml", help="Settings, which the flags override.")
    ] = None,
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Score files now. Starts no Prefect server."""
    from saiten.flows.cli.launch import run_all

    if not (input or config):
        raise InputError("Name the files to score, or a file of settings with --config.")
    if misplaced := [path for path in input or () if path.lower().endswith((".yaml", ".yml"))]:
        raise InputError(f"{misplaced[0]} holds settings, not rows. Give it with --config.")
    given = read_flags(flags) | ({"input": input} if input else {})
    sys.exit(run_all([config], given, as_json, as_flows=False))


@command()
@interruptible
@with_setting_flags
def run(paths: Configs, as_json: Json = False, **flags: Any) -> None:
    """Run each file's evaluation as a Prefect flow. Flags override the files."""
    from saiten.flows.cli.launch import run_all
    from saiten.flows.config import evaluation_files

    sys.exit(run_all(evaluation_files(paths), read_flags(flags), as_json, as_flows=True))


@command()
@interruptible
def serve(paths: Configs) -> None:
    """Run those flows on their files' cron schedules, until stopped."""
    from saiten.flows.cli import launch
    from saiten.flows.config import evaluation_files

    sys.exit(launch.serve(evaluation_files(paths)))


command()(stored.status)
command()(stored.history)
command(context_settings={"ignore_unknown_options": True})(stored.compare)  # -7 is a day
command()(stored.report)
command()(rows)
command()(stored.accept)
command()(stored.clean)


@command()
@interruptible
def worker(
    address: Annotated[str, Argument(help="The Dask scheduler.")],
    gpu: Annotated[bool, Option("--gpu", help="Start one worker for each visible GPU.")] = False,
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Default: one for each core.")
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Where to listen for other workers.")
    ] = "127.0.0.1",
) -> None:
    """Start Dask workers that are set up for this job."""
    from saiten.infra.gpus import usable_gpus
    from saiten.infra.threads import usable_cores
    from saiten.infra.workers import Workers

    if gpu and workers:
        raise InputError(
            "--gpu starts one worker for each GPU. Limit CUDA_VISIBLE_DEVICES instead."
        )
    devices: list[str | None] = [*usable_gpus()] if gpu else [None] * (workers or usable_cores())
    if not devices:
        raise InputError("No usable GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES.")
    with Workers(address, devices, host).running() as started:
        log.info("Started %s %s workers for %s.", len(devices), "GPU" if gpu else "CPU", address)
        if not started.wait():
            raise RunError(f"The workers could not join {address}. Check that it is running.")


@command("compile")
@interruptible
def compile_() -> None:
    """Compile the kernels now, as for an image, so that no first run has to."""
    from saiten.flows.compiling import compile_kernels

    log.info("Compiling the kernels, which takes a minute or two.")
    log.setLevel("WARNING")
    compile_kernels()


@command()
def metrics(name: Annotated[str | None, Argument(help="A metric to describe.")] = None) -> None:
    """List the metrics, or describe one."""
    from saiten.flows.cli import metric_list, printing

    if name is None:
        printing.print_table(metric_list.overview())
    else:
        print(metric_list.describe(name))


def main() -> None:
    # Searching the libraries for garbage, as they load and again at exit, would take a tenth
    # of a small run's time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    keep_freed_memory()
    run_command(lambda: app(prog_name="saiten"))
