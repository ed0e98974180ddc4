"""Native prediction: the reference that all SQL is compared with."""

import numpy as np

from rf_sql.forest.arrays import LEAF, Array, Forest
from rf_sql.forest.ranks import to_ranks
from rf_sql.jit import kernel, step, unsigned
from rf_sql.parallel import count_workers, on_threads, slices

# Rows that go down one tree together: enough to pay for loading it, few enough to stay in cache.
BLOCK = 8192
_FEWEST_FOR_A_THREAD = 256


def predict_totals(forest: Forest, matrix: Array, n_jobs: int | None = None) -> Array:
    """Sum the leaf values of every tree for each row of a (n_rows, n_features) matrix."""
    totals = np.zeros((len(matrix), forest.values.shape[1]))

    def add(rows: slice) -> None:
        add_trees(forest, to_ranks(matrix[rows], forest.cuts), totals[rows])

    list(on_threads(add, _blocks(len(matrix), n_jobs), n_jobs))
    return totals


def ranked_totals(forest: Forest, ranks: Array, n_jobs: int | None = None) -> Array:
    """`predict_totals` for rows that are already ranked."""
    totals = np.zeros((ranks.shape[1], forest.values.shape[1]))

    def add(rows: slice) -> None:
        add_trees(forest, np.ascontiguousarray(ranks[:, rows]), totals[rows])

    list(on_threads(add, _blocks(len(totals), n_jobs), n_jobs))
    return totals


def add_trees(forest: Forest, ranks: Array, totals: Array) -> None:
    _add_trees(forest.nodes, forest.roots, forest.values, ranks, totals)


def find_leaves(forest: Forest, matrix: Array) -> Array:
    """The leaf that each row reaches in each tree, counted from its root: (n_rows, n_trees)."""
    ranks = to_ranks(matrix, forest.cuts)
    rows = np.arange(len(matrix), dtype=np.uint32)
    trees = (forest.nodes[forest.span(tree)] for tree in range(forest.n_trees))
    return np.stack([walk_rows(nodes, ranks, rows) for nodes in trees], axis=1).astype(np.int64)


def tree_values(forest: Forest, matrix: Array) -> Array:
    """Each tree's own answer for each row: (n_rows, n_trees, n_classes or 1)."""
    return forest.values[forest.nodes["child"][find_leaves(forest, matrix) + forest.roots[:-1]]]


def _blocks(n_rows: int, n_jobs: int | None) -> list[slice]:
    share = -(-n_rows // count_workers(n_jobs))
    return slices(n_rows, min(BLOCK, max(share, _FEWEST_FOR_A_THREAD)))


@step
def _walk(nodes: Array, ranks: Array, walkers: Array, n_walking: int, reached: Array) -> None:
    """Take rows down one tree, and record in `reached[row]` the leaf of each.

    A walker is `node << 32 | row`. All of them take one step before any takes the next, and
    those at a leaf drop out, so the loop has no branch that depends on the data.
    """
    while n_walking:
        kept = unsigned(0)
        for i in range(n_walking):
            row, at = walkers[i] & unsigned(0xFFFFFFFF), walkers[i] >> unsigned(32)
            node = nodes[at]
            reached[row] = at
            missing_right = node.column & 1
            # Subtracting 1 wraps a missing value's rank round from the lowest to the highest.
            rank = np.uint32(ranks[unsigned(max(node.column, 0) >> 1), row] - missing_right)
            goes_right = np.int64(rank) + missing_right > np.int64(node.cut) + 1
            walkers[kept] = (unsigned(node.child) + unsigned(goes_right)) << unsigned(32) | row
            kept += unsigned(node.column != LEAF)
        n_walking = np.int64(kept)


@step
def _add_value(totals: Array, row: int, values: Array, index: int) -> None:
    if values.shape[1] <= 2:  # a loop this short costs more than its work
        totals[row, 0] += values[index, 0]
        if values.shape[1] == 2:
            totals[row, 1] += values[index, 1]
    else:
        for k in range(values.shape[1]):
            totals[row, k] += values[index, k]


@kernel
def _add_trees(nodes: Array, roots: Array, values: Array, ranks: Array, totals: Array) -> None:
    n_rows = ranks.shape[1]
    walkers, reached = np.empty(n_rows, np.uint64), np.empty(n_rows, np.uint32)
    for tree in range(len(roots) - 1):
        own = nodes[roots[tree] : roots[tree + 1]]
        for row in range(n_rows):
            walkers[row] = row
        _walk(own, ranks, walkers, n_rows, reached)
        for row in range(n_rows):
            _add_value(totals, row, values, own[reached[row]].child)


@kernel
def walk_rows(nodes: Array, ranks: Array, rows: Array) -> Array:
    """The leaf of one tree that each of the given rows reaches."""
    walkers, reached = np.empty(BLOCK, np.uint64), np.empty(ranks.shape[1], np.uint32)
    leaves = np.empty(len(rows), np.uint32)
    for start in range(0, len(rows), BLOCK):
        block = rows[start : start + BLOCK]
        for i in range(len(block)):
            walkers[i] = block[i]
        _walk(nodes, ranks, walkers, len(block), reached)
        for i in range(len(block)):
            leaves[start + i] = reached[block[i]]
    return leaves


@kernel
def add_leaves(
    nodes: Array, values: Array, rows: Array, leaves: Array, totals: Array, counts: Array
) -> None:
    """Add the values of one tree's leaves to the totals of the rows that reached them."""
    for i in range(len(rows)):
        _add_value(totals, rows[i], values, nodes[leaves[i]].child)
        counts[rows[i]] += 1
