"""Translates the labels and the parameters into what the kernels take."""

import numpy as np

from rf_sql.forest.arrays import Array
from rf_sql.kernels.growing import state
from rf_sql.kernels.growing.bagging import Bagging
from rf_sql.kernels.growing.candidates import Ranked
from rf_sql.kernels.growing.histogram import WORD, most_slots
from rf_sql.kernels.growing.state import Data, Rules
from rf_sql.parameters import CLASSIFICATION, REGRESSION, Parameters, as_count

_CRITERIA = {
    "gini": state.GINI,
    "entropy": state.ENTROPY,
    "log_loss": state.ENTROPY,
    "squared_error": state.SQUARED_ERROR,
    "poisson": state.POISSON,
}
_MOST_MULTIPLES = 2**20
_EXHAUSTIVE_SLOTS = 2**17  # the size of the histogram where every cut is tried


def data_of(
    ranked: Ranked, y: Array, n_classes: int, directions: Array | None, parameters: Parameters
) -> Data:
    labels, codes = np.empty(0), y
    if not n_classes:
        labels, codes = np.unique(y, return_inverse=True)
    table = np.zeros(1)
    if parameters.criterion in ("entropy", "log_loss"):
        counts = np.arange(1.0, min(len(codes), 2**20) + 1)
        table = np.append(0, counts * np.log(counts))
    n_ranks = np.array(ranked.candidates.counts, np.int64)
    signs = np.empty(0, np.int8) if directions is None else directions
    order = np.arange(len(n_ranks)) if ranked.order is None else ranked.order
    codes, order = codes.astype(np.uint32), order.astype(np.int32)
    return Data(ranked.ranks, n_ranks, codes, labels, n_classes, table, signs, order)


def without_scale(weights: Array) -> Array:
    """Weights in a form that depends only on their ratios: small whole numbers, if they can be."""
    if not len(weights):
        return weights
    lightest, heaviest = weights[weights > 0].min(), weights.max()
    if heaviest < lightest * _MOST_MULTIPLES:
        for multiple in range(1, 13):
            ratios = weights / lightest * multiple
            if np.allclose(ratios, whole := np.rint(ratios), rtol=1e-12, atol=0):
                return whole
        if np.array_equal(weights, np.rint(weights)) and heaviest < _MOST_MULTIPLES:
            return weights
    return weights / heaviest * state.TOTAL_WEIGHT


def rules_of(data: Data, bagging: Bagging, parameters: Parameters) -> Rules:
    n_features, n_rows = data.ranks.shape
    task = CLASSIFICATION if data.n_classes else REGRESSION
    criterion = _CRITERIA[parameters.criterion or ("gini" if data.n_classes else "squared_error")]
    per_split = parameters.features_per_split(task, n_features)
    # With nothing drawn at random, users expect the one tree that trying every cut gives.
    exhaustive = not (per_split < n_features or bagging.leaves_rows_out or parameters.extra_trees)
    n_bins = _EXHAUSTIVE_SLOTS // most_slots(data) if exhaustive else WORD
    span = 1.0 if data.n_classes else float(data.labels[-1] - data.labels[0]) or 1.0

    def scaled(gain: float) -> float:
        return gain / span / (1.0 if criterion == state.POISSON else span)

    balance = parameters.class_weight == "balanced_subsample" and bagging.with_replacement
    weights = bagging.weights
    heaviest_bag = (
        weights.max(initial=0) * bagging.n_draws if bagging.with_replacement else weights.sum()
    )
    whole = bool(np.array_equal(weights, np.rint(weights)) and heaviest_bag <= state.TOTAL_WEIGHT)
    min_leaf_rows = as_count(parameters.min_samples_leaf, n_rows)
    return Rules(
        criterion=criterion,
        features_per_split=per_split,
        n_bins=n_bins,
        random_cuts=parameters.extra_trees,
        max_depth=parameters.max_depth or n_rows,
        max_leaves=parameters.max_leaf_nodes or 0,
        min_split_rows=max(as_count(parameters.min_samples_split, n_rows), 2 * min_leaf_rows),
        min_leaf_rows=min_leaf_rows,
        min_leaf_share=float(parameters.min_weight_fraction_leaf),
        min_gain=scaled(parameters.min_impurity_decrease) * (1 - 1e-8),  # rounding must not refuse
        leaf_price=scaled(parameters.ccp_alpha),
        balance_classes=balance,
        whole_weights=whole and not balance,
    )
