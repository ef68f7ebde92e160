"""The settings of a suite: several tasks, each an ordinary evaluation that extends the file."""

import datetime as dt
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from saiten.infra.errors import InputError
from saiten.metrics.judge.metric import Judge
from saiten.metrics.means.average import Average
from saiten.metrics.registry import format_options
from saiten.tasks.result import find_label
from saiten.tasks.settings.run import Settings
from saiten.tasks.settings.sections import Deciding, Exporting, GateSetting, Storing

MOST_TASKS = 1_000
_SHARED = {"out", "date", "window", "timezone", "baseline", "unpaired", "dry_run"}
"""The average needs all tasks to agree on these."""
_SUITE_ONLY = {*Storing.model_fields, *Exporting.model_fields} - _SHARED
"""These say where the one result goes, and when."""
_OF_THE_AVERAGE = {*_SUITE_ONLY, *_SHARED, "rank", "ci", "seed", "cache"}


class Task(Settings):
    """Its runs are stored under the name `SUITE/TASK`."""

    suite: str

    def _check_days(self) -> None:
        """A task may have a fixed input beside others that change by the day."""


class Suite(Settings):
    """As an evaluation, it has the one metric `average`."""

    tasks: Mapping[str, Task]

    @property
    def parts(self) -> Sequence[Settings]:
        return list(self.tasks.values())

    @property
    def reads_by_date(self) -> bool:
        return any(task.reads_by_date for task in self.parts)

    def for_day(self, date: dt.date) -> Self:
        tasks = {name: task.for_day(date) for name, task in self.tasks.items()}
        return super().for_day(date).model_copy(update={"tasks": tasks})

    def public(self) -> dict[str, Any]:
        tasks = {n: t.public() | {"metrics": list(t.choices)} for n, t in self.tasks.items()}
        return super().public() | {"tasks": tasks}


def parse_suite(given: Mapping[str, Any], tasks: Mapping[str, Any], source: str) -> Suite:
    """`given` are the file's own settings, and `tasks` those of each task, which replace them."""
    if not 0 < len(tasks) <= MOST_TASKS:
        raise InputError(f"In {source}, `tasks:` must name from 1 to {MOST_TASKS:,} tasks.")
    name = str(given.get("name", "default"))
    shared = {key: value for key, value in given.items() if key not in {*_SUITE_ONLY, "gate"}}
    shared |= {key: _named(shared[key], name) for key in shared.keys() & {"out", "scratch"}}
    parsed = {}
    for task, own in tasks.items():
        where = f"the task {task!r} of {source}"
        if misplaced := sorted(own.keys() & {*_SUITE_ONLY, *_SHARED}):
            raise InputError(f"In {where}, set {misplaced[0]!r} for the whole suite instead.")
        merged = {key: value for key, value in (shared | own).items() if value is not None}
        parsed[task] = Task.parse({**merged, "name": task, "suite": name}, where)
        _check_first_metric(parsed[task], where)
    gates = Deciding.parse({"gate": given.get("gate")}, source).gate
    of_average = [gate for gate in gates if _metric_of(gate).lower() == Average.name]
    for gate in gates:
        if gate in of_average and any(gate.slice):
            raise InputError(f"In {source}, the average has no slices. Gate a task's metric there.")
        if gate not in of_average and not any(_has_metric(t, gate) for t in parsed.values()):
            raise InputError(f"In {source}, the gate {gate.gate!r} names no metric of any task.")
    for task, settings in parsed.items():
        inherited = tuple(g for g in gates if g not in of_average and _has_metric(settings, g))
        own_gates = settings.gate if "gate" in tasks[task] else inherited
        parsed[task] = settings.model_copy(update={"name": f"{name}/{task}", "gate": own_gates})
    names = sorted(parsed)
    average = Average(tasks=tuple(names), of=tuple(_first_measure(parsed[n]) for n in names))
    own = {key: value for key, value in given.items() if key in _OF_THE_AVERAGE}
    own["input"] = list(dict.fromkeys(path for task in parsed.values() for path in task.input))
    own["metrics"] = {"metric": average, "as": Average.name}
    return Suite.parse({**own, "gate": of_average, "tasks": parsed}, source)


def _named(location: Any, name: str) -> str:
    return str(location).replace("{name}", name)


def _metric_of(gate: GateSetting) -> str:
    """The metric that a gate names, without its options."""
    return re.split("[:<>]", gate.gate)[0].strip()


def _has_metric(task: Task, gate: GateSetting) -> bool:
    return any(find_label(_metric_of(gate), [label]) for label in task.choices)


def _check_first_metric(task: Task, where: str) -> None:
    try:
        label, metric = next(iter(task.chosen_metrics.items()))
    except InputError as error:
        raise InputError(f"In {where}: {error.message}") from None
    if metric.is_fraction is False or not metric.higher_wins() or metric.best_value is not None:
        raise not_a_fraction(label, where)
    if isinstance(metric, Judge) and metric.scale != "0-1":  # before its requests are paid for
        raise not_a_fraction(label, where, "Give it scale=0-1")


def _first_measure(task: Task) -> str:
    """The task's first metric, without what cannot change its value: its label or a judge's URL."""
    choice = next(iter(task.choices.values()))
    options = choice.metric.model_dump(mode="json", exclude_defaults=True)
    options |= choice.model_dump(exclude={"metric", "label"}, exclude_defaults=True)
    return ":".join([choice.metric.name, *format_options(options)])


def not_a_fraction(label: str, where: str, remedy: str = "Put such a metric first") -> InputError:
    return InputError(
        f"The average takes the first metric of {where}, which must be a fraction where higher is "
        f"better, and {label} is not. {remedy}."
    )
