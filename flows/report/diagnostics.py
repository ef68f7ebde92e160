"""Confusion matrices and curves, for whichever scores have them in their details."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from saiten.flows.report.charts import SERIES, Chart, Mark, Series
from saiten.flows.report.formatting import detail, number
from saiten.flows.report.overview import Overview, grouped
from saiten.tasks.result import Score

MATRICES, LABELS, MISTAKES = 6, 20, 20

_CURVES = {
    ("fpr", "tpr"): ("ROC", "False positive rate", "True positive rate"),
    ("recall", "precision"): ("Precision and recall", "Recall", "Precision"),
    ("threshold", "f1"): ("F1 by threshold", "Threshold", "F1"),
    ("confidence", "observed"): ("Reliability", "Predicted probability", "Observed frequency"),
}


@dataclass(frozen=True)
class ConfusionMatrix:
    score: Score
    labels: Sequence[str]
    cells: Mapping[tuple[str, str], float]
    """By truth and prediction."""
    support: Mapping[str, float]

    @property
    def fits(self) -> bool:
        return len(self.labels) <= LABELS

    def mistakes(self) -> list[tuple[tuple[str, str], float]]:
        wrong = {pair: count for pair, count in self.cells.items() if pair[0] != pair[1]}
        return sorted(wrong.items(), key=lambda item: -item[1])[:MISTAKES]


def confusions(overview: Overview) -> list[ConfusionMatrix]:
    """Metrics that read the same labels have the same matrix, which is shown once."""
    distinct: list[Score] = []
    for score in _having(overview, "confusion"):
        same = (seen for seen in distinct if seen.system == score.system)
        if all(seen.details["confusion"] != score.details["confusion"] for seen in same):
            distinct.append(score)
    return [_confusion(score) for score in distinct[:MATRICES]]


def curves(overview: Overview) -> Iterator[Chart]:
    for field in ("roc", "curve", "reliability"):
        for metric, scores in grouped(_having(overview, field), lambda each: each.metric).items():
            for (x, y), (title, x_name, y_name) in _CURVES.items():
                if not {x, y} <= set(scores[0].details[field]):
                    continue
                series = [_series(score, field, x, y) for score in scores[:SERIES]]
                yield Chart(
                    f"{title} · {metric}",
                    series,
                    x_name,
                    y_name,
                    note=f"{SERIES} of {len(scores)} systems." * (len(scores) > SERIES),
                    unit_axes="y" if x == "threshold" else "xy",
                    diagonal=field != "curve",
                )


def _having(overview: Overview, field: str) -> list[Score]:
    order = {system: index for index, system in enumerate(overview.systems_by_concern)}
    scores = (entry.score for entry in overview.overall if entry.score.details.get(field))
    return sorted(scores, key=lambda score: order[score.system])


def _confusion(score: Score) -> ConfusionMatrix:
    cells = {(truth, guess): count for truth, guess, count in score.details["confusion"]}
    support = Counter[str]()
    for (truth, _), count in cells.items():
        support[truth] += count
    return ConfusionMatrix(score, score.details["labels"], cells, support)


def _series(score: Score, field: str, x: str, y: str) -> Series:
    curve, chosen = score.details[field], score.details.get(x)
    points = [point for point in zip(curve[x], curve[y], strict=True) if None not in point]
    label = " ".join(filter(None, [score.system, number(score.value)]))
    if field == "reliability":
        bins = (b for b in zip(curve[x], curve[y], curve["rows"], strict=True) if None not in b)
        return Series(label, points, marks=[Mark((a, b), f"Rows: {detail(n)}") for a, b, n in bins])
    if not isinstance(chosen, float | int) or score.value is None:
        return Series(label, points)
    label = f"{label} at {chosen:.4g}"
    return Series(label, points, marks=[Mark((chosen, score.value), label)])
