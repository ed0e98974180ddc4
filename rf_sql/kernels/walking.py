"""The kernels that take ranked rows down trees.

They read each node as one integer of four fields: `child | middle | missing | feature`. In a split,
`middle` is all ones less the last rank that goes left, so adding a row's rank carries into `child`
exactly when the row goes right, and a step has no branch. `missing` is one bit, set if missing
values go right.

For example, let `middle` be four bits wide, and let a split with its left child at 6 send the ranks
up to 3 left. Its `middle` is 15 - 3 = 12:

    rank 3:  12 + 3 = 15 fits in four bits, so `child` stays 6, the left child
    rank 4:  12 + 4 = 16 overflows, so `child` becomes 7, the right child

A missing value has rank 0, and goes left. Where it must go right, subtracting the `missing` bit
wraps it round to the highest rank first.

A leaf is its own child, and its `middle` is the index of its value. That leaves the field's top bit
clear, which marks it and absorbs any carry.
"""

from typing import NamedTuple

import numpy as np

from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import LEAF, Array, Forest
from rf_sql.kernels.jit import feature_of, kernel, missing_goes_right, signed, step, unsigned
from rf_sql.kernels.vectors import INT64S, add_to, advance, load, touch

_BLOCK = 8192  # few enough rows to stay in the cache
_STEPS_BETWEEN_SWEEPS = 4
_NODES_IN_A_CACHE_LINE = 8
_NODES_A_ROW_REPAYS = 64  # reading a whole tree in order is quicker than missing the cache


class Fields(NamedTuple):
    """Where the two upper fields start, in bits."""

    middle: int
    child: int

    @classmethod
    def of(cls, forest: Forest) -> Fields:
        most_cuts, most_nodes = (
            int(np.diff(starts).max()) for starts in (forest.cuts.starts, forest.roots)
        )
        middle = (2 * forest.n_features).bit_length()
        child = middle + max(most_cuts + 2, len(forest.values)).bit_length() + 1
        if child + most_nodes.bit_length() > 64:
            raise RfSqlError("The trees are too large to walk. Raise min_samples_leaf.")
        return cls(middle, child)


@kernel
def pack(nodes: Array, roots: Array, fields: Fields) -> Array:
    packed = np.empty(len(nodes), np.uint64)
    for tree in range(len(roots) - 1):
        for place in range(roots[tree], roots[tree + 1]):
            node = nodes[unsigned(place)]
            first_right, missing = signed(node.cut) + 2, missing_goes_right(node.side)
            split = (signed(node.child) + 1 << fields.child) - (first_right << fields.middle)
            split |= missing << fields.middle - 1 | feature_of(node.side)
            leaf = (place - roots[tree]) << fields.child | signed(node.child) << fields.middle
            packed[unsigned(place)] = leaf if node.side == LEAF else split
    return packed


@step
def _low_middle(fields: Fields) -> int:
    """A mask as wide as the middle field without its top bit."""
    return unsigned((1 << (fields.child - fields.middle - 1)) - 1)


@step
def _walk(
    packed: Array,
    fields: Fields,
    ranks: Array,
    rows: Array,
    at: Array,
    reached: Array,
    any_missing: bool,
) -> None:
    """Take `rows`, which it overwrites, down one tree. `reached[row]` becomes the leaf of each.

    All rows take a step before any takes the next, and every few steps those at a leaf drop out.
    """
    one, middle, child = unsigned(1), unsigned(fields.middle), unsigned(fields.child)
    missing = one << middle - one
    rank_mask = _low_middle(fields) << middle | missing
    n_walking = unsigned(len(rows))
    for i in range(n_walking):
        at[i] = packed[0]
    while n_walking:
        for _ in range(_STEPS_BETWEEN_SWEEPS):
            for i in range(n_walking):
                node = at[i]
                rank = unsigned(ranks[node & missing - one, rows[i]]) << middle
                if any_missing:
                    # Rank 0 wraps round. For the others, the node's own bit makes up for this.
                    rank = (rank - (node & missing)) & rank_mask
                at[i] = packed[(node + rank) >> child]
        kept = unsigned(0)
        for i in range(n_walking):
            node, row = at[i], rows[i]
            at[kept], rows[kept], reached[row] = node, row, node
            kept += (node >> (child - one)) & one
        n_walking = kept


def padded(values: Array) -> Array:
    """Leaf values as the kernels take them: with over two columns, filling whole vectors."""
    width = values.shape[1]
    return np.ascontiguousarray(
        values if width <= 2 else np.pad(values, [(0, 0), (0, -width % INT64S)])
    )


@step
def _add_leaf(totals: Array, row: int, values: Array, fields: Fields, leaf: int) -> None:
    index = (leaf >> unsigned(fields.middle)) & _low_middle(fields)
    width, k = values.shape[1], 0
    if width <= 2:
        totals[row, 0] += values[index, 0]
        if width == 2:
            totals[row, 1] += values[index, 1]
    else:
        while k < width:
            add_to(totals, signed(row) * width + k, load(values, signed(index) * width + k))
            k = advance(k, INT64S)


@kernel
def sum_trees(
    packed: Array, fields: Fields, values: Array, roots: Array, ranks: Array, any_missing: bool
) -> Array:
    """The sum of the leaf values that a block of rows reaches in the trees between `roots`."""
    n_rows = ranks.shape[1]
    rows, (at, reached) = np.empty(n_rows, np.uint32), np.empty((2, n_rows), np.uint64)
    totals = np.zeros((n_rows, values.shape[1]))
    for tree in range(len(roots) - 1):
        root, end = roots[tree], roots[tree + 1]
        if end - root < _NODES_A_ROW_REPAYS * n_rows:
            for place in range(root, end, _NODES_IN_A_CACHE_LINE):
                touch(packed, place)
        for row in range(n_rows):
            rows[row] = row
        # The calls differ only in a constant, for which the compiler makes a tighter loop.
        if any_missing:
            _walk(packed[root:], fields, ranks, rows, at, reached, True)
        else:
            _walk(packed[root:], fields, ranks, rows, at, reached, False)
        for row in range(n_rows):
            _add_leaf(totals, row, values, fields, reached[row])
    return totals


@kernel
def walk_rows(packed: Array, fields: Fields, ranks: Array, rows: Array) -> Array:
    """The packed leaf of one tree that each of the given rows reaches."""
    at, reached = np.empty(_BLOCK, np.uint64), np.empty(ranks.shape[1], np.uint64)
    walking, leaves = np.empty(_BLOCK, np.uint32), np.empty(len(rows), np.uint64)
    for start in range(0, len(rows), _BLOCK):
        block = rows[start : start + _BLOCK]
        for i in range(len(block)):
            walking[i] = block[i]
        _walk(packed, fields, ranks, walking[: len(block)], at, reached, True)
        for i in range(len(block)):
            leaves[start + i] = reached[block[i]]
    return leaves


@kernel
def add_leaves(
    fields: Fields, values: Array, rows: Array, leaves: Array, totals: Array, counts: Array
) -> None:
    """Add the values of one tree's packed leaves to the totals of the rows that reached them."""
    for i in range(len(rows)):
        _add_leaf(totals, rows[i], values, fields, leaves[i])
        counts[rows[i]] += 1
