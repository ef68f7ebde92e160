"""Turns the ids that did not match into an error or into warnings."""

from collections.abc import Sequence
from typing import Any

from saiten.infra.errors import InputError
from saiten.infra.quoting import private
from saiten.tasks.read.join.matching import Found, Mismatches, Rules
from saiten.tasks.read.join.naming import OURS, THEIRS
from saiten.tasks.read.join.provenance import PREDICTIONS, TRUTH, Provenance

_IF_REPEATED = "Remove them, or name columns that together are unique, with one --id for each."
_IF_EXTRA = {
    "error": (
        "Check that both sides spell ids alike, or pass --unlabelled skip to leave them out, "
        "or --unlabelled keep to fill their truth with --column."
    ),
    "skip": "They are skipped.",
    "keep": "They are kept, with nulls for the truth.",
}
_IF_MISSING = {
    "error": "Pass --missing empty to score them as empty, or --missing skip to leave them out.",
    "empty": "They are scored as empty.",
    "skip": "They are left out.",
}


def report_mismatches(
    found: Mismatches, rules: Rules, names: tuple[str, str], provenance: Provenance, pruned: bool
) -> list[str]:
    """Raises one error that tells of everything wrong, or returns the warnings.

    If predictions were `pruned`, one that was never read looks like one that is missing.
    """

    def told(what: str, rows: Found, side: int, remedy: str) -> list[str]:
        if not rows.count:
            return []
        keys = ", ".join(_spelled(example[1:], rules) for example in rows.examples)
        more = ", ..." if rows.count > len(rows.examples) else ""
        first = provenance.place(side, rows.examples[0][0])
        examples = private(f" ({keys}{more})")
        return [f"{what}: {rows.count:,}{examples}. The first is at {first}. {remedy}"]

    ours, theirs = names
    errors = [] if found.matched else [f"{ours} and {theirs} have no id in common."]
    errors += told(f"Repeated ids in {ours}", found.repeated_predictions, PREDICTIONS, _IF_REPEATED)
    errors += told(f"Repeated ids in {theirs}", found.repeated_truth, TRUTH, _IF_REPEATED)
    unlabelled = rules.unlabelled if found.matched else "error"
    extra = []
    if unlabelled != "unjudged":
        what = f"Ids in {ours} that {theirs} lacks"
        extra = told(what, found.extra, PREDICTIONS, _IF_EXTRA[unlabelled])
    if unlabelled == "error":
        errors += extra
    remedy = _IF_MISSING[rules.missing]
    what = f"Ids in {theirs} that have no prediction{', or one that --where rules out' * pruned}"
    missing = told(what, found.missing, TRUTH, remedy)
    if rules.missing == "error":
        errors += missing
    for name, rows in found.differing.items():
        what = f"Ids for which column {name!r} differs between {ours} and {theirs}"
        errors += told(what, rows, PREDICTIONS, f"Write {OURS}{name} or {THEIRS}{name} to choose.")
    if errors:
        raise InputError("\n".join(errors))
    return [*extra, *missing]


def _spelled(key: Sequence[Any], rules: Rules) -> str:
    ids = "/".join(repr(part)[:60] for part in key[: len(rules.ids)])
    return f"{ids} of {key[-1]}" if len(key) > len(rules.ids) else ids
