"""BLEU, chrF and ROUGE against their usual tools and the fastest peers, on one core."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import bleuscore
import fastchrf
import polars as pl
import rouge_score_rs
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU, CHRF

from benchmarks.measuring import DATA, SCALE, Figure, race
from saiten.metrics import score

ROUGES = ["rouge1", "rouge2", "rougeL"]


def distinct_pairs(name: str) -> pl.DataFrame:
    """Each distinct prediction with its first reference. Systems share references."""
    frame = pl.read_parquet(DATA / f"{name}.parquet").filter(pl.col("prediction") != "")
    pairs = frame.select("prediction", reference=pl.col("references").list.first())
    distinct = pairs.unique("prediction", maintain_order=True)
    return distinct.head(round(len(distinct) * SCALE))


def ours(frame: pl.DataFrame, *metrics: str, **settings: str) -> Callable[[], Sequence[float]]:
    table = frame.to_arrow()
    return lambda: score(table, metrics, ci=False, **settings).scores["value"].to_list()


def run() -> Iterator[Figure]:
    yield from _english("sentences", distinct_pairs("mt_wmt23_he-en"), targets=True)
    yield from _english("paragraphs", distinct_pairs("mt_wmt23_en-de"), targets=False)
    yield from _summaries(distinct_pairs("summaries_realsumm"))
    yield from _japanese(distinct_pairs("mt_wmt23_en-ja").head(10_000))


def _english(kind: str, frame: pl.DataFrame, targets: bool) -> Iterator[Figure]:
    given, wanted = frame["prediction"].to_list(), frame["reference"].to_list()
    given_lists, wanted_lists = [[text] for text in given], [[text] for text in wanted]
    bleu, chrf = ours(frame, "bleu"), ours(frame, "chrf")
    rouge = ours(frame, *(f"{name}:tokenize=ascii" for name in ROUGES))

    def against(peer, mine, theirs, at_least, **rules):
        at_least, rules = at_least if targets else None, {"repeats": (10, 1), **rules}
        return race(f"{peer}, {kind}", len(frame), mine, theirs, at_least=at_least, **rules)

    def rust_bleu() -> list[float]:
        return [bleuscore.compute(wanted_lists, given, ref_len_method="closest")["bleu"]]

    def rust_chrf() -> list[float]:  # of each row, so its mean is not the corpus's score
        return [fmean(row[0][0] for row in fastchrf.pairwise_chrf(given_lists, wanted_lists))]

    def rust_rouge() -> list[float]:
        return _means(rouge_score_rs.RougeScorer(ROUGES).score_batch(wanted, given))

    def python_rouge() -> list[float]:
        return _means(list(map(RougeScorer(ROUGES).score, wanted, given)))

    yield against("BLEU against sacrebleu", bleu, _sacrebleu(BLEU(), frame), 100)
    yield against("BLEU against bleuscore", bleu, rust_bleu, 8, repeats=(10, 3))
    yield against("chrF against sacrebleu", chrf, _sacrebleu(CHRF(), frame), 60)
    yield against("chrF against fastchrf", chrf, rust_chrf, 12, tolerance=None)
    yield against("ROUGE-1/2/L against rouge-score", rouge, python_rouge, 50)
    yield against("ROUGE-1/2/L against rouge-score-rs", rouge, rust_rouge, 2, repeats=(10, 3))


def _summaries(frame: pl.DataFrame) -> Iterator[Figure]:
    def theirs() -> list[float]:
        scorer = RougeScorer(["rougeLsum"])
        return _means(list(map(scorer.score, frame["reference"], frame["prediction"])))

    mine = ours(frame, "rougeLsum:tokenize=ascii")
    yield race("ROUGE-Lsum against rouge-score, summaries", len(frame), mine, theirs)


def _japanese(frame: pl.DataFrame) -> Iterator[Figure]:
    peers = {
        "bleu:tokenize=ja-mecab": BLEU(tokenize="ja-mecab"),
        "bleu:tokenize=char": BLEU(tokenize="char"),
        "chrf": CHRF(),
    }
    for metric, peer in peers.items():
        name = f"{metric} against sacrebleu, Japanese"
        yield race(name, len(frame), ours(frame, metric), _sacrebleu(peer, frame), repeats=(2, 1))


def _sacrebleu(metric: BLEU | CHRF, frame: pl.DataFrame) -> Callable[[], list[float]]:
    given, wanted = frame["prediction"].to_list(), frame["reference"].to_list()
    return lambda: [metric.corpus_score(given, [wanted]).score / 100]


def _means(rows: list[dict]) -> list[float]:
    return [fmean(row[name].fmeasure for row in rows) for name in rows[0]]
