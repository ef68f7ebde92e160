"""Writes the pages of the reference that the code already knows: `python docs/generate.py`.

They are committed, so that they can be read in the repository. A test fails when they are stale.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import typer

from saiten.flows.cli.commands import app
from saiten.flows.cli.metric_list import describe
from saiten.metrics.presets import PRESETS
from saiten.metrics.registry import BUILT_IN
from saiten.metrics.spellings import USUAL_NAMES

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- Written from the code by docs/generate.py. Edit the code, and run that again. -->"

DETAILS = {
    "usage.md#metrics": "metrics preset",
    "usage.md#columns": "prediction reference score source id system",
    "usage.md#invalid-rows": "on_invalid",
    "inputs.md#formats": "format",
    "inputs.md#encodings": "encoding",
    "inputs.md#the-decimal-mark": "decimal",
    "inputs.md#workbooks": "sheet",
    "inputs.md#partitions": "partition_rows",
    "tables.md#folders-and-globs": "system_per_file",
    "tables.md#delta-and-iceberg": "snapshot truth_snapshot",
    "tables.md#databases": "sql",
    "tables.md#references-in-another-file": "truth",
    "tables.md#missing-rows": "missing unlabelled",
    "reading.md": "as_is",
    "rows.md#new-columns-and-filters": "column where",
    "rows.md#weights": "weight",
    "rows.md#a-column-for-each-system": "system_per_column",
    "rows.md#long-tables": "group item",
    "rows.md#slices": "slice timezone",
    "rows.md#answers-inside-longer-outputs": "extract",
    "decisions.md#intervals": "ci seed",
    "decisions.md#correlated-rows": "cluster_by",
    "decisions.md#comparisons": "baseline",
    "decisions.md#other-rows": "unpaired",
    "decisions.md#gates": "gate",
    "decisions.md#ranks": "rank",
    "decisions.md#finding-slices": "find_slices",
    "agreement.md": "agreement",
    "nightly.md#days": "date",
    "nightly.md#late-labels": "lag revisit",
    "nightly.md#windows": "window",
    "nightly.md#the-webhook": "webhook notify",
    "nightly.md#dry-runs": "dry_run",
    "usage.md#names": "name",
    "format.md": "out",
    "report.md#the-terminal": "long",
    "report.md#single-rows": "per_row",
    "report.md#tables": "table",
    "report.md#percentages": "percent",
    "report.md#junit": "junit",
    "report.md#mlflow": "mlflow",
    "operations.md#where-tasks-run": "workers",
    "operations.md#a-cluster-of-your-own": "scheduler",
    "operations.md#scratch-storage": "scratch",
    "operations.md#resume-and-reuse": "cache",
    "metrics/numbers.md#labels": "labels",
    "metrics/text.md#languages": "language",
    "metrics/text.md#rows": "normalize",
}
"""The settings that each hand-written section explains."""

COMMAND_DETAILS = {
    "score": "usage.md",
    "run": "nightly.md#running-and-serving",
    "serve": "nightly.md#running-and-serving",
    "status": "nightly.md#status",
    "history": "nightly.md#scores-across-runs",
    "compare": "nightly.md#comparing-stored-runs",
    "report": "report.md#the-html-report",
    "rows": "report.md#single-rows",
    "accept": "nightly.md#accepting-a-new-level",
    "clean": "operations.md#cleaning-up",
    "worker": "operations.md#a-cluster-of-your-own",
    "compile": "operations.md#kernels",
    "metrics": "metrics/index.md",
}

FAMILIES = [
    ("Regression and forecasts", "numbers.md#regression", "regression forecasting"),
    ("Rank correlation", "numbers.md#regression", "ranks.spearman ranks.kendall"),
    ("Any column", "numbers.md#any-column", "means ranks.quantile"),
    ("Classification and ratings", "numbers.md#labels", "classification"),
    ("Curves and tuned thresholds", "numbers.md#scores", "ranks"),
    ("Retrieval", "retrieval.md", "retrieval"),
    ("Translation and summaries", "text.md", "text"),
    ("Answers", "answers.md", "answers samples structured.math_match"),
    ("JSON and tool calls", "structured.md", "structured"),
    ("Captions", "captions.md", "captions"),
    ("Scene graphs", "spice.md", "spice"),
    ("Speech", "speech.md", "speech"),
    ("Models", "models.md", "models"),
    ("Judges", "judge.md", "judge"),
]
"""A title, the page of its conventions, and its modules or packages. A metric is in the first."""


def pages() -> dict[Path, str]:
    commands = typer.main.get_command(app).commands
    contents = {
        "commands.md": commands_page(commands),
        "settings.md": settings_page(commands["score"]),
        "metrics/index.md": metrics_page(),
    }
    return {
        REFERENCE / name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in contents.items()
    }


# Commands and settings


def commands_page(commands: dict[str, Any]) -> Iterator[str]:
    yield "# Commands"
    yield (
        "`saiten COMMAND --help` prints the same, and `saiten --version` the version. All commands "
        "end with the same [exit statuses](usage.md#exit-status)."
    )
    for name, command in commands.items():
        own = [parameter for parameter in command.params if not parameter.rich_help_panel]
        needed = [p for p in own if p.required or p.param_type_name == "argument"]
        words = [typed(p) if p.required else f"[{typed(p)}]" for p in needed]
        yield f"## `saiten {name}`"
        yield f"```text\n{' '.join(['saiten', name, *words])}\n```"
        also = " It also takes every [setting](settings.md)." * (own != command.params)
        yield f"{prose(command.help)}{also} See {link(COMMAND_DETAILS[name])}."
        if own:
            yield table(["Parameter", "Meaning"], [(f"`{typed(p)}`", meaning(p)) for p in own])


def settings_page(score: Any) -> Iterator[str]:
    yield "# Settings"
    yield (
        "These are the flags of `saiten score` and `saiten run`. Each is also a key of a "
        "[YAML file](usage.md#yaml-files) and a [Python](python.md) keyword: `--cluster-by doc` is "
        '`cluster-by: doc` and `cluster_by="doc"`.'
    )
    details = {name: target for target, names in DETAILS.items() for name in names.split()}
    sections = defaultdict(list)
    for flag in score.params:
        if flag.rich_help_panel:
            row = f"`{typed(flag)}`", meaning(flag), link(details[flag.name])
            sections[flag.rich_help_panel].append(row)
    for heading, rows in sections.items():
        yield f"## {heading}"
        yield table(["Flag", "Meaning", "See"], rows)


def typed(parameter: Any) -> str:
    """As in `-m, --metric NAME` or `INPUT...`."""
    if parameter.param_type_name == "argument":
        return parameter.metavar or parameter.name.upper() + "..." * (parameter.nargs == -1)
    names = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return f"{names} {parameter.metavar}" if parameter.metavar else names


def meaning(parameter: Any) -> str:
    default = f" Default: {parameter.default}." if parameter.default else ""
    return prose(parameter.help.replace(r"\[", "[") + default)


def link(target: str) -> str:
    """A link that is named after the heading at which it arrives."""
    page, _, fragment = target.partition("#")
    if page == "metrics/index.md":  # which may not be written yet
        return f"[All metrics]({target})"
    headings = re.findall(r"^#+ (.+)", (REFERENCE / page).read_text(), re.MULTILINE)
    titles = {"": headings[0]} | {anchor(heading): heading for heading in headings}
    return f"[{titles[fragment]}]({target})"


# Metrics


def metrics_page() -> Iterator[str]:
    families = defaultdict(list)
    for name, module in sorted(BUILT_IN.items()):
        places = {module, module.partition(".")[0]}
        families[next(title for title, _, of in FAMILIES if places & {*of.split()})].append(name)
    yield "# All metrics"
    yield (
        "`saiten metrics NAME` prints the same. An option's first value is its default. With `...` "
        "or values in parentheses, it is unset by default. Every metric also has the "
        "[common options](../rows.md#options-that-every-metric-has)."
    )
    rows = [
        (f"[{title}]({page})", " ".join(f"[`{name}`](#{anchor(name)})" for name in families[title]))
        for title, page, _ in FAMILIES
    ]
    yield table(["Conventions", "Metrics"], rows)
    for title, page, _ in FAMILIES:
        yield f"## {title}"
        yield f"The conventions and limits are on [their own page]({page})."
        for name in families[title]:
            yield from metric_section(name)
    yield "## Presets"
    presets = [(f"`{name}`", code(metrics)) for name, metrics in PRESETS.items()]
    yield table(["`--preset`", "Metrics"], presets)
    yield "## Other names"
    yield "Case, hyphens, underscores, spaces and apostrophes never matter: `ROUGE-L` is `rougeL`."
    aliases = [(f"`{name}`", code(others.split())) for name, others in USUAL_NAMES.items()]
    yield table(["Metric", "Also answers to"], aliases)


def metric_section(name: str) -> Iterator[str]:
    """What `saiten metrics NAME` prints, as Markdown."""
    _, *paragraphs, listing = describe(name).split("\n\n")
    facts = dict(re.findall(r"^(\w+): +(.*(?:\n .*)*)", listing, re.MULTILINE))
    options = [line.strip().partition("  ") for line in facts.pop("Options", "").splitlines()]
    del facts["Also"]
    yield f"### `{name}`"
    yield from map(prose, paragraphs)
    yield "\n".join(f"- **{heading}:** {prose(fact)}" for heading, fact in facts.items())
    if options:
        yield table(["Option", "Meaning"], [(f"`{key}`", prose(text)) for key, _, text in options])


# Markdown

_CODE = re.compile(r"(`[^`]*`|(?<![\w-])--[a-z][\w-]*|</?think>|\{+\w+\}+|\\boxed\{\}|####|'')")


def prose(text: str) -> str:
    """Plain text as Markdown, with flags and placeholders set as code."""
    pieces = _CODE.split(" ".join(text.split()))
    pieces[::2] = [re.sub(r"([\\*<\[$]|(?<!\w)_)", r"\\\1", piece) for piece in pieces[::2]]
    pieces[1::2] = [f"`{piece.strip('`')}`" for piece in pieces[1::2]]
    return "".join(pieces)


def code(texts: Iterable[str]) -> str:
    return " ".join(f"`{text}`" for text in texts)


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [[cell.replace("|", r"\|") for cell in row] for row in [header, *rows]]
    lines.insert(1, ["---"] * len(header))
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def anchor(heading: str) -> str:
    """The fragment that GitHub and MyST give to a heading."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
