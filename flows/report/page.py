"""The HTML report: one self-contained page about one run, with no scripts and nothing to fetch."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from saiten.flows.report import diagnostics, differences, formatting, listings, panels
from saiten.flows.report.charts import trend
from saiten.flows.report.differences import commonest_edits
from saiten.flows.report.formatting import detail, printable
from saiten.flows.report.headlines import headlines, summary
from saiten.flows.report.overview import Overview, name_group
from saiten.flows.report.rows import examples
from saiten.flows.report.summary import PrintableResult
from saiten.flows.report.tables import Table
from saiten.infra.errors import SaitenError
from saiten.infra.quoting import redacted
from saiten.tasks.result import Score
from saiten.tasks.store.runs import RunStore


def render(store: RunStore, run_id: str) -> str:
    result = PrintableResult.of_stored(store.result(run_id), store)
    return render_page(result, store.manifest(run_id), store)


def render_page(
    result: PrintableResult,
    manifest: Mapping[str, Any],
    store: RunStore | None,
    *,
    quote_rows: bool = True,
) -> str:
    """Without a store, the page has neither a trend nor rows."""
    overview = replace(result.overview, percent=False)
    try:
        charts, no_trend = list(trend(overview, manifest, store) if store else ()), ""
    except SaitenError as error:  # an old run that is damaged must not cost this one its page
        charts, no_trend = [], redacted(error.message)
    page = environment().get_template("page.html")
    return page.render(
        overview=overview,
        manifest=manifest,
        title=_title(overview, manifest),
        headlines=headlines(overview) or list(summary(overview)),
        findings=listings.findings_table(overview, panels.FINDINGS),
        tasks=list(panels.tasks(overview)),
        task_runs=result.tasks if store and quote_rows else {},
        systems=list(panels.systems(overview)),
        comparisons=list(panels.comparisons(overview)),
        slices=list(panels.slices(overview)),
        gaps=_gaps(overview),
        gap_is_gated=bool(listings.gated_gaps(overview)),
        agreement=listings.agreement_table(overview),
        fields=list(listings.field_tables(overview)),
        trend=charts,
        no_trend=no_trend,
        explanations=list(explanations(overview)),
        edits=list(commonest_edits(overview, store)) if store and quote_rows else [],
        confusions=diagnostics.confusions(overview),
        curves=list(diagnostics.curves(overview)),
        examples=examples(overview, store) if store and quote_rows else None,
        rows_left_out=not quote_rows and manifest["settings"].get("per_row"),
    )


def _gaps(overview: Overview) -> Table | None:
    """Those that a gate is about, and then the others, best system first."""
    gated, order = listings.gated_gaps(overview), {s: n for n, s in enumerate(overview.systems)}
    metrics = {gap.metric for gap in gated}
    others = (gap for gap in overview.result.gap_list if gap.metric not in metrics)
    gaps = [*gated, *sorted(others, key=lambda gap: order[gap.system])]
    return listings.gaps_table(overview, gaps[: panels.GAPS])


def _title(overview: Overview, manifest: Mapping[str, Any]) -> str:
    """The evaluation's name, or else what was measured on what."""
    if manifest["name"] != "default":
        return manifest["name"]
    names = list(dict.fromkeys(metric.partition(":")[0] for metric in overview.metrics))
    metrics = ", ".join(names[:3]) + f" and {len(names) - 3} more" * (len(names) > 3)
    first, *others = manifest["settings"]["input"]
    data = first.rstrip("/").rpartition("/")[2] + f" and {len(others):,} more" * bool(others)
    return f"{metrics} on {data}"


@cache
def environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("saiten.flows.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=formatting.number,
        detail=formatting.detail,
        p_value=formatting.p_value,
        rank_range=formatting.rank_range,
        wins_and_losses=formatting.wins_and_losses,
        counted=formatting.counted,
        clipped=formatting.clipped,
        slice_values=panels.slice_values,
    )
    environment.globals.update(
        panels=panels, name_group=name_group, quotes=differences.quotes, counts=differences.counts
    )
    return environment


def _visible(value: Any) -> Any:
    """What macros return is markup, and has been through here already."""
    is_text = isinstance(value, str) and not hasattr(value, "__html__")
    return printable(value, lines=True) if is_text else value


# The section "Behind the scores": the plain numbers and names in each score's details

_SHOWN_ELSEWHERE = {"reason", "no_interval"}
_SHARES_OF_THE_REFERENCE = {"substitutions", "deletions", "insertions", "shifts"}
_NAMES = {"positive": "positive class", "no_number": "rows without a number"}


def explanations(overview: Overview) -> Iterator[tuple[str, Table]]:
    """A table for each metric that has such details."""
    for metric, entries in overview.standings.items():
        parts = {
            entry.score.system: dict(_parts(entry.score)) for entry in entries[: panels.SYSTEMS]
        }
        if names := list(dict.fromkeys(name for some in parts.values() for name in some)):
            lines = (
                {"system": system if len(entries) > 1 else None, **dict.fromkeys(names), **some}
                for system, some in parts.items()
            )
            yield metric, Table.of(lines)


def _parts(score: Score) -> Iterator[tuple[str, str]]:
    details = score.details
    for name, value in details.items():
        if name == "precisions":
            yield from ((f"{n}-gram precision", detail(p)) for n, p in enumerate(value, 1))
        elif name in _SHARES_OF_THE_REFERENCE and (length := details.get("reference_length")):
            yield name, f"{detail(value)} ({value / length:.2%})"
        elif isinstance(value, int | float | str) and name not in _SHOWN_ELSEWHERE:
            yield _NAMES.get(name, name.replace("_", " ")), detail(value)
