"""Exact path-dependent TreeSHAP, by quadrature.

For an input on the path to a leaf, let z be the share of the training weight that passes its tests
there, and o be 1 if the row passes them and 0 if not. Let g(t) = z + (o - z) t. The leaf gives that
input

    the leaf's value * the integral from 0 to 1 of (o - z) / g(t) * the product of every g(t)

which is a polynomial, so a few Gauss-Legendre points make it exact. For one split that sends the
row and 30% of the weight to a leaf of 10, and the rest to a leaf of 20, the input gets
10 * (1 - 0.3) + 20 * (0 - 0.7) = -7: from the mean of 17 to the prediction of 10.

One depth-first pass carries the product down and the sum of value * product up. Each edge credits
its input with that sum times (o - z) / g, less the same term for the last edge above it that tests
the same input, which it supersedes. A block of rows takes the pass together.
"""

from typing import Any

import numpy as np

from rf_sql.forest.arrays import LEAF, Array
from rf_sql.kernels.jit import feature_of, goes_right, kernel, step, unsigned

BLOCK = 64

# An edge of the path in hand. Level 0 is the root, which every row and all the weight reach.
_EDGE = np.dtype(
    [
        ("node", np.int64),  # where it leads
        ("slot", np.int64),
        ("earlier", np.int64),  # the level of the last edge above with the same slot, or 0
        ("children_done", np.int64),
        ("ratio", np.float64),  # the share of the parent's weight that takes it
        ("z", np.float64),
    ]
)


@step
def _descend(
    edge: Any,
    z_before: float,
    points: Array,
    passed: Array,
    passes: Array,
    above: Array,
    product: Array,
) -> None:
    """Replace the input's earlier g in the product by its new one."""
    for q in range(len(points)):
        t = points[q]
        scale = 1 / (z_before * (1 - t) + t)
        if_passed, if_passes = edge.z * (1 - t) * scale - edge.ratio, t * scale
        ratio = edge.ratio
        for b in range(BLOCK):
            product[q, b] = above[q, b] * (ratio + passed[b] * if_passed + passes[b] * if_passes)


@step
def _ascend(
    edge: Any,
    z_before: float,
    points: Array,
    weights: Array,
    passed: Array,
    passes: Array,
    sums: Array,
    above: Array,
    credit: Array,
) -> None:
    """Credit the edge's input, and hand the sums on to the parent."""
    for q in range(len(points)):
        t = points[q]
        before, fails = (1 - z_before) / (z_before * (1 - t) + t), -1 / (1 - t)
        if_passed = (fails - before) * weights[q]
        if_passes = ((1 - edge.z) / (edge.z * (1 - t) + t) - fails) * weights[q]
        for b in range(BLOCK):
            own = sums[q, b]
            credit[b] += own * (passed[b] * if_passed + passes[b] * if_passes)
            above[q, b] += own


def shap_block(
    nodes: Array,
    roots: Array,
    weight: Array,
    means: Array,
    slot_of_feature: Array,
    depth: int,
    points: Array,
    weights: Array,
    ranks: Array,
    columns: Array,
    out: Array,
) -> None:
    """Add to `out[slot, row]` the SHAP values of `means[:, columns[row]]`, for BLOCK rows."""
    path, latest = np.zeros(depth + 1, _EDGE), np.zeros(len(out), np.int64)
    passing = np.ones((depth + 1, BLOCK))
    products = np.ones((depth + 1, len(points), BLOCK))
    sums, values = np.zeros((depth + 1, len(points), BLOCK)), np.empty(BLOCK)
    for root in roots[:-1]:
        level = 0
        path[0].node, path[0].children_done, path[0].z = root, 0, 1.0
        while True:
            edge = path[level]
            node = nodes[edge.node]
            if node.side != LEAF and edge.children_done < 2:
                is_right, left, down = edge.children_done, root + node.child, path[level + 1]
                edge.children_done += 1
                side, cut, feature = node.side, node.cut, unsigned(feature_of(node.side))
                down.node, down.slot, down.children_done = (
                    left + is_right,
                    slot_of_feature[feature],
                    0,
                )
                down.earlier, latest[down.slot] = latest[down.slot], level + 1
                both = np.float64(weight[left]) + weight[left + 1] + 2e-300
                down.ratio = (weight[down.node] + 1e-300) / both
                z_before, passed, passes = (
                    path[down.earlier].z,
                    passing[down.earlier],
                    passing[level + 1],
                )
                down.z = z_before * down.ratio
                for b in range(BLOCK):
                    passes[b] = passed[b] * (goes_right(side, cut, ranks[feature, b]) == is_right)
                _descend(
                    down, z_before, points, passed, passes, products[level], products[level + 1]
                )
                level += 1
                own, child = sums[level], nodes[down.node]
                if child.side != LEAF:
                    for q in range(len(points)):
                        for b in range(BLOCK):
                            own[q, b] = 0
                    continue
                if means.shape[1] == 1:
                    values[:] = means[down.node, 0]
                else:
                    for b in range(BLOCK):
                        values[b] = means[down.node, columns[b]]
                for q in range(len(points)):
                    for b in range(BLOCK):
                        own[q, b] = products[level, q, b] * values[b]
            elif level:
                _ascend(
                    edge,
                    path[edge.earlier].z,
                    points,
                    weights,
                    passing[edge.earlier],
                    passing[level],
                    sums[level],
                    sums[level - 1],
                    out[edge.slot],
                )
                latest[edge.slot] = edge.earlier
                level -= 1
            else:
                break


shap_block = kernel(shap_block, fastmath={"contract"})
