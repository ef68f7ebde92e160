"""The `saiten` command. Each command imports what it needs, so that `--help` is instant."""

import atexit
import gc
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from saiten.flows import flags
from saiten.flows.terminal import GATE_FAILED, interruptible, log, run_command

if TYPE_CHECKING:
    from saiten.metrics.result import Result

app = typer.Typer(
    help="Exact corpus-level scores for prediction datasets of any size.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Config = Annotated[Path, Argument(metavar="EVAL.yaml", help="Settings, named like the flags.")]
Results = Annotated[str, Argument(metavar="OUT", help="The --out of earlier runs.")]
RunName = Annotated[str | None, Option("--name", help="Only runs of this evaluation.")]


@app.command()
@interruptible
def score(
    input: Annotated[list[str], Argument(help="Files, folders, globs or s3:// URLs.")],
    metric: flags.Metric = None,
    preset: flags.Preset = None,
    language: flags.Language = None,
    labels: flags.Labels = None,
    normalize: flags.Normalize = None,
    prediction: flags.Prediction = None,
    reference: flags.Reference = None,
    score: flags.Score = None,
    id: flags.Id = None,
    system: flags.System = None,
    on_invalid: flags.OnInvalid = None,
    truth: flags.Truth = None,
    missing: flags.Missing = None,
    system_per_file: flags.SystemPerFile = None,
    format: flags.Format = None,
    encoding: flags.Encoding = None,
    sheet: flags.Sheet = None,
    decimal: flags.Decimal = None,
    date: flags.Date = None,
    slice: flags.Slice = None,
    ci: flags.Ci = None,
    seed: flags.Seed = None,
    cluster_by: flags.ClusterBy = None,
    baseline: flags.Baseline = None,
    gate: flags.Gate = None,
    out: flags.Out = None,
    name: flags.Name = None,
    per_row: flags.PerRow = None,
    webhook: flags.Webhook = None,
    as_json: flags.Json = False,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    partition_rows: flags.PartitionRows = None,
    scratch: flags.Scratch = None,
    cache: flags.Cache = None,
) -> None:
    """Score files now. Starts no Prefect server."""
    settings = _given(locals())
    from saiten.flows import launch

    _finish(launch.score(settings), as_json)


@app.command()
@interruptible
def run(
    config: Config,
    date: flags.Date = None,
    baseline: flags.Baseline = None,
    out: flags.Out = None,
    name: flags.Name = None,
    as_json: flags.Json = False,
    workers: flags.Workers = None,
    scheduler: flags.Scheduler = None,
    partition_rows: flags.PartitionRows = None,
    scratch: flags.Scratch = None,
    cache: flags.Cache = None,
) -> None:
    """Run a file's evaluation as a Prefect flow. Flags override the file."""
    overrides = _given(locals())
    from saiten.flows import launch

    _finish(launch.run(config, overrides), as_json)


@app.command()
@interruptible
def serve(config: Config) -> None:
    """Run that flow on the file's cron schedule, until stopped."""
    from saiten.flows import launch

    launch.serve(config)


@app.command()
@interruptible
def worker(
    address: Annotated[str, Argument(help="The Dask scheduler.")],
    gpu: Annotated[bool, Option("--gpu", help="Start one worker for each visible GPU.")] = False,
    workers: Annotated[int | None, Option(min=1, help="Default: one for each core.")] = None,
    host: Annotated[str, Option(help="Where to listen for other workers.")] = "127.0.0.1",
) -> None:
    """Start Dask workers that are set up for this job."""
    from saiten.flows.working import work

    work(address, gpu, workers, host)


@app.command()
def report(
    out: Results,
    run: Annotated[str | None, Option(metavar="ID", help="Default: the newest run.")] = None,
    name: RunName = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Default: beside the results.")
    ] = None,
) -> None:
    """Write a run's HTML report, and print where it is."""
    from saiten.flows.reporting import write_report
    from saiten.tasks.results import store

    results = store.Results.at(out)
    print(write_report(results, results.choose(run, name), output))


@app.command()
def history(
    out: Results,
    name: RunName = None,
    metric: Annotated[list[str] | None, Option("-m", "--metric", help="Only these.")] = None,
    slices: Annotated[bool, Option("--slices", help="Show slices too.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Print scores across runs."""
    from saiten.flows.history import print_history

    print_history(out, name, metric, slices, as_json)


@app.command()
def clean(
    out: Results,
    older_than: Annotated[float, Option(min=0, metavar="DAYS", help="Keep what is newer.")] = 7,
) -> None:
    """Remove old checkpoints and abandoned runs. Results and judges' verdicts stay."""
    from saiten.tasks.results import cleaning, store

    checkpoints, runs = cleaning.clean(store.Results.at(out), older_than)
    print(f"Removed {checkpoints:,} checkpoints and {runs:,} abandoned runs.")


@app.command()
def metrics(name: Annotated[str | None, Argument(help="A metric to describe.")] = None) -> None:
    """List the metrics, or describe one."""
    from saiten.flows import catalogue, tables

    if name is None:
        tables.print_table(catalogue.overview())
    else:
        print(catalogue.describe(name))


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given, as settings."""
    others = ("as_json", "config")
    return {key: v for key, v in arguments.items() if v is not None and key not in others}


def _finish(result: "Result", as_json: bool) -> None:
    for warning in result.warnings:
        log.warning("%s", warning)
    if as_json:
        print(json.dumps(result.to_dict(), allow_nan=False))
        for verdict in result.verdict_list:
            if not verdict.passed:
                log.error("%s", verdict)
    else:
        from saiten.flows.tables import print_result

        print_result(result)
    if not result.passed:
        sys.exit(GATE_FAILED)


def main() -> None:
    # Searching the libraries for garbage, as they load and again at exit, would take a tenth
    # of a small run's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    run_command(lambda: app(prog_name="saiten"))
