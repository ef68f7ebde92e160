"""Which columns each metric reads, and what it is weighted and averaged by."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from saiten.infra.errors import InputError
from saiten.metrics.base.kinds import NUMBER, Kind
from saiten.metrics.base.metric import Context, Metric
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.base.step import Step
from saiten.tasks.plan.layout import ROLES, ColumnIndex
from saiten.tasks.plan.rulings import Rewrite, Ruling
from saiten.tasks.settings.choices import Choice

Inputs: TypeAlias = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Input:
    """One input of a step: the columns behind it, and how their values are read."""

    name: str
    columns: tuple[str, ...]
    kind: Kind
    rewrites: tuple[Rewrite, ...] = ()

    @property
    def quoted(self) -> str:
        """Its columns, for a message."""
        return " + ".join(map(repr, self.columns))


@dataclass(frozen=True)
class Binding:
    """A step with the columns that it reads. Equal bindings run once."""

    step: Step
    columns: tuple[tuple[str, tuple[str, ...]], ...]
    weight: str | None = None
    per: str | None = None
    rewrites: tuple[tuple[str, Rewrite], ...] = ()
    """Each with the name of its input, in the order in which they are applied."""

    @staticmethod
    def of(
        step: Step, inputs: Inputs, weight: str | None = None, per: str | None = None
    ) -> "Binding":
        return Binding(
            step,
            tuple((name, inputs[name]) for s in steps(step) for name in s.inputs()),
            weight,
            per,
        )

    @property
    def inputs(self) -> Inputs:
        return dict(self.columns)

    def input(self, name: str, kind: Kind) -> Input:
        rewrites = tuple(rewrite for own, rewrite in self.rewrites if own == name)
        return Input(name, self.inputs[name], kind, rewrites)

    @property
    def statistic(self) -> Statistic:
        assert isinstance(self.step, Statistic)
        return self.step

    @property
    def corpus_passes(self) -> list["Binding"]:
        """They ignore the weights, but see no row whose weight is invalid."""
        return [
            replace(Binding.of(step, self.inputs, self.weight), rewrites=self.rewrites)
            for step in self.statistic.corpus_passes()
        ]

    def kinds(self) -> list[tuple[str, Kind | None]]:
        """Every column that it reads, with the kind if there is one."""
        read = [
            (c, kind)
            for s in steps(self.step)
            for name, kind in s.inputs().items()
            for c in self.inputs[name]
        ]
        others = [(self.weight, NUMBER), (self.per, None)]
        return [*read, *((column, kind) for column, kind in others if column)]


def steps(step: Step) -> list[Step]:
    """A statistic's corpus passes, and the statistic."""
    return [*step.corpus_passes(), step] if isinstance(step, Statistic) else [step]


def own_roles(label: str, choice: Choice, roles: Inputs, index: ColumnIndex) -> Inputs:
    """The run's roles, with the metric's own columns in their place."""
    own = dict(roles)
    typed = [getattr(choice.metric, option) for option in choice.metric.model_fields_set]
    for role in ROLES:
        if name := getattr(choice.options, role):
            own[role] = (index.require(name, f"{role}= of {label}"),)
        elif role in typed and (column := index.find(role)):
            own[role] = (column,)  # as in mean:of=score, where the column itself is meant
    return own


def settled(
    metric: Metric, roles: Inputs, index: ColumnIndex, context: Context, rulings: Sequence[Ruling]
) -> Metric:
    """The metric with its defaults filled in: first by the rulings about it, then by itself."""
    types = {name: dtype for name, dtype in index.types.items() if name not in ROLES}
    types |= {role: index.type_of(columns) for role, columns in roles.items()}
    untyped = {role for role, columns in roles.items() if context.untyped.issuperset(columns)}
    untyped |= context.untyped - ROLES.keys()
    for ruling in rulings:
        metric = metric.defaulting(**ruling.options)
        context = replace(context, language=context.language or ruling.language)
        types |= {name: own.type_after(types[name]) for name, own in ruling.rewrites.items()}
    return metric.settle(replace(context, types=types, untyped=frozenset(untyped)))


def find_inputs(
    label: str, step: Step, roles: Inputs, index: ColumnIndex, check: bool = True
) -> Inputs:
    """The columns of each input. Those that are missing or of the wrong type are refused."""
    inputs = {}
    for name, kind in (pair for s in steps(step) for pair in s.inputs().items()):
        found = roles.get(name, ()) if name in ROLES else [index.find(name)]
        inputs[name] = tuple(filter(None, found))
        if check or not inputs[name]:
            index.check(label, name, kind, inputs[name])
    return inputs


def weight_column(
    label: str, choice: Choice, default: str | None, index: ColumnIndex
) -> str | None:
    own = choice.options.weight
    if not (name := default if own is None else own):
        return None
    column = index.require(name, "--weight" if own is None else f"weight= of {label}")
    index.check("A weight", "weight", NUMBER, [column])
    return column


def per_column(label: str, choice: Choice, index: ColumnIndex) -> str | None:
    return index.key(choice.options.per, f"per= of {label}") if choice.options.per else None


def refuse_unused_roles(label: str, choice: Choice, inputs: Inputs) -> None:
    """A column that was named and is not read would leave the user believing that it is."""
    for role in ROLES:
        if getattr(choice.options, role) and role not in inputs:
            raise InputError(
                f"{label} reads no {role}, so {role}= would change nothing. "
                f"It reads {' and '.join(inputs)}."
            )
