"""Refuses a model whose contents are impossible.

A checksum proves only that a file is as someone wrote it. Kernels index without bounds checks and
the compiler trusts numbers and type names, so everything that they rely on is checked here.
"""

import math

import numpy as np

from rf_sql.decision import (
    IDENTITY,
    ISOTONIC,
    LOG,
    LOGISTIC,
    SIGMOID,
    SOFTMAX,
    TEMPERATURE,
    Curve,
    Head,
)
from rf_sql.dialects.duckdb import family_of
from rf_sql.features.inputs import InputColumn
from rf_sql.features.label import Label
from rf_sql.forest.arrays import EXTREME, LEAF, WHOLE_SHARE, Forest, feature_of
from rf_sql.parameters import CRITERIA
from rf_sql.record import ModelRecord


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"it has impossible {what}")


def check_model(model: ModelRecord) -> None:
    _require(len({own.name for own in model.inputs}) == len(model.inputs), "inputs")
    for own in (*model.inputs, model.label.column):
        _check_input(own)
    _require(len(model.features) == model.forest.n_features > 0, "features")
    for feature in model.features:
        is_possible = 0 <= feature.input < len(model.inputs) and feature.transform.is_possible()
        _require(is_possible, "features")
    _check_label(model.label)
    _check_head(model.head, len(model.label.classes))
    _check_cuts(model.forest)
    _check_values(model.forest, model.head)
    _check_trees(model.forest)
    summary = model.summary
    _require(len(summary.distributions) in (0, len(model.inputs)), "distributions")
    _require(len(model.label.classes) == 2 or not summary.watches_probability, "distributions")
    for one in filter(None, [*summary.distributions, summary.predictions]):
        _require(all(map(math.isfinite, one.edges + one.shares)), "distributions")
        _require(len(one.edges) + 1 == len(one.shares) < 100, "distributions")
    if intervals := model.intervals:
        shares, values = intervals.multiples.shares, intervals.multiples.values
        is_finite = np.isfinite(intervals.errors).all() and np.isfinite(shares + values).all()
        _require(is_finite and len(shares) == len(values) > 0, "intervals")


def _check_input(column: InputColumn) -> None:
    _require(column.name and "\0" not in column.name, "inputs")
    _require(
        column.spelling.decimal in (".", ",") and (column.spelling.markers or column.is_verbatim),
        "spellings",
    )
    _require(len(set(column.levels)) == len(column.levels) and column.is_possible(), "levels")


def _check_label(label: Label) -> None:
    _require(label.task in CRITERIA and bool(label.classes) == label.is_classification, "classes")
    _require(len(label.classes) == len(label.column.levels), "classes")
    family = family_of(label.sql_type)
    _require(label.sql_type == "VARCHAR" or family in ("number", "boolean"), "types")
    _require(
        family != "number" or all(math.isfinite(float(name)) for name in label.classes), "classes"
    )


def _check_head(head: Head, n_classes: int) -> None:
    links = {0: [LOG], 1: [], 2: [LOGISTIC]}.get(n_classes, [SOFTMAX])
    _require(head.n_classes == n_classes and head.link in (IDENTITY, *links), "links")
    _require(len(head.base) in (0, head.n_scores) and all(map(math.isfinite, head.base)), "scores")
    _require(not head.sums_shares or (head.averaged and not head.base), "class shares")
    _require(head.positive in (0, 1), "classes")
    _require(
        head.threshold is None or (n_classes == 2 and 0 <= head.threshold <= 1),
        "thresholds",
    )
    counts = (0, 1, 2) if n_classes == 2 else (0, n_classes * (n_classes > 2))
    _require(
        len(head.curves) in counts and all(map(_is_curve, head.curves)),
        "calibration",
    )


def _is_curve(curve: Curve) -> bool:
    if not all(map(math.isfinite, curve.x + curve.y)):
        return False
    if curve.method == TEMPERATURE:
        return len(curve.x) == 1 and 0 < curve.x[0] <= 10
    if curve.method == SIGMOID:
        return len(curve.x) == 2
    rising = len(curve.x) == len(curve.y) > 0 and curve.x[0] == 0 and all(np.diff(curve.x) > 1e-300)
    return curve.method == ISOTONIC and rising and all(0 <= y <= 1 for y in curve.y)


def _check_cuts(forest: Forest) -> None:
    values, starts = forest.cuts
    _require(starts.ndim == 1 and starts[0] == 0 and (np.diff(starts) >= 0).all(), "cuts")
    falls = np.flatnonzero(values[1:] <= values[:-1]) + 1
    _require((np.abs(values) <= EXTREME).all() and np.isin(falls, starts).all(), "cuts")


def _check_values(forest: Forest, head: Head) -> None:
    values = forest.values
    _require(np.isfinite(values).all() and np.isfinite(forest.gain).all(), "values")
    _require(((forest.weight >= 0) & (forest.weight <= 1)).all(), "weights")
    if head.sums_shares:
        whole = (values >= 0).all() and (values == np.floor(values)).all()
        _require(whole and (values.sum(axis=1) == WHOLE_SHARE).all(), "class shares")


def _check_trees(forest: Forest) -> None:
    roots = forest.roots
    _require(
        roots.ndim == 1 and len(roots) > 1 and roots[0] == 0 and (np.diff(roots) > 0).all(), "trees"
    )
    n_cuts = np.diff(forest.cuts.starts)
    for tree in range(forest.n_trees):
        nodes = forest.nodes[forest.span(tree)]
        feature, child = feature_of(nodes["side"]), nodes["child"]
        _require(nodes["side"].min() >= LEAF and feature.max() < len(n_cuts), "features")
        is_leaf = feature == LEAF
        _require((child * is_leaf).max() < len(forest.values), "leaves")
        _require(not (nodes["cut"] * is_leaf).any(), "leaves")
        splits = np.flatnonzero(~is_leaf)
        _require((nodes["cut"][splits] < n_cuts[feature[splits]]).all(), "cuts")
        # Splits take their children in order, so every node but the root has exactly one parent.
        lefts = np.arange(1, len(nodes), 2)
        _require(
            len(nodes) % 2 and np.array_equal(child[splits], lefts) and (lefts > splits).all(),
            "trees",
        )
