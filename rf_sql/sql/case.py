"""Writes trees as nested CASE expressions."""

from collections.abc import Callable, Sequence

import numpy as np

from rf_sql.forest.arrays import LEAF, Array, Forest

_LONGEST_CHAIN = 32


def emit_trees(
    forest: Forest,
    names: dict[int, str],
    cuts: Sequence[str],
    leaves: Sequence[str] | dict[int, str],
) -> list[str]:
    """One expression for each tree, from the SQL of each column, cut and leaf value.

    The child with fewer leaves and rows goes in THEN, and the other continues as further WHEN arms.
    Each CASE within another has at most a quarter of its leaves times rows, so even a tree
    thousands of levels deep nests only a few times.
    """
    nodes, left = forest.nodes, forest.left_children()
    is_split = nodes["column"] != LEAF
    sizes = np.ones(forest.n_nodes, np.int64)
    for level in reversed(forest.levels()):
        splits = level[is_split[level]]
        sizes[splits] = sizes[left[splits]] + sizes[left[splits] + 1]
    left = np.where(is_split, left, 0)
    right = np.minimum(left + 1, forest.n_nodes - 1)
    burden = sizes * (forest.weight + 1e-9)
    right_first = is_split & (burden[right] < burden[left])

    column, swapped = nodes["column"].tolist(), right_first.tolist()
    cut = (forest.cuts.starts[np.maximum(nodes["column"], 0) >> 1] + nodes["cut"]).tolist()
    child = np.where(is_split, left, nodes["child"]).tolist()

    def emit(node: int) -> str:
        if column[node] == LEAF:
            return leaves[child[node]]
        parts = ["CASE"]
        while column[node] != LEAF:
            test = f"{names[column[node]]}{'>' if swapped[node] else '<='}{cuts[cut[node]]}"
            parts.append(f" WHEN {test} THEN {emit(child[node] + swapped[node])}")
            node = child[node] + 1 - swapped[node]
        return "".join(parts) + f" ELSE {leaves[child[node]]} END"

    return [emit(root) for root in forest.roots[:-1].tolist()]


def literals(values: Array, used: Array, literal: Callable[[float], str]) -> list[str]:
    """The SQL of the values at the indexes in `used`. The others are left empty."""
    texts = [""] * len(values)
    indexes = np.unique(used)
    for index, value in zip(indexes.tolist(), values[indexes].tolist(), strict=True):
        texts[index] = literal(value)
    return texts


def cut_literals(forest: Forest, literal: Callable[[float], str]) -> list[str]:
    splits = forest.nodes[forest.nodes["column"] != LEAF]
    used = forest.cuts.starts[splits["column"] >> 1] + splits["cut"]
    return literals(forest.cuts.values, used, literal)


def chain(terms: Sequence[str], operator: str = " + ") -> str:
    """Join terms in bracketed groups, since engines limit the depth of an expression."""
    while len(terms) > _LONGEST_CHAIN:
        terms = [f"({operator.join(group)})" for group in groups(terms, _LONGEST_CHAIN)]
    return operator.join(terms)


def call(function: str, terms: Sequence[str]) -> str:
    """Call GREATEST or the like in groups, since engines limit the number of arguments."""
    while len(terms) > 1:
        terms = [
            f"{function}({', '.join(group)})" if len(group) > 1 else group[0]
            for group in groups(terms, 100)
        ]
    return terms[0]


def groups(terms: Sequence[str], size: int) -> list[Sequence[str]]:
    return [terms[start : start + size] for start in range(0, len(terms), size)]
