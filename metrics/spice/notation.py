"""Scene graphs as text, in FACTUAL's notation: `( man , ride , horse ) , ( horse , is , tall )`."""

import re
from collections.abc import Sequence

Fact = tuple[str, ...]
"""(object), (object, attribute) or (subject, relation, object): what SPICE calls a tuple."""

_FACT = re.compile(r"\(([^()]*)\)")
_GRAPH = re.compile(r"\([^()]*\)(\s*,\s*\([^()]*\))*")


def read_graph(text: str) -> Sequence[Fact] | None:
    """The facts in lower case, or None if the text is malformed. A blank text has no facts."""
    text = " ".join(text.lower().split())
    if text and not _GRAPH.fullmatch(text):
        return None
    facts = [tuple(part.strip() for part in fact.split(",")) for fact in _FACT.findall(text)]
    if not all(len(fact) <= 3 and all(fact) for fact in facts):
        return None
    return [fact[::2] if len(fact) == 3 and fact[1] == "is" else fact for fact in facts]


def write_fact(fact: Fact) -> str:
    parts = (fact[0], "is", fact[1]) if len(fact) == 2 else fact
    return f"( {' , '.join(parts)} )"
