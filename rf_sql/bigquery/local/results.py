"""The tables that the measuring ML functions return, with BigQuery's columns."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from rf_sql.bigquery.local.models import COMPUTED
from rf_sql.data.source import Source
from rf_sql.decision import Prediction
from rf_sql.dialects.text import distinct_names
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.inspection.evaluation import predict, read_labelled
from rf_sql.inspection.metrics import RocCounts, measure
from rf_sql.record import METRICS, ModelRecord

Table = dict[str, list[Any]]  # column: values

_ROC_POINTS = 100


def at_training(model: ModelRecord, source: Source) -> dict[str, Table]:
    functions = ["EVALUATE", "CONFUSION_MATRIX", "ROC_CURVE"]
    y, prediction = _predicted(model, source)
    return {
        function: _table(function, model, y, prediction, ())
        for function in functions
        if not _unmet_need(function, model)
    }


def measured(
    function: str, model: ModelRecord, source: Source, thresholds: Sequence[float]
) -> Table:
    if need := _unmet_need(function, model):
        raise RfSqlError(f"ML.{function} needs {need}.")
    return _table(function, model, *_predicted(model, source), thresholds)


def _unmet_need(function: str, model: ModelRecord) -> str | None:
    if function == "ROC_CURVE" and len(model.label.classes) != 2:
        return "a classifier with two classes"
    return "a classifier" if function == "CONFUSION_MATRIX" and not model.label.classes else None


def _predicted(model: ModelRecord, source: Source) -> tuple[Array, Prediction]:
    matrix, y, *_ = read_labelled(model.reader, source, warn_if_trained=False)
    return y, predict(model, matrix)


def _table(
    function: str, model: ModelRecord, y: Array, prediction: Prediction, thresholds: Sequence[float]
) -> Table:
    label, positive = model.label, model.head.positive
    if function == "ROC_CURVE" and prediction.probabilities is not None:
        return _roc_curve(y == positive, prediction.probabilities[:, positive], thresholds)
    metrics = measure(y, prediction, positive)
    if function == "EVALUATE":
        return {name: [metrics[name]] for name in METRICS[label.task]}
    legal = (re.sub("[^A-Za-z0-9]", "_", name) for name in label.classes)
    names = distinct_names(["expected_label", *("_" * name[:1].isdigit() + name for name in legal)])
    columns = [list(label.classes), *map(list, zip(*metrics["confusion_matrix"], strict=True))]
    return dict(zip(names, columns, strict=True))


def _roc_curve(is_positive: Array, chances: Array, thresholds: Sequence[float]) -> Table:
    counts_above = RocCounts.of(is_positive, chances)
    if not len(points := np.array(thresholds, float)):
        quantiles = np.quantile(chances, np.linspace(0, 1, _ROC_POINTS), method="nearest")
        points = np.unique(quantiles)[::-1]
    reached = np.searchsorted(-counts_above.scores, -points, side="right")
    true, false = (np.append(0, counts) for counts in counts_above[1:])
    return {
        "threshold": points.tolist(),
        "recall": (true[reached] / max(true[-1], 1)).tolist(),
        "false_positive_rate": (false[reached] / max(false[-1], 1)).tolist(),
        "true_positives": true[reached].tolist(),
        "false_positives": false[reached].tolist(),
        "true_negatives": (false[-1] - false[reached]).tolist(),
        "false_negatives": (true[-1] - true[reached]).tolist(),
    }


def feature_importance(model: ModelRecord) -> Table:
    """The number of splits on each feature, and their mean gain and mean number of rows."""
    forest = model.forest
    is_split = forest.is_split
    feature = model.input_of_feature[forest.features()[is_split]]
    counts = np.bincount(feature, minlength=len(model.inputs))

    def mean(shares: Array) -> list[float]:
        totals = np.bincount(feature, shares[is_split], len(model.inputs)) * model.summary.rows
        return (totals / np.maximum(counts, 1)).tolist()

    return {
        "feature": [own.name.removesuffix(COMPUTED) for own in model.inputs],
        "importance_weight": counts.tolist(),
        "importance_gain": mean(forest.gain),
        "importance_cover": mean(forest.weight),
    }
