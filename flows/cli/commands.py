"""The `saiten` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import sys
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from saiten.flows.cli.flags import PlainCommand, PlainGroup, read_flags, with_setting_flags
from saiten.flows.cli.terminal import GATE_FAILED, interruptible, log, run_command
from saiten.flows.report.formatting import printable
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

Config = Annotated[Path, Argument(metavar="EVAL.yaml", help="Settings, named like the flags.")]
Out = Annotated[str, Argument(metavar="OUT", help="The --out of earlier runs.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
RunName = Annotated[
    str | None, Option("--name", metavar="NAME", help="Only runs of this evaluation.")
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
    input: Annotated[list[str], Argument(help="Files, folders, globs, tables or URLs.")],
    as_json: Json = False,
    **flags: Any,
) -> None:
    """Score files now. Starts no Prefect server."""
    _evaluate(None, flags, as_json, input=input)


@command()
@interruptible
@with_setting_flags
def run(config: Config, as_json: Json = False, **flags: Any) -> None:
    """Run a file's evaluation as a Prefect flow. Flags override the file."""
    _evaluate(config, flags, as_json)


@command()
@interruptible
def serve(config: Config) -> None:
    """Run that flow on the file's cron schedule, until stopped."""
    from saiten.flows.cli import launch

    launch.serve(config)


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


@command()
def report(
    out: Out,
    run: Annotated[str | None, Option(metavar="ID", help="Default: the newest run.")] = None,
    name: RunName = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Default: beside the results.")
    ] = None,
) -> None:
    """Write a run's HTML report, and print where it is."""
    from saiten.flows.exports import write_report
    from saiten.tasks.store.runs import RunStore

    store = RunStore.at(out)
    print(printable(write_report(store, store.choose(run, name), output)))


@command()
def history(
    out: Out,
    name: RunName = None,
    metric: Annotated[
        list[str] | None, Option("-m", "--metric", metavar="NAME", help="Only these.")
    ] = None,
    slices: Annotated[bool, Option("--slices", help="Show slices too.")] = False,
    all_runs: Annotated[bool, Option("--all-runs", help="Not only each date's latest.")] = False,
    as_json: Json = False,
) -> None:
    """Print scores across days."""
    from saiten.flows.api import stored
    from saiten.flows.cli.printing import print_history

    scores = stored.history(out, name, metrics=metric or (), slices=slices, all_runs=all_runs)
    print_history(scores, as_json)


@command()
def clean(
    out: Out,
    older_than: Annotated[float, Option(min=0, metavar="DAYS", help="Keep what is newer.")] = 7,
) -> None:
    """Remove old checkpoints and abandoned runs. Results and judges' verdicts stay."""
    from saiten.tasks.store.cache import remove_leftovers
    from saiten.tasks.store.runs import RunStore

    checkpoints, runs = remove_leftovers(RunStore.at(out), older_than)
    print(f"Removed {checkpoints:,} checkpoints and {runs:,} abandoned runs.")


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


def _evaluate(config: Path | None, flags: dict[str, Any], as_json: bool, **arguments: Any) -> None:
    from saiten.flows.cli import launch, printing
    from saiten.flows.config import load_settings
    from saiten.flows.run import each_day

    passed, given = True, read_flags(flags)
    settings = load_settings(config, given | arguments).on(datetime.now(UTC))
    with launch.day_runner(settings, config, given | arguments) as run_day:
        for result in each_day(settings, run_day):
            printing.print_result(result.overview, as_json)
            passed &= result.passed
    if not passed:
        sys.exit(GATE_FAILED)


def main() -> None:
    # Searching the libraries for garbage, as they load and again at exit, would take a tenth
    # of a small run's time.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)
    keep_freed_memory()
    run_command(lambda: app(prog_name="saiten"))
