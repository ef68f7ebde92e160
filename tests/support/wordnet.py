"""NLTK's own WordNet, the reference for METEOR and for our table. `make tools` installs it."""

import functools
import os
import warnings
from pathlib import Path

import pytest

from support.data import ROOT

NLTK_DATA = Path(os.environ.get("SAITEN_TOOLS", ROOT / ".tools")).resolve() / "wordnet"
DATABASE = NLTK_DATA / "corpora" / "wordnet"


@functools.cache
def nltk_wordnet():
    """The reader for `meteor_score(..., wordnet=)`. Without it a test skips, except in CI."""
    if not (DATABASE / "lexnames").exists():
        reason = "WordNet is not installed; `make tools` gets it where apt-get is present"
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
    import nltk
    from nltk.corpus.reader.wordnet import WordNetCorpusReader

    class EnglishOnly(WordNetCorpusReader):
        def map_wn(self, version="wordnet"):
            """Only other languages need this map, which takes seconds to build."""

    nltk.data.path.insert(0, str(NLTK_DATA))  # NLTK opens files only under these folders
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The multilingual functions")
        return EnglishOnly(nltk.data.find("corpora/wordnet"), None)
