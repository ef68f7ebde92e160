"""A plain function as a metric: the mean of what it returns for each row.

Its parameters name its columns, and their annotations the columns' kinds. One that has a number,
a boolean or a text as its default is an option, and one with None a column that may be absent.
"""

import ast
import functools
import inspect
import math
import numbers
import re
import secrets
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from types import ModuleType, NoneType, UnionType
from typing import Any, ClassVar, Self, Union, get_args, get_origin

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import create_model

from saiten.infra.buffers import Array, is_text, to_numpy
from saiten.infra.code_digest import behaviour_digest, text_digest
from saiten.infra.errors import InputError, SaitenError, suggest
from saiten.infra.hashing import digest
from saiten.infra.quoting import private, quote
from saiten.metrics.base.kinds import (
    ANYTHING,
    NUMBER,
    TEXT,
    TEXTS,
    Column,
    Invalid,
    Kind,
    Number,
    Text,
)
from saiten.metrics.base.metric import CachedRowScores, Context, RowMean, RowScores
from saiten.metrics.base.statistic import Batch, Rows, Statistic

_ROLES = ("prediction", "reference", "score", "source")
_OPTION_TYPES = (bool, int, float, str)
_DECLARATIONS = ("higher_is_better", "caches_rows", "is_share", "unbounded", "version")
"""A function may have these as attributes, with the meaning that they have in a `RowMean`."""
_IN_A_FILE = re.compile(r"\s*(?P<path>[^:=]+\.py):(?P<name>[^\W\d]\w*)(?P<options>:.*|)")


class FunctionMean(RowMean):
    """`function_metric` makes a subclass for each function, with its options as fields."""

    function: ClassVar[Callable[..., object]]
    kinds: ClassVar[Mapping[str, Kind]]
    optional: ClassVar[Sequence[str]]
    """The columns that it can do without."""
    text_digest: ClassVar[str]
    behaviour_digest: ClassVar[str]
    """Random where it is `opaque`, so that nothing is reused."""
    opaque: ClassVar[bool]
    """Whether it uses a value that cannot be inspected."""

    _absent: frozenset[str] = frozenset()

    def settle(self, context: Context) -> Self:
        settled = self.model_copy()
        settled._absent = frozenset(name for name in self.optional if not context.has(name))
        return settled

    def inputs(self) -> Mapping[str, Kind]:
        return {name: kind for name, kind in self.kinds.items() if name not in self._absent}

    def scores(self, batch: Batch) -> Array:
        function, names = functools.partial(type(self).function, **dict(self)), self.inputs()
        columns = [batch[name].to_pylist() for name in names]
        scores = np.empty(len(batch))
        for row, cells in enumerate(zip(*columns, strict=True)):
            try:
                score = function(**dict(zip(names, cells, strict=True)))
            except SaitenError:
                raise
            except Exception as error:
                raise InputError(
                    f"{batch.locate(row)}: the function {self.name} raised "
                    f"{type(error).__name__}{private(f': {error}')}."
                ) from error
            if not (isinstance(score, numbers.Real | np.bool_) and math.isfinite(score)):
                raise InputError(
                    f"{batch.locate(row)}: the function {self.name} returned {quote(score)}. "
                    "It must return a finite number or a boolean for every row."
                )
            scores[row] = score
        return scores

    def statistic(self) -> Statistic:
        return (_CachedCalls if self.caches_rows else _Calls)(metric=self)

    def conventions(self) -> Mapping[str, Any]:
        absent = {"without": "+".join(sorted(self._absent))} if self._absent else {}
        return {**super().conventions(), **absent, "code": self.text_digest[:8]}


class _Calls(RowScores):
    metric: FunctionMean

    def identity(self) -> str:
        return f"{super().identity()}{self.metric.inputs()}{self.metric.behaviour_digest}"


class _CachedCalls(_Calls, CachedRowScores):
    def measure(self, batch: Batch) -> Rows:
        rows = super().measure(batch)
        if not self.metric.opaque:
            return rows
        note = (
            f"No later run can reuse the rows of {self.metric.name}, as it uses a value that "
            "cannot be pickled, such as a client. Make it in a function under functools.cache."
        )
        return replace(rows, facts={("option", note): len(batch)})


def function_metric(function: Callable[..., object]) -> type[FunctionMean]:
    """The metric that a function, a lambda or another callable stands for."""
    plain = function.loaded if isinstance(function, _InFile) else function
    named = getattr(plain, "func", plain)  # a partial has no name of its own
    name = getattr(named, "__name__", type(named).__name__).strip("<>")
    signature = _signature(plain, name)
    kinds, optional, options = {}, [], dict[str, Any]()
    for parameter in signature.parameters.values():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.default is None:
            kinds[parameter.name] = _kind(parameter.annotation)
            optional.append(parameter.name)
        elif parameter.default is parameter.empty or parameter.name in _ROLES:
            kinds[parameter.name] = _kind(parameter.annotation)
        elif type(parameter.default) in _OPTION_TYPES and _is_free(parameter.name):
            declared = parameter.annotation in _OPTION_TYPES
            option_type = parameter.annotation if declared else type(parameter.default)
            options[parameter.name] = option_type, parameter.default
    if not kinds:
        raise InputError(
            f"The function {name} reads no column. Name its parameters after columns, as in "
            f"`def {name}(prediction: str, reference: str) -> float`."
        )
    # Outside Saiten's modules, it counts as a plugin: it gets processes, and workers its files.
    module = getattr(named, "__module__", None) or "__main__"
    metric = create_model(
        f"{name}_mean", __base__=FunctionMean, __module__=module, __doc__=named.__doc__, **options
    )
    metric.name, metric.kinds = name, kinds
    metric.optional = optional if len(optional) < len(kinds) else []  # it must read some column
    metric.text_digest, behaviour = text_digest(plain), behaviour_digest(plain)
    metric.behaviour_digest, metric.opaque = behaviour or secrets.token_hex(16), not behaviour
    if isinstance(function, _InFile):
        function = replace(function, behaviour=metric.behaviour_digest)
    metric.function = function
    metric.is_share = signature.return_annotation is bool
    for declaration in (key for key in _DECLARATIONS if hasattr(plain, key)):
        setattr(metric, declaration, getattr(plain, declaration))
    return metric


def _signature(function: Callable[..., object], name: str) -> inspect.Signature:
    try:
        signature = inspect.signature(function, eval_str=True)
    except (NameError, ValueError) as error:
        raise InputError(
            f"The parameters of the function {name} cannot be read: {error}."
        ) from None
    by_position = any(p.kind is p.POSITIONAL_ONLY for p in signature.parameters.values())
    if by_position or inspect.iscoroutinefunction(function):
        raise InputError(
            f"The function {name} must take its columns by name, and must not be async. "
            "Call it from one that is written with a plain def."
        )
    return signature


def _is_free(option: str) -> bool:
    return not (option.startswith("_") or hasattr(FunctionMean, option))


# Annotations as kinds


class _Integer(Number):
    description = "one integer a row"

    def read(self, name: str, values: pa.Array) -> Column:
        if pa.types.is_integer(values.type):  # a float would round the largest
            return Column(
                values, [Invalid(name, to_numpy(values.is_null()), "which is no integer")]
            )
        floats = to_numpy(super().read(name, values).values)
        unusable = ~((floats == np.trunc(floats)) & (abs(floats) <= 2**53))
        integers = pa.array(np.where(unusable, 0, floats).astype(np.int64))
        return Column(integers, [Invalid(name, unusable, "which is no integer")])


class _Boolean(Number):
    description = "one boolean a row"

    def read(self, name: str, values: pa.Array) -> Column:
        if is_text(values.type):
            spelt = {"true": "1", "false": "0"}
            texts = [text and spelt.get(text.strip().lower(), text) for text in values.to_pylist()]
            values = pa.array(texts, pa.large_string())
        floats = to_numpy(super().read(name, values).values)
        unusable = (floats != 0) & (floats != 1)
        return Column(pa.array(floats == 1), [Invalid(name, unusable, "which is no boolean")])


class _TextOrNull(Text):
    def read(self, name: str, values: pa.Array) -> Column:
        return Column(values.cast(pa.large_string()))


class _NumberOrNull(Number):
    def read(self, name: str, values: pa.Array) -> Column:
        column, null = super().read(name, values), to_numpy(values.is_null(nan_is_null=True))
        if is_text(values.type):  # as a CSV file spells null
            null = to_numpy(pc.equal(values, "").fill_null(True))
        faults = [Invalid(name, fault.rows & ~null, fault.problem) for fault in column.invalid]
        return Column(pa.array(to_numpy(column.values), mask=null), faults)


_KINDS = {str: TEXT, float: NUMBER, int: _Integer(), bool: _Boolean(), list[str]: TEXTS}
_OPTIONAL_KINDS = {str: _TextOrNull(), float: _NumberOrNull(), int: _NumberOrNull()}


def _kind(annotation: Any) -> Kind:
    """Under any other annotation, or none, a function gets the values as they are stored."""
    if get_origin(annotation) in (Union, UnionType):
        members = set(get_args(annotation)) - {NoneType}
        return _OPTIONAL_KINDS.get(members.pop(), ANYTHING) if len(members) == 1 else ANYTHING
    return _KINDS.get(annotation, ANYTHING)


# Functions in files


def function_in_file(typed: str) -> tuple[type[FunctionMean], str] | None:
    """For `FILE.py:NAME[:options]`: the metric, and the same text without the file."""
    if not (match := _IN_A_FILE.fullmatch(typed)):
        return None
    path = Path(match["path"]).expanduser().absolute()
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(
            f"Cannot read {path} for the metric {typed!r}: {error.strerror}."
        ) from None
    members = vars(_run_file(path, source, ""))
    if not callable(members.get(name := match["name"])) or isinstance(members[name], type):
        functions = [key for key, member in members.items() if inspect.isfunction(member)]
        raise InputError(f"{path} has no function {name!r}.{suggest(name, functions)}")
    imports = tuple(_imports(source))
    metric = function_metric(_InFile(path, source, name, imports))
    metric.name = name
    return metric, name + match["options"]


def _imports(source: bytes) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@dataclass(frozen=True)
class _InFile:
    """Travels as the file's source, which each worker runs once, as an import would."""

    path: Path
    source: bytes
    name: str
    imports: tuple[str, ...]
    """The modules that the file imports. By these names, its neighbours are sent to workers."""
    behaviour: str = ""
    """The function's `behaviour_digest`. A worker outlives a run, and must run the same source
    again once a neighbour that it imports, or the data that it loads, has changed."""
    on_worker: bool = False
    """Whether it was unpickled. The driver goes on with the module that it took the digest of."""

    @property
    def loaded(self) -> Callable[..., object]:
        edition = self.behaviour if self.on_worker else ""
        return getattr(_run_file(self.path, self.source, edition), self.name)

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state, on_worker=True)

    def __call__(self, **arguments: object) -> object:
        return self.loaded(**arguments)


@functools.lru_cache(maxsize=16)
def _run_file(path: Path, source: bytes, edition: str) -> ModuleType:
    """Not an import: another module may have the file's name, or the file may have changed.

    `edition` only keys the cache.
    """
    module = ModuleType(f"metrics_in_{digest(path)[:12]}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise InputError(f"{path} cannot be loaded: {type(error).__name__}: {error}") from error
    return module
