import os
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from saiten.infra.errors import InputError
from saiten.metrics.base.statistic import Batch
from saiten.metrics.spice.graph import Concept, match
from saiten.metrics.spice.notation import read_graph
from saiten.metrics.spice.statistic import KINDS, GraphOverlap
from support.data import real
from support.harness import scores, value

METRIC = "spice:graphs=true"


def details(prediction, *references):
    [found] = scores({"prediction": [prediction], "references": [references]}, [METRIC])
    return found["details"]


def measure(predictions, references):
    columns = {"prediction": pa.array(predictions), "reference": pa.array(references)}
    systems = pa.nulls(len(predictions), pa.string()).dictionary_encode()
    return GraphOverlap().measure(Batch(columns, systems, per_row=True))


def test_references_merge_through_synonyms():
    found = details("( sofa , is , red )", "( couch )", "( Sofa , is , crimson ) , (couch,red)")
    assert (found["precision"], found["recall"]) == (1, 1)


def test_two_tuples_cannot_match_one():
    found = details("( dish ) , ( sauce )", "( saucer )")
    assert (found["precision"], found["recall"]) == (0.5, 1)


@given(*[st.lists(st.frozensets(st.integers(0, 6), max_size=3), max_size=6)] * 2)
def test_matching_finds_as_many_pairs_as_there_can_be(said, true):
    def propositions(side):
        concepts = [Concept("word") for _ in side]
        for concept, meanings in zip(concepts, side, strict=True):
            concept.meanings = meanings
        return [(concept,) for concept in concepts]

    agree = np.array([[bool(a & b) for b in true] for a in said]).reshape(len(said), len(true))
    pairs = match(propositions(said), propositions(true))
    assert all(agree[row, column] for column, row in pairs.items())
    assert len(set(pairs.values())) == agree[linear_sum_assignment(agree, maximize=True)].sum()


def test_a_sub_score_is_a_mean_over_the_rows_whose_references_have_its_kind():
    table = {
        "prediction": ["( dog , is , 2 ) , ( dog , is , red )", "( cat , is , gray )", "( cow )"],
        "reference": ["( dog , is , two )", "( cat , is , grey )", "( cow , is , brown )"],
    }
    [found] = scores(table, [METRIC])
    expected = {"object": 1, "attribute": 5 / 9, "color": 0.5, "count": 1}
    assert {kind: found["details"][kind] for kind in KINDS} == pytest.approx(
        {**expected, "relation": None, "size": None}
    )


def test_each_rows_details_show_its_tuples():
    rows = measure(["( cat , on , sofa )", ""], [["( couch , is , red )", "( sofa )"], [""]])
    assert pa.table(rows.details).to_pylist() == [
        {
            "matched": ["( sofa )"],
            "extra": ["( cat )", "( cat , on , sofa )"],
            "missed": ["( couch/sofa , is , red )"],
        },
        {"matched": [], "extra": [], "missed": []},
    ]


@pytest.mark.parametrize(
    "text", ["a dog", "( dog", "( )", "( a , , b )", "( a , b , c , d )", "( a ) ( b )", "(( a ))"]
)
@pytest.mark.parametrize("column", ["prediction", "reference"])
def test_a_malformed_graph_is_an_invalid_row(text, column):
    table = {"prediction": ["( dog )"] * 2, "reference": ["( dog )"] * 2, column: ["( dog )", text]}
    with pytest.raises(InputError, match=f"column '{column}' holds .* not a scene graph"):
        value(table, METRIC)
    [found] = scores(table, [METRIC], on_invalid="skip")
    assert (found["value"], found["skipped"]) == (1, 1)


def test_graphs_take_no_parser():
    with pytest.raises(InputError, match="leave out parser="):
        value({"prediction": [""], "reference": [""]}, f"{METRIC},parser=en_core_web_sm")


@pytest.mark.slow
def test_graphs_need_no_spacy():
    program = (
        "import sys; sys.modules['spacy'] = None; from saiten.metrics import score; "
        "table = {'prediction': ['(a)'], 'reference': ['(a)']}; "
        f"print(score(table, '{METRIC}').scores['value'][0])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1.0\n"


def official_scores(predictions, references):
    """Each row's F1 for all tuples and for each kind, from the jar that pycocoevalcap installs."""
    if not shutil.which("javac"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("the official scorer needs a JDK")
    [home] = find_spec("pycocoevalcap").submodule_search_locations
    jars = os.pathsep.join(f"{home}/{folder}/*" for folder in ("spice", "spice/lib", "tokenizer"))

    def spelled(texts):
        return ";".join(",".join(fact) for text in texts for fact in read_graph(text))

    rows = zip(predictions, references, strict=True)
    output = subprocess.check_output(
        ["java", "-cp", jars, Path(__file__).with_name("OfficialScorer.java")],
        input="".join(f"{spelled([said])}\t{spelled(true)}\n" for said, true in rows),
        encoding="utf-8",
    )
    return np.loadtxt(output.splitlines())


@pytest.mark.slow
def test_scores_equal_the_official_scorers_on_the_same_tuples():
    factual = pl.read_parquet(real("scene_graphs_factual.parquet")).filter(split="train")
    spelled_out = pl.col("scene_graph").str.replace_all(", 2 )", ", two )", literal=True)
    graphs = factual.sort("caption", "id").select(spelled_out).to_series().to_list()
    starts = range(0, 36_000, 36)  # neighbours in this order have much in common
    predictions, references = [graphs[i] for i in starts], [graphs[i + 1 : i + 6] for i in starts]
    official, ours = official_scores(predictions, references), measure(predictions, references)

    differs = ~np.isclose(ours.columns["f"], official[:, 0], rtol=0, atol=1e-9)
    assert differs.sum() <= 2  # where it lets two tuples match one
    assert (ours.columns["f"][differs] < official[differs, 0]).all()
    known = ~np.isnan(official[:, 1:]) & ~differs[:, None]
    assert known.any(axis=0).all()
    assert np.isclose(ours.columns["kind_f"], official[:, 1:])[known].mean() > 0.999
