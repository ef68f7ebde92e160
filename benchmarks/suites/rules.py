"""What the exact check of ids, and the other rules, cost on clean data."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import saiten
from benchmarks import corpora
from benchmarks.measuring import DATA, SCALE, Figure, cpu_seconds, run_score
from saiten.tasks.aggregate import measure
from saiten.tasks.shape.rules import applying

ID_ROWS = round(100_000_000 * SCALE)
_ROW_GROUP = 1 << 20
_ODD = np.uint64(0x9E3779B97F4A7C15)
"""Multiplying by an odd number scrambles 64-bit integers, and keeps them distinct."""
IDS: dict[str, Callable[[np.ndarray], pa.Array]] = {
    "row numbers": pa.array,
    "scrambled integers": lambda rows: pa.array((rows.astype(np.uint64) * _ODD).view(np.int64)),
    "texts": lambda rows: pa.array(rows.astype(np.uint64) * _ODD).cast(pa.string()),
}
REAL_RUNS = {
    "mt_wmt23_he-en": ["bleu", "chrf"],
    "mt_wmt23_en-ja": ["bleu"],
    "summaries_realsumm": ["rouge1", "rougeLsum"],
    "asr_librispeech_test-clean": ["wer"],
    "qa_squad11_dev": ["exact_match", "token_f1"],
    "classification_cifar10": ["accuracy", "f1", "auc"],
    "classification_imagenet_top1": ["accuracy", "f1"],
    "tabular_adult_test": ["f1", "auc"],
}


def run() -> Iterator[Figure]:
    for name, metrics in REAL_RUNS.items():
        yield cost_of_rules(name, pq.read_table(DATA / f"{name}.parquet"), metrics)
    label, other = np.random.default_rng(0).integers(10, size=(2, round(1_000_000 * SCALE)))
    integers = pa.table({"label": label, "prediction": np.maximum(label, other)})
    yield cost_of_rules(f"{len(integers):,} integers", integers, ["f1"])
    for kind in IDS:
        yield from cost_of_ids(kind)


def cost_of_rules(name: str, table: pa.Table, metrics: list[str]) -> Figure:
    """A default run of a Parquet file, in a process that has no start-up to hide the rules behind.

    The rows come ten times over. A small table adds the fixed cost, which the note has.
    """
    language = "ja" if name.endswith("ja") else None  # both sides must use the same tokenizer

    def seconds(rows: pa.Table) -> tuple[float, float]:
        with TemporaryDirectory() as folder:
            pq.write_table(rows, file := Path(folder, "rows.parquet"), row_group_size=1 << 16)
            work = partial(saiten.score, file, metrics, language=language, as_is="ids")
            work()
            turns = []
            for _ in range(5):
                with_rules = cpu_seconds(work, 1)[0]
                with (
                    patch.object(applying, "rules_for", _none),
                    patch.object(measure, "rules_for", _none),
                ):
                    turns.append((with_rules, cpu_seconds(work, 1)[0]))
        with_rules, without = map(min, zip(*turns, strict=True))
        return with_rules, with_rules / without

    (small, of_small), (large, of_large) = seconds(table), seconds(pa.concat_tables([table] * 10))
    title = f"{', '.join(metrics)} of {name}, with and without the rules"
    note = f"{large:.2f} s; of a tenth, {of_small:.2f} × and {1000 * small:.0f} ms"
    return Figure(title, of_large, "×", at_most=1.1, note=note)


def _none(*_: object) -> dict[object, object]:
    return {}


def cost_of_ids(kind: str) -> Iterator[Figure]:
    def rows(count: int, start: int = 0) -> pa.Table:
        ids = IDS[kind](np.arange(start, start + count))
        return corpora.numbers(count, start).append_column("id", ids)

    with TemporaryDirectory() as folder:
        tenth = corpora.write(Path(folder, "tenth.parquet"), rows, ID_ROWS // 10, _ROW_GROUP)
        whole = corpora.write(Path(folder, "whole.parquet"), rows, ID_ROWS, _ROW_GROUP)
        small = [run_score(tenth, "-m", "mae") for _ in range(2)][-1]  # the first may compile
        turns = [
            (run_score(whole, "-m", "mae"), run_score(whole, "-m", "mae", "--as-is", "ids"))
            for _ in range(3)
        ]
    checked, unchecked = (
        min(own, key=lambda usage: usage.seconds) for own in zip(*turns, strict=True)
    )
    title = f"mae of {ID_ROWS:,} rows whose ids are {kind}"
    ratio, note = checked.seconds / unchecked.seconds, f"{checked.seconds:.1f} s"
    yield Figure(f"{title}, with and without their check", ratio, "×", at_most=2, note=note)
    growth, note = checked.peak_gb / small.peak_gb, f"{checked.peak_gb:.2f} GB"
    yield Figure(f"{title}: memory against a tenth", growth, "×", at_most=1.25, note=note)
