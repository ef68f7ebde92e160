"""The `samples_*.jsonl` of lm-evaluation-harness, read as its `process_results` scores them.

The log does not say what kind of task it is of, and writes its numbers and lists as text. So
where a sample holds the harness's own verdict, our reading of it is checked against that.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from saiten.infra.errors import InputError
from saiten.tasks.read.formats.annotations import Reshaped
from saiten.tasks.read.formats.jsonl import Chunk, Record
from saiten.tasks.read.formats.lists import parse_cell
from saiten.tasks.read.formats.source import Wanted, single_text

_WITH_GOLD = ("f1", "mcc", "brier_score", "likelihood")
"""For these metrics, the harness logs a pair that begins with the right choice's number."""


@dataclass(frozen=True)
class HarnessSamples(Reshaped):
    """The harness logs each document once for each filter of its task."""

    filters_are_systems: bool = True
    checked: bool = True
    """False if the user has named the column `reference`, and so chosen our reading."""
    matched_verbatim: bool = False
    """Whether a metric asks if generated text is its reference, character for character."""

    title, known_by = "a sample of lm-evaluation-harness", {"doc_id", "target", "filtered_resps"}

    def _rows(self, record: Record) -> Iterator[Record]:
        requests, likelihoods = _requests(record), _likelihoods(record)
        prediction: Any
        if len(likelihoods) > 1:
            prediction = int(np.argmax(likelihoods))
            reference = _gold(record, prediction, len(likelihoods))
        elif likelihoods:  # as in LAMBADA: would greedy decoding have given the target?
            prediction, reference = int(str(record["filtered_resps"][0][1]) == "True"), 1
        else:
            prediction, reference = record["filtered_resps"][0], record["target"]
            if isinstance(reference, str) and reference.startswith(("['", '["')):
                reference = parse_cell(reference) or reference
        row = {"id": record["doc_id"], "source": requests[0][0] if requests else None}
        row["prediction"] = prediction
        if self.filters_are_systems and record.get("filter", "none") != "none":
            row["system"] = record["filter"]
        yield row | {"reference": reference} | dict(record)

    def _table(self, chunk: Chunk, wanted: Wanted) -> pa.Table:
        if self.checked and wanted.keys() >= {"prediction", "reference"}:
            uses = wanted["prediction"]
            as_labels = any(not use.numeric for use in uses) and not single_text(uses)
            for position, row in chunk:
                if problem := _problem(row, as_labels or self.matched_verbatim):
                    raise InputError(f"{self.locate(position)}: {problem}")
        return super()._table(chunk, wanted)


def _requests(record: Record) -> list[list[Any]]:
    """Each is a context, and then a continuation or the settings for generating one."""
    requests = record.get("arguments") or []
    if isinstance(requests, dict):
        return [list(request.values()) for request in requests.values()]
    return list(requests)


def _likelihoods(record: Record) -> list[float]:
    """The log-likelihood of each choice, or none for a task that generates text."""
    responses = record["filtered_resps"]
    if not all(isinstance(r, list) and len(r) == 2 for r in responses):
        return []
    if not all(str(is_greedy) in ("True", "False") for _, is_greedy in responses):
        return []
    requests, half = _requests(record), len(responses) // 2
    if any(isinstance(request[1], dict) for request in requests):
        return []
    # For mutual information, each choice is asked for a second time, without a context.
    again = [("", request[1].strip()) for request in requests[:half]]
    repeated = half > 1 and again == [(r[0], r[1].strip()) for r in requests[half:]]
    choices = responses[:half] if repeated or "acc_mutual_info" in record else responses
    return [float(likelihood) for likelihood, _ in choices]


def _gold(record: Record, chosen: int, choices: int) -> Any:
    """The number of the right choice, or None if the log does not tell.

    Of several right choices, it is the chosen one if that is among them, and else the first.
    """
    in_contexts, acc = _contexts_are_choices(record, choices), record.get("acc")
    readings = [[n] for n in range(choices)] if in_contexts else _target_readings(record, choices)
    if not readings:  # the harness counts a target that is no choice as wrong
        return record["target"] if acc == 0 else None
    pairs = [record[name] for name in _WITH_GOLD if isinstance(record.get(name), list)]
    readings = [golds for golds in readings if any(p[:1] == golds for p in pairs)] or readings
    if isinstance(acc, int | float):
        # If no reading fits, the first is kept, for `_problem` to refuse.
        readings = [golds for golds in readings if (chosen in golds) == acc] or readings[:1]
    if len(readings) > 1 and (in_contexts or acc is None):
        return None
    return chosen if chosen in readings[0] else readings[0][0]


def _target_readings(record: Record, choices: int) -> list[list[int]]:
    """The right choices if the target gives their numbers, as is usual, or else their texts."""
    texts = [request[1].strip() for request in _requests(record)[:choices]]
    target = str(record["target"]).strip()
    listed = parse_cell(target) if target.startswith("[") and target not in texts else None
    items = [str(item).strip() for item in listed] if isinstance(listed, list) else [target]
    numbered = [int(item) for item in items if item.isdecimal() and int(item) < choices]
    named = [texts.index(item) for item in items if item in texts]
    return [golds for golds in ([numbered] if numbered == named else [numbered, named]) if golds]


def _contexts_are_choices(record: Record, choices: int) -> bool:
    """As in WinoGrande, whose logged target is the continuation that all the choices share."""
    requests = _requests(record)[:choices]
    return len({r[1] for r in requests}) == 1 and len({str(r[0]) for r in requests}) > 1


def _problem(row: Record, generated_text_is_matched: bool) -> str | None:
    """Why the row's prediction and reference cannot be trusted to score as the harness did."""
    if (requests := _requests(row)) and len(requests[0]) == 1:
        return (
            "the sample holds the likelihood of a text, as for perplexity, and no prediction. "
            "Take the task's scores from the harness's results file."
        )
    if _likelihoods(row):
        verdicts: Sequence[str] = ["acc"]
        if row["reference"] is None:
            metric = next(iter(row.get("metrics") or []), "acc")
            return (
                "the log does not tell which choice is right. Score the harness's own verdicts "
                f"with -m mean:of={metric}, or name the right choice's number with --reference."
            )
    else:
        verdicts = ["acc", "exact_match"] if generated_text_is_matched else []
    predictions, references = (_as_texts(row[side]) for side in ("prediction", "reference"))
    is_right = any(text in references for text in predictions[:1])
    for name in verdicts:
        if isinstance(row.get(name), int | float) and row[name] != is_right:
            return (
                f"the prediction {'is' if is_right else 'is not'} the reference, but the log's own "
                f"{name!r} says otherwise, so the task has a way of scoring that the log does not "
                f"hold. Score its verdicts with -m mean:of={name}, or pass --reference reference "
                "to compare the two as they are."
            )
    return None


def _as_texts(value: Any) -> list[str]:
    return [str(item) for item in (value if isinstance(value, list) else [value])]
