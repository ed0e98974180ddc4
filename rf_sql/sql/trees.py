"""Writes trees as nested CASE expressions."""

from collections.abc import Callable, Mapping

import numpy as np

from rf_sql.forest.arrays import LEAF, Array, Forest, feature_of
from rf_sql.sql.names import Names


def emit_trees(
    forest: Forest,
    names: Names,
    cuts: Mapping[int, str],
    leaves: Mapping[int, str],
    compact: bool = False,
    inlines_sets: bool = False,
) -> list[str]:
    """One expression for each tree, from the SQL of each cut and leaf value.

    The child with fewer leaves and rows goes in THEN, and the other continues as further WHEN arms.
    Each CASE within another has at most a quarter of its leaves times rows, so even a tree
    thousands of levels deep nests only a few times.
    """
    is_split, left = forest.is_split, forest.left_children()
    sizes = np.ones(forest.n_nodes, np.int64)
    for level in reversed(forest.levels()):
        splits = level[is_split[level]]
        sizes[splits] = sizes[left[splits]] + sizes[left[splits] + 1]
    left = np.where(is_split, left, 0)
    right = np.minimum(left + 1, forest.n_nodes - 1)
    burden = sizes * (forest.weight + 1e-9)
    swapped = (is_split & (burden[right] < burden[left])).tolist()

    side, cut = forest.nodes["side"].tolist(), forest.cut_indexes().tolist()
    child = np.where(is_split, left, forest.nodes["child"]).tolist()
    operators, indent = (("<=", ">"), "") if compact else ((" <= ", " > "), " ")
    tests = {own: [names.side(own) + sign for sign in operators] for own in forest.used_sides}
    sets = {own for own in tests if inlines_sets and feature_of(own) in names.sets}
    tests |= {own: names.set_tests(own) for own in sets}

    def emit(node: int, gap: str) -> str:
        if side[node] == LEAF:
            return leaves[child[node]]
        parts, inner = ["CASE"], gap + indent
        while side[node] != LEAF:
            first = emit(child[node] + swapped[node], inner)
            value = "" if side[node] in sets else cuts[cut[node]]
            parts.append(f"{gap}WHEN {tests[side[node]][swapped[node]]}{value} THEN {first}")
            node = child[node] + 1 - swapped[node]
        return "".join(parts) + f" ELSE {leaves[child[node]]} END"

    return [emit(root, " " if compact else "\n     ") for root in forest.roots[:-1].tolist()]


def literals(values: Array, used: Array, literal: Callable[[float], str]) -> dict[int, str]:
    """The SQL of the values at the indexes in `used`."""
    indexes = np.unique(used)
    return dict(zip(indexes.tolist(), map(literal, values[indexes].tolist()), strict=True))
