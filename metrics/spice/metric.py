"""SPICE (Anderson, Fernando, Johnson and Gould, 2016)."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, PrivateAttr, model_validator

from saiten.infra.buffers import Array
from saiten.infra.errors import InputError
from saiten.metrics.base.metric import Context, Metric, Totals
from saiten.metrics.base.statistic import Statistic
from saiten.metrics.spice.parser import DEFAULT_PARSER, Parser
from saiten.metrics.spice.statistic import KINDS, CaptionOverlap, GraphOverlap


class Spice(Metric):
    """SPICE: the mean over rows of the F1 between the tuples of two scene graphs.

    A tuple is an object, an object and its attribute, or a relation between two objects. All of a
    row's references merge into one graph. Tuples match one to one, where their words are the same
    or share a WordNet synset, and an empty graph scores 0.

    Each sub-score in the details is the same mean for one kind of tuple, over the rows whose
    references have that kind.
    """

    name = "spice"
    equals = "the official SPICE scorer, on the same tuples"

    graphs: bool = Field(
        False, description="The texts are scene graphs: ( man , ride , horse ) , ( sky )"
    )
    parser: str = Field(
        DEFAULT_PARSER, min_length=1, description="An English spaCy pipeline's name or folder."
    )

    _found: Parser | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _graphs_need_no_parser(self) -> Self:
        if self.graphs and "parser" in self.model_fields_set:
            raise ValueError("graphs=true parses nothing, so leave out parser=")
        return self

    def settle(self, context: Context) -> Self:
        if self.graphs:
            return self
        if context.language not in (None, "en"):
            raise InputError(
                f"spice parses only English, and the language is {context.language!r}. "
                "Leave it out, or bring scene graphs with spice:graphs=true."
            )
        settled = self.model_copy()
        settled._found = Parser.find(self.parser)
        return settled

    def statistic(self) -> Statistic:
        if self.graphs:
            return GraphOverlap()
        return CaptionOverlap(parser=self._found or Parser.find(self.parser))

    def value(self, totals: Totals) -> Array:
        return totals.mean("f")

    def details(self, totals: Totals) -> Mapping[str, Any]:
        parts = zip(KINDS, totals["kind_f"], totals["kind_rows"], strict=True)
        return {
            "precision": totals.mean("precision"),
            "recall": totals.mean("recall"),
            **{kind: total / rows if rows else None for kind, total, rows in parts},
        }

    def conventions(self) -> Mapping[str, Any]:
        if self.graphs:
            return {"graphs": True}
        parser = self._found or Parser.find(self.parser)
        return {"graphs": False, "parser": parser.name, "weights": parser.weights}
