"""The flags of `saiten score` and `saiten run`. One that is not given leaves the default alone."""

# ruff: noqa: E501 (a table: one line for each flag)

from typing import Annotated, Any, TypeAlias

from typer import Option


def _flag(panel: str, metavar: str | None, text: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=text, rich_help_panel=panel, show_default=False)


One: TypeAlias = str | None
Many: TypeAlias = list[str] | None
Count: TypeAlias = int | None
Switch: TypeAlias = bool | None

# fmt: off
Metric = Annotated[Many, _flag("Metrics", "NAME", "NAME[@K][:option=value,...]; repeatable.", "-m", "--metric")]
Preset = Annotated[Many, _flag("Metrics", "NAME", "A field's usual metrics: coco, translation, summarisation, speech, regression, classification or retrieval.")]
Language = Annotated[One, _flag("Metrics", "CODE", "Picks the usual tokenizers and models, e.g. ja or zh.")]
Labels = Annotated[One, _flag("Metrics", "A,B,C", "The label set and its order. Default: the corpus's, sorted.")]
Normalize = Annotated[One, _flag("Metrics", "nfc|nfkc", "Unicode normalisation of all text.")]

Prediction = Annotated[One, _flag("Columns", "COL", "Default: prediction.")]
Reference = Annotated[Many, _flag("Columns", "COL", "Repeatable. Default: references, reference, target, label or relevant.")]
Score = Annotated[One, _flag("Columns", "COL", "Default: probabilities, probability or score.")]
Id = Annotated[Many, _flag("Columns", "COL", "Repeatable. Default: id, else the row's position.")]
System = Annotated[One, _flag("Columns", "COL", "Each system is scored separately. Default: system; '' for none.")]
OnInvalid = Annotated[One, _flag("Columns", "error|skip", "What a row that cannot be scored does. Default: error.")]

Truth = Annotated[Many, _flag("Files", "FILE", "References in another file: a table, qrels, COCO annotations or lines.")]
Missing = Annotated[One, _flag("Files", "error|empty|skip", "What a reference without a prediction does. Default: error.")]
SystemPerFile = Annotated[Switch, _flag("Files", None, "Score each file as a system, named after it.", "--system-per-file")]
Format = Annotated[One, _flag("Files", "NAME", "For a text file whose name and head mislead: csv, unquoted-tsv, jsonl, json, text or trec.")]
Encoding = Annotated[One, _flag("Files", "NAME", "For text that is neither UTF-8 nor marked by a BOM, e.g. cp932.")]
Sheet = Annotated[One, _flag("Files", "NAME", "The sheet of a workbook.")]
Decimal = Annotated[One, _flag("Files", ".|,", "The decimal mark, where a file leaves it open.")]
Date = Annotated[One, _flag("Files", "YYYY-MM-DD", "The day that {date} in a path stands for. Default: today.")]

Slice = Annotated[Many, _flag("Decisions", "COL[,COL]", "Also score each value or combination; repeatable.")]
Ci = Annotated[Switch, _flag("Decisions", None, "95% intervals. Default: on.", "--ci/--no-ci")]
Seed = Annotated[Count, _flag("Decisions", "N", "For resampling. Default: 0.")]
ClusterBy = Annotated[One, _flag("Decisions", "COL", "Resample whole groups of correlated rows.")]
Baseline = Annotated[One, _flag("Decisions", "NAME", "Compare with this system, this stored run, or the last that passed.")]
Gate = Annotated[Many, _flag("Decisions", "EXPR", "bleu>=0.3, rmse<=1.2 or bleu:no-regression[=DROP]; repeatable.")]

Out = Annotated[One, _flag("Output", "URL", "A folder or s3:// URL for results and checkpoints.")]
Name = Annotated[One, _flag("Output", "NAME", "The evaluation's name.")]
PerRow = Annotated[Switch, _flag("Output", None, "Keep each row's scores.", "--per-row")]
Webhook = Annotated[One, _flag("Output", "URL", "Receives the summary. $NAME reads it from the environment.")]
Json = Annotated[bool, _flag("Output", None, "Print one JSON object.", "--json")]

Workers = Annotated[Count, _flag("Cluster", "N", "A local cluster's size. Default: one for each core.")]
Scheduler = Annotated[One, _flag("Cluster", "ADDRESS", "An existing Dask cluster.")]
PartitionRows = Annotated[Count, _flag("Cluster", "N", "The partition size.")]
Scratch = Annotated[One, _flag("Cluster", "URL", "For temporary files that workers share.")]
Cache = Annotated[Switch, _flag("Cluster", None, "Use checkpoints under --out. Default: on.", "--cache/--no-cache")]
# fmt: on
