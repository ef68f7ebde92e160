"""The closed sets of words that the rules and the sub-scores know."""


def _listed(words: str) -> frozenset[str]:
    return frozenset(word.strip() for word in words.split(","))


COLORS = _listed(
    "red, orange, yellow, green, blue, purple, violet, pink, maroon, brown, beige, cream, "
    "black, white, gray, grey, light, dark"
)
COUNTS = _listed("one, two, three, four, five, six, seven, eight, nine, ten") | frozenset(
    map(str, range(1, 11))
)
SIZES = _listed(
    "big, large, great, huge, giant, gigantic, enormous, immense, massive, vast, oversize, "
    "small, little, tiny, mini, miniature, petite, compact, baby, tall, towering, short, "
    "wide, broad, narrow, thick, thin, slim, slender, skinny, fat, plump, bulky, heavy, overweight"
)

PREPOSITIONS = _listed(
    "in front of, on top of, next to, close to, near to, out of, off of, inside of, outside of, "
    "alongside of, ahead of, away from, across from, along with, together with"
)
QUANTITIES = _listed(
    "lot, bunch, couple, pair, dozen, handful, number, plenty, bit, series, "
    "variety, assortment, array, kind, sort, type"
)
"""Before "of", these describe the next noun and are not objects themselves."""
RELATIVE_PRONOUNS = _listed("who, that, which")
PERSONAL_PRONOUNS = _listed("he, him, his, she, her, they, them, their, its")
FALSE_BASES = _listed("swinge, singe, short, pant, jean, trouser, sunglass")
"""WordNet offers these for "swinging" or "shorts", and captions never mean them."""
