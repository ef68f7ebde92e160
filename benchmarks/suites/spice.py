"""How closely SPICE tracks people and the official scorer, and how fast it is."""

import time
from collections.abc import Iterator

import polars as pl
from scipy import stats

from benchmarks.measuring import DATA, Figure, one_core
from saiten.metrics import score
from saiten.metrics.spice.notation import write_fact
from saiten.metrics.spice.parser import DEFAULT_PARSER, Parser

_GRAPHS = "spice:graphs=true"


def run() -> Iterator[Figure]:
    yield from _coco()
    yield from _flickr8k()
    yield from _factual()


def _coco() -> Iterator[Figure]:
    table = pl.read_parquet(DATA / "captions_coco_val2014_1k.parquet")
    _mean(pl.DataFrame({"prediction": ["a dog"], "reference": ["a cat"]}), "spice")  # loads spaCy
    with one_core():
        start = time.process_time()
        value = _mean(table, "spice")
        seconds = time.process_time() - start
    note = "five references a row, nothing parsed before"
    yield Figure("SPICE on one core (COCO)", len(table) / seconds, "rows/s", note=note)
    note = "published: 0.133"
    yield Figure("SPICE of COCO's example results", value, "", 0.118, 0.148, note)


def _flickr8k() -> Iterator[Figure]:
    table = pl.read_parquet(DATA / "captions_flickr8k_expert.parquet").with_row_index("row")
    ours = {
        int(found["slice"]["row"]): found["value"]
        for part in table.iter_slices(1000)  # a slice for each row, of which a run allows few
        for found in score(part, ["spice"], slice="row", ci=False).to_dict()["scores"][1:]
    }
    table = table.with_columns(ours=pl.Series([ours[row] for row in table["row"]]))
    both = table.drop_nulls("spice_f")

    def tau(rows: pl.DataFrame, column: str) -> float:
        single = rows.explode("human_ratings")
        return float(stats.kendalltau(single[column], single["human_ratings"], variant="c")[0])

    yield Figure(
        "SPICE against single human ratings (Flickr8k-Expert)",
        tau(table, "ours"),
        "Kendall τc",
        at_least=0.45,
        note=f"on the {len(both):,} rows with official scores: "
        f"{tau(both, 'ours'):.4f} against {tau(both, 'spice_f'):.4f}",
    )
    yield Figure(
        "SPICE against the official per-caption scores (Flickr8k-Expert)",
        float(stats.pearsonr(both["ours"], both["spice_f"])[0]),
        "Pearson r",
        at_least=0.95,
        note=f"means {both['ours'].mean():.4f} and {both['spice_f'].mean():.4f}",
    )


def _factual() -> Iterator[Figure]:
    table = pl.read_parquet(DATA / "scene_graphs_factual.parquet").filter(split="test")
    facts = Parser.find(DEFAULT_PARSER).parse(table["caption"])
    graphs = [" , ".join(map(write_fact, facts[caption])) for caption in table["caption"]]
    ours, official = (
        _mean(pl.DataFrame({"prediction": found, "reference": table["scene_graph"]}), _GRAPHS)
        for found in (graphs, table["spice_parser_graph"])
    )
    note = f"the official parser's: {official:.4f}"
    yield Figure("Parsed graphs against FACTUAL's (test split)", ours, "F", official, note=note)


def _mean(table: pl.DataFrame, metric: str) -> float:
    return score(table, [metric], ci=False).scores["value"][0]
