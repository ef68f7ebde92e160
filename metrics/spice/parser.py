"""Finds a spaCy pipeline, and turns captions into facts with it."""

import hashlib
import json
import re
import threading
from collections import OrderedDict
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from pydantic import Field

from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra
from saiten.metrics.base.statistic import Options
from saiten.metrics.spice.notation import Fact
from saiten.metrics.spice.repairs import repair
from saiten.metrics.spice.rules import facts_of
from saiten.metrics.spice.tree import tree_of

SPACY = Extra("spice", "spacy")
DEFAULT_PARSER = "en_core_web_sm"
_COMPONENTS = frozenset({"tagger", "parser", "lemmatizer"})
_REMEMBERED = 100_000  # captions, at about 1 kB each
_LOCK = threading.Lock()


class Parser(Options):
    """A pipeline, known by what it is and not by where it lies."""

    name: str
    """With its version: `en_core_web_sm-3.8.0`."""
    weights: str
    """A digest, as retraining need not change the name."""
    source: str = Field(exclude=True)
    """A package's name or an absolute path, by which workers find it too."""

    @classmethod
    def find(cls, source: str) -> Self:
        """Imports no spaCy, so that a wrong name fails at once."""
        folder = _pipeline_folder(source)
        try:
            meta = json.loads((folder / "meta.json").read_bytes())
            name = f"{meta['lang']}_{meta['name']}-{meta['version']}"
            usable = meta["lang"] == "en" and _COMPONENTS.issubset(meta["pipeline"])
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise InputError(_unreadable(source, error)) from error
        if not usable:
            raise InputError(
                f"spice needs an English pipeline with a tagger, a parser and a lemmatizer, and "
                f"{name} is not one. Use parser={DEFAULT_PARSER}."
            )
        digest = hashlib.sha256()
        for weights in sorted(folder.glob("*/model")):
            digest.update(weights.read_bytes())
        source = source if _installed(source) else str(folder.resolve())
        return cls(name=name, weights=digest.hexdigest()[:8], source=source)

    def parse(self, captions: Iterable[str]) -> dict[str, Sequence[Fact]]:
        """Each caption's facts. A process parses a caption once, for as long as it remembers it."""
        sentences = {caption: _as_sentence(caption) for caption in captions}
        with _LOCK:
            facts = _loaded(self).parse(sentences.values())
        return {caption: facts[sentence] for caption, sentence in sentences.items()}


class _Pipeline:
    def __init__(self, parser: Parser) -> None:
        import spacy

        here = Parser.find(parser.source)
        if here.model_dump() != parser.model_dump():
            raise InputError(
                f"The run began with the parser {parser.name} ({parser.weights}), but a worker has "
                f"{here.name} ({here.weights}). Install the same one everywhere."
            )
        try:
            self._spacy = spacy.load(_pipeline_folder(parser.source), exclude=["ner", "senter"])
        except (OSError, ValueError, ImportError) as error:
            raise InputError(_unreadable(parser.source, error)) from error
        self._known: OrderedDict[str, Sequence[Fact]] = OrderedDict()

    def parse(self, sentences: Iterable[str]) -> dict[str, Sequence[Fact]]:
        wanted = dict.fromkeys(sentences)
        new = [sentence for sentence in wanted if sentence not in self._known]
        for sentence, document in zip(new, self._spacy.pipe(new, batch_size=128), strict=True):
            words = tree_of(document)
            repair(words)
            self._known[sentence] = facts_of(words)
        for sentence in wanted:
            self._known.move_to_end(sentence)
        facts = {sentence: self._known[sentence] for sentence in wanted}
        while len(self._known) > _REMEMBERED:
            self._known.popitem(last=False)
        return facts


_loaded = cache(_Pipeline)


def _as_sentence(caption: str) -> str:
    """One form, whatever the case, the spacing and the last stop of the caption."""
    text = " ".join(caption.lower().replace("’", "'").split()).rstrip(" .!?")
    return text.replace(" 's", "'s").replace(" ,", ",").replace(" .", ".") + "."


def _installed(name: str) -> list[Path]:
    """The pipelines in the package of that name, if there is one."""
    spec = find_spec(name) if name.isidentifier() else None
    packages = spec.submodule_search_locations if spec and spec.origin else None
    return [pipeline for package in packages or () for pipeline in _pipelines_in(Path(package))]


def _pipelines_in(folder: Path) -> list[Path]:
    """A pipeline's folder holds config.cfg, and a package keeps that folder one level down."""
    configs = list(folder.glob("config.cfg")) or folder.glob("*/config.cfg")
    return [config.parent for config in configs]


def _pipeline_folder(source: str) -> Path:
    candidates = _installed(source) or _pipelines_in(Path(source).expanduser())
    if len(candidates) > 1:
        raise InputError(f"{source!r} holds several spaCy pipelines. Give the folder of one.")
    if not candidates:
        name = source if re.fullmatch(r"en_core_web_(md|lg|trf)", source) else DEFAULT_PARSER
        first = "" if SPACY.installed() else f"spice needs the 'spice' extra. {SPACY.remedy}\n"
        raise InputError(
            f"{first}The parser {source!r} is neither an installed spaCy pipeline nor a folder "
            f"that holds one. Run `python -m spacy download {name}` here and on every worker, "
            "or pass spice:parser=FOLDER."
        )
    return candidates[0]


def _unreadable(source: str, error: Exception) -> str:
    return f"The parser {source!r} cannot be loaded: {error!r}. Install or copy it again."
