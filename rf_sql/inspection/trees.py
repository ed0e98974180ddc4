"""Looks at the trees one by one: their votes, their strength, and how alike they are."""

from typing import Any

import numpy as np

from rf_sql.decision import Prediction
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.inspection.evaluation import Labelled
from rf_sql.inspection.metrics import main_metric, measure_one
from rf_sql.kernels.predict import tree_values
from rf_sql.record import ModelRecord

_MOST_CELLS = 30_000_000


def tree_votes(model: ModelRecord, matrix: Array) -> Array:
    """Each tree's class or value for each row: (n_rows, n_trees)."""
    model.require_forest("A tree's own vote")
    values = tree_values(model.forest, matrix)
    if model.label.is_classification:
        return np.array(model.label.class_values)[values.argmax(axis=2)]
    return values[:, :, 0]


def diversity(model: ModelRecord, rows: Labelled) -> dict[str, Any]:
    """The mean of B trees with variance v and correlation r has variance r v + (1 - r) v / B."""
    model.require_forest("Diversity")
    n_trees, n_classes = model.forest.n_trees, len(model.label.classes)
    if n_trees < 2:
        raise RfSqlError("Correlation between trees needs at least two trees.")
    stride = -(-len(rows.y) * n_trees * max(n_classes, 1) // _MOST_CELLS)
    answers, y = (
        tree_values(model.forest, rows.matrix[::stride]) / model.head.divisor(1),
        rows.y[::stride],
    )
    metric = main_metric(n_classes)
    alone = [
        Prediction(own.argmax(axis=1), own) if n_classes else Prediction(own[:, 0], None)
        for own in answers.swapaxes(0, 1)
    ]
    strengths = [measure_one(metric, y, prediction) for prediction in alone]
    centred = answers[:, :, 1:] if n_classes == 2 else answers
    centred = centred - centred.mean(axis=0)
    variances = np.einsum("rtk,rtk->t", centred, centred) / len(y)
    scale = np.divide(1, np.sqrt(variances), out=np.zeros(n_trees), where=variances > 0)
    # The square of the standardised trees' sum holds each pair's correlation, and 1 for each tree.
    summed = (np.einsum("rtk,t->rk", centred, scale) ** 2).sum() / len(y)
    correlation = float((summed - np.count_nonzero(scale)) / (n_trees * (n_trees - 1)))
    variance = float(variances.mean())
    return {
        "metric": metric,
        "strength": None if None in strengths else float(np.mean(np.array(strengths))),
        "correlation": correlation,
        "tree_variance": variance,
        "variance_floor": correlation * variance,
        "forest_variance": correlation * variance + (1 - correlation) * variance / n_trees,
    }
