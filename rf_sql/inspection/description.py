"""Describes a model from what it holds. No data is read and no kernel is loaded."""

from dataclasses import asdict
from typing import Any

import numpy as np

from rf_sql.features.feature import CATEGORY
from rf_sql.forest.arrays import Array, Forest
from rf_sql.record import ModelRecord
from rf_sql.sql.layouts import AUTO, layout_advice, layout_by_size

_LEVEL = 0.003  # a score this close to the final one counts as having levelled off


def impurity_importance(forest: Forest) -> Array:
    """Each feature's share of the fall in impurity, with every tree counting equally."""
    total = np.zeros(forest.n_features)
    for tree in range(forest.n_trees):
        span = forest.span(tree)
        feature = (forest.nodes["column"][span] >> 1) + 1
        gains = np.bincount(feature, forest.gain[span], forest.n_features + 1)[1:]
        total += gains / (gains.sum() or 1)
    return total / (total.sum() or 1)


def levels_off_at(curve: list[list[float]]) -> int | None:
    """The fewest trees from which the score stays near its final value; None if only at the end."""
    if len(curve) < 2:
        return None
    unsettled = [i for i, (_, score) in enumerate(curve) if abs(score - curve[-1][1]) > _LEVEL]
    first = unsettled[-1] + 1 if unsettled else 0
    return int(curve[first][0]) if first < len(curve) - 1 else None


def describe(model: ModelRecord) -> dict[str, Any]:
    summary, forest, decision = model.summary, model.forest, model.decision
    impurity = impurity_importance(forest).tolist()
    features = [
        {"name": feature.name, "kind": feature.kind, "impurity_importance": share}
        | ({"levels": len(feature.levels)} if feature.kind == CATEGORY else {})
        for feature, share in zip(model.features, impurity, strict=True)
    ]
    by_impurity = sorted(zip(impurity, model.features, strict=True), key=lambda pair: -pair[0])
    biased = {
        "method": "impurity",
        "note": "biased: it favours features with many distinct values",
        "features": [{"name": feature.name, "importance": share} for share, feature in by_impurity],
    }
    permutation = summary.permutation_importance
    classes = model.label.class_values
    return {
        "label": model.label.name,
        "task": model.label.task,
        "classes": classes or None,
        "positive": classes[decision.positive] if len(classes) == 2 else None,
        "threshold": decision.threshold,
        "calibration": decision.curves[0].method if decision.curves else None,
        "rows": summary.rows,
        "rows_without_label": summary.rows_without_label,
        "features": features,
        "left_out": [{"name": name, "reason": reason} for name, reason in summary.left_out.items()],
        "parameters": asdict(model.parameters),
        "trees": forest.n_trees,
        "nodes": forest.n_nodes,
        "depth": forest.depth,
        "layout": layout_by_size(forest, AUTO),
        "layout_advice": layout_advice(forest),
        "baseline": summary.baseline,
        "oob": summary.oob,
        "oob_curve": [{"trees": int(trees), "score": score} for trees, score in summary.oob_curve],
        "oob_levels_off_at": levels_off_at(summary.oob_curve),
        "validation": summary.validation,
        "importance": {"method": "permutation", **permutation} if permutation else biased,
        "tuning": summary.tuning or None,
        "size_budget": summary.size_budget,
        "digest": model.digest,
    }
