"""`saiten rows`: the worst rows of a stored run, or those that changed most."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from saiten.flows.report.formatting import clipped, plain_number, printable
from saiten.infra.errors import InputError, RunError, suggest

if TYPE_CHECKING:  # `--help` imports this module, and must load no library
    from saiten.flows.report.overview import Overview
    from saiten.flows.report.rows import StoredRows
    from saiten.tasks.rows.extremes import Line, Order, Selection

_TEXTS = ("source", "reference", "prediction", "extracted")
_NAMES_SHOWN = 20


def _count(help: str) -> Any:
    return Option(min=1, metavar="N", help=help)


def rows(
    out: Annotated[str, Argument(metavar="OUT", help="The --out of a run with --per-row.")],
    worst: Annotated[int | None, _count("The rows with the worst scores.")] = None,
    regressed: Annotated[
        int | None, _count("The rows that lost most against the baseline.")
    ] = None,
    improved: Annotated[int | None, _count("The rows that gained most.")] = None,
    run: Annotated[str | None, Option(metavar="ID", help="Default: the newest run.")] = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="Only runs of this evaluation.")
    ] = None,
    systems: Annotated[
        list[str] | None, Option("--system", metavar="NAME", help="Only these systems.")
    ] = None,
    slices: Annotated[
        list[str] | None, Option("--slice", metavar="COL=VALUE", help="Only rows in all of these.")
    ] = None,
    metrics: Annotated[
        list[str] | None, Option("-m", "--metric", metavar="NAME", help="Default: N rows for each.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print the rows as JSON.")] = False,
) -> None:
    """Print a stored run's worst, most regressed or most improved rows."""
    from saiten.flows.report.rows import stored_rows
    from saiten.flows.report.summary import PrintableResult
    from saiten.tasks.store.runs import RunStore

    asked: dict[Order, int | None] = {"worst": worst, "regressed": regressed, "improved": improved}
    if len(counts := {order: count for order, count in asked.items() if count}) != 1:
        raise InputError("Give one of --worst N, --regressed N and --improved N.")
    [order], store = counts, RunStore.at(out)
    run_id = store.choose(run, name)
    result = PrintableResult.of_stored(store.result(run_id), store)
    if result.tasks:
        choices = ", ".join(f"--name {result.name}/{task}" for task in result.tasks)
        raise InputError(f"Run {run_id} is a suite, whose tasks have the rows. Choose: {choices}.")
    with _readable(run_id), stored_rows(result.overview, store) as stored:
        if stored is None:
            raise InputError(f"Run {run_id} kept no per-row scores. Run it again with --per-row.")
        selections = _selections(stored, order, metrics or (), systems or (), slices or ())
        found = [pair for each in stored.extremes(selections, counts) for pair in each.rows[order]]
    if as_json:
        print(json.dumps({"run_id": run_id, "rows": [_as_json(*pair) for pair in found]}))
    else:
        print("\n\n".join(_as_text(*pair) for pair in found) or f"No row has {order}.")


@contextmanager
def _readable(run_id: str) -> Iterator[None]:
    from pyarrow import ArrowException

    try:
        yield
    except (OSError, ArrowException) as error:
        raise RunError(
            f"The per-row scores of run {run_id}, or of its baseline, are damaged ({error}). "
            "Restore them, or run it again."
        ) from error


def _selections(
    stored: StoredRows,
    order: Order,
    metrics: Sequence[str],
    systems: Sequence[str],
    slices: Sequence[str],
) -> list[Selection]:
    """One for each metric, as the values of different metrics have no common order."""
    from saiten.tasks.rows.extremes import Selection

    overview = stored.overview
    names = [_one_of(typed, filter(None, overview.systems), "system") for typed in systems]
    known = _slices_by_name(overview)
    values = [known[_one_of(typed, known, "slice")] for typed in slices]
    pairs = dict.fromkeys(pair for one in values for pair in one.items())
    if len(dict(list(pairs))) < len(pairs):
        raise InputError("--slice gives one column two values. Ask for each in turn.")
    selections = []
    for label in _labels(stored, metrics):
        chosen = [
            system
            for system in names or overview.systems
            if order == "worst" or (system, label) in stored.partners
        ]
        if chosen:
            selections.append(Selection(label, chosen, tuple(pairs)))
    if not selections:
        raise InputError(f"--{order} needs rows that are paired. {_why_unpaired(stored)}")
    return selections


def _labels(stored: StoredRows, typed: Sequence[str]) -> list[str]:
    """The metrics that were named or, without any, all that can put rows in order."""
    from saiten.tasks.result import find_label

    overview = stored.overview
    named = [find_label(text, overview.metrics) or text for text in typed]
    labels = [_one_of(label, overview.metrics, "metric") for label in dict.fromkeys(named)]
    directed = [m for m in stored.metrics if overview.standings[m][0].goal.has_direction]
    for label in labels or ([] if directed else stored.metrics or overview.metrics):
        if label not in stored.metrics:
            raise InputError(f"{label} gives single rows no score. Use a metric that does.")
        if label not in directed:
            raise InputError(
                f"Nothing says which rows of {label} are worse. Score with better=higher or "
                "better=lower."
            )
    return labels or directed


def _slices_by_name(overview: Overview) -> dict[str, Mapping[str, str | None]]:
    """Each slice as the results name it, and each of its columns' values by itself."""
    from saiten.tasks.slices import name_slice

    slices = [score.slice for score in overview.result.score_list if score.slice]
    slices = [*({name: value} for one in slices for name, value in one.items()), *slices]
    return {name_slice(one): one for one in slices}


def _one_of(typed: str, choices: Iterable[str], what: str) -> str:
    if typed in (names := list(choices)):
        return typed
    listing = ", ".join(map(repr, names[:_NAMES_SHOWN])) + ", ..." * (len(names) > _NAMES_SHOWN)
    raise InputError(
        f"The run has no {what} {typed!r}.{suggest(typed, names)} It has {listing or 'none'}."
    )


def _why_unpaired(stored: StoredRows) -> str:
    if stored.baseline_file is None:
        return f"The baseline, run {stored.overview.baseline}, kept none. Give it --per-row too."
    if stored.partners:
        return "Choose a system and a metric that were compared with the baseline."
    return "Score with --baseline: a system, a run's id or last, and without --unpaired."


def _as_json(line: Line, before: Line | None) -> dict[str, Any]:
    return {
        **{name: line[name] for name in ("system", "id", "metric", "value")},
        "slice": json.loads(line["slice"]),
        "delta": before and line["value"] - before["value"],
        "baseline_value": before and before["value"],
        **{name: line.get(name) for name in _TEXTS},
        "baseline_prediction": before and before["prediction"],
        "details": json.loads(line["details"] or "{}"),
    }


def _as_text(line: Line, before: Line | None) -> str:
    from saiten.flows.report.differences import quotes
    from saiten.tasks.slices import name_slice

    score = f"{line['metric']} {plain_number(line['value'])}"
    if before:
        score += f" ({plain_number(line['value'] - before['value'], '+')})"
    about = [score, f"id {line['id']}", line["system"], name_slice(json.loads(line["slice"]))]
    texts = [
        f"  {quote.role:<12} {''.join(piece for piece, _ in quote.pieces)}"
        for quote in quotes("", line, before)
    ]
    return "\n".join(map(printable, [" · ".join(map(clipped, filter(None, about))), *texts]))
