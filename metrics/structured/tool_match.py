"""Whether a model called the right tools with the right arguments.

The rules of `bfcl` are those of the Berkeley Function Calling Leaderboard's AST check, less its
check of the arguments' types, which needs the functions' schemas.
"""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

import numpy as np
from pydantic import Field

from saiten.metrics.base.kinds import Invalid, Kind
from saiten.metrics.base.statistic import Batch, Rows, Statistic
from saiten.metrics.structured.calls import Call, predicted_calls, read_calls
from saiten.metrics.structured.kinds import JSON, JsonMetric

Rules: TypeAlias = Literal["exact", "bfcl"]


class ToolMatch(JsonMetric):
    """The share of rows whose prediction makes the same tool calls as the reference, in any order.

    A call is {name, arguments}, or in OpenAI's or Anthropic's form, alone, in a list or in a whole
    message. Arguments are compared by value, as in json_match. Prose makes no call, and so matches
    the reference []. A call that cannot be read is wrong, and `details` counts it as `broken`.
    """

    name = "tool_match"
    equals = "with rules=bfcl, the verdicts of the Berkeley Function Calling Leaderboard, within 2%"

    rules: Rules = Field(
        "exact",
        description='With bfcl, a reference lists each argument\'s allowed values, "" allows '
        "leaving it out, and strings ignore case, spaces and the marks , . / - _ * ^.",
    )

    def statistic(self) -> Statistic:
        return SameCalls(rules=self.rules, drop_nulls=self.nulls == "absent")


class SameCalls(Statistic):
    rules: Rules
    drop_nulls: bool

    def inputs(self) -> Mapping[str, Kind]:
        return {"prediction": JSON, "reference": JSON}

    def invalid(self, batch: Batch) -> Iterable[Invalid]:
        references = batch.shared(_references, self.drop_nulls)
        unread = np.array([calls is None for calls in references])
        yield Invalid("reference", unread, "which is no list of calls", "Write [] for no call")
        if self.rules == "bfcl":
            unlisted = np.array([not all(map(_lists_values, calls or ())) for calls in references])
            problem = "but rules=bfcl needs a list of allowed values for each argument"
            yield Invalid("reference", unlisted, problem, "Use rules=exact")

    def measure(self, batch: Batch) -> Rows:
        references = batch.shared(_references, self.drop_nulls)
        replies = batch["prediction"].to_pylist()
        predictions = [predicted_calls(reply, self.drop_nulls) for reply in replies]
        same = _allowed_calls if self.rules == "bfcl" else _equal_calls
        pairs = zip(predictions, references, strict=True)
        right = [said is not None and true is not None and same(said, true) for said, true in pairs]
        broken = [said is None for said in predictions]
        columns = {"score": np.array(right), "broken": np.array(broken)}
        return Rows(columns, unweighted=frozenset(["broken"]))


def _references(batch: Batch, drop_nulls: bool) -> list[list[Call] | None]:
    return [read_calls(text, drop_nulls) for text in batch["reference"].to_pylist()]


def _equal_calls(said: list[Call], true: list[Call]) -> bool:
    return len(said) == len(true) and Counter(map(_by_value, said)) == Counter(map(_by_value, true))


def _by_value(value: Any) -> Hashable:
    """Python finds 1.0 equal to 1, as it should, and also True, as it should not."""
    if isinstance(value, dict):
        return frozenset((key, _by_value(item)) for key, item in value.items())
    if isinstance(value, list | tuple):
        return "list", *map(_by_value, value)
    return ("boolean", value) if isinstance(value, bool) else value


# The leaderboard's rules

_IGNORED = re.compile(r"[ ,./\-_*^]")


def _lists_values(call: Call) -> bool:
    return all(isinstance(allowed, list) for allowed in call.arguments.values())


def _allowed_calls(said: list[Call], true: list[Call]) -> bool:
    """Each true call takes the first call that it allows, of those that are left."""
    if len(said) != len(true):
        return False
    left = list(said)
    for wanted in true:
        fitting = (index for index, call in enumerate(left) if _allows_call(wanted, call))
        if (index := next(fitting, None)) is None:
            return False
        del left[index]
    return True


def _allows_call(wanted: Call, call: Call) -> bool:
    """Some services allow no dot in a name, so the leaderboard gives them an underscore."""
    same_name = call.name in (wanted.name, wanted.name.replace(".", "_"))
    return same_name and _allows(wanted.arguments, call.arguments)


def _allows(wanted: Any, given: Any) -> bool:
    """An object, at any depth, has a list of allowed values for each key."""
    if isinstance(wanted, dict) and isinstance(given, dict):
        choices = {key: v if isinstance(v, list) else [v] for key, v in wanted.items()}
        return given.keys() <= choices.keys() and all(
            any(_allows(one, given[key]) for one in allowed) if key in given else "" in allowed
            for key, allowed in choices.items()
        )
    if isinstance(wanted, list) and isinstance(given, list):
        return len(wanted) == len(given) and all(map(_allows, wanted, given))
    if isinstance(wanted, str) and isinstance(given, str):
        return _standardised(wanted) == _standardised(given)
    return (wanted, given) == ("", []) or _by_value(wanted) == _by_value(given)


def _standardised(text: str) -> str:
    return _IGNORED.sub("", text).lower().replace("'", '"')
