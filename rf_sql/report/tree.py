"""The top of one tree, in words."""

import math
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from rf_sql.errors import listed
from rf_sql.features.feature import CATEGORY, Feature
from rf_sql.forest.arrays import EXTREME, LEAF
from rf_sql.record import ModelRecord

_LEVELS = 3
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def top_of_tree(model: ModelRecord) -> dict[str, Any]:
    """Nested nodes, each with its `rule`, its `share` of rows, an `answer` and `children`."""
    tree = model.forest.take(0, 1)
    column, child = tree.nodes["column"], tree.nodes["child"].astype(np.intp)
    cuts = tree.thresholds()
    totals = tree.values[child * (column == LEAF)] * tree.weight[:, None]
    for level in reversed(tree.levels()):
        splits = level[column[level] != LEAF]
        totals[splits] = totals[child[splits]] + totals[child[splits] + 1]

    def describe(node: int, rule: str, depth: int) -> dict[str, Any]:
        children = []
        if column[node] != LEAF and depth < _LEVELS:
            feature, missing_side = model.features[column[node] >> 1], column[node] & 1
            for side in (0, 1):
                test = _rule(feature, cuts[node], side, side == missing_side)
                children.append(describe(child[node] + side, test, depth + 1))
        answer = _answer(model, model.means(totals[node], 1) / (tree.weight[node] or 1))
        return {
            "rule": rule,
            "share": float(tree.weight[node]),
            "answer": answer,
            "children": children,
        }

    return describe(0, "all rows", 0)


def _answer(model: ModelRecord, means: Any) -> str:
    classes = model.label.classes
    if not classes:
        return f"mean {means[0]:,.6g}"
    shown = model.decision.positive if len(classes) == 2 else means.argmax()
    return f"{means[shown]:.0%} are {classes[shown]!r}"


def level_name(feature: Feature, code: int) -> str:
    """A flag may have been written in many ways, and yes or no reads well for all of them."""
    level = feature.levels[code]
    return {"false": "no", "true": "yes"}[level] if feature.form == "boolean" else level


def _rule(feature: Feature, cut: float, side: int, takes_missing: bool) -> str:
    if cut == EXTREME:
        return f"{feature.name} is {'missing' if side else 'present'}"
    if feature.form == "boolean":
        test = "is " + level_name(feature, side)
    elif feature.kind == CATEGORY:
        last_left = math.floor(cut) + 1
        test = "is " + listed(feature.levels[last_left:] if side else feature.levels[:last_left], 4)
    else:
        is_date = feature.form == "date" and abs(cut) < 6e10
        value = f"{_EPOCH + timedelta(seconds=cut):%Y-%m-%d %H:%M}" if is_date else f"{cut:,.6g}"
        test = ("> " if side else "\u2264 ") + value
    return f"{feature.name} {test}" + (", or missing" if takes_missing else "")
