"""The top of one tree, in words."""

import math
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np

from rf_sql.errors import listed
from rf_sql.features.feature import InSet
from rf_sql.features.inputs import CATEGORY, DateInput
from rf_sql.forest.arrays import EXTREME, feature_of, missing_goes_right
from rf_sql.forest.means import node_means
from rf_sql.record import ModelRecord

_LEVELS = 3
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def top_of_tree(model: ModelRecord, event: int) -> dict[str, Any]:
    """Nested nodes, each with its `rule`, its `share` of rows, an `answer` and `children`."""
    tree = model.forest.take(0, 1)
    is_split, child = tree.is_split, tree.nodes["child"].astype(np.intp)
    cuts = tree.thresholds()
    means = node_means(tree, tree.values) / model.head.divisor(1)

    def describe(node: int, rule: str, depth: int) -> dict[str, Any]:
        children = []
        if is_split[node] and depth < _LEVELS:
            for is_right in (False, True):
                test = _rule(model, int(tree.nodes["side"][node]), cuts[node], is_right)
                children.append(describe(child[node] + is_right, test, depth + 1))
        answer = _answer(model, means[node], event)
        return {
            "rule": rule,
            "share": float(tree.weight[node]),
            "answer": answer,
            "children": children,
        }

    return describe(0, "all rows", 0)


def _answer(model: ModelRecord, means: Any, event: int) -> str:
    classes = model.label.classes
    if not model.head.averaged:
        return f"adds {means.sum():,.4g}"
    if not classes:
        return f"mean {means[0]:,.6g}"
    shown = event if len(classes) == 2 else means.argmax()
    return f"{means[shown]:.0%} are {classes[shown]!r}"


def _rule(model: ModelRecord, side: int, cut: float, is_right: bool) -> str:
    feature = model.features[feature_of(side)]
    column, transform = model.inputs[feature.input], feature.transform.title.replace("_", " ")
    name = f"{transform} of {column.name}" if transform else column.name
    if cut == EXTREME:
        return f"{name} is {'missing' if is_right else 'present'}"
    levels = list(map(column.level_name, range(len(column.levels) + column.is_verbatim)))
    if isinstance(feature.transform, InSet):
        members = [levels[place] for place in feature.transform.places]
        name, test = column.name, ("is " if is_right else "is not ") + listed(members, 4)
    elif column.kind == CATEGORY and not transform:
        n_left = math.floor(cut) + 1
        test = "is " + listed(levels[n_left:] if is_right else levels[:n_left], 4)
    else:
        is_date = isinstance(column, DateInput) and not transform and abs(cut) < 6e10
        value = f"{_EPOCH + timedelta(seconds=cut):%Y-%m-%d %H:%M}" if is_date else f"{cut:,.6g}"
        test = ("> " if is_right else "\u2264 ") + value
    return f"{name} {test}" + ", or missing" * (is_right == missing_goes_right(side))
