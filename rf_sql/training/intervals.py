"""Learns a regression's prediction intervals from rows that its trees did not see."""

import numpy as np

from rf_sql.forest.arrays import LEAF, Array
from rf_sql.inspection.evaluation import Labelled, predict_scores, predict_spread
from rf_sql.inspection.out_of_bag import OutOfBag
from rf_sql.interval import Intervals, Multiples
from rf_sql.kernels.growing.bagging import Bagging
from rf_sql.kernels.leaf_errors import leaf_errors
from rf_sql.kernels.predict import tree_leaves
from rf_sql.kernels.walking import Fields
from rf_sql.parallel import on_threads, slices
from rf_sql.record import ModelRecord

_LEAST_ERROR = 0.02  # of the mean error, so that no row's spread is 0
_ENOUGH_TO_CALIBRATE = 200  # validation rows; with fewer, the rows out of bag are the surer guide
_ROWS_PER_PIECE = 100_000  # rows x trees


def fit_intervals(
    model: ModelRecord,
    ranks: Array,
    y: Array,
    bagging: Bagging,
    oob: OutOfBag | None,
    validation: Labelled | None,
) -> Intervals | None:
    """With no rows out of bag, every leaf has the same error and the width is constant."""
    errors, ratios = np.ones(np.count_nonzero(~model.forest.is_split), np.float32), np.empty(0)
    if oob:
        residuals = np.full(len(y), np.nan)
        residuals[oob.rows] = y[oob.rows] - oob.scores[:, 0]
        if len(bagging.weights):
            residuals[bagging.weights == 0] = np.nan
        if (known := ~np.isnan(residuals)).any():
            sizes = np.abs(residuals) / (np.abs(residuals[known]).mean() or 1.0) + _LEAST_ERROR
            errors, totals = _walk(model, ranks, bagging, sizes)
            totals[oob.rows] /= oob.counts
            ratios = residuals[known] / totals[known]
    if validation and len(validation.y) >= min(_ENOUGH_TO_CALIBRATE, len(ratios)):
        residuals = validation.y - predict_scores(model, validation.matrix)[:, 0]
        ratios = residuals / predict_spread(model, errors, validation.matrix)
    return Intervals(errors, Multiples.of(ratios, bool(y.min() >= 0))) if len(ratios) else None


def _walk(model: ModelRecord, ranks: Array, bagging: Bagging, sizes: Array) -> tuple[Array, Array]:
    """Each leaf's mean of `sizes`, and each row's total of those in the trees that left it out."""
    forest, fields = model.forest, Fields.of(model.forest)
    rows = np.arange(len(sizes), dtype=np.uint32)

    def walk(trees: slice) -> tuple[list[Array], Array]:
        found, totals = [], np.zeros(len(sizes))
        for tree in range(trees.start, trees.stop):
            is_leaf = forest.nodes["side"][forest.span(tree)] == LEAF
            leaves = tree_leaves(forest, fields, tree, ranks, rows) >> np.uint64(fields.child)
            found.append(leaf_errors(bagging, tree, leaves, len(is_leaf), sizes, totals)[is_leaf])
        return found, totals

    errors, totals = [], np.zeros(len(sizes))
    pieces = slices(forest.n_trees, max(1, _ROWS_PER_PIECE // len(sizes)))
    for own_errors, own_totals in on_threads(walk, pieces, model.parameters.n_jobs):
        errors += own_errors
        totals += own_totals
    return np.concatenate(errors), totals
