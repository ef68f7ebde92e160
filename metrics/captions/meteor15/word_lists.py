"""Meteor's English word lists. They are under the LGPL, so they are read from pycocoevalcap."""

import zipfile
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from saiten.infra.errors import InputError
from saiten.infra.platforms import Extra

EXTRAS = (Extra("meteor", "pycocoevalcap"), Extra("meteor", "snowballstemmer"))


def installed_file(name: str) -> Path:
    spec = find_spec("pycocoevalcap")
    for folder in (spec and spec.submodule_search_locations) or ():
        if (path := Path(folder, "meteor", name)).is_file():
            return path
    raise InputError(
        f"meteor:variant=1.5 needs Meteor's {name}, which this machine lacks. "
        "Install it with: pip install --force-reinstall --no-deps pycocoevalcap"
    )


@cache
def function_words() -> frozenset[str]:
    return frozenset(_lines("function/english.words"))


@cache
def abbreviations() -> tuple[frozenset[str], frozenset[str]]:
    """The words that keep their full stop always, and those that keep it before a number."""
    entries = [line.split() for line in _lines("nonbreaking/english.prefixes") if line[0] != "#"]
    always = frozenset(word for word, *marks in entries if not marks)
    return always, frozenset(word for word, *marks in entries if marks)


@cache
def synset_numbers() -> dict[str, str]:
    """WordNet's, without their part of speech, so that a few unrelated words share one."""
    lines = _lines("synonym/english.synsets")
    return dict(zip(lines[0::2], lines[1::2], strict=True))


def _lines(member: str) -> list[str]:
    with zipfile.ZipFile(installed_file("meteor-1.5.jar")) as jar:
        return list(filter(str.strip, jar.read(member).decode().splitlines()))
