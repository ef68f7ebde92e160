"""What statistics and corpus passes have in common: they read columns, on a worker."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from saiten.infra.executor import ANYWHERE, Placement
from saiten.infra.platforms import Extra
from saiten.metrics.base.batch import Batch
from saiten.metrics.base.kinds import Kind
from saiten.metrics.base.problems import Invalid


class Options(BaseModel):
    """A frozen, comparable value whose fields are its options.

    A field declared with `Field(exclude=True)` cannot change a score (a batch size, a device),
    so it stays out of signatures and checkpoint keys.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    version: ClassVar[int] = 1
    """Raise it with any change to what is measured, so that nothing stored before is reused."""


class Step(Options):
    @abstractmethod
    def inputs(self) -> Mapping[str, Kind]:
        """The columns read: `prediction`, `reference` and `score`, or any other by its name."""

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        """Rows that have the right kinds of value and still cannot be scored."""
        return ()

    def placement(self) -> Placement:
        """Whether its tasks need a GPU, or must run one at a time."""
        return ANYWHERE

    def extras(self) -> Iterable[Extra]:
        """The optional installs that workers need."""
        return ()

    def author(self) -> Options:
        """The object whose code and options decide what this step computes."""
        return self

    def identity(self) -> str:
        """The same in every process and run for steps that compute the same thing."""
        kind, options = type(self.author()), self.author().model_dump_json(serialize_as_any=True)
        return f"{kind.__module__}.{kind.__qualname__}/{kind.version}.{self.version}{options}"
