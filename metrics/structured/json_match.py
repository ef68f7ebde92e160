"""JSON documents compared by value, as a whole and leaf by leaf."""

from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field

from saiten.infra.buffers import Array
from saiten.infra.jit import inlined, kernel
from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.metric import Totals
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.structured.kinds import JSON, JsonMetric, broken_reference
from saiten.metrics.structured.parsing import Documents, field_hash, parse

MAX_FIELDS = 50
"""The sums always have room for this many, so that those of any two runs can be merged."""
_Fields = Annotated[
    tuple[str, ...],
    BeforeValidator(lambda given: given.split("/") if isinstance(given, str) else given),
    Field(max_length=MAX_FIELDS),
]


class LeafMetric(JsonMetric):
    fields: _Fields = Field(
        (),
        exclude=True,
        description="The fields whose accuracy details has, as in total/items.*.price. "
        f"Unless it is given: the {MAX_FIELDS} commonest of the references.",
    )

    def statistic(self) -> Statistic:
        return SharedLeaves(drop_nulls=self.nulls == "absent", fields=self.fields)

    def details(self, totals: Totals) -> dict[str, Any]:
        counts = zip(self.fields, totals["field_right"], totals["field_rows"], strict=False)
        accuracies = {field: float(right / rows) for field, right, rows in counts if rows}
        return super().details(totals) | {"fields": accuracies}


class JsonMatch(LeafMetric):
    """The share of rows whose prediction is the same JSON value as the reference.

    The order of keys does not count, nor 1.0 against 1. That of a list does, and true is not 1.
    Either side may be text or records. A prediction that is not strict JSON, once its reasoning
    and code fence are removed, is wrong. `details` counts those, and has each field's accuracy.
    """

    name = "json_match"
    equals = "Python's json.loads and ==, except that true is not 1"

    def share_column(self) -> str:
        return "equal"


class JsonF1(LeafMetric):
    """The mean over the rows of the F1 of their leaves: pairs of a path and the value there.

    A leaf is a string, number, boolean or null, or an empty list or object. A path includes the
    index in a list. Values are compared, and broken predictions score 0, as in json_match.
    """

    name = "json_f1"

    def share_column(self) -> str:
        return "f1"

    def details(self, totals: Totals) -> dict[str, Any]:
        means = {name: float(totals.mean(name)) for name in ("precision", "recall")}
        return means | super().details(totals)


class SharedLeaves(Statistic):
    drop_nulls: bool
    fields: tuple[str, ...]

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": JSON, "reference": JSON}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        yield broken_reference(batch.shared(_references, self.drop_nulls).broken)

    def measure(self, batch: Batch) -> Rows:
        true = batch.shared(_references, self.drop_nulls)
        said = parse(batch["prediction"], self.drop_nulls)
        true_states, said_states = _match(true.nodes, true.offsets, said.nodes, said.offsets)
        fields = np.array([field_hash(name) for name in self.fields], np.uint64)
        hits, actual, has_field, wrong = _tally(true.nodes, true.offsets, true_states, fields)
        _, claimed, _, extra = _tally(said.nodes, said.offsets, said_states, fields)
        columns = {
            "equal": (hits == actual) & (hits == claimed),
            "f1": 2 * hits / (actual + claimed),
            "precision": hits / np.maximum(claimed, 1),
            "recall": hits / actual,
            "broken": said.broken,
            "field_rows": has_field,
            "field_right": has_field & ~(wrong | extra),
        }
        return Rows(columns, unweighted=frozenset(["broken"]))


def _references(batch: Batch, drop_nulls: bool) -> Documents:
    return parse(batch["reference"], drop_nulls)


_NO_LEAF, _UNMATCHED, _MATCHED, _OVERWRITTEN = range(4)
"""The states of a node. Where an object repeats a key, the last value overwrites the others."""


@kernel
def _match(
    true: Array, true_offsets: Array, said: Array, said_offsets: Array
) -> tuple[Array, Array]:
    """The state of each node on either side."""
    true_states, said_states = np.empty(len(true), np.uint8), np.empty(len(said), np.uint8)
    slots = np.empty(4 * max(np.diff(true_offsets).max(), np.diff(said_offsets).max(), 1), np.int64)
    for row in range(len(true_offsets) - 1):
        _index(true, true_offsets[row], true_offsets[row + 1], true_states, slots)
        mask = _index(said, said_offsets[row], said_offsets[row + 1], said_states, slots)
        for node in range(true_offsets[row], true_offsets[row + 1]):
            if true_states[node] != _UNMATCHED:
                continue
            other = slots[_slot_of(true[node].path, said, slots, mask)]
            same = other >= 0 and said[other].value == true[node].value
            if same and said_states[other] == _UNMATCHED:
                true_states[node] = said_states[other] = _MATCHED
    return true_states, said_states


@inlined
def _index(nodes: Array, start: int, end: int, states: Array, slots: Array) -> int:
    """Puts one document's nodes into a hash table by path, and gives the mask of its size."""
    size = 1
    while size < 2 * (end - start):
        size *= 2
    for slot in range(size):
        slots[slot] = -1
    repeats = False
    for node in range(start, end):
        states[node] = _NO_LEAF if nodes[node].children else _UNMATCHED
        slot = _slot_of(nodes[node].path, nodes, slots, size - 1)
        if slots[slot] >= 0:
            states[slots[slot]], repeats = _OVERWRITTEN, True
        slots[slot] = node
    for node in range(start + 1, end if repeats else 0):
        if states[nodes[node].parent] == _OVERWRITTEN:
            states[node] = _OVERWRITTEN
    return size - 1


@inlined
def _slot_of(path: np.uint64, nodes: Array, slots: Array, mask: int) -> int:
    """The slot that has the node with this path, or else the empty one where it belongs."""
    slot = np.int64(path) & mask
    while slots[slot] >= 0 and nodes[slots[slot]].path != path:
        slot = (slot + 1) & mask
    return slot  # type: ignore[return-value]


@kernel
def _tally(
    nodes: Array, offsets: Array, states: Array, fields: Array
) -> tuple[Array, Array, Array, Array]:
    """For each row: matched leaves, all leaves, fields with a leaf, and with an unmatched one."""
    rows = len(offsets) - 1
    hits, leaves = np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    present, wrong = np.zeros((rows, MAX_FIELDS), np.bool_), np.zeros((rows, MAX_FIELDS), np.bool_)
    for row in range(rows):
        for node in range(offsets[row], offsets[row + 1]):
            if states[node] not in (_UNMATCHED, _MATCHED):
                continue
            leaves[row] += 1
            hits[row] += states[node] == _MATCHED
            for column in range(len(fields)):
                if fields[column] == nodes[node].field:
                    present[row, column] = True
                    wrong[row, column] |= states[node] == _UNMATCHED
                    break
    return hits, leaves, present, wrong
