"""Compares forests on rows that they did not see: the validation rows, or else out of bag."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.inspection.evaluation import Labelled, predict_scores
from rf_sql.inspection.metrics import (
    check_metric,
    is_loss,
    main_metric,
    measure_one,
    squared_errors,
)
from rf_sql.inspection.out_of_bag import predict_out_of_bag
from rf_sql.record import ModelRecord
from rf_sql.training.fit import Fit


class Forecast(NamedTuple):
    """What a few trees show of the forest that many would make.

    The mean of k trees has a variance of v / k, where v is the variance between trees. That adds to
    the squared error, and can be measured. Say a row is predicted by 4 trees, with a squared error
    of 0.30 and v = 0.4: then 100 trees would have 0.30 - 0.4 / 4 + 0.4 / 100 = 0.204.
    """

    rows: Array
    y: Array
    scores: Array
    excess: Array  # the part of each row's squared error that the further trees would remove

    @property
    def losses(self) -> Array:
        return squared_errors(self.y, self.scores) - self.excess


def forecast(fit: Fit, n_trees: int, validation: Labelled | None = None) -> Forecast:
    model, divisor = fit.model, fit.model.head.divisor(1)
    # One more lane holds each leaf's square. Centring keeps the difference of squares precise.
    centre = 0.0 if model.label.classes else float(fit.y.mean())
    values = model.forest.values - centre
    squares = np.einsum("ij,ij->i", values, values) / divisor
    model = _with_values(model, np.column_stack([values, squares]))
    if validation:
        rows, y, means = (
            np.arange(len(validation.y)),
            validation.y,
            predict_scores(model, validation.matrix),
        )
        counts = np.full(len(y), model.forest.n_trees)
    else:
        oob = predict_out_of_bag(model, fit.ranks, fit.bagging, every_row=False)
        enough = oob.counts > 1
        rows, means, counts = oob.rows[enough], oob.scores[enough], oob.counts[enough]
        y = fit.y[rows]
    scores = means[:, :-1]
    variance = (means[:, -1] - np.einsum("ij,ij->i", scores, scores)) * counts / (counts - 1)
    return Forecast(rows, y, scores + centre, variance * (1 / counts - 1 / n_trees))


def _with_values(model: ModelRecord, values: Array) -> ModelRecord:
    return replace(model, forest=replace(model.forest, values=values))


class Judge:
    def __init__(self, n_classes: int, validation: Labelled | None, metric: str | None) -> None:
        self.metric = metric or main_metric(n_classes)
        check_metric(self.metric, n_classes)
        self.rows = "validation" if validation else "out of bag"
        self.validation = validation

    def score(self, fit: Fit, metric: str | None = None) -> float:
        if self.validation:
            scores, y = predict_scores(fit.model, self.validation.matrix), self.validation.y
        elif oob := fit.out_of_bag(every_row=False):
            scores, y = oob.scores, fit.y[oob.rows]
        else:
            raise RfSqlError(
                "Comparing forests needs unseen rows. Turn bootstrap on, or give --validation."
            )
        metric, head = metric or self.metric, fit.model.head
        if (score := measure_one(metric, y, head.predict(scores), head.positive)) is None:
            raise RfSqlError(
                f"{metric} is undefined on the {self.rows} rows. Choose another metric."
            )
        return score

    def merit(self, score: float) -> float:
        return -score if is_loss(self.metric) else score
