"""Refuses a model whose contents are impossible.

A checksum proves only that a file is as someone wrote it. Kernels index without bounds checks and
the compiler trusts numbers and type names, so everything that they rely on is checked here.
"""

import math

import numpy as np

from rf_sql.decision import ISOTONIC, SIGMOID, Curve, Decision
from rf_sql.dialects import family_of
from rf_sql.features.feature import BOOLEAN_LEVELS, KINDS, Feature, Label
from rf_sql.forest.arrays import EXTREME, LEAF, WHOLE_SHARE, Forest
from rf_sql.parameters import CRITERIA
from rf_sql.record import ModelRecord


def _require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"it has impossible {what}")


def check_model(model: ModelRecord) -> None:
    _require(len(model.features) == model.forest.n_features > 0, "features")
    _require(len({feature.name for feature in model.features}) == len(model.features), "features")
    for feature in (*model.features, model.label.column):
        _check_feature(feature)
    _check_label(model.label)
    _check_decision(model.decision, len(model.label.classes))
    _check_cuts(model.forest)
    _check_values(model.forest, model.label)
    _check_trees(model.forest)


def _check_feature(feature: Feature) -> None:
    _require(feature.form in KINDS and feature.name and "\0" not in feature.name, "features")
    _require(feature.spelling.decimal in (".", ",") and feature.spelling.markers, "spellings")
    _require(len(set(feature.levels)) == len(feature.levels), "levels")
    _require(feature.form != "boolean" or set(feature.levels) <= set(BOOLEAN_LEVELS), "levels")
    numbers = [*feature.sentinels, *(map(float, feature.levels) if feature.form == "code" else ())]
    _require(all(map(math.isfinite, numbers)), "levels")


def _check_label(label: Label) -> None:
    _require(label.task in CRITERIA and bool(label.classes) == label.is_classification, "classes")
    _require(len(label.classes) == len(label.column.levels), "classes")
    family = family_of(label.sql_type)
    _require(label.sql_type == "VARCHAR" or family in ("number", "boolean"), "types")
    _require(
        family != "number" or all(math.isfinite(float(name)) for name in label.classes), "classes"
    )


def _check_decision(decision: Decision, n_classes: int) -> None:
    _require(decision.positive in (0, 1), "classes")
    _require(
        decision.threshold is None or (n_classes == 2 and 0 <= decision.threshold <= 1),
        "thresholds",
    )
    expected = 1 if n_classes == 2 else n_classes * (n_classes > 2)
    _require(
        len(decision.curves) in (0, expected) and all(map(_is_curve, decision.curves)),
        "calibration",
    )


def _is_curve(curve: Curve) -> bool:
    if not all(map(math.isfinite, curve.x + curve.y)):
        return False
    if curve.method == SIGMOID:
        return len(curve.x) == 2
    rising = len(curve.x) == len(curve.y) > 0 and curve.x[0] == 0 and all(np.diff(curve.x) > 1e-300)
    return curve.method == ISOTONIC and rising and all(0 <= y <= 1 for y in curve.y)


def _check_cuts(forest: Forest) -> None:
    values, starts = forest.cuts
    _require(starts.ndim == 1 and starts[0] == 0 and (np.diff(starts) >= 0).all(), "cuts")
    falls = np.flatnonzero(values[1:] <= values[:-1]) + 1
    _require((np.abs(values) <= EXTREME).all() and np.isin(falls, starts).all(), "cuts")


def _check_values(forest: Forest, label: Label) -> None:
    values = forest.values
    _require(np.isfinite(values).all() and np.isfinite(forest.gain).all(), "values")
    _require(((forest.weight >= 0) & (forest.weight <= 1)).all(), "weights")
    if label.is_classification:
        whole = (values >= 0).all() and (values == np.floor(values)).all()
        _require(whole and (values.sum(axis=1) == WHOLE_SHARE).all(), "class shares")


def _check_trees(forest: Forest) -> None:
    roots = forest.roots
    _require(
        roots.ndim == 1 and len(roots) > 1 and roots[0] == 0 and (np.diff(roots) > 0).all(), "trees"
    )
    n_cuts = np.repeat(np.diff(forest.cuts.starts), 2)
    for tree in range(forest.n_trees):
        nodes = forest.nodes[forest.span(tree)]
        column, child = nodes["column"], nodes["child"]
        _require(column.min() >= LEAF and column.max() < len(n_cuts), "features")
        is_leaf = column == LEAF
        _require((child * is_leaf).max() < len(forest.values), "leaves")
        _require(not (nodes["cut"] * is_leaf).any(), "leaves")
        splits = np.flatnonzero(~is_leaf)
        _require((nodes["cut"][splits] < n_cuts[column[splits]]).all(), "cuts")
        # Splits take their children in order, so every node but the root has exactly one parent.
        lefts = np.arange(1, len(nodes), 2)
        _require(
            len(nodes) % 2 and np.array_equal(child[splits], lefts) and (lefts > splits).all(),
            "trees",
        )
