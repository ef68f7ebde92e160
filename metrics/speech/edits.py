"""The edits that turn each row's nearest reference into its prediction."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import Array, text_bytes, to_numpy
from saiten.metrics.base.facts import Fact
from saiten.metrics.base.kinds import Invalid
from saiten.metrics.base.statistic import Batch, Rows
from saiten.metrics.speech.alignment import count_edits
from saiten.metrics.speech.whisper import TranscriptNormalizer, installed_version, normalize
from saiten.metrics.speech.words import split_words
from saiten.metrics.text.cleaning import cleaned
from saiten.metrics.text.statistic import TextStatistic, all_texts
from saiten.metrics.text.tokens import Pairs
from saiten.metrics.text.unicode import WHITE_SPACE, holds_between, mostly_unspaced, rewrite

EDITS = ("substitutions", "deletions", "insertions")
_FIRST_BYTES_OF_CJK = 0xE3, 0xE9
"""In UTF-8, of U+3000 to U+9FFF, where kana and the usual Han lie."""


class Edits(TextStatistic):
    ignore_case: bool
    ignore_punctuation: bool
    normalizer: TranscriptNormalizer = "none"
    openai_rules: bool = True
    literal: bool = False
    unspaced_rows: bool = False
    """Whether to leave out the white space of the rows that are Japanese or Chinese."""

    def measure(self, batch: Batch) -> Rows:
        texts, references = batch.shared(_transcripts, self.normalizer, self.openai_rules)
        clean = cleaned(texts, self.ignore_case, self.ignore_punctuation, self.literal)
        texts = clean.texts
        facts: dict[Fact, int] = {"kept_marks": _count_rows(clean.kept_marks, references)}
        if self.unspaced_rows:
            texts, facts["spaces_ignored"] = _without_spaces_in_cjk(texts, references)
        if self.tokenizer.name == "none":
            words = split_words(texts, references, self.literal)
            columns = _against_nearest(words.pairs)
            columns["reference_length"] += words.shared
            facts["parted_words"] = _count_rows(words.parted, references)
        else:
            tokens = self.tokenizer(pc.utf8_trim(texts, WHITE_SPACE))
            columns = _against_nearest(Pairs(tokens, references))
        details = {name: pa.array(column) for name, column in columns.items()}
        return Rows(columns, facts=facts, details=details)


class NormalizedEdits(Edits):
    partition_rows = 5_000

    def measure(self, batch: Batch) -> Rows:
        return replace(super().measure(batch), conventions=installed_version())

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        texts, references = batch.shared(_transcripts, self.normalizer, self.openai_rules)
        failed = to_numpy(texts.is_null())
        problem = "which has a number that Whisper's normaliser cannot read"
        remedy = "Use normalizer=whisper-basic"
        yield Invalid("prediction", failed[: len(batch)], problem, remedy)
        yield Invalid("reference", np.logical_or.reduceat(failed, references[:-1]), problem, remedy)


def _transcripts(
    batch: Batch, normalizer: TranscriptNormalizer, openai_rules: bool
) -> tuple[pa.Array, Array]:
    texts, references = batch.shared(all_texts)
    return normalize(texts, normalizer, openai_rules), references


def _without_spaces_in_cjk(texts: pa.LargeStringArray, references: Array) -> tuple[pa.Array, int]:
    """The texts, and how many rows lost a space. A row's language is its first reference's."""
    if not holds_between(text_bytes(texts), *_FIRST_BYTES_OF_CJK):
        return texts, 0
    rows = mostly_unspaced(_without_spaces(texts.take(references[:-1])))
    chosen = np.concatenate([rows, np.repeat(rows, np.diff(references))])
    bare = rewrite(texts, chosen, _without_spaces)
    shorter = to_numpy(pc.less(pc.binary_length(bare), pc.binary_length(texts)))
    return bare, _count_rows(shorter, references)


def _count_rows(chosen: Array, references: Array) -> int:
    """How many rows have a prediction or a reference among the texts that a mask has chosen."""
    if not chosen.any():
        return 0
    in_references = np.logical_or.reduceat(chosen, references[:-1])
    return int(np.sum(chosen[: len(in_references)] | in_references))


def _without_spaces(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, f"[{WHITE_SPACE}]+", "")


def _against_nearest(pairs: Pairs) -> dict[str, Array]:
    """Of references that need equally few edits, the longest gives the lowest rate."""
    edits, lengths = count_edits(pairs), pairs.reference_lengths
    nearest = pairs.best(lengths - edits.sum(0) * (lengths.max() + 1))
    columns = {name: counts[nearest] for name, counts in zip(EDITS, edits, strict=True)}
    return {**columns, "reference_length": lengths[nearest]}
