"""Turns the ids that did not match into an error or into warnings."""

from collections.abc import Sequence
from typing import Any

from saiten.metrics.errors import InputError
from saiten.tasks.reading.truth.matching import Found, Mismatches, Rules
from saiten.tasks.reading.truth.provenance import PREDICTIONS, TRUTH, Provenance

_UNIQUE = "Remove the repeats, or name columns that together are unique, with one --id for each."


def judge(
    found: Mismatches, rules: Rules, predictions: str, truth: str, provenance: Provenance
) -> list[str]:
    """Raises one error that tells of everything wrong, or returns the warnings."""

    def told(what: str, rows: Found, side: int) -> str:
        keys = ", ".join(_spelled(example[1:], rules) for example in rows.examples)
        more = ", ..." if rows.count > len(rows.examples) else ""
        first = provenance.place(side, rows.examples[0][0])
        return f"{what}: {rows.count:,} ({keys}{more}). The first is at {first}."

    errors = [] if found.matched else [f"{predictions} and {truth} have no id in common."]
    warnings = []
    repeats = {PREDICTIONS: found.repeated_predictions, TRUTH: found.repeated_truth}
    for side, rows in repeats.items():
        if rows.count:
            errors.append(
                f"{told(f'Repeated ids in {(predictions, truth)[side]}', rows, side)} {_UNIQUE}"
            )
    if found.extra.count and not (rules.keep_unjudged and found.matched):
        extra = told(f"Ids in {predictions} that {truth} lacks", found.extra, PREDICTIONS)
        errors.append(f"{extra} Remove these rows, or check that ids are spelled alike.")
    if found.missing.count:
        missing = told(f"Ids in {truth} that have no prediction", found.missing, TRUTH)
        if rules.missing == "error":
            errors.append(
                f"{missing} Pass --missing empty to score them as empty predictions, "
                "or --missing skip to leave them out."
            )
        outcome = "scored as empty" if rules.missing == "empty" else "left out"
        warnings.append(f"{missing} They are {outcome}.")
    if errors:
        raise InputError("\n".join(errors))
    return warnings


def _spelled(key: Sequence[Any], rules: Rules) -> str:
    ids = "/".join(repr(part)[:60] for part in key[: len(rules.ids)])
    return f"{ids} of {key[-1]}" if len(key) > len(rules.ids) else ids
