"""The `arrays` layout in Spark: the nodes as constant arrays, which a loop walks.

Spark takes longer to plan a large CASE than to run it, and cannot compile it to Java.
"""

from typing import NamedTuple

import numpy as np

from rf_sql.decision import Step
from rf_sql.forest.arrays import Array, Forest
from rf_sql.limits import check_limit
from rf_sql.sql.plan import Plan

_MOST_NODES = 500_000


class Walk(NamedTuple):
    """A row at node n goes to `low[n]` if its side in `slot[n]` is at most `cut[n]`, and else to
    `high[n]`. A leaf leads to itself."""

    slot: Array  # a place among the forest's used sides
    cut: Array
    low: Array
    high: Array
    value: Array  # a leaf's row of the forest's values

    @classmethod
    def of(cls, forest: Forest) -> Walk:
        is_split = forest.is_split
        low = np.where(is_split, forest.left_children(), np.arange(forest.n_nodes))
        slot = np.searchsorted(forest.used_sides, forest.nodes["side"])
        value = np.where(is_split, 0, forest.nodes["child"])
        return cls(slot, forest.thresholds(), low, low + is_split, value)


class ArrayTrees(NamedTuple):
    sides: Step
    walk: Walk
    roots: Array
    depths: Array
    leaf_values: Array
    layout: str = "arrays"


def as_arrays(plan: Plan) -> ArrayTrees:
    forest = plan.forest
    remedy = f"Train with --max-leaf-nodes {max(2, _MOST_NODES // forest.n_trees // 2)}."
    check_limit(forest.n_nodes, _MOST_NODES, f"nodes in {plan.dialect.title}", remedy)
    depths = np.ones(forest.n_trees, np.int64)
    for depth, level in enumerate(forest.levels()[1:], 1):
        depths[np.searchsorted(forest.roots, level, "right") - 1] = depth
    walk = Walk.of(forest)
    walk = walk._replace(cut=np.where(forest.is_split, walk.cut, 0))
    return ArrayTrees(plan.sides(forest.used_sides), walk, forest.roots[:-1], depths, forest.values)
