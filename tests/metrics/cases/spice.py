"""The official scorer is too slow to start for each example: tests/metrics/spice/ runs it."""

from statistics import mean

from hypothesis import strategies as st

from support.harness import Case, tables

SYNONYMS = {"couch": "sofa", "automobile": "car", "crimson": "red", "cats": "cat"}
things = st.sampled_from(["sofa", "couch", "car", "automobile", "cat", "cats", "zyx"])
facts = st.one_of(
    st.tuples(things),
    st.tuples(things, st.just("is"), st.sampled_from(["red", "crimson", "tall"])),
    st.tuples(things, st.sampled_from(["on", "sit under"]), things),
)
graphs = st.lists(facts.map(lambda fact: f"( {' , '.join(fact)} )"), max_size=4).map(" , ".join)


def tuples(texts):
    found = set()
    for fact in (fact for text in texts if text for fact in text[2:-2].split(" ) , ( ")):
        parts = tuple(SYNONYMS.get(word, word) for word in fact.split(" , "))
        found |= {parts, parts[:1], parts[:1] if "is" in parts else parts[-1:]}
    return found


def mean_f1(table):
    rows = zip(table["prediction"], table["references"], strict=True)
    pairs = [(tuples([prediction]), tuples(references)) for prediction, references in rows]
    return mean(2 * len(said & true) / (len(said) + len(true) or 1) for said, true in pairs)


CASES = [
    Case(
        "spice:graphs=true",
        tables(prediction=graphs, references=st.lists(graphs, min_size=1, max_size=3)),
        mean_f1,
    )
]
