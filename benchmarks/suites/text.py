"""BLEU, chrF, TER and ROUGE against their usual tools and the fastest peers, on one core."""

from collections.abc import Callable, Iterator, Sequence
from statistics import fmean

import bleuscore
import fast_rouge
import fastchrf
import polars as pl
import rouge_score_rs
from rouge_score.rouge_scorer import RougeScorer
from sacrebleu import BLEU, CHRF, TER

from benchmarks.measuring import DATA, SCALE, Figure, race
from saiten.metrics import score

ROUGES = ["rouge1", "rouge2", "rougeL"]
# The peers have only the ascii tokenizer, which is not Saiten's default.
_RACED = {
    "BLEU": ["bleu"],
    "chrF": ["chrf"],
    "ROUGE-1/2/L with tokenize=ascii": [f"{name}:tokenize=ascii" for name in ROUGES],
}
Goals = tuple[float | None, ...]
_NO_GOALS = (None, None, None)


def distinct_pairs(name: str) -> pl.DataFrame:
    """Each distinct prediction with its first reference. Systems share references."""
    frame = pl.read_parquet(DATA / f"{name}.parquet").filter(pl.col("prediction") != "")
    pairs = frame.select("prediction", reference=pl.col("references").list.first())
    distinct = pairs.unique("prediction", maintain_order=True)
    return distinct.head(round(len(distinct) * SCALE))


def ours(frame: pl.DataFrame, *metrics: str, **settings: str) -> Callable[[], Sequence[float]]:
    table = frame.to_arrow()
    return lambda: score(table, metrics, ci=False, **settings).scores["value"].to_list()


def without_repeats(frame: pl.DataFrame) -> pl.DataFrame:
    """Another system's output serves as each row's reference, so that no reference is shared."""
    other = pl.col("prediction").shift(1).over("reference")
    return frame.with_columns(reference=other).drop_nulls()


def run() -> Iterator[Figure]:
    sentences, paragraphs = distinct_pairs("mt_wmt23_he-en"), distinct_pairs("mt_wmt23_en-de")
    yield from _usual_tools("sentences", sentences, (100, 60, 50))
    yield from _usual_tools("paragraphs", paragraphs)
    yield from _fastest_peers("sentences", sentences, (20, 30, None))
    yield from _fastest_peers("paragraphs", paragraphs)
    yield from _fastest_peers("sentences, no reference shared", without_repeats(sentences))
    yield _rouge_rust("sentences", sentences)
    yield _rouge_rust("paragraphs", paragraphs)
    yield from _ter(sentences, paragraphs)
    yield from _summaries(distinct_pairs("summaries_realsumm"))
    yield from _japanese(distinct_pairs("mt_wmt23_en-ja").head(10_000))


def _usual_tools(kind: str, frame: pl.DataFrame, goals: Goals = _NO_GOALS) -> Iterator[Figure]:
    def rouge() -> list[float]:
        return _means(list(map(RougeScorer(ROUGES).score, frame["reference"], frame["prediction"])))

    bleu, chrf = _sacrebleu(BLEU(), frame), _sacrebleu(CHRF(), frame)
    peers = [("sacrebleu", bleu), ("sacrebleu", chrf), ("rouge-score", rouge)]
    return _races(kind, frame, peers, goals, repeats=(10, 1))


def _fastest_peers(kind: str, frame: pl.DataFrame, goals: Goals = _NO_GOALS) -> Iterator[Figure]:
    given, wanted = frame["prediction"].to_list(), frame["reference"].to_list()
    given_lists, wanted_lists = [[text] for text in given], [[text] for text in wanted]

    def bleu() -> list[float]:
        return [bleuscore.compute(wanted_lists, given, ref_len_method="closest")["bleu"]]

    def chrf() -> list[float]:  # of each row, so its mean is not the corpus's score
        return [fmean(row[0][0] for row in fastchrf.pairwise_chrf(given_lists, wanted_lists))]

    def rouge() -> list[float]:
        return _means(rouge_score_rs.RougeScorer(ROUGES).score_batch(wanted, given))

    peers = [("bleuscore", bleu), ("fastchrf", chrf), ("rouge-score-rs", rouge)]
    return _races(kind, frame, peers, goals, repeats=(10, 2))


def _races(kind: str, frame: pl.DataFrame, peers: list, goals: Goals, **rules) -> Iterator[Figure]:
    for (name, metrics), (peer, theirs), goal in zip(_RACED.items(), peers, goals, strict=True):
        tolerance = None if peer == "fastchrf" else 1e-9
        title, mine = f"{name} against {peer}, {kind}", ours(frame, *metrics)
        yield race(title, len(frame), mine, theirs, at_least=goal, tolerance=tolerance, **rules)


def _rouge_rust(kind: str, frame: pl.DataFrame) -> Figure:
    given, wanted = frame["prediction"].to_list(), frame["reference"].to_list()

    def theirs() -> list[float]:
        scores = fast_rouge.score_batch_flat(wanted, given)
        return [fmean(getattr(scores, f"{name}_fmeasure")) for name in ROUGES]

    mine = ours(frame, *(f"{name}:tokenize=ascii" for name in ROUGES))
    title = f"ROUGE-1/2/L with tokenize=ascii against rouge-rust, {kind}"
    return race(title, len(frame), mine, theirs, repeats=(10, 2))


def _ter(sentences: pl.DataFrame, paragraphs: pl.DataFrame) -> Iterator[Figure]:
    """On samples, as the peer takes a second for a few paragraphs."""
    samples = {"sentences": sentences[::10], "paragraphs": paragraphs[::60]}
    for kind, frame in samples.items():
        mine, theirs = ours(frame, "ter"), _sacrebleu(TER(), frame)
        yield race(f"TER against sacrebleu, {kind}", len(frame), mine, theirs, at_least=50)


def _summaries(frame: pl.DataFrame) -> Iterator[Figure]:
    def theirs() -> list[float]:
        scorer = RougeScorer(["rougeLsum"])
        return _means(list(map(scorer.score, frame["reference"], frame["prediction"])))

    mine = ours(frame, "rougeLsum:tokenize=ascii")
    yield race("ROUGE-Lsum with tokenize=ascii against rouge-score", len(frame), mine, theirs)


def _japanese(frame: pl.DataFrame) -> Iterator[Figure]:
    peers = {
        "bleu:tokenize=ja-mecab": BLEU(tokenize="ja-mecab"),
        "bleu:tokenize=char": BLEU(tokenize="char"),
        "chrf": CHRF(),
    }
    for metric, peer in peers.items():
        name = f"{metric} against sacrebleu, Japanese"
        mine, goal = ours(frame, metric), 6 if "mecab" in metric else None
        yield race(name, len(frame), mine, _sacrebleu(peer, frame), at_least=goal, repeats=(4, 1))


def _sacrebleu(metric: BLEU | CHRF | TER, frame: pl.DataFrame) -> Callable[[], list[float]]:
    given, wanted = frame["prediction"].to_list(), frame["reference"].to_list()
    return lambda: [metric.corpus_score(given, [wanted]).score / 100]


def _means(rows: list[dict]) -> list[float]:
    return [fmean(row[name].fmeasure for row in rows) for name in rows[0]]
