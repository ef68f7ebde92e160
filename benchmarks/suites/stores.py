"""The command on an object store that takes 30 ms to answer: its time, requests and bytes."""

import datetime as dt
import json
import resource
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

import saiten
from benchmarks import corpora
from benchmarks.measuring import SCALE, Figure, run_score, wall_seconds
from benchmarks.slow_store import SlowStore, slow_store
from saiten.flows.report.index_page import refresh_index_page
from saiten.infra.deploy.services import BUCKET
from saiten.infra.storage.files import Folder
from saiten.infra.threads import map_waiting
from saiten.tasks.store.format import to_parquet
from saiten.tasks.store.runs import RunStore

ROOT = Folder(f"s3://{BUCKET}")
PIECES, PIECE_ROWS = 200, 10_000
RUNS = round(500 * SCALE)
_POLARS = """
import sys, time
import polars as pl
start = time.perf_counter()
error = pl.col("prediction") - pl.col("target")
rows = pl.scan_parquet(sys.argv[1], storage_options={"aws_allow_http": "true"})
rows.select(error.abs().mean()).collect()
print(time.perf_counter() - start)
"""
_outs = (ROOT.locate(f"out/{number}") for number in count())


def run() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder, slow_store(Path(folder, "s3")) as store:
        ROOT.write("small.parquet", to_parquet(corpora.numbers(PIECE_ROWS)))
        for part in (row_groups, small_files, shuffles, other_names, long_history):
            yield from part(store, Path(folder))


def row_groups(store: SlowStore, folder: Path) -> Iterator[Figure]:
    """In the second file, a column that is not needed parts each row group from the next."""

    def parted(count: int, start: int = 0) -> pa.Table:
        unneeded = np.random.default_rng(start).random(count)
        return corpora.numbers(count, start).append_column("other", [unneeded])

    for columns, rows in [(2, corpora.numbers), (3, parted)]:
        file = corpora.write(folder / f"{columns}.parquet", rows, PIECES * PIECE_ROWS, PIECE_ROWS)
        ROOT.write(file.name, file)
        name = f"One file of {PIECES} row groups and {columns} columns"
        yield _against_polars(name, store, ROOT.locate(file.name), with_out=False)
        with store.measuring() as traffic:
            run_score(ROOT.locate(file.name), "-m", "mae")
        groups = map(pq.read_metadata(file).row_group, range(PIECES))
        needed = sum(group.column(n).total_compressed_size for group in groups for n in (0, 1))
        ratio, note = traffic.bytes_fetched / needed, f"{traffic.requests} requests"
        yield Figure(f"{name}: bytes fetched, against those needed", ratio, "×", None, 1.2, note)


def small_files(store: SlowStore, folder: Path) -> Iterator[Figure]:
    for number in range(PIECES):
        rows = corpora.numbers(PIECE_ROWS // 10, number)
        ROOT.write(f"files/{number:03}.parquet", to_parquet(rows))
    name, files, out = (
        f"{PIECES} small files with --out",
        ROOT.locate("files/*.parquet"),
        next(_outs),
    )
    yield _against_polars(name, store, files, with_out=True)
    for turn in ("first run", "rerun"):
        with store.measuring() as traffic:
            run_score(files, "-m", "mae", "--out", out)
        yield Figure(f"{name}, {turn}", traffic.requests / PIECES, "requests a file", None, 4)


def _against_polars(name: str, store: SlowStore, url: str, with_out: bool) -> Figure:
    """The time beyond that of one small file, against that of Polars' query without its start."""

    def ours(location: str) -> float:
        out = ["--out", next(_outs)] * with_out
        return wall_seconds(1, "saiten.flows.cli", "score", location, "-m", "mae", *out)

    def theirs() -> float:
        return float(subprocess.check_output([sys.executable, "-c", _POLARS, url]))

    with store.measuring():
        turns = [(ours(ROOT.locate("small.parquet")), ours(url), theirs()) for _ in range(5)]
    small, large, polars = map(min, zip(*turns, strict=True))
    note = f"{large:.2f} s less {small:.2f} s, against {polars:.2f} s"
    return Figure(f"{name}, against Polars", (large - small) / polars, "×", None, 2, note)


def shuffles(store: SlowStore, folder: Path) -> Iterator[Figure]:
    """Only the scratch folder is on the store, so every request is the shuffle's."""
    sizes = [round(millions * 1e6 * SCALE) for millions in (2, 8, 80)]
    for name in ("--group", "A join"):
        requests = []
        for size in sizes:
            arguments = _shuffled_run(name, size, folder)
            with store.measuring() as traffic:
                usage = run_score(*arguments, "--scratch", ROOT.locate("scratch"))
            requests.append((size, traffic, usage.peak_gb))
        for (few, less, small), (many, more, large) in pairwise(requests):
            title = f"{name} through --scratch: requests at {many:,} rows against {few:,}"
            note = (
                f"{more.requests} against {less.requests}, of which {more.scratch_reads} and "
                f"{less.scratch_reads} are reads; {large:.2f} GB against {small:.2f} GB"
            )
            yield Figure(title, more.requests / less.requests, "×", None, 1.25 * many / few, note)


def _shuffled_run(name: str, size: int, folder: Path) -> list[object]:
    def rows(count: int, start: int = 0) -> pa.Table:
        numbers, random = np.arange(start, start + count), np.random.default_rng(start)
        label, score = random.random((2, count))
        if name == "--group":
            users = numbers * 2_654_435_761 % (size // 20)
            return pa.table({"user": users, "label": np.int8(label < 0.2), "score": score})
        return pa.table({"id": numbers * 2_654_435_761 % size, "prediction": score})

    def truth(count: int, start: int = 0) -> pa.Table:
        return pa.table({"id": np.arange(start, start + count), "target": np.ones(count)})

    file = corpora.write(folder / "rows.parquet", rows, size, 1 << 20)
    if name == "--group":
        return [file, "-m", "ndcg@10", "--group", "user"]
    return [file, "-m", "mae", "--truth", corpora.write(folder / "t.parquet", truth, size, 1 << 20)]


def other_names(store: SlowStore, folder: Path) -> Iterator[Figure]:
    crowded = _store_nights(corpora.numbers(100), folder / "crowded", RUNS, name="other")
    refresh_index_page(crowded)  # as the last of those nights would have, had they been run
    names = Folder(crowded).names("")
    map_waiting(lambda name: ROOT.write(f"crowded/{name}", Path(crowded, name)), names)
    requests = []
    for out in (ROOT.locate("crowded"), next(_outs)):
        with store.measuring() as traffic:
            run_score(ROOT.locate("small.parquet"), "-m", "mae", "--out", out, "--baseline", "last")
        requests.append(traffic.requests)
    title = f"A run beside {RUNS} runs of another name: requests against an empty folder"
    beside, alone = requests
    yield Figure(title, beside / alone, "×", None, 1.3, f"{beside} against {alone}")


def long_history(store: SlowStore, folder: Path) -> Iterator[Figure]:
    """On a disk. The trend and the search for a drift read up to 60 days, so that many are free."""
    rows = corpora.numbers(20_000).append_column("shop", [np.arange(20_000) % 2000])
    pq.write_table(rows, file := folder / "shops.parquet")
    costs = {}
    for nights in (1, 60, RUNS):
        out = _store_nights(rows, folder / f"history-{nights}", nights, slice="shop")
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        usage = run_score(file, "-m", "mae", "--slice", "shop", "--out", out, "--baseline", "last")
        seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        costs[nights] = seconds, usage.peak_gb
    for index, (what, unit) in enumerate([("CPU time", "s"), ("memory", "GB")]):
        one, sixty, every = (cost[index] for cost in costs.values())
        title = f"--baseline last after {RUNS} runs of 2,000 slices: {what} against one run"
        note = f"{one:.2f}, {sixty:.2f} and {every:.2f} {unit} after 1, 60 and {RUNS} runs"
        yield Figure(title, (one + every - sixty) / one, "×", None, 1.3, note)


def _store_nights(rows: pa.Table, out: Path, nights: int, **settings: object) -> str:
    """One real run, and copies of it under the ids and dates of the nights before."""
    results = RunStore.at(str(out))
    run_id = saiten.score(rows, "mae", out=out, date="2020-01-01", **settings).run_id
    manifest, scores = results.manifest(run_id), pl.read_parquet(out / f"scores/{run_id}.parquet")
    for night in range(1, nights):
        day = dt.date(2020, 1, 1) - dt.timedelta(night)
        own = {"run_id": f"{day:%Y%m%d}T030000000-000000", "date": day}
        lines = scores.with_columns(**{name: pl.lit(value) for name, value in own.items()})
        results.root.write(f"scores/{own['run_id']}.parquet", to_parquet(lines.to_arrow()))
        text = json.dumps(manifest | own, default=str)
        results.root.write(f"runs/{own['run_id']}/manifest.json", text.encode())
        results.root.write(f"runs/{own['run_id']}/result.json", out / f"runs/{run_id}/result.json")
    results.runs(manifest["name"], mend=True)
    return str(out)
