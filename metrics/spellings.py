"""The names that papers and other tools give to the built-in metrics, and typing errors."""

import re
from collections.abc import Iterable

USUAL_NAMES = {
    "accuracy": "acc accuracy_score",
    "accuracy@K": "acc@K top_k_accuracy@K",
    "balanced_accuracy": "balanced_acc balanced_accuracy_score UAR",
    "precision": "PPV precision_score",
    "recall": "TPR sensitivity true_positive_rate recall_score",
    "fpr": "false_positive_rate",
    "f1": "f1_score f-score f-measure",
    "f1:beta=2": "F2",
    "f1:beta=0.5": "F0.5",
    "f1:average=macro": "macro_f1 f1_macro",
    "f1:average=micro": "micro_f1 f1_micro",
    "f1:average=weighted": "weighted_f1 f1_weighted",
    "mcc": "matthews_corrcoef matthews_correlation",
    "kappa": "cohen_kappa cohens_kappa cohen_kappa_score",
    "qwk": "quadratic_weighted_kappa",
    "auc": "roc_auc auc_roc AUROC roc_auc_score",
    "average_precision": "AP AUPRC pr_auc auc_pr average_precision_score",
    "log_loss": "cross_entropy",
    "brier": "brier_score brier_score_loss",
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "rmse": "root_mean_squared_error",
    "rmsle": "root_mean_squared_log_error",
    "mape": "mean_absolute_percentage_error",
    "pinball": "pinball_loss quantile_loss",
    "r2": "R² R^2 r2_score r_squared",
    "pearson": "PCC PLCC pearsonr pearson_correlation",
    "spearman": "SRCC SROCC spearmanr spearman_rho spearman_correlation",
    "kendall": "KRCC kendall_tau kendalls_tau",
    "quantile:q=0.5": "median",
    "precision@K": "P@K",
    "recall@K": "R@K",
    "hit@K": "hits@K hit_rate@K HR@K success@K",
    "map@K": "AP@K",
    "mrr@K": "RR@K",
    "exact_match": "EM",
    "bleu": "sacreBLEU",
    **{f"bleu:order={order}": f"BLEU-{order}" for order in (1, 2, 3, 4)},
    "chrf": "chrF2",
    "chrf:word_order=1": "chrF+",
    "chrf:word_order=2": "chrF++ chrF2++",
    "cider": "CIDEr-D",
    "wer": "word_error_rate",
    "cer": "character_error_rate",
}
"""By what Saiten calls a metric, its other names."""
_LOOK_ALIKES = {"bartscore"}
"""Other metrics that would pass for a typing error."""
_LONG_NAME = 7
"""A shorter name with one other letter is often another metric, as GLEU and sMAPE are."""


def normalized(name: str) -> str:
    """Case, hyphens, underscores, spaces and apostrophes tell no two metrics apart."""
    return re.sub(r"[-_\s']", "", name).lower()


ALIASES = {
    normalized(alias): name for name, aliases in USUAL_NAMES.items() for alias in aliases.split()
}


def intended(typed: str, names: Iterable[str]) -> str | None:
    """The name of which `typed` is a typing error. A metric that only looks alike gets none.

    >>> [intended(typed, ["bleu", "accuracy"]) for typed in ("blue", "acuracy", "bleurt", "gleu")]
    ['bleu', 'accuracy', None, None]
    """
    if (word := normalized(typed)) in _LOOK_ALIKES:
        return None
    return next((name for name in names if _is_typo(word, normalized(name.split("@")[0]))), None)


def _is_typo(word: str, name: str) -> bool:
    start = _shared_start(word, name)
    end = _shared_start(word[start:][::-1], name[start:][::-1])
    typed, meant = word[start : len(word) - end], name[start : len(name) - end]
    if sorted(typed) == sorted(meant):
        return len(typed) == 2 or len(name) >= _LONG_NAME
    doubled = not meant and typed == word[start - 1 : start]
    # A letter in front, as in R-precision, makes another metric.
    one_letter = max(len(typed), len(meant)) == 1 and start > 0 and not typed.isdigit()
    return doubled or (one_letter and len(name) >= _LONG_NAME)


def _shared_start(one: str, other: str) -> int:
    differing = (index for index, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))
