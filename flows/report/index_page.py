"""`OUT/index.html`: how every evaluation stands, with what failed and why at the top."""

import datetime as dt
import logging
from base64 import b64encode
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from hashlib import sha256

from saiten.flows.report.formatting import number
from saiten.infra.errors import SaitenError
from saiten.infra.storage.files import Folder
from saiten.tasks.store.runs import RUNS, RunStore
from saiten.tasks.store.status import DAYS_SHOWN, GRACE, Evaluation, RunSummary, evaluations

PAGE = "index.html"
_SIGNATURE = '<meta name="generator" content="Saiten">'
_SCRIPT = (
    'const stale = document.getElementById("stale");'
    "if (stale && Date.now() > Date.parse(stale.dataset.after)) stale.hidden = false;"
)
"""Only a run refreshes the page, so only its reader's clock can tell that all runs have stopped."""
_WIDTH, _HEIGHT, _MARGIN = 240, 40, 5
log = logging.getLogger("saiten")


def refresh_index_page(out: str) -> None:
    """The runs are published already, so a page that fails costs only a warning."""
    try:
        store = RunStore.at(out)
        if _is_somebody_elses(store.root):
            log.warning("%s is not Saiten's, and is left as it is.", store.root.locate(PAGE))
        elif page := render(store, dt.datetime.now(dt.UTC)):
            store.root.write(PAGE, page.encode())
    except SaitenError as error:
        log.info("%s was not refreshed. %s", PAGE, error)


def _is_somebody_elses(root: Folder) -> bool:
    with suppress(FileNotFoundError):
        head = root.read(PAGE, 0, 200)
        return bool(head) and _SIGNATURE.encode() not in head
    return False


def render(store: RunStore, now: dt.datetime) -> str | None:
    """None if the store holds no evaluation."""
    from saiten.flows.report.page import environment

    warnings: list[str] = []
    if not (found := evaluations(store, now, warnings.append, remember=True)):
        return None
    due = [each.latest.next_due() for each in found if not each.is_overdue]
    page = environment().get_template("index.html")
    return page.render(
        evaluations=found,
        counts=Counter(each.status for each in found),
        warnings=warnings,
        now=now,
        stale_after=min((moment + GRACE for moment in due if moment), default=None),
        sparkline=lambda evaluation: list(_dots(evaluation)),
        report_of=_report_link,
        size=(_WIDTH, _HEIGHT),
        script=_SCRIPT,
        script_hash=b64encode(sha256(_SCRIPT.encode()).digest()).decode(),
    )


def _report_link(run: RunSummary | None) -> str | None:
    return f"{RUNS}/{run.run_id}/report.html" if run and run.scores else None


@dataclass(frozen=True)
class Dot:
    """A day in an evaluation's trend."""

    x: float
    y: float | None
    """None for a day that has no such score."""
    status: str
    hint: str
    link: str | None


def _dots(evaluation: Evaluation) -> Iterator[Dot]:
    """The days, placed by their dates and by the score that the latest run leads with."""
    days, scored = evaluation.days, evaluation.last_scored

    def value(day: RunSummary) -> float | None:
        assert scored is not None
        lead = scored.scores[0]
        alike = [score for score in day.scores if score.signature == lead.signature]
        own = [score for score in alike if score[:2] == lead[:2]] or alike[: len(alike) == 1]
        return own[0].value if own else None

    values = [value(day) if scored else None for day in days]
    known = [each for each in values if each is not None]
    low, high = min(known, default=0), max(known, default=0)
    span = max((days[-1].date - days[0].date).days, DAYS_SHOWN - 1)
    for day, score in zip(days, values, strict=True):
        x = _WIDTH - _MARGIN - (days[-1].date - day.date).days / span * (_WIDTH - 2 * _MARGIN)
        height = 0.5 if score is None or high == low else (score - low) / (high - low)
        y = (
            None
            if score is None
            else round(_HEIGHT - _MARGIN - height * (_HEIGHT - 2 * _MARGIN), 1)
        )
        hint = f"{day.date}: {day.status}" + ("" if score is None else f", {number(score)}")
        yield Dot(round(x, 1), y, day.status, hint, _report_link(day))
