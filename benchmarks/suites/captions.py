"""METEOR and CIDEr against their usual tools on one core, and CIDEr's memory on a large corpus."""

import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pyarrow.parquet as pq

from benchmarks.measuring import DATA, SCALE, Figure, cpu_seconds, one_core, race, run_score
from benchmarks.suites.text import ours
from saiten.metrics.captions.meteor import synonyms
from saiten.metrics.captions.meteor15 import matching, paraphrases, word_lists
from saiten.metrics.text.porter import stem
from saiten.metrics.wordnet.lexicon import wordnet

sys.path.append(str(Path(__file__).parents[2] / "tests"))
from support.captions import MeteorJar, coco_cider, nltk_meteor

_BATCH = 100_000


def run() -> Iterator[Figure]:
    yield _meteor()
    yield from _meteor_jar()
    yield _cider()
    yield from _large_corpus(round(2_000_000 * SCALE))


def _meteor() -> Figure:
    """Stems and synonyms are forgotten before each of our runs, as in a new process."""
    names = ("mt_wmt22_de-en", "mt_wmt23_he-en")
    pairs = pl.concat(pl.read_parquet(DATA / f"{name}.parquet") for name in names)
    pairs = pairs.select("prediction", "references").unique("prediction", maintain_order=True)
    pairs = pairs.head(round(len(pairs) * SCALE))
    table, warm = pairs.to_dict(as_series=False), ours(pairs, "meteor")

    def cold() -> list[float]:
        stem.cache_clear()
        synonyms.cache_clear()
        return list(warm())

    nltk_meteor({"prediction": ["a"], "references": [["b"]]})  # loads its WordNet
    return race(
        "METEOR against NLTK, two references",
        len(pairs),
        cold,
        lambda: [nltk_meteor(table)],
        at_least=50,
    )


def _meteor_jar() -> Iterator[Figure]:
    """Both sides load their word lists and score, then score again. Our index is on disk."""
    frame = pl.read_parquet(DATA / "captions_coco_val2014_1k.parquet")
    table, warm = frame.to_dict(as_series=False), ours(frame, "meteor:variant=1.5")
    loaded = (
        paraphrases._load,
        word_lists.synset_numbers,
        wordnet,
        matching._stem,
        matching._synsets,
    )

    def cold() -> list[float]:
        for remembered in loaded:
            remembered.cache_clear()
        return list(warm())

    [value], spent = warm(), 0.0
    with one_core(), MeteorJar() as jar:
        for how, mine in (("with loading", cold), ("loaded", warm)):
            if abs(jar.scores(table)[0] - value) > 0.001:
                raise AssertionError(f"Meteor 1.5 does not give {value}")
            before, spent = spent, sum(psutil.Process(jar.pid).cpu_times()[:2])
            theirs, (seconds, _) = spent - before, cpu_seconds(mine, 3)
            note = f"{seconds:.2f} against {theirs:.1f} CPU seconds for COCO's 1,000 rows"
            yield Figure(f"Meteor 1.5 against its jar, {how}", theirs / seconds, "×", 10, note=note)


def _cider() -> Figure:
    """The peer gets tokenised text, so that its Java tokenizer costs it nothing."""
    frame = pl.read_parquet(DATA / "captions_coco_val2014_1k.parquet").select(
        "prediction", "references"
    )
    flickr = pl.read_parquet(DATA / "captions_flickr8k_expert.parquet").unique(
        "image_id", maintain_order=True
    )
    frame = pl.concat([frame, flickr.select(frame.columns)])
    table = frame.to_dict(as_series=False)
    mine = ours(frame, "cider:tokenize=none")
    name = "CIDEr against pycocoevalcap"

    def theirs() -> list[float]:
        return [coco_cider(table).mean()]

    return race(name, len(frame), mine, theirs, at_least=40, repeats=(20, 2))


def _large_corpus(rows: int) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "captions.parquet"
        batches = (_spliced(seed, min(_BATCH, rows - seed)) for seed in range(0, rows, _BATCH))
        first = next(batches)
        with pq.ParquetWriter(path, first.schema) as writer:
            for batch in (first, *batches):
                writer.write_table(batch)
        usage = run_score(path, "-m", "cider", "--workers", 2)
    note = f"{rows:,} rows with five references, each spliced from two real captions"
    yield Figure("CIDEr, largest process", usage.peak_gb, "GB", at_most=2, note=note)
    yield Figure("CIDEr, whole command on two workers", usage.seconds, "s", note=note)


def _spliced(seed: int, rows: int):
    """Two of some 39,000 captions make one of 1.5 billion, so hardly any text repeats."""
    phrases = pl.read_parquet(DATA / "scene_graphs_factual.parquet")["caption"]
    draws = np.random.default_rng(seed).integers(len(phrases), size=(6, 2, rows))
    texts = [phrases.gather(left) + " " + phrases.gather(right) for left, right in draws]
    return pl.select(prediction=texts[0], references=pl.concat_list(texts[1:])).to_arrow()
