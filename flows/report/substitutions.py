"""The commonest substitutions, deletions and insertions of an error rate, from per-row output."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.flows.report.overview import Entry, Overview
from saiten.flows.report.quoting import read_references
from saiten.tasks.store.runs import RunStore

LISTS, ROWS, KEPT = 2, 2000, 10
_LONGEST_TEXT = 1000
"""Aligning takes quadratic time."""
_HEADINGS = ("Substituted: reference → prediction", "Deleted", "Inserted")
_WORD = re.compile(r"[\u3000-\u9fff]|[^\s\u3000-\u9fff]+")

Words = tuple[str, ...]


@dataclass(frozen=True)
class CommonErrors:
    entry: Entry
    rows: int
    lists: Mapping[str, Sequence[tuple[Words, int]]]


def commonest_edits(overview: Overview, store: RunStore) -> Iterator[CommonErrors]:
    """For the first systems, in their first rows that have errors."""
    places = {system: place for place, system in enumerate(overview.systems_by_concern)}
    rates = [e for e in overview.overall if e.score.signature.startswith(("wer|", "cer|"))]
    for entry in sorted(rates, key=lambda entry: places[entry.score.system])[:LISTS]:
        with store.rows(overview.result.run_id) as file:
            pairs = _flawed_rows(file, entry) if file else []
        if pairs:
            yield CommonErrors(entry, len(pairs), _count(pairs, entry.score.signature))


def _flawed_rows(file: pq.ParquetFile, entry: Entry) -> list[tuple[str, str]]:
    """Their first references and their predictions."""
    pairs: list[tuple[str, str]] = []
    own = pl.col("system").eq_missing(entry.score.system) & (pl.col("metric") == entry.score.metric)
    texts = pl.col("reference", "prediction").fill_null("")
    short = pl.all_horizontal(texts.str.len_chars() <= _LONGEST_TEXT)
    for group in range(file.num_row_groups):
        lines = pl.DataFrame(file.read_row_group(group, use_threads=False))
        flawed = lines.filter(own, pl.col("value") > 0, short).head(ROWS - len(pairs))
        pairs += [((read_references(r) or [""])[0], p) for r, p in flawed.select(texts).rows()]
        if len(pairs) == ROWS:
            break
    return pairs


def _count(pairs: list[tuple[str, str]], signature: str) -> dict[str, list[tuple[Words, int]]]:
    """A run of words that became a run of another length is one substitution."""
    name, *options = signature.split("|")
    cleaned = _as_scored(
        [text for pair in pairs for text in pair],
        dict(option.partition("=")[::2] for option in options),
    )
    tokens = [_WORD.findall(text) if name == "wer" else list(text) for text in cleaned]
    counts = {heading: Counter[Words]() for heading in _HEADINGS}
    substituted, deleted, inserted = counts.values()
    join = (" " if name == "wer" else "").join
    for said, heard in zip(tokens[::2], tokens[1::2], strict=True):
        for tag, i, j, k, m in SequenceMatcher(None, said, heard, autojunk=False).get_opcodes():
            if tag == "replace":
                old, new = said[i:j], heard[k:m]
                same_length = len(old) == len(new)
                substituted.update(
                    zip(old, new, strict=True) if same_length else [(join(old), join(new))]
                )
            elif tag != "equal":
                deleted.update((word.strip() or "space",) for word in said[i:j])
                inserted.update((word.strip() or "space",) for word in heard[k:m])
    return {heading: found.most_common(KEPT) for heading, found in counts.items()}


def _as_scored(texts: list[str], options: Mapping[str, Any]) -> list[str]:
    """With what the metric was told to ignore taken out."""
    from saiten.metrics.speech.whisper import normalize
    from saiten.metrics.text.cleaning import cleaned
    from saiten.metrics.text.unicode import normalized

    case, punctuation = (
        options.get(f"ignore_{what}") == "true" for what in ("case", "punctuation")
    )
    plain = normalized(pa.array(texts, pa.large_string()), options.get("normalize"))
    plain = normalize(plain, options.get("normalizer", "none"), "openai_rules" in options)
    plain = cleaned(plain, case, punctuation, literal="literal" not in options)
    blank = "" if options.get("ignore_spaces") == "true" else " "
    return [blank.join((text or "").split()) for text in plain.to_pylist()]
