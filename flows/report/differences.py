"""Where predictions differ from their references: in a quoted row, and most often over many rows.

Both read the lines of a run's per-row file.
"""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from saiten.flows.report.formatting import clipped, detail
from saiten.flows.report.overview import Entry, Overview
from saiten.tasks.store.runs import RunStore

REFERENCES = 3
_PIECE = re.compile(r"[^\W\u3000-\u9fff]+|.", re.DOTALL)
_LEAST_SHARED = 0.25
"""Of two texts that share less than this, nearly every word would be marked."""
_IGNORES_CASE = re.compile(r"\|(ignore_case=true|lowercase=true|normalizer=(?!none))")
_REASONS = {"reason": "Judge's reason", "reason_swapped": "In the other order", "error": "Error"}

Line = Mapping[str, Any]


@dataclass(frozen=True)
class Quote:
    role: str
    pieces: Sequence[tuple[str, bool]]
    """Each piece of the text, and whether the text that it is compared with lacks it."""
    is_prediction: bool = False


def quotes(signature: str, line: Line, before: Line | None = None) -> list[Quote]:
    """The prediction is set against the baseline's if there is one, else its first reference."""
    prediction, references = line["prediction"] or "", read_references(line["reference"])
    details, extracted = json.loads(line["details"] or "{}"), line.get("extracted")
    answer = details.get("number") if extracted is None else extracted
    shown = [_plain("Source", line["source"])] if line.get("source") else []
    roles = (
        [f"Reference {n + 1}" for n in range(len(references))] if references[1:] else ["Reference"]
    )
    shown += map(_plain, roles, references)
    marked = partial(_marked, str.lower if _IGNORES_CASE.search(signature) else str)
    if before is not None:
        theirs, ours = marked(before["prediction"] or "", prediction)
        if prediction or before["prediction"]:  # a metric of scores may have read no prediction
            shown += [Quote("Baseline", theirs), Quote("Prediction", ours, True)]
    elif references and answer is None:
        theirs, ours = marked(references[0], prediction)
        shown[-len(references)] = Quote(roles[0], theirs)
        shown.append(Quote("Prediction", ours, True))
    elif references or prediction:
        shown.append(_plain("Prediction", prediction))
    if answer is not None:
        shown.append(_plain("Extracted", str(answer)))
    return shown + [
        _plain(role, details[key]) for key, role in _REASONS.items() if details.get(key)
    ]


def counts(line: Line) -> list[str]:
    """The row's numeric details that are not zero, such as its substitutions."""
    details = json.loads(line["details"] or "{}").items()
    numbers = ((name, value) for name, value in details if type(value) in (int, float) and value)
    return [f"{name.replace('_', ' ')} {detail(value)}" for name, value in numbers]


def read_references(stored: str | None) -> list[str]:
    """The texts of a list, which is stored as JSON. A long list is joined into one."""
    with suppress(ValueError, RecursionError):
        texts = json.loads(stored) if stored and stored.startswith('["') else None
        if texts and all(isinstance(text, str | None) for text in texts):
            real = [text for text in texts if text]
            return real if len(real) <= REFERENCES else [" | ".join(real)]
    return [] if stored is None else [stored]


def _plain(role: str, text: object) -> Quote:
    return Quote(role, [(clipped(str(text)), False)])


def _marked(fold: Callable[[str], str], *texts: str) -> list[list[tuple[str, bool]]]:
    """Cuts both texts into words, or Han and kana characters, and marks those that differ."""
    sides = [_PIECE.findall(clipped(text)) for text in texts]
    folded = [[*map(fold, side)] for side in sides]
    matcher = SequenceMatcher(str.isspace, folded[0], folded[1], autojunk=False)
    shared = sum(len("".join(sides[0][a : a + n])) for a, _, n in matcher.get_matching_blocks())
    is_prose = all(len(side) > 3 for side in sides)
    if not is_prose or shared < _LEAST_SHARED * min(len(clipped(text)) for text in texts):
        return [[(clipped(text), False)] for text in texts]
    spans = [
        (tag != "equal", (slice(i, j), slice(k, m))) for tag, i, j, k, m in matcher.get_opcodes()
    ]
    return [
        [(text, differs) for differs, span in spans if (text := "".join(side[span[index]]))]
        for index, side in enumerate(sides)
    ]


# The commonest substitutions, deletions and insertions of an error rate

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
    """Counts the edits of the first few systems, in their first rows that have errors."""
    order = {system: index for index, system in enumerate(overview.systems_by_concern)}
    rates = [e for e in overview.overall if e.score.signature.startswith(("wer|", "cer|"))]
    for entry in sorted(rates, key=lambda entry: order[entry.score.system])[:LISTS]:
        with store.rows(overview.result.run_id) as file:
            pairs = _flawed_rows(file, entry) if file else []
        if pairs:
            yield CommonErrors(entry, len(pairs), _count(pairs, entry.score.signature))


def _flawed_rows(file: pq.ParquetFile, entry: Entry) -> list[tuple[str, str]]:
    """The first reference and the prediction of the entry's first rows that have errors."""
    pairs: list[tuple[str, str]] = []
    selected = pl.col("system").eq_missing(entry.score.system) & (
        pl.col("metric") == entry.score.metric
    )
    texts = pl.col("reference", "prediction").fill_null("")
    short = pl.all_horizontal(texts.str.len_chars() <= _LONGEST_TEXT)
    for group in range(file.num_row_groups):
        lines = pl.DataFrame(file.read_row_group(group, use_threads=False))
        flawed = lines.filter(selected, pl.col("value") > 0, short).head(ROWS - len(pairs))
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
    return {heading: counter.most_common(KEPT) for heading, counter in counts.items()}


def _as_scored(texts: list[str], options: Mapping[str, Any]) -> list[str]:
    """Cleans the texts as the metric did, so that what it ignores is not listed as an error."""
    from saiten.metrics.speech.whisper import normalize
    from saiten.metrics.text.cleaning import cleaned
    from saiten.metrics.text.unicode import normalized

    case, punctuation = (
        options.get(f"ignore_{what}") == "true" for what in ("case", "punctuation")
    )
    plain = normalized(pa.array(texts, pa.large_string()), options.get("normalize"))
    plain = normalize(plain, options.get("normalizer", "none"), "openai_rules" in options)
    plain = cleaned(plain, case, punctuation, literal="literal" not in options).texts
    blank = "" if options.get("ignore_spaces") == "true" else " "
    return [blank.join((text or "").split()) for text in plain.to_pylist()]
