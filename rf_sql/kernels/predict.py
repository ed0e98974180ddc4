"""Native prediction: the reference that all SQL is compared with."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

import numpy as np

from rf_sql.forest.arrays import Array, Forest
from rf_sql.kernels.ranks import to_ranks
from rf_sql.kernels.walking import Fields, pack, padded, sum_trees, walk_rows
from rf_sql.parallel import count_workers, on_threads, slices

_FEWEST_FOR_A_THREAD = 256
_SMALLEST_BLOCK, _LARGEST_BLOCK = 4096, 16384
_packed: WeakKeyDictionary[Forest, tuple[Array, Fields, Array]] = WeakKeyDictionary()


def predict_totals(forest: Forest, matrix: Array, n_jobs: int | None = None) -> Array:
    """Sum the leaf values of every tree for each row of a (n_rows, n_features) matrix."""
    return _totals(forest, len(matrix), lambda rows: to_ranks(matrix[rows], forest.cuts), n_jobs)


def ranked_totals(forest: Forest, ranks: Array, n_jobs: int | None = None) -> Array:
    """`predict_totals` for rows that are already ranked."""
    return _totals(
        forest, ranks.shape[1], lambda rows: np.ascontiguousarray(ranks[:, rows]), n_jobs
    )


def _totals(
    forest: Forest, n_rows: int, ranks_of: Callable[[slice], Array], n_jobs: int | None
) -> Array:
    if forest not in _packed:
        fields = Fields.of(forest)
        _packed[forest] = pack(forest.nodes, forest.roots, fields), fields, padded(forest.values)
    packed, fields, values = _packed[forest]
    workers, width = count_workers(n_jobs), forest.values.shape[1]
    # The trees are always summed in two halves, so that rounding does not depend on the threads.
    halves = [forest.roots[: forest.n_trees // 2 + 1], forest.roots[forest.n_trees // 2 :]]

    def block(rows: slice, threads: int = 1) -> Array:
        ranks = ranks_of(rows)
        any_missing = not ranks.all()
        first, second = on_threads(
            lambda roots: sum_trees(packed, fields, values, roots, ranks, any_missing),
            halves,
            threads,
        )
        return first[:, :width] + second[:, :width]

    # The rows that go down a tree together must be enough to pay for loading it.
    size = min(max(forest.n_nodes // forest.n_trees, _SMALLEST_BLOCK), _LARGEST_BLOCK)
    if n_rows <= size:
        return block(slice(None), workers if n_rows >= _FEWEST_FOR_A_THREAD else 1)
    n_blocks = -(-n_rows // (size * workers)) * workers  # the same number for each worker
    pieces, totals = slices(n_rows, -(-n_rows // n_blocks)), np.empty((n_rows, width))
    for rows, own in zip(pieces, on_threads(block, pieces, workers), strict=True):
        totals[rows] = own
    return totals


def tree_leaves(forest: Forest, fields: Fields, tree: int, ranks: Array, rows: Array) -> Array:
    """The packed leaf of one tree that each of the given rows reaches."""
    nodes = forest.nodes[forest.span(tree)]
    return walk_rows(pack(nodes, np.array([0, len(nodes)]), fields), fields, ranks, rows)


def find_leaves(forest: Forest, matrix: Array) -> Array:
    """The leaf that each row reaches in each tree, counted from its root: (n_rows, n_trees)."""
    ranks, fields = to_ranks(matrix, forest.cuts), Fields.of(forest)
    rows = np.arange(len(matrix), dtype=np.uint32)
    leaves = [tree_leaves(forest, fields, tree, ranks, rows) for tree in range(forest.n_trees)]
    return (np.stack(leaves, axis=1) >> fields.child).astype(np.int64)


def tree_values(forest: Forest, matrix: Array) -> Array:
    """Each tree's own answer for each row: (n_rows, n_trees, n_classes or 1)."""
    return forest.values[forest.nodes["child"][find_leaves(forest, matrix) + forest.roots[:-1]]]
