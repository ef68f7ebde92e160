"""Model metrics on real text of mixed length: WMT22 news, chat, shop and social text in English.

`throughput` needs only torch, sentence-transformers, NumPy and PyArrow, and uses a GPU
if there is one. The other figures need bert-score and all of Saiten, and all but those of feeding
are of one CPU core.
"""

import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import torch
import transformers

from benchmarks.measuring import DATA, SCALE, Figure, cpu_seconds
from saiten.metrics.models import hub
from saiten.metrics.models.comparing import Greedy, compare
from saiten.metrics.models.encoders import TokenEncoder
from saiten.metrics.models.inference import BATCH_TOKENS, Weights

MODEL, LAYER = "distilbert/distilbert-base-uncased", 5
ROWS = max(8, round(1000 * SCALE))
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
TRANSLATIONS = DATA / "mt_wmt22_de-en.parquet"
THEIR_DEFAULT = 64
THEIR_BATCH_SIZES = (THEIR_DEFAULT, 16, 4)


def run() -> Iterator[Figure]:
    predictions, references = sample()
    torch.set_num_threads(1)  # as on a worker
    rows = slice(None if torch.cuda.is_available() else ROWS // 8)
    yield throughput(MODEL, LAYER, predictions[rows], references[rows])
    if all(map(find_spec, ("bert_score", "numba", "polars", "psutil"))):
        yield from races(predictions, references)
        yield cross_encoder_race(predictions, references)
        yield from fewer_rows()
        yield from feeding()


def sample() -> tuple[list[str], list[list[str]]]:
    """One system's rows, drawn at random, with one reference each."""
    table = pq.read_table(TRANSLATIONS)
    table = table.filter(pc.field("system") == table["system"][0])
    table = table.take(np.random.default_rng(0).permutation(table.num_rows)[:ROWS])
    return table["prediction"].to_pylist(), [texts[:1] for texts in table["references"].to_pylist()]


def throughput(
    model: str, layer: int, predictions: list[str], references: list[list[str]]
) -> Figure:
    encoder = TokenEncoder(Weights(model, layer))
    match, text, texts = (
        Greedy(encoder.tokenizer),
        pa.large_string(),
        pa.large_list(pa.large_string()),
    )
    compare(encoder, pa.array(["warming"], text), pa.array([["up"]], texts), match)
    start = time.perf_counter()
    compare(encoder, pa.array(predictions, text), pa.array(references, texts), match)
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


def cross_encoder_race(predictions: list[str], references: list[list[str]]) -> Figure:
    from sentence_transformers import CrossEncoder

    from saiten.metrics import score

    def ours() -> float:
        metric = f"cross_encoder:model={RERANKER},pair=reference,device=cpu"
        table = {"prediction": predictions, "references": references}
        return score(table, metric, ci=False).scores["value"].item()

    def theirs(size: int) -> float:
        return model.predict(pairs, batch_size=size).mean(dtype=float)

    with hub.loading(RERANKER):
        model = CrossEncoder(RERANKER, device="cpu")
    pairs = [(texts[0], text) for text, texts in zip(predictions, references, strict=True)]
    our_time, our_score = cpu_seconds(ours, 2)  # the first loads the model
    their_time, their_score = min(cpu_seconds(partial(theirs, size), 1) for size in (32, 8))
    if not abs(our_score - their_score) <= 1e-5:
        raise AssertionError(f"cross_encoder: {our_score} is not {their_score}")
    note = f"{len(pairs) / our_time:.0f} against {len(pairs) / their_time:.0f} rows/s"
    name = "cross_encoder against CrossEncoder at the better of batch sizes 32 and 8"
    return Figure(name, their_time / our_time, "×", at_least=1, note=note)


def fewer_rows() -> Iterator[Figure]:
    """What a sample and a second night cost. Start-up, which is a run of one row, is taken off."""
    import polars as pl

    import saiten

    def seconds(rows: pl.DataFrame, out: str, options: str = "") -> tuple[float, int]:
        """The run's CPU time, and how many rows met the model."""
        metric = f"bertscore:model={MODEL},layer={LAYER}{options}"
        night = partial(saiten.score, rows, metric, out=f"{folder}/{out}")
        spent, result = cpu_seconds(night, 1)
        return spent, result.to_dict()["work"]["rows_computed"]

    first = pl.read_parquet(TRANSLATIONS).filter(pl.col("system") == pl.first("system"))
    first = first.select("id", "prediction", reference=pl.col("references").list.first())
    first = first.head(max(200, round(len(first) * SCALE)))
    # Both texts of a row change, so that no vector of the first night is of use.
    texts, changes = pl.col("prediction", "reference"), pl.int_range(pl.len()) % 100 == 0
    second = first.with_columns(pl.when(changes).then(texts + " Again.").otherwise(texts))
    with tempfile.TemporaryDirectory() as folder:
        start_up = min(seconds(first[row], f"start-{row}")[0] for row in range(4))
        sampled = seconds(first, "sample", ",sample=0.02")
        full, _ = seconds(first, "nights")
        again = seconds(second, "nights")
    for name, (spent, rows), target in [
        ("A second night with 1% of its rows changed", again, 3),
        ("BERTScore with sample=0.02", sampled, 4),
    ]:
        note = f"{rows} of {len(first):,} rows computed: {spent:.2f} s against {full:.1f} s"
        share = 100 * (spent - start_up) / (full - start_up)
        yield Figure(name, share, "%", at_most=target, note=f"{note}, less {start_up:.2f} s each")


def feeding() -> Iterator[Figure]:
    """The rows a second that the host could give a GPU, with a GPU's batches and a model that has
    no layers. The table's nine systems share their two references a row."""
    from bert_score import BERTScorer

    from saiten.metrics import score

    table = pq.read_table(TRANSLATIONS, columns=["prediction", "references"])
    with tempfile.TemporaryDirectory() as folder:
        with hub.loading(MODEL):
            transformers.AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
            config = transformers.BertConfig(
                hidden_size=8, num_hidden_layers=0, num_attention_heads=1
            )
            transformers.BertModel(config).save_pretrained(folder)
            scorer = BERTScorer(model_type=folder, num_layers=0, device="cpu")
        metric = f"bertscore:model={folder},layer=0,batch_tokens={BATCH_TOKENS['cuda']}"
        score(table[:1], metric, ci=False)
        start, cpu_start = time.perf_counter(), time.process_time()
        score(table, metric, ci=False)
        seconds, ours = time.perf_counter() - start, time.process_time() - cpu_start
    theirs, _ = cpu_seconds(partial(scorer.score, *table.to_pydict().values()), 1)
    yield Figure("Feeding a model that takes no time", len(table) / seconds, "rows/s")
    note = f"{1e6 * ours / len(table):.0f} against {1e6 * theirs / len(table):.0f} µs of CPU a row"
    yield Figure("Feeding against bert-score", theirs / ours, "×", at_least=3, note=note)
