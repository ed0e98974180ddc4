"""Grows a model from a training table, and measures it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rf_sql.decision import Decision
from rf_sql.errors import RfSqlError, listed
from rf_sql.features.feature import Label
from rf_sql.fitting.calibration import calibrated, cross_predicted
from rf_sql.fitting.table import TrainingTable
from rf_sql.forest.arrays import Array
from rf_sql.forest.ranks import rank_type
from rf_sql.inspection.evaluation import Labelled, predict_means
from rf_sql.inspection.metrics import measure
from rf_sql.inspection.out_of_bag import OutOfBag, predict_out_of_bag
from rf_sql.parameters import Parameters
from rf_sql.record import Metrics, ModelRecord, Prediction
from rf_sql.training.bagging import Bagging, plan_bagging
from rf_sql.training.candidates import Ranked, rank_columns
from rf_sql.training.ensemble import Progress, Targets, grow_forest


@dataclass(frozen=True)
class Fit:
    """A model, with what out-of-bag work on it needs."""

    model: ModelRecord
    ranks: Array
    y: Array
    bagging: Bagging

    def out_of_bag(self, *, curve: bool = False) -> OutOfBag | None:
        if not self.bagging.leaves_rows_out:
            return None
        found = predict_out_of_bag(self.model, self.ranks, self.bagging, self.y if curve else None)
        return found if len(found.rows) else None


class Fitter:
    """Ranks a table once, and grows any number of models on it."""

    def __init__(
        self, table: TrainingTable, n_jobs: int | None, progress: Progress | None = None
    ) -> None:
        self.table, self.decision, self._progress = table, Decision(), progress
        self._ranked = rank_columns(table.values, table.weights, n_jobs)

    def fit(self, parameters: Parameters, *, last: bool = True, first_tree: int = 0) -> Fit:
        """Growing rewrites the ranks, so every fit but the `last` works on a copy of them."""
        table, label = self.table, self.table.label
        check_parameters(parameters, label, table.y)
        weights = row_weights(parameters, label, table.y, table.weights)
        ranks = self._ranked.ranks if last else self._ranked.ranks.copy()
        bagging = plan_bagging(parameters, len(table.y), weights)
        forest = grow_forest(
            Ranked(ranks, self._ranked.candidates),
            Targets(table.y, len(label.classes), bagging),
            parameters,
            first_tree=first_tree,
            progress=self._progress,
        )
        stored = replace(parameters, class_weight=_by_class_name(parameters.class_weight, label))
        model = ModelRecord(table.features, label, forest, stored, table.summary, self.decision)
        return Fit(model, ranks, table.y, bagging)


def check_parameters(parameters: Parameters, label: Label, y: Array) -> None:
    parameters.check_task(label.task)
    if parameters.criterion == "poisson" and (y.min() < 0 or not y.any()):
        raise RfSqlError("The poisson criterion needs labels of at least 0, and not all 0.")


def _by_class_name(class_weight: Any, label: Label) -> Any:
    if not isinstance(class_weight, Mapping):
        return class_weight
    found = {label.find_class(given): float(weight) for given, weight in class_weight.items()}
    if None in found and len(found) <= len(label.classes):
        unknown = [given for given in class_weight if label.find_class(given) is None]
        raise RfSqlError(
            f"class_weight names {listed(unknown)}, but the classes are {listed(label.classes)}."
        )
    return {name: found.get(index, 1.0) for index, name in enumerate(label.classes)}


def row_weights(
    parameters: Parameters, label: Label, y: Array, weights: Array | None
) -> Array | None:
    """The rows' own weights times those of their classes."""
    class_weight = _by_class_name(parameters.class_weight, label)
    if class_weight is None or (
        class_weight == "balanced_subsample" and parameters.with_replacement
    ):
        return weights
    if isinstance(class_weight, Mapping):
        of_class = np.array(list(class_weight.values()))
    else:
        totals = np.bincount(y, weights, len(label.classes))
        of_class = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    combined: Array = of_class[y] * (1.0 if weights is None else weights)
    if not combined.any():
        raise RfSqlError("class_weight leaves every row with a weight of zero.")
    return combined


def training_digest(fit: Fit) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(fit.y, np.float64).data)
    digest.update(fit.bagging.weights.data)
    narrowest = rank_type(fit.model.forest.cuts)
    for own in fit.ranks:
        digest.update(np.asarray(own, narrowest).data)
    return digest.hexdigest()[:16]


def assess(
    fit: Fit, validation: Labelled | None, calibration: str | None
) -> tuple[ModelRecord, OutOfBag | None]:
    """The model calibrated, and with its metrics in its summary. Validation rows come first."""
    model, oob = fit.model, fit.out_of_bag(curve=True)
    unseen = {}
    if validation:
        unseen["validation"] = predict_means(model, validation.matrix), validation.y
    if oob:
        unseen["oob"] = oob.means, fit.y[oob.rows]
    if calibration and not unseen:
        raise RfSqlError("Calibration needs unseen rows. Turn bootstrap on, or give --validation.")
    metrics: dict[str, Any] = {}
    for place, (name, (means, y)) in enumerate(unseen.items()):
        if calibration and place == 0:
            prediction = cross_predicted(model.decision, calibration, means, y)
            model = replace(model, decision=calibrated(model.decision, calibration, means, y))
        else:
            prediction = model.conclude(means)
        metrics[name] = measure(y, prediction, model.decision.positive)
    summary = replace(
        model.summary,
        baseline=baseline(model, fit.y, validation.y if validation else fit.y),
        oob_curve=oob.curve if oob else [],
        training_digest=training_digest(fit),
        **metrics,
    )
    return replace(model, summary=summary), oob


def baseline(model: ModelRecord, trained: Array, y: Array) -> Metrics:
    """The metrics of giving every row the mean label, or the shares of the classes."""
    if not model.label.is_classification:
        return measure(y, Prediction(np.full(len(y), trained.mean()), None))
    shares = np.bincount(trained, minlength=len(model.label.classes)) / len(trained)
    always = Prediction(
        np.full(len(y), shares.argmax()), np.broadcast_to(shares, (len(y), len(shares)))
    )
    found = measure(y, always, model.decision.positive)
    del found["confusion_matrix"]
    return found
