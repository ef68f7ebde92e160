"""`saiten compile`: fills the kernels' cache by scoring small made-up tables.

Numba compiles a kernel for the types of its arguments, which follow from a run's columns and
settings. Running the usual runs finds those types, and no list of them has to be kept up.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from saiten.flows.api.scoring import score
from saiten.metrics.text import mecab
from saiten.tasks.aggregate.sorting import TASK_ENTRIES

_ROWS = 600
_VARIANTS: list[dict[str, Any]] = [
    {},
    {"ci": False},
    {"partition_rows": _ROWS // 3, "slice": "shop", "baseline": "a"},
    {"weight": "shop", "per_row": True},
]
"""Each sample is scored with each of these settings."""


@dataclass(frozen=True)
class _Sample:
    metrics: str
    columns: Mapping[str, Any]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def table(self, variant: Mapping[str, Any]) -> pl.DataFrame:
        rows = pl.DataFrame({**self.columns, "shop": np.arange(_ROWS) // 200 + 1})
        if "baseline" not in variant:
            return rows
        rows = rows.with_columns(id=pl.format("row {}", pl.row_index()))
        return pl.concat(rows.with_columns(system=pl.lit(name)) for name in "ab")


def compile_kernels() -> None:
    with TemporaryDirectory(prefix="saiten-") as folder:
        for number, (sample, variant) in enumerate(product(_samples(), _VARIANTS)):
            table, file = sample.table(variant), Path(folder, f"{number}.parquet")
            if variant:
                table.write_parquet(file)
            else:
                table.write_ndjson(file := file.with_suffix(".jsonl"))
            out = Path(folder, str(number))
            score(file, sample.metrics.split(), out=out, **sample.settings, **variant)
    _sort_in_several_tasks()


def _sort_in_several_tasks() -> None:
    """Only many rows are shuffled into ranges. Scores that tie have a kernel of their own."""
    rows = np.arange(2 * TASK_ENTRIES)
    for ci in (True, False):
        score({"label": rows % 2, "score": rows % 9 / 9}, "auc", ci=ci)


def _samples() -> Iterator[_Sample]:
    random = np.random.default_rng(0)
    yield from _numbers(random)
    yield from _texts(random)
    tags = np.array(["O", "B-PER", "I-PER"])[random.integers(3, size=(2, _ROWS, 5))].tolist()
    yield _Sample("f1 accuracy", {"label": tags[0], "prediction": tags[1]})
    documents = [f'{{"city": "Oslo", "days": [{row % 7}]}}' for row in range(_ROWS)]
    replies = [f"<think>Hm.</think>{document}" for document in reversed(documents)]
    yield _Sample("json_valid json_match", {"prediction": replies, "reference": documents})
    lists = [[f"d{n}" for n in random.permutation(9)] for _ in range(_ROWS)]
    ranking = {"prediction": lists, "reference": [own[:2] for own in reversed(lists)]}
    yield _Sample("recall@5 map@5 ndcg@5 mrr@5", ranking)
    long = {"user": np.arange(_ROWS) // 10, "label": np.arange(_ROWS) % 2}
    yield _Sample("ndcg@5 auc", {**long, "score": random.random(_ROWS)}, {"group": "user"})


def _numbers(random: np.random.Generator) -> Iterator[_Sample]:
    for kind in (np.float64, np.float32):
        target, guess = random.random((2, _ROWS)).astype(kind)
        regression = {"target": target, "prediction": guess}
        yield _Sample("mae rmse r2 pearson spearman kendall wape", regression)
        binary = {"label": (target > 0.5).astype(int), "score": guess}
        yield _Sample("auc average_precision log_loss ece best_f1 auc:per=shop", binary)
    label, guessed = random.integers(4, size=(2, _ROWS))
    yield _Sample("accuracy f1 mcc qwk", {"label": label, "prediction": guessed})
    names = np.array(["cat", "dog", "owl", "elk"])
    yield _Sample("accuracy f1", {"label": names[label], "prediction": names[guessed]})
    scores = random.dirichlet(np.ones(4), _ROWS).tolist()
    yield _Sample("accuracy@2 auc log_loss", {"label": label, "score": scores})
    yield _Sample("best_qwk", {"label": label, "prediction": label + random.random(_ROWS)})


def _texts(random: np.random.Generator) -> Iterator[_Sample]:
    def pairs(words: str, between: str) -> dict[str, list[str]]:
        lengths = [9] * (_ROWS - 1) + [300]  # a long text has kernels of its own
        prediction, reference = (
            [between.join(random.choice(words.split(), length)) for length in lengths]
            for _ in range(2)
        )
        return {"prediction": prediction, "reference": reference}

    english = pairs("the cat sat on a mat by the café door", " ")
    overlaps = "bleu chrf ter rouge1 rouge2 rougeL rougeLsum cider meteor:stages=exact+stem"
    yield _Sample(f"{overlaps} wer cer exact_match token_f1", english)
    several = [[text, "a mat"] for text in english["reference"]]
    yield _Sample(f"{overlaps} exact_match token_f1", {**english, "reference": several})
    if mecab.EXTRA.installed():
        yield _Sample("bleu chrf rougeL cer", pairs("猫 が 窓 の 近く で 眠る", ""))
