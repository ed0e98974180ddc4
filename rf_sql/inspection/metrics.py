"""Quality metrics under BigQuery ML's names, for out-of-bag scores, `evaluate` and ML.EVALUATE.

A metric that the rows leave undefined is None. Classes are indexes; -1 is one the model lacks.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from rf_sql.decision import Prediction
from rf_sql.errors import RfSqlError, suggestion
from rf_sql.forest.arrays import Array
from rf_sql.parameters import CLASSIFICATION, REGRESSION
from rf_sql.record import METRICS, Metrics

CLASS_METRICS = (*METRICS[CLASSIFICATION], "brier_score", "average_precision")
VALUE_METRICS = METRICS[REGRESSION]
_SMALLEST = np.finfo(np.float64).eps


def is_loss(metric: str) -> bool:
    return metric.endswith(("_error", "_loss")) or metric == "brier_score"


def main_metric(n_classes: int) -> str:
    """The one number by which forests are compared."""
    return "r2_score" if not n_classes else "roc_auc" if n_classes == 2 else "accuracy"


def check_metric(metric: str, n_classes: int) -> None:
    names = CLASS_METRICS if n_classes else VALUE_METRICS
    if metric not in names:
        raise RfSqlError(f"This model has no metric {metric!r}. {suggestion(metric, names)}")


class Gates(NamedTuple):
    """Bounds that metrics must meet: floors for scores, and ceilings for errors and losses."""

    bounds: dict[str, float]

    @classmethod
    def of(cls, floors: Mapping[str, str], ceilings: Mapping[str, str], n_classes: int) -> Gates:
        bounds = {}
        for metric, text in [*floors.items(), *ceilings.items()]:
            check_metric(metric, n_classes)
            if metric in (floors if is_loss(metric) else ceilings):
                better, flag = ("lower", "over") if is_loss(metric) else ("higher", "under")
                raise RfSqlError(f"A {better} {metric} is better. Bound it with --fail-{flag}.")
            try:
                bounds[metric] = float(text)
            except ValueError:
                raise RfSqlError(
                    f"The bound for {metric} must be a number, not {text!r}."
                ) from None
        return cls(bounds)

    def failures(self, metrics: Metrics) -> list[str]:
        found = []
        for metric, bound in self.bounds.items():
            if (value := metrics[metric]) is None:
                found.append(f"{metric} is undefined on these rows, so it does not meet {bound}.")
            elif not (value <= bound if is_loss(metric) else value >= bound):
                found.append(
                    f"{metric} is {value:.4f}, {'over' if is_loss(metric) else 'under'} {bound}."
                )
        return found


class RocCounts(NamedTuple):
    """For each distinct score from the highest down, the rows that score at least that much."""

    scores: Array
    true_positives: Array
    false_positives: Array

    @classmethod
    def of(cls, is_positive: Array, scores: Array) -> RocCounts:
        distinct, counts = np.unique(scores, return_counts=True)
        hits = np.searchsorted(np.sort(scores[is_positive]), distinct[::-1])
        true = np.count_nonzero(is_positive) - hits
        return cls(distinct[::-1], true, np.cumsum(counts[::-1]) - true)

    def roc_auc(self) -> float | None:
        true, false = np.append(0, self.true_positives), np.append(0, self.false_positives)
        pairs = float(true[-1]) * float(false[-1])
        return float((np.diff(false) * (true[1:] + true[:-1]) / 2).sum() / pairs) if pairs else None

    def average_precision(self) -> float | None:
        true = self.true_positives
        precision = true / (true + self.false_positives)
        return float((np.diff(true, prepend=0) * precision).sum() / true[-1]) if true[-1] else None


def measure(y: Array, prediction: Prediction, positive: int = 1) -> Metrics:
    """Every metric. With two classes they are of the positive one; with more, macro averages."""
    if prediction.probabilities is None:
        return {"rows": len(y)} | {
            name: _VALUES[name](y, prediction.predicted) for name in VALUE_METRICS
        }
    y, chances = y.astype(np.intp), prediction.probabilities
    n_classes = chances.shape[1]
    matrix = confusion_matrix(y, prediction.predicted, n_classes)
    hits, actual = np.diag(matrix), matrix.sum(axis=1)
    predicted = np.bincount(prediction.predicted, minlength=n_classes)
    judged = [positive] if n_classes == 2 else np.flatnonzero(actual + predicted)
    curves = [RocCounts.of(y == k, np.ascontiguousarray(chances[:, k])) for k in judged]
    own = np.where(y >= 0, chances[np.arange(len(y)), y], 0)
    brier = squared_errors(y, chances).mean() if n_classes > 1 else 2 * np.mean(y < 0)
    return {
        "rows": len(y),
        "precision": float((hits / np.maximum(predicted, 1))[judged].mean()),
        "recall": float((hits / np.maximum(actual, 1))[judged].mean()),
        "accuracy": float(hits.sum() / len(y)),
        "f1_score": float((2 * hits / np.maximum(actual + predicted, 1))[judged].mean()),
        "log_loss": float(-np.log(np.clip(own, _SMALLEST, 1 - _SMALLEST)).mean()),
        "roc_auc": _mean([curve.roc_auc() for curve in curves]),
        "brier_score": float(brier / 2 if n_classes == 2 else brier),
        "average_precision": _mean([curve.average_precision() for curve in curves]),
        "confusion_matrix": matrix.tolist(),
    }


def squared_errors(y: Array, scores: Array) -> Array:
    """Each row's squared error or, where `scores` has a column for each class, its Brier score."""
    if scores.shape[1] == 1:
        return (scores[:, 0] - y) ** 2
    own = np.where(y >= 0, scores[np.arange(len(y)), y.astype(np.intp)], 0)
    return np.einsum("ij,ij->i", scores, scores) - 2 * own + 1


def trivial_loss(y: Array, n_classes: int) -> float:
    """The mean of `squared_errors` when every row is given the mean label, or the class shares."""
    if not n_classes:
        return float(y.var())
    return float(1 - ((np.bincount(y[y >= 0].astype(np.intp)) / len(y)) ** 2).sum())


def measure_one(metric: str, y: Array, prediction: Prediction, positive: int = 1) -> float | None:
    """One metric, without the cost of the rest where it is a common one."""
    chances = prediction.probabilities
    if chances is None:
        return _VALUES[metric](y, prediction.predicted)
    if metric == "accuracy":
        return float((y == prediction.predicted).mean())
    if metric == "roc_auc" and chances.shape[1] == 2:
        return RocCounts.of(y == positive, chances[:, positive]).roc_auc()
    found: float | None = measure(y, prediction, positive)[metric]
    return found


def confusion_matrix(y: Array, predicted: Array, n_classes: int) -> Array:
    """Counts with a row for each actual class and a column for each predicted one."""
    pairs = (y * n_classes + predicted)[y >= 0]
    return np.bincount(pairs, minlength=n_classes**2).reshape(n_classes, n_classes)


def _mean(values: list[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return float(np.mean(defined)) if defined else None


def _share_explained(y: Array, unexplained: float) -> float:
    return float(1 - unexplained / y.var()) if y.var() else float(unexplained == 0)


def _squared_log_error(y: Array, predicted: Array) -> float | None:
    if min(y.min(), predicted.min()) <= -1:
        return None
    return float(np.mean((np.log1p(y) - np.log1p(predicted)) ** 2))


_VALUES: dict[str, Callable[[Array, Array], float | None]] = {
    "mean_absolute_error": lambda y, predicted: float(np.abs(y - predicted).mean()),
    "mean_squared_error": lambda y, predicted: float(np.mean((y - predicted) ** 2)),
    "mean_squared_log_error": _squared_log_error,
    "median_absolute_error": lambda y, predicted: float(np.median(np.abs(y - predicted))),
    "r2_score": lambda y, predicted: _share_explained(y, np.mean((y - predicted) ** 2)),
    "explained_variance": lambda y, predicted: _share_explained(y, np.var(y - predicted)),
}
