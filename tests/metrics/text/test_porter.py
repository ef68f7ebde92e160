import itertools

from nltk.stem.porter import PorterStemmer

from saiten.metrics.text.porter import stem

ROOTS = "a y by sky d t hop fall fizz agr relat geo sens control ow yy naïv 猫 controversi decis"
SUFFIXES = """
s ss sses ies ied eed ed ing ying y e ll at bl iz ational tional enci anci izer bli alli entli eli
ousli ization ation ator alism iveness fulness ousness aliti iviti biliti fulli logi logy ally
icate ative alize iciti ical ful ness al ance ence er ic able ible ant ement ment ent ion ou ism
ate iti ous ive ize
"""


def test_stems_are_nltks():
    suffixes = ["", *SUFFIXES.split()]
    words = map(
        "".join, itertools.product(ROOTS.split(), suffixes, ["", "s", "ed", "ly", "ness", "e"])
    )
    theirs = PorterStemmer()
    irregular = ["skies", "dying", "news", "innings", "outing", "succeed", "howe", *suffixes]
    assert [w for w in [*words, *irregular] if stem(w) != theirs.stem(w)] == []
