"""A reference such as `["a", "b"]` is two references, unless the task is to write lists.

The predictions tell which. Formats without types are read with lists from the start, and are read
again here if need be. For text in other formats, the rule `ListedReferences` makes the lists.
"""

from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from saiten.infra.buffers import is_list, is_text
from saiten.infra.errors import InputError
from saiten.infra.executor import Executor, Partition
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.plan import Plan
from saiten.tasks.read.formats.lists import OPENING, texts_in
from saiten.tasks.read.formats.source import Wanted, lists_of_text, single_text
from saiten.tasks.read.tables.partitions import Parts

RULE = "lists"
"""The name by which `--as-is` keeps such references as texts."""
_STRAY = 0.1
"""Up to this share of the predictions may spell lists though none was asked for."""


def count_predicted_lists(predictions: pa.Array) -> Facts:
    cells = predictions.filter(pc.match_substring_regex(predictions, OPENING)).to_pylist()
    sizes = [len(items) for items in map(texts_in, cells) if items is not None]
    several = sum(size > 1 for size in sizes)
    return Facts({"predictions": len(predictions), "lists": len(sizes), "longer lists": several})


def lists_are_answers(facts: Facts, column: str) -> bool:
    """From the counts of all predictions. Lists of one alone are answers that were printed."""
    lists, predictions = facts["lists"], facts["predictions"]
    if not facts["longer lists"] or lists <= _STRAY * predictions:
        return False
    if lists <= predictions / 2:
        raise InputError(
            f"Column {column} spells lists, and so do {lists:,} of the {predictions:,} "
            "predictions, so such a list may be one answer or several references. Pass "
            f"--as-is {RULE} to compare the lists as texts, or store the references as real lists "
            "in JSONL or Parquet."
        )
    return True


def references_that_are_texts(
    plan: Plan, schema: pa.Schema, parts: Parts[Partition], wanted: Wanted, executor: Executor
) -> list[str]:
    """The columns whose cells were read as lists of references, and should not have been."""
    parsed = [
        name
        for name, uses in wanted.items()
        if lists_of_text(uses) and is_text(schema.field(name).type) and is_list(parts.types[name])
    ]
    if not parsed or RULE in plan.settings.as_is:
        return parsed
    sources = {name for label in plan.metrics for name in plan.inputs(label).get("source", ())}
    predictions = [
        name
        for name, uses in wanted.items()
        if single_text(uses) and is_text(parts.types[name]) and name not in sources
    ]
    if not predictions:
        return []
    facts = Facts.merge(executor.map("Reading", partial(_count, predictions), parts.partitions))
    return parsed if lists_are_answers(facts, repr(parsed[0])) else []


def _count(columns: Sequence[str], partition: Partition) -> Facts:
    return Facts.merge([count_predicted_lists(own) for own in partition.read(columns).columns])
