"""What `sample=` costs and how honest its intervals are, and those of `--agreement`.

The rows are real translations from WMT 2022 to 2024, and their MQM scores are professional
translators'. The model's time needs the `models` extra.
"""

import math
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import polars as pl

from benchmarks.measuring import DATA, SCALE, Figure, cpu_seconds
from saiten.metrics import score

SHARE = 0.02
TRIALS = max(20, round(1000 * SCALE))
MODEL_ROWS = max(500, round(10_000 * SCALE))
MODEL = "embedding_similarity:device=cpu"
_IDS_APART = 1 << 32


def run() -> Iterator[Figure]:
    rows = translations()
    yield from sample_coverage(rows)
    yield from agreement_coverage()
    if find_spec("sentence_transformers"):
        yield model_time(rows)


def translations() -> pl.DataFrame:
    """All systems' translations into English and German as one corpus, in random order."""
    names = ("wmt22_de-en", "wmt23_he-en", "wmt23_en-de", "wmt24_en-de")
    files = (pl.read_parquet(DATA / f"mt_{name}.parquet") for name in names)
    rows = pl.concat(file.select("prediction", "references") for file in files)
    return rows.sample(fraction=1, shuffle=True, seed=0)


def sample_coverage(rows: pl.DataFrame) -> Iterator[Figure]:
    """Each trial numbers the rows anew, and so draws another sample."""
    rows, metrics = rows[:20_000], ("bleu", "chrf")
    full, held = score(rows, metrics, ci=False), dict.fromkeys(metrics, 0)
    for trial in range(TRIALS):
        numbered = rows.with_columns(id=np.arange(len(rows)) + trial * _IDS_APART)
        result = score(numbered, [f"{metric}:sample={SHARE}" for metric in metrics])
        for metric in metrics:
            held[metric] += result[metric].ci_low <= full[metric].value <= result[metric].ci_high
    for metric, count in held.items():
        note = f"sample={SHARE} of {len(rows):,} translations, {TRIALS:,} trials"
        yield Figure(f"{metric} of all rows is held", 100 * count / TRIALS, "%", 93, 97, note)


def model_time(rows: pl.DataFrame) -> Figure:
    """Start-up is a run on a few rows, once the model is loaded. No text is scored twice."""
    rows = rows[:MODEL_ROWS].select("prediction", reference=pl.col("references").list.first())

    def seconds(rows: pl.DataFrame, metric: str, mark: str) -> float:
        prefix = pl.format("{}{} ", pl.lit(mark), pl.int_range(pl.len()))
        marked = rows.select(**{name: prefix + pl.col(name) for name in rows.columns})
        return cpu_seconds(partial(score, marked, metric), 1)[0]

    seconds(rows[:40], MODEL, "a")
    start_up = seconds(rows[:1], MODEL, "b")
    sampled = seconds(rows, f"{MODEL},sample={SHARE}", "c") - start_up
    full = seconds(rows, MODEL, "d") - start_up
    note = f"{sampled:.2f} against {full:.1f} s of one core on {len(rows):,} rows"
    return Figure(f"A model's time at sample={SHARE}", 100 * sampled / full, "%", None, 4, note)


def agreement_coverage() -> Iterator[Figure]:
    """For rows, test sets are drawn from the MQM segments. For systems, scores are simulated."""
    rated = pl.read_parquet(DATA / "mqm_ted_ende.parquet")
    rated = rated.select("id", "system", "human_score", prediction="chrf")
    ids, random, trials = rated["id"].unique().sort(), np.random.default_rng(0), TRIALS // 2
    measure = partial(score, metrics="mean", agreement="human_score")
    [truth, _], held = measure(rated).agreement_list, np.zeros(4)
    for _ in range(trials):
        drawn = pl.DataFrame({"id": ids.gather(random.integers(len(ids), size=200))})
        rows = drawn.with_row_index().join(rated, on="id").with_columns(id="index")
        line = measure(rows).agreement_list[0]
        held[0] += line.kendall_low <= truth.kendall <= line.kendall_high
        held[1] += line.pearson_low <= truth.pearson <= line.pearson_high
        rho = random.uniform(0, 0.95)
        metric, people = random.multivariate_normal([0, 0], [[1, rho], [rho, 1]], 13).T
        rows = {"system": range(13), "prediction": metric, "human_score": people}
        line = measure(pl.DataFrame(rows)).agreement_list[1]
        held[2] += line.kendall_low <= 2 / math.pi * math.asin(rho) <= line.kendall_high
        held[3] += line.pearson_low <= rho <= line.pearson_high
    levels = ("13 systems' rows of 200 segments", "13 systems with normal scores")
    names = [f"{name} of {level}" for level in levels for name in ("Kendall", "Pearson")]
    for name, count in zip(names, held, strict=True):
        yield Figure(f"{name} is held", 100 * count / trials, "%", 92, note=f"{trials:,} trials")
