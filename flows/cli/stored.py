"""The commands that work on what runs have stored. Each imports what it needs, for `--help`."""

import datetime as dt
import json
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from saiten.flows.cli.flags import Json
from saiten.flows.cli.terminal import GATE_FAILED
from saiten.flows.report.formatting import clipped, plain_number, printable

if TYPE_CHECKING:
    from saiten.flows.report.tables import Line

Out = Annotated[str, Argument(metavar="OUT", help="The --out of earlier runs.")]
RunName = Annotated[
    str | None, Option("--name", metavar="NAME", help="Only runs of this evaluation.")
]
StoredRun = Annotated[str, Argument(help="A run's id, or its date.")]


def status(out: Out, name: RunName = None, as_json: Json = False) -> None:
    """Say how each evaluation stands. Exits with 1 unless all have passed."""
    from saiten.flows.api import stored

    evaluations = stored.status(out, name).to_dicts()
    if as_json:
        _print_json({"evaluations": evaluations})
    else:
        _print_table([_status_line(evaluation) for evaluation in evaluations])
        for each in evaluations:
            if each["reason"]:
                print(printable(f"{each['name']}: {each['reason']}"))
    if any(evaluation["status"] != "passed" for evaluation in evaluations):
        sys.exit(GATE_FAILED)


def _status_line(evaluation: Mapping[str, Any]) -> "Line":
    return {
        "name": evaluation["name"],
        "date": _days(evaluation),
        "status": evaluation["status"],
        "rows": None if evaluation["rows"] is None else f"{evaluation['rows']:,}",
        "report": evaluation["report"],
    }


def history(
    out: Out,
    name: RunName = None,
    metric: Annotated[
        list[str] | None, Option("-m", "--metric", metavar="NAME", help="Only these.")
    ] = None,
    slices: Annotated[bool, Option("--slices", help="Show slices too.")] = False,
    all_runs: Annotated[bool, Option("--all-runs", help="Not only each date's latest.")] = False,
    by: Annotated[
        Literal["week", "month"] | None,
        Option(metavar="week|month", help="Merge the days of each period."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Print scores across days."""
    from saiten.flows.api import stored

    scores = stored.history(
        out, name, metrics=metric or (), slices=slices, all_runs=all_runs, by=by
    )
    lines = [{**line, "slice": json.loads(line["slice"])} for line in scores.iter_rows(named=True)]
    if as_json:
        _print_json({"scores": lines})
    else:
        _print_table([_history_line(line) for line in lines])


def _history_line(score: Mapping[str, Any]) -> "Line":
    from saiten.tasks.slices import name_slice

    ends = (plain_number(score[end]) for end in ("ci_low", "ci_high") if score[end] is not None)
    error, passed = score.get("error"), score.get("passed", "")
    return {
        "date": _days(score),
        "days": str(score.get("days", "")),
        "run": score.get("run_id"),
        "name": score["name"],
        "status": "error" if error else {True: "passed", False: "failed"}.get(passed),
        "system": score["system"],
        "slice": name_slice(score["slice"]),
        "metric": score["metric"],
        "value": None if error else plain_number(score["value"]),
        "95% interval": " to ".join(ends),
        "note": clipped(error or score.get("reason") or "", 100),
    }


def _days(line: Mapping[str, Any]) -> str:
    """A run's day, or the first and last day of its window."""
    first = line["date"] - dt.timedelta((line.get("window") or 1) - 1)
    return str(first) if first == line["date"] else f"{first}..{line['date']}"


def compare(
    out: Out,
    a: StoredRun,
    b: StoredRun,
    name: RunName = None,
    unpaired: Annotated[bool, Option("--unpaired", help="The runs have other rows.")] = False,
    long: Annotated[bool, Option("--long", help="Print a line for each comparison.")] = False,
    as_json: Json = False,
) -> None:
    """Compare stored run B with A, from their stored sums."""
    from saiten.flows.api import stored
    from saiten.flows.cli.printing import print_result
    from saiten.flows.report.summary import PrintableResult

    result = stored.compare(out, a, b, name, unpaired=unpaired)
    assert isinstance(result, PrintableResult)
    print_result(result, as_json, long)


def report(
    out: Out,
    run: Annotated[str | None, Option(metavar="ID", help="Default: the newest run.")] = None,
    name: RunName = None,
    output: Annotated[
        str | None, Option("-o", "--output", metavar="FILE", help="Default: beside the results.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a run's HTML report, and print where it is."""
    from saiten.flows.exports import write_report
    from saiten.tasks.store.runs import RunStore

    store = RunStore.at(out)
    url = write_report(store, store.choose(run, name), output)
    print(json.dumps({"report": url}) if as_json else printable(url))


def accept(
    out: Out,
    name: Annotated[str, Option("--name", metavar="NAME", help="The evaluation.")],
    since: Annotated[str, Option("--from", metavar="DAY", help="The new level's first day.")],
    note: Annotated[str | None, Option(metavar="TEXT", help="Why. It is kept with it.")] = None,
    as_json: Json = False,
) -> None:
    """Make the level from a day on the new normal, which later days are judged by."""
    from saiten.flows.api import stored

    day = stored.accept(out, name, since, note)
    if as_json:
        _print_json({"name": name, "from": day, "note": note})
    else:
        print(printable(f"From {day} on, {name} is judged by its level since that day."))


def clean(
    out: Out,
    older_than: Annotated[
        float, Option(min=0, metavar="DAYS", help="Keep checkpoints that are newer.")
    ] = 7,
    runs_older_than: Annotated[
        int | None,
        Option(min=0, max=36_600, metavar="DAYS", help="Drop runs of earlier days, too."),
    ] = None,
    cache_size: Annotated[
        str | None,
        Option(metavar="SIZE", help="Cut the row cache down to this size, such as 500MB, too."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Remove old checkpoints and abandoned runs. Results and cached rows stay, unless asked."""
    from saiten.flows.report.index_page import refresh_index_page
    from saiten.tasks.store.cache import parse_size, remove_leftovers, trim_row_cache
    from saiten.tasks.store.retention import drop_old_runs
    from saiten.tasks.store.runs import RunStore

    limit = None if cache_size is None else parse_size(cache_size)  # before anything is removed
    store, counts, lines = RunStore.at(out), {}, []
    if runs_older_than is not None:
        before = dt.datetime.now(dt.UTC).date() - dt.timedelta(runs_older_than)
        counts["runs"], counts["runs_kept"] = drop_old_runs(store, before)
        lines.append(
            "Dropped {runs:,} runs, and kept {runs_kept:,} old ones that are still needed."
        )
        refresh_index_page(out)
    counts["checkpoints"], counts["abandoned_runs"] = remove_leftovers(store, older_than)
    lines.append("Removed {checkpoints:,} checkpoints and {abandoned_runs:,} abandoned runs.")
    if limit is not None:
        counts["cache_bytes"], counts["cache_bytes_kept"] = trim_row_cache(store, limit)
        lines.append("Removed {cache_bytes:,} bytes of cached rows, and kept {cache_bytes_kept:,}.")
    print(json.dumps(counts) if as_json else "\n".join(lines).format(**counts))


def _print_json(data: Mapping[str, Any]) -> None:
    print(json.dumps(data, default=lambda moment: moment.isoformat()))


def _print_table(lines: "list[Line]") -> None:
    from saiten.flows.cli.printing import print_table
    from saiten.flows.report.tables import Table

    print_table(Table.of(lines, numeric=("days", "rows", "value")))
