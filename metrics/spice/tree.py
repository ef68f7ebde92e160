"""A dependency tree that can be corrected, with spaCy's English labels and Penn tags."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from saiten.metrics.spice.vocabulary import FALSE_BASES
from saiten.metrics.wordnet.lexicon import PartOfSpeech, wordnet


@dataclass(eq=False)
class Word:
    index: int
    text: str
    lemma: str
    tag: str
    role: str
    head: "Word | None" = field(default=None, repr=False)
    children: list["Word"] = field(default_factory=list, repr=False)

    @property
    def is_noun(self) -> bool:
        return self.tag.startswith("NN")

    @property
    def is_verb(self) -> bool:
        return self.tag.startswith("VB")

    @property
    def is_being(self) -> bool:
        return self.is_noun and wordnet().is_being(self.lemma)

    def dependents(self, *roles: str) -> list["Word"]:
        return [child for child in self.children if child.role in roles]

    def neighbour(self, role: str) -> "Word | None":
        """The word just before this one, if it depends on this one in that role."""
        return next((word for word in self.dependents(role) if word.index == self.index - 1), None)

    def ancestors(self) -> Iterator["Word"]:
        word = self.head
        while word:
            yield word
            word = word.head

    def first_conjunct(self) -> "Word":
        word = self
        while word.role == "conj" and word.head:
            word = word.head
        return word

    def and_conjuncts(self) -> list["Word"]:
        """This word and those joined to it by "and" or "or", which follow it."""
        members = [self]
        for word in members:
            members += word.dependents("conj")
        return members

    def attach(self, head: "Word | None", role: str) -> None:
        if self.head:
            self.head.children.remove(self)
        if head:
            head.children.append(self)
            head.children.sort(key=lambda child: child.index)
        self.head, self.role = head, role

    def replace(self, other: "Word", role: str) -> None:
        """Take the place of an ancestor, which becomes a dependent in `role`."""
        self.attach(other.head, other.role)
        other.attach(self, role)


def tree_of(tokens: Sequence[Any]) -> list[Word]:
    """The words of a spaCy `Doc`, in order."""
    words = [Word(t.i, t.lower_, t.lemma_.lower() or t.lower_, t.tag_, t.dep_) for t in tokens]
    for word, token in zip(words, tokens, strict=True):
        # spaCy's own lemmas include "leave" for leaves and "swinge" for swinging.
        if word.tag in ("NNS", "NNPS"):
            word.lemma = base_form(word.text, "noun") or word.text
        elif word.tag in ("VBG", "VBZ", "VBD", "VBN"):
            word.lemma = base_form(word.text, "verb") or word.lemma
        if token.head.i != token.i:
            word.attach(words[token.head.i], word.role)
    return words


def base_form(text: str, part: PartOfSpeech) -> str | None:
    """What the text is an inflection of, if anything."""
    bases = (base for base in wordnet().base_forms(text, part) if base not in FALSE_BASES)
    return next((base for base in bases if base != text), None)


def fuse(words: list[Word], span: Sequence[Word]) -> Word:
    """Keep only the highest of some neighbouring words, which inherits the others' dependents."""
    top = min(span, key=lambda word: len(list(word.ancestors())))
    for word in span:
        if word is not top:
            for child in list(word.children):
                child.attach(top, child.role)
            word.attach(None, "")
            words.remove(word)
    return top
