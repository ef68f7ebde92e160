"""Reads the facts of a scene off a caption's dependency tree.

The conventions are the official scorer's, so that scores stay near its own: every noun is an
object, the first part of a compound is an attribute, and a relation is a verb, a preposition
or both.
"""

from collections.abc import Iterable, Iterator

from saiten.metrics.spice.notation import Fact
from saiten.metrics.spice.tree import Word
from saiten.metrics.spice.vocabulary import PERSONAL_PRONOUNS, QUANTITIES, RELATIVE_PRONOUNS

_MODIFIERS = ("amod", "compound", "nmod", "nummod")
_RESERVED = str.maketrans("", "", "(),")  # by the notation


def facts_of(words: list[Word]) -> list[Fact]:
    """Each fact once, in the order of the caption."""
    scene = _Scene([word for word in words if _is_object(word)])
    facts: list[Fact] = []
    for word in words:
        if word in scene.objects:
            facts += scene.about_noun(word)
        elif word.is_verb and word.role not in ("aux", "auxpass") and not _modifies(word):
            facts += scene.about_verb(word)
    plain = (tuple(part.translate(_RESERVED).strip() for part in fact) for fact in facts)
    return list(dict.fromkeys(filter(all, plain)))


class _Scene:
    def __init__(self, objects: list[Word]) -> None:
        self.objects = objects

    def about_noun(self, noun: Word) -> Iterator[Fact]:
        yield (noun.lemma,)
        for attribute in _attributes(noun):
            yield noun.lemma, _as_attribute(attribute)
        for owner in self._named(noun.dependents("poss")):
            yield owner.lemma, "have", noun.lemma
        for preposition, target in self._phrases(_prepositions(noun)):
            if target is not noun:
                yield noun.lemma, preposition, target.lemma

    def about_verb(self, verb: Word) -> Iterator[Fact]:
        """A copula adds no word of its own: "is on" is "on", and "is red" an attribute."""
        action = [] if verb.lemma == "be" else [verb.lemma]
        action += [particle.text for particle in verb.dependents("prt")]
        links = [(action, target) for target in self._named(verb.dependents("dobj", "dative"))]
        links += [([*action, name], end) for name, end in self._phrases(verb.dependents("prep"))]
        agents = [agent for _, agent in self._phrases(verb.dependents("agent"))]
        for subject in self._subjects(verb):
            for relation, target in links:
                if relation and target is not subject:
                    yield subject.lemma, " ".join(relation), target.lemma
            for agent in agents:
                yield agent.lemma, " ".join(action or ["by"]), subject.lemma
            for state in _complements(verb):
                yield subject.lemma, _as_attribute(state)
            if verb.lemma != "be" and not (links or agents):
                yield subject.lemma, verb.lemma

    def _subjects(self, verb: Word) -> list[Word]:
        """A verb's own subjects, or else those of the clause or noun that it hangs from."""
        for word in (verb, *verb.ancestors()):
            if word.is_noun:
                return self._named([word.first_conjunct() if _is_bare(word) else word])
            stated = word.dependents("attr" if word.dependents("expl") else "nsubj", "nsubjpass")
            if stated and stated[0].text not in RELATIVE_PRONOUNS:
                return self._named(stated)
        return []

    def _phrases(self, heads: Iterable[Word]) -> Iterator[tuple[str, Word]]:
        """Each preposition and object of "on a chair and under a lamp", or of "up in a tree"."""
        prepositions = list(heads)
        for preposition in prepositions:
            prepositions += [w for w in preposition.dependents("prep", "conj") if not w.is_verb]
            for target in self._named(preposition.dependents("pobj")):
                yield preposition.text, target

    def _named(self, heads: list[Word]) -> list[Word]:
        """The objects that some noun phrases stand for."""
        words, objects = _with_conjuncts(heads), []
        for word in words:
            words += _with_conjuncts(_measured_by(word))
            objects += [word] if word in self.objects else self._antecedent(word)
        return objects

    def _antecedent(self, pronoun: Word) -> list[Word]:
        """A caption is about the first thing that it names, and "his" about the first being."""
        earlier = [word for word in self.objects if word.index < pronoun.index]
        if pronoun.text in PERSONAL_PRONOUNS:
            return ([word for word in earlier if word.is_being] or earlier)[:1]
        return earlier[:1] if pronoun.text == "it" else []


def _is_object(word: Word) -> bool:
    has_letters = any(map(str.isalpha, word.text))
    return word.is_noun and has_letters and not _modifies(word) and not _measured_by(word)


def _modifies(word: Word) -> bool:
    return word.first_conjunct().role in _MODIFIERS


def _with_conjuncts(heads: list[Word]) -> list[Word]:
    return [word for head in heads for word in head.and_conjuncts()]


def _measured_by(word: Word) -> list[Word]:
    """The birds of "a bunch of birds" or "two of the birds", given the quantity."""
    if word.lemma not in QUANTITIES and word.tag not in ("CD", "DT"):
        return []
    phrases = [preposition for preposition in word.dependents("prep") if preposition.text == "of"]
    return [noun for of in phrases for noun in of.dependents("pobj")]


def _quantity_of(noun: Word) -> list[Word]:
    return [above for above in noun.ancestors() if noun in _measured_by(above)]


def _attributes(noun: Word) -> list[Word]:
    modifiers = noun.dependents(*_MODIFIERS)
    for word in modifiers:
        modifiers += word.dependents(*_MODIFIERS, "conj")
    return modifiers + _quantity_of(noun)


def _complements(verb: Word) -> list[Word]:
    """What a subject is said to be. In "there is a dog", the dog is itself the subject."""
    roles = ("acomp", "oprd") if verb.dependents("expl") else ("acomp", "oprd", "attr")
    return _with_conjuncts(verb.dependents(*roles))


def _as_attribute(word: Word) -> str:
    return word.lemma if word.is_noun else word.text


def _is_bare(noun: Word) -> bool:
    """Whether no member of the noun's list before it has a phrase or a clause of its own."""
    members = noun.first_conjunct().and_conjuncts()
    phrases = [phrase for member in members for phrase in member.dependents("prep", "acl", "relcl")]
    return not any(phrase.index < noun.index for phrase in phrases)


def _prepositions(noun: Word) -> list[Word]:
    """A noun's own, and any that closes its list: "a cup and a plate on a tray" puts both there."""
    attached = [word for owner in (noun, *_quantity_of(noun)) for word in owner.dependents("prep")]
    if any(word.text != "of" for word in attached):
        return attached
    members = noun.first_conjunct().and_conjuncts()
    end = max(member.index for member in members)
    shared = [word for member in members for word in member.dependents("prep") if word.index > end]
    return attached + [word for word in shared if word.text != "of"]
