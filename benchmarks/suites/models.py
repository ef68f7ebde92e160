"""BERTScore on real text of mixed length: WMT22 news, chat, shop and social text in English.

`throughput` needs only torch, sentence-transformers, cachetools, NumPy and PyArrow, and uses a GPU
if there is one. The race is on one CPU core, and needs bert-score and all of Saiten.
"""

import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch

from benchmarks.measuring import DATA, SCALE, Figure, cpu_seconds
from saiten.metrics.models import hub
from saiten.metrics.models.comparing import Greedy, compare, evenly
from saiten.metrics.models.encoders import TokenEncoder, Weights

MODEL, LAYER = "distilbert/distilbert-base-uncased", 5
ROWS = max(8, round(1000 * SCALE))
THEIR_DEFAULT = 64
THEIR_BATCH_SIZES = (THEIR_DEFAULT, 16, 4)


def run() -> Iterator[Figure]:
    predictions, references = sample()
    torch.set_num_threads(1)  # as on a worker
    rows = slice(None if torch.cuda.is_available() else ROWS // 8)
    yield throughput(MODEL, LAYER, predictions[rows], references[rows])
    if all(map(find_spec, ("bert_score", "numba", "polars", "psutil"))):
        yield from races(predictions, references)


def sample() -> tuple[list[str], list[list[str]]]:
    """One system's rows, drawn at random, with one reference each."""
    table = pq.read_table(DATA / "mt_wmt22_de-en.parquet")
    table = table.filter(pc.field("system") == table["system"][0])
    table = table.take(np.random.default_rng(0).permutation(table.num_rows)[:ROWS])
    return table["prediction"].to_pylist(), [texts[:1] for texts in table["references"].to_pylist()]


def throughput(
    model: str, layer: int, predictions: list[str], references: list[list[str]]
) -> Figure:
    encoder = TokenEncoder(Weights(model, layer))
    match = Greedy([evenly(encoder.tokenizer)] * len(predictions))
    compare(encoder, ["warming"], [["up"]], match)
    start = time.perf_counter()
    compare(encoder, predictions, references, match)
    rate = len(predictions) / (time.perf_counter() - start)
    device = torch.cuda.get_device_name() if encoder.device == "cuda" else "one CPU core"
    return Figure("BERTScore", rate, "rows/s", note=f"{model}, layer {layer}, on {device}")


def races(predictions: list[str], references: list[list[str]]) -> Iterator[Figure]:
    """Both sides have loaded their model, and neither has seen the texts."""
    from bert_score import BERTScorer

    from saiten.metrics import score

    def ours(predictions: list[str], references: list[list[str]]) -> float:
        table = {"prediction": predictions, "references": references}
        result = score(table, f"bertscore:model={MODEL},layer={LAYER},device=cpu", ci=False)
        return result.scores["value"].item()

    def theirs(size: int) -> float:
        return scorer.score(predictions, references, batch_size=size)[2].mean().item()

    with hub.loading(MODEL):
        scorer = BERTScorer(model_type=MODEL, num_layers=LAYER, device="cpu")
    ours(["warming"], [["up"]])
    our_time, our_score = cpu_seconds(partial(ours, predictions, references), 1)
    times = {}
    for size in THEIR_BATCH_SIZES:
        times[size], their_score = cpu_seconds(partial(theirs, size), 1)
        if not abs(our_score - their_score) <= 1e-5:
            raise AssertionError(f"BERTScore: {our_score} is not {their_score}")
    best = min(times, key=times.__getitem__)
    for name, size, target in [("its defaults", THEIR_DEFAULT, 1.6), ("its best batch", best, 1.6)]:
        rows = len(predictions)
        note = f"{rows / our_time:.1f} against {rows / times[size]:.1f} rows/s on {rows} rows"
        yield Figure(
            f"BERTScore against bert-score at {name}",
            times[size] / our_time,
            "×",
            at_least=target,
            note=f"{note}, batch size {size}",
        )
