"""Corrects a parse where captions mislead it.

Parsers learn from whole sentences and captions are mostly fragments, so the usual mistake is
between a noun and a verb: "green leaves on a bush", "a dog runs".
"""

from saiten.metrics.spice.tree import Word, base_form, fuse
from saiten.metrics.spice.vocabulary import COLORS, PREPOSITIONS
from saiten.metrics.wordnet.lexicon import wordnet

_NOUN_ROLES = ("pobj", "dobj", "nsubj", "nsubjpass", "poss")
_CLAUSE_ROLES = ("nsubj", "nsubjpass", "expl", "aux", "auxpass")
_MODIFIER_ROLES = ("det", "amod", "compound", "nmod", "nummod", "poss")


def repair(words: list[Word]) -> None:
    _join_hyphenated(words)
    _join_prepositions(words)
    for correct in (
        _restore_subject,
        _split_compound,
        _restore_compound,
        _restore_noun,
        _raise_participle,
    ):
        for word in words:
            correct(word)


def _join_hyphenated(words: list[Word]) -> None:
    """Makes one word of "t-shirt" and of "red-haired"."""
    for hyphen in [word for word in words if word.tag == "HYPH"]:
        if hyphen in words[1:-1]:
            index = words.index(hyphen)
            first, _, last = span = words[index - 1 : index + 2]
            text, lemma = f"{first.text}-{last.text}", f"{first.text}-{last.lemma}"
            joined = fuse(words, span)
            joined.text, joined.lemma = text, lemma if last.is_noun else text


def _join_prepositions(words: list[Word]) -> None:
    """Makes one preposition of "in front of", so that "front" is no object."""
    for start in reversed(range(len(words))):
        for span in (words[start : start + 3], words[start : start + 2]):
            phrase = " ".join(word.text for word in span)
            if phrase in PREPOSITIONS:
                joined = fuse(words, span)
                joined.text = joined.lemma = phrase
                joined.tag, joined.role = "IN", "conj" if joined.role == "conj" else "prep"
                break


def _restore_subject(verb: Word) -> None:
    """In "man holding a board", the man is no adverbial."""
    if verb.is_verb and verb.head is None and not verb.dependents("nsubj", "nsubjpass"):
        for noun in verb.children:
            if noun.is_noun and noun.index < verb.index:
                noun.role = "nsubj"
                return


def _split_compound(word: Word) -> None:
    """In "a dog runs" and "man surfing", the second word is a verb."""
    subject = word.neighbour("compound") or (word.is_noun and word.neighbour("nsubj"))
    verb = subject and word.text.endswith(("s", "ing")) and base_form(word.text, "verb")
    if not (subject and verb) or _is_compound(subject, word):
        return
    if word.text.endswith("ing"):
        likely = word.is_verb or subject.is_being
    else:
        singular = any(article.text in ("a", "an") for article in word.dependents("det"))
        likely = singular or (subject.is_being and word.head is None)
    if likely:
        for modifier in word.dependents(*_MODIFIER_ROLES):
            if modifier.index < subject.index:
                modifier.attach(subject, modifier.role)
        subject.replace(word, "acl")
        word.lemma, word.tag = verb, "VBG" if word.text.endswith("ing") else "VBZ"


def _restore_compound(word: Word) -> None:
    """In "green leaves" and "bed spread", the second word is a noun."""
    first = word.neighbour("nsubj")
    if not first or first.is_being or word.lemma == "be" or word.dependents("dobj", "acomp"):
        return
    if (first.text in COLORS or _is_compound(first, word)) and _make_noun(word):
        first.role = "compound"


def _restore_noun(word: Word) -> None:
    """In "building at the corner" and "a green stand", the head is a noun."""
    if not word.tag.startswith(("VB", "JJ", "RB", "UH", "FW")) or word.lemma == "be":
        return
    if word.dependents(*_CLAUSE_ROLES) or word.text in ("other", "most", "more"):
        return
    acts = word.tag in ("VBG", "VBN") and word.dependents("dobj", "prep", "prt")
    if (
        word.role in _NOUN_ROLES
        or word.dependents("det", "poss")
        or (word.head is None and not (acts and word.dependents("dobj")))
        or (word.role == "conj" and word.is_verb and word.head and word.head.is_noun and not acts)
    ):
        _make_noun(word)


def _raise_participle(word: Word) -> None:
    """In "a man in a suit walking", the man walks and the suit does not."""
    if word.role == "acl" and word.tag in ("VBG", "VBZ"):
        for above in word.ancestors():
            if above.is_being:
                word.attach(above, "acl")
                return
            if above.role == "prep" and above.text not in ("in", "with", "on"):
                return


def _is_compound(first: Word, second: Word) -> bool:
    compounds = (f"{first.text}{gap}{second.text}" for gap in ("_", ""))
    return any(wordnet().synsets(compound, "noun") for compound in compounds)


def _make_noun(word: Word) -> bool:
    """Whether the word can be a noun, which it then is."""
    possible = bool(wordnet().base_forms(word.text, "noun"))
    if possible:
        word.lemma, word.tag = base_form(word.text, "noun") or word.text, "NN"
    return possible
