"""Turns `NAME[@K][:option=value,...]` into a metric."""

import re
import reprlib
from importlib import import_module
from importlib.metadata import entry_points
from pkgutil import resolve_name

from pydantic import ValidationError

from saiten.metrics.contract.metric import Metric
from saiten.metrics.errors import InputError, suggest

ENTRY_POINTS = "saiten.metrics"

# A module is imported only when one of its metrics is asked for.
_MODULES = {
    "regression": "mse mae rmse rmsle r2 pearson",
    "order.spearman": "spearman",
    "classification.labels": "accuracy precision recall f1",
    "classification.agreement": "mcc kappa qwk",
    "classification.log_loss": "log_loss",
    "order.curves": "auc average_precision",
    "order.best_f1": "best_f1",
    "order.best_qwk": "best_qwk",
    "retrieval.ranking": "recall@K precision@K map@K ndcg@K mrr@K hit@K",
    "text.bleu": "bleu",
    "text.chrf": "chrf",
    "text.rouge": "rouge1 rouge2 rougeL rougeLsum",
    "speech.error_rates": "wer cer exact_match",
    "captions.meteor": "meteor",
    "captions.cider": "cider",
    "spice.metric": "spice",
    "models.bertscore": "bertscore",
    "models.similarity": "embedding_similarity",
    "judge.metric": "judge",
}
BUILT_IN = {name: module for module, names in _MODULES.items() for name in names.split()}


def names() -> list[str]:
    """The built-in metrics, then those of installed packages."""
    return list(dict.fromkeys([*BUILT_IN, *sorted(entry_points(group=ENTRY_POINTS).names)]))


def find(name: str) -> type[Metric]:
    """The class that is built in, registered, or importable as `package.module.Class`."""
    if built_in := next((known for known in BUILT_IN if known.lower() == name.lower()), None):
        module = vars(import_module(f"saiten.metrics.{BUILT_IN[built_in]}"))
        return next(kind for kind in module.values() if _is_metric(kind) and kind.name == built_in)
    if f"{name.lower()}@K" in BUILT_IN:
        raise InputError(f"{name} needs a cut-off, as in {name}@10.")
    plugins = entry_points(group=ENTRY_POINTS, name=name)
    if not plugins and "." not in name:
        raise InputError(
            f"There is no metric {name!r}.{suggest(name, names())} `saiten metrics` lists them."
        )
    try:
        found = plugins[name].load() if plugins else resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The metric {name!r} cannot be loaded: {error}. "
            "Install its package, or add it to PYTHONPATH, here and on every worker."
        ) from error
    if not _is_metric(found):
        raise InputError(f"{name!r} is not a subclass of saiten.metrics.Metric.")
    return found


def parse(text: str) -> Metric:
    head, _, tail = text.partition(":")
    name, at, cutoff = head.strip().partition("@")
    kind = find(f"{name}@K" if f"{name.lower()}@K" in BUILT_IN and at else name)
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
    if unknown := [option for option in options if option not in kind.model_fields]:
        known = ", ".join(kind.model_fields)
        raise InputError(
            f"{kind.name} has no option {unknown[0]!r}.{suggest(unknown[0], kind.model_fields)} "
            + (f"Its options are {known}." if known else "It takes no options.")
        )
    try:
        return kind.model_validate(options)
    except ValidationError as error:
        raise InputError(f"In {text!r}, {explain(error)}") from None


def explain(error: ValidationError) -> str:
    """Pydantic's first complaint, as a sentence."""
    first = error.errors()[0]
    message = first["msg"].removeprefix("Value error, ").rstrip(".")
    if not first["loc"]:
        return f"{message}."
    if first["type"] == "missing":
        return f"{first['loc'][0]!r} is required."
    given = reprlib.repr(first["input"])
    return f"{first['loc'][0]!r} cannot be {given}: {message[0].lower()}{message[1:]}."


def _is_metric(candidate: object) -> bool:
    return isinstance(candidate, type) and issubclass(candidate, Metric)
