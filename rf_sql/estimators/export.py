"""Gives a fitted estimator's trees to scikit-learn."""

import copy
from typing import Any

import numpy as np
from sklearn.tree import DecisionTreeRegressor
from sklearn.tree._tree import TREE_LEAF, TREE_UNDEFINED

from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import EXTREME, Array, Cuts, Forest, missing_goes_right
from rf_sql.forest.means import node_means, splits_by_level
from rf_sql.record import ModelRecord

_FITTED = (
    "classes_",
    "feature_names_in_",
    "oob_score_",
    "oob_decision_function_",
    "oob_prediction_",
)


def to_sklearn(fitted: Any, forest: Any) -> Any:
    """Fill an unfitted scikit-learn forest with the trees of one of ours."""
    model: ModelRecord = fitted.model_
    if not model.reads_only_numbers:
        raise RfSqlError(
            "A scikit-learn forest reads only numbers, and this one also reads categories or "
            "dates. Encode them before fit, or explain the model with model_.explain."
        )
    # A fit on a few rows of zeros sets whatever private attributes this release relies on.
    labels = np.arange(getattr(fitted, "n_classes_", 1)).repeat(3)
    forest.set_params(n_estimators=1).fit(np.zeros((len(labels), fitted.n_features_in_)), labels)
    shared = forest.get_params().keys() & fitted.get_params().keys()
    forest.set_params(**{name: getattr(fitted, name) for name in shared})
    blank = forest.estimators_.pop()
    blank.set_params(**{name: getattr(forest, name) for name in forest.estimator_params})
    blank.max_features_ = model.parameters.features_per_split(model.label.task, len(model.inputs))
    for tree in sklearn_trees(model, model.forest):
        forest.estimators_.append(member := copy.copy(blank))
        member.tree_ = tree
    vars(forest).update({name: vars(fitted)[name] for name in _FITTED if name in vars(fitted)})
    return forest


def sklearn_trees(model: ModelRecord, forest: Forest) -> list[Any]:
    """Each tree as scikit-learn's `tree_`, with the same numbers for its nodes."""
    is_split, child = forest.is_split, forest.nodes["child"].astype(np.intp)
    means = node_means(forest, forest.values / model.head.divisor(1))
    weight = forest.weight.astype(np.float64)
    for splits, left in reversed(splits_by_level(forest)):
        weight[splits] = weight[left] + weight[left + 1]
    rows = weight * model.summary.rows
    cuts = np.append(_float32_cuts(forest.cuts), 0.0)
    # Releases differ in a tree's arguments and a node's fields, so both come from a real stump.
    stump = DecisionTreeRegressor().fit(np.eye(2, forest.n_features), [0, 1]).tree_
    kind, (n_features, _, *arguments), state = stump.__reduce__()
    nodes = state["nodes"][np.where(is_split, 0, 1)]
    nodes["left_child"] = np.where(is_split, child, TREE_LEAF)
    nodes["right_child"] = np.where(is_split, child + 1, TREE_LEAF)
    nodes["feature"] = np.where(is_split, forest.features(), TREE_UNDEFINED)
    nodes["threshold"] = np.where(is_split, cuts[forest.cut_indexes()], TREE_UNDEFINED)
    nodes["missing_go_to_left"] = is_split & (missing_goes_right(forest.nodes["side"]) == 0)
    nodes["impurity"] = _impurity(model, forest, means, weight)
    nodes["n_node_samples"], nodes["weighted_n_node_samples"] = np.maximum(np.rint(rows), 1), rows
    trees = []
    for index in range(forest.n_trees):
        tree, span = (
            kind(n_features, np.array([means.shape[1]]), *arguments),
            forest.span(index),
        )
        size = {"max_depth": forest.take(index, index + 1).depth, "node_count": len(nodes[span])}
        tree.__setstate__(size | {"nodes": nodes[span], "values": means[span, None, :]})
        trees.append(tree)
    return trees


def _impurity(model: ModelRecord, forest: Forest, means: Array, weight: Array) -> Array:
    """A model keeps no labels, so a regression's impurity is the variance between its leaves."""
    if model.parameters.criterion in ("entropy", "log_loss"):
        return np.sum(-means * np.log2(np.where(means > 0, means, 1)), axis=1)
    if model.label.classes:
        return 1 - np.sum(means**2, axis=1)
    variance = np.zeros(forest.n_nodes)
    for splits, left in reversed(splits_by_level(forest)):
        for child in (left, left + 1):
            about_parent = variance[child] + (means[child, 0] - means[splits, 0]) ** 2
            variance[splits] += about_parent * weight[child] / weight[splits]
    return variance


def _float32_cuts(cuts: Cuts) -> Array:
    """scikit-learn rounds values to float32, which can take 0.3 across the cut between 0.2 and 0.4.

    So a cut that is a short decimal moves to the float32 that leaves the decimal on its own side.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        nearest = cuts.values.astype(np.float32)
        decimal = nearest.astype(str).astype(np.float64)
        moved = np.where(decimal <= cuts.values, nearest, np.nextafter(nearest, -np.inf))
        is_short = np.isclose(decimal, cuts.values, rtol=1e-14, atol=0)
    return np.where(cuts.values >= EXTREME, np.inf, np.where(is_short, moved, cuts.values))
