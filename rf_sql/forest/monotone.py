"""Makes trees monotonic, by bounding their leaves."""

from dataclasses import replace

import numpy as np

from rf_sql.forest.arrays import WHOLE_SHARE, Array, Forest
from rf_sql.forest.build import to_votes
from rf_sql.forest.means import node_means, splits_by_level


def make_monotone(forest: Forest, directions: Array, hard_votes: bool) -> Forest:
    """`directions` holds 1 for each feature with which the value, or the second class's share, may
    only rise, and -1 for each with which it may only fall.

    Say a split on a rising feature has children whose means are 10 and 20. Every leaf on the left
    is then held to at most 15 and every leaf on the right to at least 15, whatever splits follow.
    """
    means, features = node_means(forest, forest.values[:, -1:])[:, 0], forest.features()
    low, high = np.full(forest.n_nodes, -np.inf), np.full(forest.n_nodes, np.inf)
    for splits, left in splits_by_level(forest):
        bounds = low[splits], high[splits]
        middle = (np.clip(means[left], *bounds) + np.clip(means[left + 1], *bounds)) / 2
        for child, side in ((left, -1), (left + 1, 1)):
            direction = side * directions[features[splits]]
            low[child] = np.where(direction > 0, middle, bounds[0])
            high[child] = np.where(direction < 0, middle, bounds[1])
    is_leaf, has_classes = ~forest.is_split, forest.values.shape[1] == 2
    bounded = np.clip(means, low, high)[is_leaf]
    if has_classes:
        bounded = np.rint(bounded)
    distinct, index = np.unique(bounded, return_inverse=True)
    values = np.stack([WHOLE_SHARE - distinct, distinct] if has_classes else [distinct], axis=1)
    nodes = forest.nodes.copy()
    nodes["child"][is_leaf] = index
    return replace(forest, nodes=nodes, values=to_votes(values) if hard_votes else values)
