"""Grows a model from a training table, and measures it."""

import hashlib
import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rf_sql.decision import Head, Prediction
from rf_sql.errors import RfSqlError
from rf_sql.features.drift import Distribution
from rf_sql.features.feature import feature_values, plain_features
from rf_sql.features.inputs import CATEGORY, InputColumn
from rf_sql.features.label import Label
from rf_sql.features.sketch import RowSketch
from rf_sql.forest.arrays import Array
from rf_sql.inspection.evaluation import Labelled, measure_fully, predict_scores
from rf_sql.inspection.metrics import measure
from rf_sql.inspection.out_of_bag import OutOfBag, predict_out_of_bag
from rf_sql.kernels.growing.bagging import Bagging, plan_bagging
from rf_sql.kernels.growing.candidates import rank_columns
from rf_sql.kernels.growing.ensemble import Progress, Targets, grow_forest
from rf_sql.kernels.ranks import rank_type
from rf_sql.parameters import Parameters
from rf_sql.record import Metrics, ModelRecord, Reader
from rf_sql.training.constraints import directions_of
from rf_sql.training.intervals import fit_intervals
from rf_sql.training.policy import Policy, fit_head
from rf_sql.training.table import TrainingTable
from rf_sql.training.weights import by_class_name, row_weights


@dataclass(frozen=True)
class Fit:
    """A model, with what out-of-bag work on it needs."""

    model: ModelRecord
    ranks: Array
    y: Array
    bagging: Bagging

    def out_of_bag(self, *, curve: bool = False, every_row: bool = True) -> OutOfBag | None:
        if not self.bagging.leaves_rows_out:
            return None
        found = predict_out_of_bag(
            self.model, self.ranks, self.bagging, self.y if curve else None, every_row
        )
        return found if len(found.rows) else None


class Fitter:
    """Ranks a table once, and grows any number of models on it."""

    def __init__(
        self, table: TrainingTable, n_jobs: int | None, progress: Progress | None = None
    ) -> None:
        self.table, self.head, self._progress = table, Head(len(table.label.classes)), progress
        self._summary = replace(table.summary, sketch=RowSketch.of(table.values))
        if isinstance(table.values, list):
            table.values += feature_values(table.derived, table.values)
        self._ranked = rank_columns(table.values, table.weights, n_jobs)
        inputs = tuple(map(_with_extent, table.inputs, self._ranked.extents.tolist(), strict=False))
        distributions = tuple(
            Distribution(tuple(edges.tolist()), tuple(shares.tolist()))
            for edges, shares in self._ranked.bins[: len(inputs)]
        )
        self._summary = replace(self._summary, distributions=distributions)
        features = plain_features(len(inputs)) + table.derived
        if table.ignores_order:  # a checksum of its ranks knows neither a column's place nor name
            names = (inputs[own.input].name for own in features)
            keys = list(zip(map(zlib.crc32, self._ranked.ranks), names, strict=True))
            order = sorted(range(len(keys)), key=keys.__getitem__)
            self._ranked = self._ranked._replace(order=np.array(order))
        self.reader = Reader(inputs, features, table.label, self._summary.sketch)

    def bagging(self, parameters: Parameters, without: Array | None = None) -> Bagging:
        table = self.table
        weights = row_weights(parameters, table.label, table.y, table.weights)
        if without is not None:
            weights = ~without * (1.0 if weights is None else weights)
        return plan_bagging(parameters, len(table.y), weights, self._summary.drawn_by_weight)

    def fit(
        self,
        parameters: Parameters,
        *,
        last: bool = True,
        first_tree: int = 0,
        without: Array | None = None,
    ) -> Fit:
        """Growing rewrites the ranks, so every fit but the `last` works on a copy of them.

        The rows marked in `without` are left out of every tree.
        """
        table, label = self.table, self.table.label
        check_parameters(parameters, label, table.y)
        ranks = self._ranked.ranks if last else self._ranked.ranks.copy()
        bagging = self.bagging(parameters, without)
        directions = directions_of(parameters, self.reader, self.head.positive)
        forest = grow_forest(
            self._ranked._replace(ranks=ranks),
            Targets(table.y, len(label.classes), bagging, directions),
            parameters,
            first_tree=first_tree,
            progress=self._progress if last else None,
        )
        stored = replace(parameters, class_weight=by_class_name(parameters.class_weight, label))
        model = ModelRecord(
            self.reader.inputs,
            self.reader.features,
            forest,
            self.head,
            label,
            stored,
            self._summary,
        )
        return Fit(model, ranks, table.y, bagging)


def _with_extent(column: InputColumn, extent: Sequence[float]) -> InputColumn:
    low, high, missing_share = extent
    is_bounded = column.kind != CATEGORY and math.isfinite(low) and math.isfinite(high)
    bounds = (low, high) if is_bounded else None
    return column.as_form(type(column), bounds=bounds, missing_share=missing_share)


def check_parameters(parameters: Parameters, label: Label, y: Array) -> None:
    parameters.check_task(label.task)
    if parameters.criterion == "poisson" and (y.min() < 0 or not y.any()):
        raise RfSqlError("The poisson criterion needs labels of at least 0, and not all 0.")


def training_digest(fit: Fit) -> str:
    digest = hashlib.sha256(np.ascontiguousarray(fit.y, np.float64).data)
    digest.update(fit.bagging.chances.data)
    digest.update(fit.bagging.weights.data)
    digest.update(np.ascontiguousarray(fit.ranks, rank_type(fit.model.forest.cuts)).data)
    return digest.hexdigest()[:16]


def assess(
    fit: Fit,
    validation: Labelled | None = None,
    policy: Policy = Policy(),  # noqa: B008
    *,
    out_of_bag: bool = True,
    every_row: bool = False,
) -> tuple[ModelRecord, OutOfBag | None]:
    """The model with its head fitted and its metrics in its summary. Validation rows come first."""
    model, oob = fit.model, fit.out_of_bag(curve=True, every_row=every_row) if out_of_bag else None
    unseen = {}
    if validation:
        unseen["validation"] = predict_scores(model, validation.matrix), validation.y
    if oob:
        unseen["oob"] = oob.scores, fit.y[oob.rows]
    found: dict[str, Any] = {}
    head, prediction, found["operating_point"] = fit_head(
        model.head, policy, next(iter(unseen.values()), None)
    )
    model = replace(model, head=head)
    if unseen and not head.n_classes:
        intervals = fit_intervals(model, fit.ranks, fit.y, fit.bagging, oob, validation)
        model = replace(model, intervals=intervals)
    if unseen:
        found |= _usual_predictions(model, next(reversed(unseen.values()))[0])
    for name, (scores, y) in unseen.items():
        found[name], prediction = measure_fully(model, y, prediction or head.predict(scores)), None
    if validation:
        found["validation"]["trained_share"] = validation.trained_share
    if unseen:
        found["baseline"] = baseline(model, fit.y, validation.y if validation else fit.y)
    summary = replace(
        model.summary,
        oob_curve=oob.curve if oob else [],
        oob_curve_metric="brier_skill" if head.n_classes else "r2_score",
        training_digest=training_digest(fit),
        **found,
    )
    return replace(model, summary=summary), oob


def _usual_predictions(model: ModelRecord, scores: Array) -> dict[str, Any]:
    """What drift in the predictions is measured against.

    Out of bag a row has a third of the trees, so its probability is coarser and is exactly 0 or 1
    more often. Edges therefore keep away from those, and a small forest is watched by its classes.
    """
    values, chances = model.head.predict(scores[:: len(scores) // 20_000 + 1])
    n_classes, is_probability = model.head.n_classes, False
    if chances is not None and n_classes == 2 and model.forest.n_trees >= 50:
        values, is_probability = chances[:, 1], True
        edges = np.array([0.055, 0.205, 0.405, 0.595, 0.795, 0.945])
    elif n_classes:
        edges = np.arange(0.5, n_classes - 1, -(-n_classes // 30))
    else:
        edges = np.unique(np.quantile(values, np.arange(1, 10) / 10))
    return {"predictions": Distribution.of(values, edges), "watches_probability": is_probability}


def baseline(model: ModelRecord, trained: Array, y: Array) -> Metrics:
    """The metrics of giving every row the mean label, or the shares of the classes."""
    if not model.label.is_classification:
        return measure(y, Prediction(np.full(len(y), trained.mean()), None))
    shares = np.bincount(trained, minlength=len(model.label.classes)) / len(trained)
    always = Prediction(
        np.full(len(y), shares.argmax()), np.broadcast_to(shares, (len(y), len(shares)))
    )
    found = measure(y, always, model.head.positive)
    del found["confusion_matrix"]
    return found
