"""Porter's stemmer (1980), with the changes of NLTK's default mode, which ROUGE and METEOR use."""

from functools import lru_cache


def _table(pairs: str) -> dict[str, str]:
    """From "old:new" pairs, where a bare "old" maps to nothing."""
    return {old: new for old, _, new in (pair.partition(":") for pair in pairs.split())}


_IRREGULAR = _table(
    "sky:sky skies:sky dying:die lying:lie tying:tie news:news howe:howe inning:inning "
    "innings:inning outing:outing outings:outing canning:canning cannings:canning "
    "proceed:proceed exceed:exceed succeed:succeed"
)
_DOUBLE_SUFFIXES = _table(
    "ational:ate tional:tion enci:ence anci:ance izer:ize bli:ble entli:ent eli:e ousli:ous "
    "ization:ize ation:ate ator:ate alism:al iveness:ive fulness:ful ousness:ous aliti:al "
    "iviti:ive biliti:ble fulli:ful"
)
_DERIVATIONS = _table("icate:ic ative alize:al iciti:ic ical:ic ful ness")
_ENDINGS = _table("al ance ence er ic able ible ant ement ment ent ou ism ate iti ous ive ize")
_SHAPES = b"".join(b"v" if b in b"aeiou" else b"y" if b in b"y" else b"c" for b in range(256))


@lru_cache(1 << 17)
def stem(word: str) -> str:
    """The stem of a word in lower case.

    >>> [stem(word) for word in ("generalizations", "hopping", "happily")]
    ['gener', 'hop', 'happili']
    """
    if word in _IRREGULAR or len(word) <= 2:
        return _IRREGULAR.get(word, word)
    word = _without_tense(_singular(word))
    if word.endswith("y") and len(word) > 2 and _shape(word)[-2] == "c":
        word = word[:-1] + "i"
    if word.endswith("alli") and _measure(word[:-4]):
        word = word[:-2]
    if word.endswith("logi") and _measure(word[:-3]):
        word = word[:-1]
    word = _replace(_replace(word, _DOUBLE_SUFFIXES, 1), _DERIVATIONS, 1)
    if word.endswith(("sion", "tion")) and _measure(word[:-3]) > 1:
        return _tidy(word[:-3])
    return _tidy(_replace(word, _ENDINGS, 2))


def _shape(word: str) -> str:
    """A "v" for each vowel and a "c" for each consonant. After a consonant, y is a vowel."""
    shape = word.encode("ascii", "replace").translate(_SHAPES).decode()
    if "y" not in shape:
        return shape
    settled = ""
    for mark in shape:
        settled += mark if mark != "y" else "v" if settled[-1:] == "c" else "c"
    return settled


def _measure(word: str) -> int:
    return _shape(word).count("vc")


def _is_short(word: str) -> bool:
    """One syllable that ends as "hop" or "at" does."""
    shape = _shape(word)
    closed = shape.endswith("cvc") and word[-1] not in "wxy"
    return shape == "vc" or (closed and shape.count("vc") == 1)


def _singular(word: str) -> str:
    if word.endswith("sses") or (word.endswith("ies") and len(word) != 4):
        return word[:-2]
    return word if word.endswith("ss") else word.removesuffix("s")


def _without_tense(word: str) -> str:
    if not word.endswith(("ed", "ing")):
        return word
    if word.endswith("ied"):
        return word[:-1] if len(word) == 4 else word[:-2]
    if word.endswith("eed"):
        return word[:-1] if _measure(word[:-3]) else word
    root = word[:-2] if word.endswith("ed") else word[:-3]
    shape = _shape(root)
    if "v" not in shape:
        return word
    if root[-2:] == 2 * root[-1] and shape[-1] == "c":
        return root if root[-1] in "lsz" else root[:-1]
    return root + "e" if root.endswith(("at", "bl", "iz")) or _is_short(root) else root


def _replace(word: str, table: dict[str, str], least_measure: int) -> str:
    """Replace the first suffix in the table that the word has, if enough of the word is left."""
    if not word.endswith(tuple(table)):
        return word
    suffix = next(filter(word.endswith, table))
    root = word.removesuffix(suffix)
    return root + table[suffix] if _measure(root) >= least_measure else word


def _tidy(word: str) -> str:
    if word.endswith("e") and _measure(word[:-1]) and not _is_short(word[:-1]):
        word = word[:-1]
    return word[:-1] if word.endswith("ll") and _measure(word[:-1]) > 1 else word
