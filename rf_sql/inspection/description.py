"""Describes a model from what it holds. No data is read and no kernel is loaded."""

from dataclasses import asdict
from typing import Any

import numpy as np

from rf_sql.features.feature import DatePart
from rf_sql.features.inputs import CATEGORY
from rf_sql.forest.arrays import Array
from rf_sql.record import ModelRecord
from rf_sql.sql.layouts.choice import AUTO, layout_advice, layout_by_size

_LEVEL = 0.025  # a loss within this share of the final one counts as having levelled off


def impurity_importance(model: ModelRecord) -> Array:
    """Each input's share of the fall in impurity, with every tree counting equally."""
    forest, total = model.forest, np.zeros(model.forest.n_features)
    for tree in range(forest.n_trees):
        own = forest.take(tree, tree + 1)
        gains = np.bincount(own.features() + 1, own.gain, forest.n_features + 1)[1:]
        total += gains / (gains.sum() or 1)
    return np.bincount(model.input_of_feature, total / (total.sum() or 1), len(model.inputs))


def levels_off_at(curve: list[list[float]]) -> int | None:
    """The fewest trees from which the loss stays near its final value; None if only at the end."""
    if len(curve) < 2:
        return None
    final = curve[-1][1]
    unsettled = [i for i, (_, score) in enumerate(curve) if final - score > _LEVEL * (1 - final)]
    first = unsettled[-1] + 1 if unsettled else 0
    return int(curve[first][0]) if first < len(curve) - 1 else None


def describe(model: ModelRecord) -> dict[str, Any]:
    summary, forest, head = model.summary, model.forest, model.head
    impurity = impurity_importance(model).tolist()
    features = [
        {"name": feature.name, "kind": feature.kind, "impurity_importance": share}
        | ({"levels": len(feature.levels)} if feature.kind == CATEGORY else {})
        for feature, share in zip(model.inputs, impurity, strict=True)
    ]
    by_impurity = sorted(zip(impurity, model.inputs, strict=True), key=lambda pair: -pair[0])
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
        "positive": classes[head.positive] if len(classes) == 2 else None,
        "threshold": head.threshold,
        "calibration": head.curves[0].method if head.curves else None,
        "kind": "Random forest" if head.averaged else "Boosted trees",
        "rows": summary.rows or None,
        "rows_without_label": summary.rows_without_label,
        "features": features,
        "left_out": [{"name": name, "reason": reason} for name, reason in summary.left_out.items()],
        "parameters": asdict(model.parameters)
        | {name: list(getattr(model.parameters, name)) for name in ("increasing", "decreasing")},
        "trees": forest.n_trees,
        "nodes": forest.n_nodes,
        "depth": forest.depth,
        "layout": layout_by_size(forest, AUTO),
        "layout_advice": layout_advice(forest),
        "baseline": summary.baseline,
        "oob": summary.oob,
        "titles": _titles(model),
        "oob_curve": [{"trees": int(trees), "score": score} for trees, score in summary.oob_curve],
        "oob_curve_metric": summary.oob_curve_metric,
        "oob_levels_off_at": levels_off_at(summary.oob_curve),
        "validation": summary.validation,
        "importance": {"method": "permutation", **permutation} if permutation else biased,
        "chosen": summary.chosen,
        "calendar": _calendar(model),
        "operating_point": summary.operating_point,
        "concerns": list(map(asdict, summary.concerns)),
        "tuning": summary.tuning or None,
        "size_budget": summary.size_budget,
        "digest": model.digest,
    }


def _calendar(model: ModelRecord) -> dict[str, list[str]]:
    """The parts of each date column that are features."""
    parts: dict[str, list[str]] = {}
    for own in model.features:
        if isinstance(own.transform, DatePart):
            parts.setdefault(model.inputs[own.input].name, []).append(own.transform.part)
    return parts


def _titles(model: ModelRecord) -> dict[str, str]:
    """What to call the rows behind each set of metrics."""
    summary, titles = model.summary, {}
    if summary.validation:
        share = summary.validation.get("trained_share")
        title, selection = "validation", summary.selection
        if selection.time or selection.group:
            title = (
                f"latest rows by {selection.time}"
                if selection.time
                else f"unseen groups of {selection.group}"
            )
        titles["validation"] = title + (f", {share:.0%} trained on" if share else "")
    if summary.oob:
        titles["oob"] = out_of_bag_title(summary.oob["rows"], summary.rows)
    return titles


def out_of_bag_title(n_measured: int, n_rows: int) -> str:
    return "out of bag" + f", {n_measured:,} of {n_rows:,} rows" * (n_measured < n_rows)
