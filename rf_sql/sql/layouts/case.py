"""The `case` layout: every tree as nested CASE."""

from typing import NamedTuple

import numpy as np

from rf_sql.decision import Step
from rf_sql.forest.arrays import Array, Forest
from rf_sql.forest.build import merge_equal_leaves
from rf_sql.sql.plan import Plan
from rf_sql.sql.trees import emit_trees, literals


class CaseTrees(NamedTuple):
    """With one lane, a tree gives its leaf's value. With more, it gives its leaf's row of
    `leaf_values`, counted from 1, which has a column for each lane."""

    sides: Step
    expressions: list[str]
    leaf_values: Array | None
    layout: str = "case"


def as_case(plan: Plan, some_trees: Forest | None = None) -> CaseTrees:
    forest, dialect = merge_equal_leaves(some_trees or plan.forest), plan.dialect
    is_split, n_lanes = forest.is_split, len(plan.lanes.names)
    used, listed = forest.nodes["child"][~is_split], None
    if n_lanes == 1:
        literal = dialect.whole if plan.lanes.are_whole else dialect.double
        leaves = literals(forest.values[:, 0], used, literal)
    else:
        distinct, counts = np.unique(used, return_counts=True)
        distinct = distinct[np.argsort(-counts, kind="stable")]  # the commonest get short numbers
        leaves = {index: str(place) for place, index in enumerate(distinct.tolist(), 1)}
        listed = forest.values[distinct]
    cuts = literals(forest.cuts.values, forest.cut_indexes()[is_split], dialect.double)
    expressions = emit_trees(forest, plan.names, cuts, leaves, dialect.compact, inlines_sets=True)
    sides = sorted(set(map(plan.names.tested_side, forest.used_sides)))
    return CaseTrees(plan.sides(sides), expressions, listed)
