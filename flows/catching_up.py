"""The days that a deployment's schedule missed.

Prefect keeps only three runs scheduled ahead, so a server that was down for longer never
starts the others.
"""

import datetime as dt
from collections.abc import Callable, Iterable
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule

from saiten.infra.errors import SaitenError
from saiten.tasks.settings.run import Settings
from saiten.tasks.settings.sections import DateRange
from saiten.tasks.store.runs import RunStore


def catch_up(
    settings: Settings,
    deployment: DeploymentResponse,
    today: dt.date,
    evaluate: Callable[[Settings], object],
) -> list[str]:
    """Evaluate the days that were due since the latest stored one. Warns of those still missing."""
    if not (settings.out and settings.reads_by_date):
        return []
    dates = RunStore.at(settings.out).history(settings.name)["date"]
    if not (earlier := dates.filter(dates <= today).to_list()):
        return []
    zone = ZoneInfo(settings.timezone)
    between = DateRange(earlier[-1], today).days()[1:-1]
    schedules = [each.schedule for each in deployment.schedules if each.active]
    deployed = deployment.created.astimezone(zone).date() if deployment.created else today
    missing, cause = [], "They were due before this deployment was made."
    for day in (day for day in between if _was_due(schedules, day, zone)):
        try:
            if day < deployed:
                missing.append(day)
            else:
                evaluate(settings.for_day(day))
        except SaitenError as error:
            missing.append(day)
            cause = f"{day} failed: {error.message}"
    if not missing:
        return []
    span = DateRange(missing[0], missing[-1])
    return [f"Days that were missed: {len(missing):,}. Run them with --date {span}. {cause}"]


def _was_due(schedules: Iterable[object], day: dt.date, zone: ZoneInfo) -> bool:
    """A schedule that is not plain cron is taken to be daily."""
    midnight = dt.datetime.combine(day, dt.time(), zone)
    for schedule in schedules:
        if not isinstance(schedule, CronSchedule):
            return True
        before = midnight.astimezone(ZoneInfo(schedule.timezone or "UTC")) - dt.timedelta(seconds=1)
        try:
            tick = next(CronSim(schedule.cron, before), None)
        except CronSimError:
            return True
        if tick and tick.astimezone(zone).date() == day:
            return True
    return False
