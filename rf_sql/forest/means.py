"""The value of every node, and not only of the leaves."""

from dataclasses import replace

import numpy as np

from rf_sql.forest.arrays import Array, Forest


def splits_by_level(forest: Forest) -> list[tuple[Array, Array]]:
    """For each depth from the roots down, its splits and their left children."""
    is_split, left = forest.is_split, forest.left_children()
    splits = (level[is_split[level]] for level in forest.levels()[:-1])
    return [(own, left[own]) for own in splits]


def node_means(forest: Forest, values: Array) -> Array:
    """Each node's mean of `values` over the training weight in its leaves: (n_nodes, n_columns)."""
    means = values[np.where(forest.is_split, 0, forest.nodes["child"])]
    for splits, left in reversed(splits_by_level(forest)):
        low, high = (forest.weight[own].astype(np.float64) + 1e-300 for own in (left, left + 1))
        on_left = means[left]
        means[splits] = on_left + (means[left + 1] - on_left) * (high / (low + high))[:, None]
    return means


def leaf_values(forest: Forest) -> Array:
    """A row of values for each leaf, in the order of the nodes."""
    return forest.values[forest.nodes["child"][~forest.is_split]]


def with_leaf_values(forest: Forest, values: Array) -> Forest:
    """The same trees, in which each leaf has its own row of `values`."""
    nodes = forest.nodes.copy()
    nodes["child"][~forest.is_split] = np.arange(len(values))
    return replace(forest, nodes=nodes, values=values)
