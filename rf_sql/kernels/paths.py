"""Path contributions without a table of them: rows collect credits as they walk down."""

import numpy as np

from rf_sql.forest.arrays import LEAF, Array
from rf_sql.kernels.jit import feature_of, goes_right, kernel, unsigned
from rf_sql.kernels.vectors import touch


@kernel
def path_credits(
    nodes: Array,
    roots: Array,
    means: Array,
    slot_of_feature: Array,
    ranks: Array,
    columns: Array,
    out: Array,
) -> None:
    """Add to `out[row, slot]` the moves in `means[:, columns[row]]` over the trees between `roots`.

    All rows take a step before any takes the next, so that no step waits for the one before it.
    """
    rows, at = np.empty(len(out), np.uint32), np.empty(len(out), np.uint32)
    words = nodes.view(np.uint32)
    for tree in range(len(roots) - 1):
        root, end = roots[tree], roots[tree + 1]
        if (end - root) * means.shape[1] < 64 * len(
            out
        ):  # reading in order beats missing the cache
            for ahead in range(root, end, 4):
                touch(words, 3 * ahead)
                touch(means, ahead * means.shape[1])
        for row in range(len(out)):
            rows[row], at[row] = row, root
        n_walking = unsigned(len(out) * (nodes[root].side != LEAF))
        while n_walking:
            kept = unsigned(0)
            for i in range(n_walking):
                row, place = rows[i], at[i]
                node, column = nodes[place], columns[row]
                feature = unsigned(feature_of(node.side))
                child = unsigned(
                    root + node.child + goes_right(node.side, node.cut, ranks[feature, row])
                )
                move = means[child, column] - means[place, column]
                out[row, unsigned(slot_of_feature[feature])] += move
                rows[kept], at[kept] = row, child
                kept += unsigned(nodes[child].side != LEAF)
            n_walking = kept
