"""Finds metrics by name: built in, registered by a package, or importable."""

import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoints, entry_points
from pkgutil import resolve_name
from typing import Any

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from saiten.infra.errors import InputError, explain, suggest
from saiten.metrics.base.metric import Metric
from saiten.metrics.spellings import ALIASES, intended, normalized

ENTRY_POINTS = "saiten.metrics"

BUILT_IN = {
    "exact_match": "answers.exact_match",
    "numeric_match": "answers.numeric_match",
    "token_f1": "answers.token_f1",
    "cider": "captions.cider",
    "meteor": "captions.meteor",
    "mcc": "classification.agreement",
    "kappa": "classification.agreement",
    "qwk": "classification.agreement",
    "brier": "classification.calibration",
    "ece": "classification.calibration",
    "calibration": "classification.calibration",
    "accuracy": "classification.labels",
    "precision": "classification.labels",
    "recall": "classification.labels",
    "f1": "classification.labels",
    "log_loss": "classification.log_loss",
    "balanced_accuracy": "classification.rates",
    "fpr": "classification.rates",
    "selection_rate": "classification.selection",
    "accuracy@K": "classification.top_k",
    "mape": "forecasting",
    "bias": "forecasting",
    "pinball": "forecasting",
    "wape": "forecasting",
    "judge": "judge.metric",
    "preference": "judge.preference",
    "mean": "means.mean",
    "bertscore": "models.bertscore",
    "cross_encoder": "models.cross_encoder",
    "embedding_similarity": "models.similarity",
    "best_f1": "ranks.best_f1",
    "best_qwk": "ranks.best_qwk",
    "auc": "ranks.curves",
    "average_precision": "ranks.curves",
    "kendall": "ranks.kendall",
    "precision:at_recall": "ranks.operating_points",
    "recall:at_precision": "ranks.operating_points",
    "recall:at_fpr": "ranks.operating_points",
    "quantile": "ranks.quantile",
    "spearman": "ranks.spearman",
    "mse": "regression",
    "mae": "regression",
    "rmse": "regression",
    "rmsle": "regression",
    "r2": "regression",
    "pearson": "regression",
    "recall@K": "retrieval.ranking",
    "precision@K": "retrieval.ranking",
    "hit@K": "retrieval.ranking",
    "mrr@K": "retrieval.ranking",
    "map@K": "retrieval.ranking",
    "ndcg@K": "retrieval.ranking",
    "pass@K": "samples",
    "wer": "speech.error_rates",
    "cer": "speech.error_rates",
    "spice": "spice.metric",
    "json_valid": "structured.json_valid",
    "json_match": "structured.json_match",
    "json_f1": "structured.json_match",
    "math_match": "structured.math_match",
    "tool_match": "structured.tool_match",
    "bleu": "text.bleu",
    "chrf": "text.chrf",
    "rouge1": "text.rouge",
    "rouge2": "text.rouge",
    "rougeL": "text.rouge",
    "rougeLsum": "text.rouge",
    "ter": "text.ter",
}
"""The module of each metric, by its `name`. A run imports only the modules that it uses."""


def names() -> list[str]:
    """The built-in metrics, then those of installed packages."""
    return list(dict.fromkeys([*BUILT_IN, *sorted(_plugins().names)]))


def find(typed: str) -> type[Metric]:
    """The class that `NAME`, `NAME@K` or `NAME:option=value` means.

    NAME may be a usual spelling, such as ROUGE-L. A plugin keeps its name when a built-in metric
    takes the same one. A class can also be named as `package.module.Class`.
    """
    head, _, tail = _in_our_spelling(typed).partition(":")
    name, at, _ = head.strip().partition("@")
    plugins = _plugins().select(name=name)
    if not plugins and "." not in name:
        return _built_in(name, bool(at), re.findall(r"(?:^|,)\s*([\w-]+)", tail))
    try:
        kind = plugins[name].load() if plugins else resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The metric {name!r} cannot be loaded: {error}. "
            "Install its package, or add it to PYTHONPATH, here and on every worker."
        ) from error
    if not _is_metric(kind):
        raise InputError(f"{name!r} is not a subclass of saiten.metrics.Metric.")
    return kind


def _in_our_spelling(typed: str) -> str:
    """
    >>> _in_our_spelling("BLEU-2:lowercase=true"), _in_our_spelling("P@5")
    ('bleu:order=2,lowercase=true', 'precision@5')
    """
    head, _, options = typed.partition(":")
    name, at, cutoff = head.strip().partition("@")
    alias = ALIASES.get(normalized(name) + "@k" * bool(at))
    if not alias or _plugins().select(name=name):
        return typed
    name, _, implied = alias.removesuffix("@K").partition(":")
    return f"{name}{at}{cutoff}:{','.join(filter(None, [implied, options]))}".removesuffix(":")


def _built_in(name: str, has_cutoff: bool, options: Sequence[str]) -> type[Metric]:
    """A name such as `precision:at_recall` belongs to the class that serves that option."""
    by_spelling = {normalized(known): known for known in BUILT_IN}
    wanted = [f"{name}@k"] if has_cutoff else [f"{name}:{option}" for option in options]
    for candidate in [*wanted, name]:
        if known := by_spelling.get(normalized(candidate)):
            module = vars(import_module(f"saiten.metrics.{BUILT_IN[known]}"))
            return next(kind for kind in module.values() if _is_metric(kind) and kind.name == known)
    if f"{normalized(name)}@k" in by_spelling:
        raise InputError(f"{name} needs a cut-off, as in {name}@10.")
    if normalized(name) == "rouge":
        raise InputError("Say which ROUGE: rouge1, rouge2, rougeL or rougeLsum.")
    if meant := intended(name, names()):
        raise InputError(f"There is no metric {name!r}. Did you mean {meant!r}?")
    raise InputError(
        f"There is no metric {name!r} among those built in, which `saiten metrics` lists. "
        "A Python function can be your own, as in -m FILE.py:FUNCTION."
    )


def _plugins() -> EntryPoints:
    return _plugins_on(tuple(sys.path))


@cache
def _plugins_on(path: tuple[str, ...]) -> EntryPoints:
    """Reading every installed package's entry points takes longer than scoring a small table."""
    return entry_points(group=ENTRY_POINTS)


def parse(text: str) -> Metric:
    """The metric that `NAME[@K][:option=value,...]` means."""
    return build(find(text), options_in(text), text)


def options_in(text: str) -> dict[str, Any]:
    """The options of `NAME[@K][:option=value,...]`, with their values as text."""
    head, _, tail = _in_our_spelling(text).partition(":")
    _, at, cutoff = head.strip().partition("@")
    options = {"k": cutoff} if at else {}
    # A comma separates options only where a name and "=" follow, so values may hold commas.
    for pair in filter(None, re.split(r",(?=\s*[\w-]+\s*=)", tail)):
        option, equals, value = (part.strip() for part in pair.partition("="))
        option = option.replace("-", "_")
        if not equals:
            raise InputError(f"In {text!r}, write the option {option!r} as {option}=VALUE.")
        if option in options:
            raise InputError(f"In {text!r}, the option {option!r} is given twice. Keep one.")
        options[option] = value
    return options


def build(
    kind: type[Metric], options: Mapping[str, Any], text: str, common: Sequence[str] = ()
) -> Metric:
    """A metric of this class with these options. Messages quote it as `text`.

    `common` are the options that every metric has, one of which a mistyped option may have meant.
    """
    if unknown := [option for option in options if option not in options_of(kind)]:
        known, hint = ", ".join(options_of(kind)), suggest(unknown[0], [*options_of(kind), *common])
        raise InputError(
            f"{kind.name} has no option {unknown[0]!r}.{hint} "
            + (f"Its options are {known}." if known else "It takes no options of its own.")
        )
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise InputError(f"In {text!r}, {explain(error)}") from None


def options_of(kind: type[Metric]) -> dict[str, FieldInfo]:
    """A metric's options, by the names that users type."""
    return {field.alias or name: field for name, field in kind.model_fields.items()}


def format_options(options: Mapping[str, object]) -> list[str]:
    """Options as users type them."""

    def formatted(value: object) -> str:
        if isinstance(value, list | tuple):
            return "/".join(map(formatted, value))
        return str(value).lower() if isinstance(value, bool) else str(value)

    return [f"{option}={formatted(value)}" for option, value in options.items()]


def _is_metric(candidate: object) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, Metric)
