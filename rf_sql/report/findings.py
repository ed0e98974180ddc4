"""Gathers what labelled rows show of a model, for the report."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from rf_sql.credits import Credits
from rf_sql.data.source import Source
from rf_sql.decision import Prediction
from rf_sql.errors import RfSqlError
from rf_sql.features.feature import DatePart, Feature
from rf_sql.features.inputs import CATEGORY, InputColumn
from rf_sql.features.sketch import rows_title
from rf_sql.forest.arrays import Array
from rf_sql.inspection.description import impurity_importance, out_of_bag_title
from rf_sql.inspection.evaluation import (
    Labelled,
    measure_fully,
    predict,
    predict_scores,
    read_labelled,
)
from rf_sql.inspection.explaining import Explainer
from rf_sql.inspection.metrics import main_metric
from rf_sql.inspection.permutation import permutation_importance
from rf_sql.kernels.ranks import to_ranks
from rf_sql.record import Metrics, ModelRecord
from rf_sql.training.fit import Fit, baseline
from rf_sql.training.out_of_bag import require_out_of_bag, restore_fit, training_sample

TOP_FEATURES = 15
_SHUFFLED_FEATURES = 30
_EXPLAINED_ROWS, _EXPLAINED_INPUTS = 256, 10
_EXPLAINED_VISITS = 200_000_000  # rows x nodes: about half a second
_SHUFFLED_ROWS = 5_000
_DEPENDENCE_FEATURES = 6
_DEPENDENCE_ROWS = 300
_DEPENDENCE_POINTS = 25
_MOST_LEVELS = 16
_LEVELS_TRIED = 150


class Effects(NamedTuple):
    column: InputColumn
    values: Array
    shap: Array


class Dependence(NamedTuple):
    column: InputColumn
    grid: Array  # values, or level codes
    means: Array  # (len(grid), n_classes or 1)
    n_levels: int  # of a category, in these rows


@dataclass(frozen=True)
class Observed:
    """What labelled rows show."""

    title: str
    is_honest: bool  # none of the rows is known to have been trained on
    y: Array
    prediction: Prediction
    metrics: Metrics
    baseline: Metrics
    importance: dict[str, Any]
    dependence: list[Dependence]
    effects: list[Effects]


def observe(model: ModelRecord, source: Source) -> Observed:
    """Measure on held-out rows or, if these are the training rows, out of bag."""
    rows = read_labelled(model.reader, source, warn_if_trained=False)
    if fit := _as_training_fit(model, source):
        oob = require_out_of_bag(fit.out_of_bag())
        title, y, scores = out_of_bag_title(len(oob.rows), len(fit.y)), fit.y[oob.rows], oob.scores
        ranks, labels, bagging = fit.ranks, fit.y, fit.bagging
    else:
        title = rows_title(rows.trained_share)
        y, scores, few = rows.y, predict_scores(model, rows.matrix), _sample(rows, _SHUFFLED_ROWS)
        ranks, labels, bagging = to_ranks(few.matrix, model.forest.cuts), few.y, None
    prediction = model.head.predict(scores)
    metrics = measure_fully(model, y, prediction)
    importance = model.summary.permutation_importance if fit else None
    if not importance:
        metric = main_metric(len(model.label.classes))
        metric = "accuracy" if metrics[metric] is None else metric
        busiest = np.argsort(-impurity_importance(model))[:_SHUFFLED_FEATURES]
        names = [model.inputs[i].name for i in busiest]
        importance = permutation_importance(
            model,
            ranks,
            labels,
            bagging,
            repeats=3,
            metric=metric,
            only=names,
            trained_share=rows.trained_share,
        )
    index = {own.name: i for i, own in enumerate(model.inputs)}
    top = [index[own["name"]] for own in importance["features"][:_DEPENDENCE_FEATURES]]
    dependence = [own for i in top if len((own := _dependence(model, rows, i)).grid)]
    trivial = baseline(model, y[y >= 0].astype(np.intp) if model.label.classes else y, y)
    return Observed(
        title,
        bool(fit) or not rows.trained_share,
        y,
        prediction,
        metrics,
        trivial,
        importance,
        dependence,
        _effects(model, rows),
    )


def _effects(model: ModelRecord, rows: Labelled) -> list[Effects]:
    """The SHAP values of a sample of rows, for the inputs that move them most."""
    n_rows = min(max(_EXPLAINED_VISITS // model.forest.n_nodes, 64), _EXPLAINED_ROWS)
    matrix, credits = _sample(rows, n_rows).matrix, Credits.of(model)
    values = Explainer(model, credits).shap_values(matrix) * credits.unit
    strongest = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:_EXPLAINED_INPUTS]
    return [
        Effects(
            model.inputs[credits.inputs[slot]], matrix[:, credits.inputs[slot]], values[:, slot]
        )
        for slot in strongest
    ]


def _as_training_fit(model: ModelRecord, source: Source) -> Fit | None:
    try:
        return restore_fit(model, training_sample(model, source))[0]
    except RfSqlError:
        return None


def _sample(rows: Labelled, size: int) -> Labelled:
    chosen = np.random.default_rng(0).permutation(len(rows.y))[:size]
    return rows._replace(matrix=rows.matrix[chosen], y=rows.y[chosen])


def _dependence(model: ModelRecord, rows: Labelled, index: int) -> Dependence:
    """The mean prediction when every row is given the same value of one input."""
    column, places = model.inputs[index], np.flatnonzero(model.input_of_feature == index)
    values = rows.matrix[:, model.features.index(Feature(index))]
    grid, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    n_levels = len(grid) * (column.kind == CATEGORY)
    if n_levels:
        tried = np.sort(np.argsort(-counts)[:_LEVELS_TRIED])
        grid, counts = grid[tried], counts[tried]
    elif len(grid) > _DEPENDENCE_POINTS:
        ends = np.quantile(np.repeat(grid, counts), [0.01, 0.99])
        low, high = ends if ends[0] < ends[1] else grid[[0, -1]]
        grid = np.linspace(low, high, _DEPENDENCE_POINTS)
    matrix = _sample(rows, _DEPENDENCE_ROWS).matrix
    varied = np.tile(matrix, (len(grid), 1))
    # The weekday and the hour stay as each row has them, or the curve would jump between them.
    cycles = (DatePart("weekday"), DatePart("hour"))
    for place in (own for own in places if model.features[own].transform not in cycles):
        varied[:, place] = np.repeat(model.features[place].transform.apply(grid), len(matrix))
    predicted, chances = predict(model, varied)
    answers = predicted[:, None] if chances is None else chances
    means = answers.reshape(len(grid), len(matrix), answers.shape[1]).mean(axis=1)
    if n_levels > _MOST_LEVELS:  # keep those that move the prediction furthest, for the most rows
        moves = np.abs(means - np.average(means, axis=0, weights=counts)).sum(axis=1)
        kept = np.sort(np.argsort(-moves * counts**0.25)[:_MOST_LEVELS])
        grid, means = grid[kept], means[kept]
    return Dependence(column, grid, means, n_levels)
