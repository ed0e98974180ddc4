"""The typical error of the rows in each leaf, for prediction intervals."""

import numpy as np

from rf_sql.forest.arrays import Array
from rf_sql.kernels.growing.bagging import Bagging, draw_bag
from rf_sql.kernels.jit import kernel


@kernel
def leaf_errors(
    bagging: Bagging, tree: int, leaves: Array, n_nodes: int, sizes: Array, totals: Array
) -> Array:
    """For each node of one tree, the mean of `sizes` over the rows of the bag that end there, or 1
    if none is known. Each row outside the bag adds its leaf's mean to its place in `totals`."""
    bag, sums, counts = np.empty(len(leaves)), np.zeros(n_nodes), np.zeros(n_nodes, np.int32)
    draw_bag(bagging, tree, bag)
    for row in range(len(leaves)):
        counted = (bag[row] > 0) & (sizes[row] == sizes[row])
        sums[leaves[row]] += sizes[row] if counted else 0.0
        counts[leaves[row]] += counted
    means = np.empty(n_nodes, np.float32)
    for node in range(n_nodes):
        means[node] = sums[node] / counts[node] if counts[node] else 1.0
    for row in range(len(leaves)):
        totals[row] += means[leaves[row]] * (bag[row] == 0)
    return means
