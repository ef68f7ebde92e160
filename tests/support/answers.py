"""SQuAD's and JSQuAD's scores in plain Python, as their papers and scripts define them."""

import re
import string
from collections import Counter

_MARKS = set(string.punctuation)


def squad_tokens(text):
    bare = "".join(character for character in text.lower() if character not in _MARKS)
    return re.sub(r"\b(a|an|the)\b", " ", bare).split()


def jsquad_tokens(text):
    return list(" ".join(text.lower().rstrip("。").split()))


def plain_f1(prediction, references, tokens=squad_tokens):
    given, best = Counter(tokens(prediction)), 0
    if not references:
        return float(not given)
    for reference in references:
        wanted = Counter(tokens(reference))
        if hits := (given & wanted).total():
            best = max(best, 2 * hits / (given.total() + wanted.total()))
    return best


def plain_match(prediction, references, tokens=squad_tokens):
    return tokens(prediction) in (list(filter(None, map(tokens, references))) or [[]])
