"""The whole command, start-up included, from a small file to a billion rows."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import corpora
from benchmarks.measuring import DATA, SCALE, Figure, cpu_seconds, run_score, wall_seconds
from saiten.flows.run import run_evaluation
from saiten.infra.deploy import services
from saiten.infra.threads import usable_cores
from saiten.metrics import score
from saiten.tasks.settings.run import Settings

TEXT = corpora.flags(corpora.TEXT_METRICS)
REGRESSION = corpora.flags(["mae", "rmse", "pearson"])
_POLARS = """
import polars as pl
error = pl.col("prediction") - pl.col("target")
scores = dict(mae=error.abs().mean(), rmse=error.pow(2).mean().sqrt())
print(pl.scan_{kind}("{path}").select(pl.corr("prediction", "target"), **scores).collect())
"""


def run() -> Iterator[Figure]:
    for part in (compiling, small_file, text, regression, billion, partitions, slices):
        with tempfile.TemporaryDirectory() as folder:
            yield from part(Path(folder))


def compiling(folder: Path) -> Iterator[Figure]:
    """Measures nothing: it keeps the compiler's time and memory out of the figures."""
    for make, metrics in [(corpora.sentences, TEXT), (corpora.numbers, REGRESSION)]:
        path = corpora.write(folder / "first.parquet", make, 3000, 1000)
        for ci in ("--ci", "--no-ci"):
            run_score(path, *metrics, ci, "--partition-rows", 1000)
    yield from ()


def small_file(folder: Path) -> Iterator[Figure]:
    rows = pl.read_parquet(DATA / "mt_wmt22_de-en.parquet").filter(system="PROMT")
    (folder / "hyp.en").write_text("\n".join(rows["prediction"]) + "\n")
    (folder / "ref.en").write_text("\n".join(rows["references"].list.first()) + "\n")
    ours = wall_seconds(
        5, "saiten.flows.cli", "score", folder / "hyp.en", "--truth", folder / "ref.en", "-mbleu"
    )
    theirs = wall_seconds(5, "sacrebleu", folder / "ref.en", "-i", folder / "hyp.en")
    note = f"{ours:.2f} s against {theirs:.2f} s for {len(rows):,} rows"
    yield Figure("A small file, against the sacrebleu command", ours / theirs, "×", note=note)


def text(folder: Path) -> Iterator[Figure]:
    rows = round(10_000_000 * SCALE)
    large = corpora.write(folder / "large.parquet", corpora.sentences, rows, 100_000)
    small = corpora.write(folder / "small.parquet", corpora.sentences, rows // 10, 100_000)
    # A shared machine's speed drifts, so the kernels are timed before and after each command.
    sample, usages = corpora.sentences(rows // 10, rows // 2), []
    times = [_kernel_seconds(sample)]
    for arguments in [[small], [large], [large, "--workers=2"], [large, "--workers=1"]]:
        usages.append(run_score(*arguments, *TEXT))
        times.append(_kernel_seconds(sample))
    (tenth, threads, two, one), kernels = usages, len(sample) / fmean(times)
    runs = [("one worker", 1, one), ("two workers", 2, two), ("threads", usable_cores(), threads)]
    for name, cores, usage in runs:
        note = f"{rows:,} rows in {usage.seconds:.0f} s; the kernels do {kernels:,.0f} rows/s"
        share = 100 * rows / usage.seconds / cores / kernels
        yield Figure(f"Share of the kernels' speed, {name}", share, "%", 75, note=note)
    yield Figure("Two workers against one", one.seconds / two.seconds, "×", 1.7)
    note = f"{threads.peak_gb:.2f} GB against {tenth.peak_gb:.2f} GB"
    yield Figure(
        "Peak memory at ten times the rows", threads.peak_gb / tenth.peak_gb, "×", None, 1.25, note
    )


def regression(folder: Path) -> Iterator[Figure]:
    parquet = corpora.write(folder / "in.parquet", corpora.numbers, round(1e8 * SCALE), 1 << 20)
    pl.scan_parquet(parquet).head(round(2e7 * SCALE)).sink_csv(csv := folder / "in.csv")
    for path, kind in [(parquet, "Parquet"), (csv, "CSV")]:
        (folder / "peer.py").write_text(_POLARS.format(kind=kind.lower(), path=path))
        theirs = wall_seconds(3, "peer", cwd=folder)
        ours = wall_seconds(3, "saiten.flows.cli", "score", path, *REGRESSION)
        note = f"{ours:.1f} s against {theirs:.1f} s for {path.stat().st_size / 1e9:.1f} GB"
        yield Figure(f"Regression of {kind}, against Polars", ours / theirs, "×", None, 3, note)


def billion(folder: Path) -> Iterator[Figure]:
    """One file under a hundred names, so that every row is read and the disk is spared."""
    first = corpora.write(folder / "00.parquet", corpora.numbers, round(1e7 * SCALE), 1 << 20)
    for number in range(1, 100):
        (folder / f"{number:02}.parquet").hardlink_to(first)
    tenth, whole = (run_score(folder / files, *REGRESSION) for files in ("0?.parquet", "*.parquet"))
    few, many = (usage.result["scores"][0] for usage in (tenth, whole))
    if many["rows"] != 10 * few["rows"] or abs(many["value"] - few["value"]) > 1e-9:
        raise AssertionError(f"{many} is not {few} ten times over.")
    note = f"{many['rows']:,} rows in {whole.seconds:.0f} s and {whole.peak_gb:.2f} GB"
    growth = whole.peak_gb / tenth.peak_gb
    yield Figure("Peak memory of a billion rows against a tenth", growth, "×", None, 1.25, note)


def partitions(folder: Path) -> Iterator[Figure]:
    """The driver is this process. The scheduler and two workers are processes of their own."""
    (data := folder / "in").mkdir()
    first = corpora.write(data / "0.parquet", corpora.numbers, 100 * 100, 100)
    for number in range(1, round(1000 * SCALE)):
        (data / f"{number}.parquet").hardlink_to(first)
    with services.scheduler(folder / "scheduler", {}) as scheduler:
        address = scheduler.environment["SCHEDULER"]
        settings = {"metrics": "mae", "partition_rows": 100, "scheduler": address}

        def seconds() -> np.ndarray:
            return np.array([time.process_time(), sum(scheduler.process.cpu_times()[:2])])

        with services.workers(folder / "workers", address, "--workers=2", {}):
            run_evaluation(Settings.parse({"input": first, **settings}))
            before = seconds()
            count = run_evaluation(Settings.parse({"input": data, **settings})).work["partitions"]
            costs = 1000 * (seconds() - before) / count
    for who, cost in zip(("Driver", "Scheduler"), costs.tolist(), strict=True):
        note = f"{count:,} partitions in {count // 100:,} files"
        yield Figure(f"{who}'s CPU time for a partition", cost, "ms", None, 2, note)


def slices(folder: Path) -> Iterator[Figure]:
    table = corpora.sentences(round(1_000_000 * SCALE))
    kinds = np.random.default_rng(0).integers(1000, size=len(table))
    table = table.append_column("fine", [kinds]).append_column("coarse", [kinds // 10])
    pq.write_table(table, folder / "text.parquet", row_group_size=100_000)
    few, many = (
        run_score(folder / "text.parquet", *TEXT, "--slice", column)
        for column in ("coarse", "fine")
    )
    note = f"{many.seconds:.1f} s for 1,000 against {few.seconds:.1f} s, on {len(table):,} rows"
    yield Figure("Time for ten times the slices", many.seconds / few.seconds, "×", None, 2, note)
    note, growth = f"{many.peak_gb:.2f} GB against {few.peak_gb:.2f} GB", many.peak_gb / few.peak_gb
    yield Figure("Peak memory for ten times the slices", growth, "×", None, 1.25, note)


def _kernel_seconds(sample: pa.Table) -> float:
    score(sample[:10], corpora.TEXT_METRICS, ci=False)
    return cpu_seconds(lambda: score(sample, corpora.TEXT_METRICS, ci=False), 1)[0]
