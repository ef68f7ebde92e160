"""The rules about ids. They come first, as they decide which rows there are."""

from saiten.infra.errors import InputError
from saiten.infra.quoting import such_as
from saiten.metrics.base.facts import Facts
from saiten.tasks.plan.plan import Plan

NAME = "ids"
"""By which `--as-is` sets these rules aside."""
MOST_CLASHES = 0.001
"""A share of the rows. So few hardly move a score, and should not stop a night."""


def checks_ids(plan: Plan) -> bool:
    """Whether an id should stand for one row. It does not where rows are gathered by it."""
    table = plan.long or plan
    gathered_by = {plan.layout.cluster_by, plan.gathering and plan.gathering.group}
    gathered_by |= {binding.per for binding in table.bindings.values()}
    return NAME not in plan.settings.as_is and not gathered_by.issuperset(table.row_ids)


def is_key(plan: Plan, facts: Facts) -> bool:
    """Whether rows that share an id are about one example. Refuses several predictions for one."""
    if facts["other_references"] > facts["repeated_ids"] / 2:
        return False  # each language numbers its rows from 0, or the id is a user's
    if facts["clashes"] <= MOST_CLASHES * facts.rows:
        return True
    if plan.gathering or plan.layout.cluster_by or plan.settings.system == "":
        return False
    raise InputError(
        f"{facts['clashes']:,} rows share an id in {_columns(plan)}"
        f"{such_as(facts.examples['clashes'])}, and its reference, but not its prediction. If they "
        "are several models', name their column with --system. If they are samples of one "
        "problem, pass --group or --cluster-by with the id. If some are stale, remove them. "
        f"--as-is {NAME} scores every row."
    )


def require_unique(facts: Facts, systems: int) -> None:
    """For a run that pairs rows by their ids."""
    if repeats := facts["repeats"] + max(facts["null"] - systems, 0):
        raise InputError(
            f"Rows whose id is null or has occurred before in their system"
            f"{such_as(facts.examples.get('repeats'))}: {repeats:,}. --baseline and --rank pair "
            "rows by id: name columns that together are unique, with one --id for each, or "
            "compare with --unpaired."
        )


def clashes_note(plan: Plan, facts: Facts) -> list[str]:
    if not facts["clashes"]:
        return []
    return [
        f"Rows that share an id in {_columns(plan)} but not its prediction"
        f"{such_as(facts.examples['clashes'])}, all scored: {facts['clashes']:,}."
    ]


def _columns(plan: Plan) -> str:
    return "column " + " + ".join(map(repr, (plan.long or plan).row_ids))
