"""How much a split lowers impurity. Every gain is multiplied by the node's weight.

A node with two classes is scored like a regression on 0 and 1, which needs no loop over classes.
"""

import math

import numpy as np

from rf_sql.kernels.growing.state import ENTROPY, POISSON, Data, Node, Scratch, weight_of
from rf_sql.kernels.jit import signed, step, unsigned
from rf_sql.kernels.vectors import INT64S, advance, load, repeated, sum_of


@step
def x_log_x(data: Data, x: int) -> float:
    if x < len(data.x_log_x):
        return data.x_log_x[unsigned(x)]
    return x * math.log(x)


@step
def binary_entropy(data: Data, weight: int, ones: int) -> float:
    return x_log_x(data, weight) - (x_log_x(data, ones) + x_log_x(data, weight - ones))


@step
def impurity_of_two(data: Data, criterion: int, weight: int, ones: int) -> float:
    if criterion == ENTROPY:
        return binary_entropy(data, weight, ones)
    return 2.0 * ones * (weight - ones) / weight


@step
def impurity_of_classes(
    data: Data, criterion: int, scratch: Scratch, n_classes: int, weight: int
) -> tuple[int, float]:
    """The sum of the squared weights in `scratch.class_total`, and their impurity."""
    squares, logs = 0, 0.0
    for k in range(n_classes):
        own = weight_of(scratch.class_total[k])
        squares += own * own
        logs += x_log_x(data, own) if criterion == ENTROPY else 0.0
    if criterion == ENTROPY:
        return squares, x_log_x(data, weight) - logs
    return squares, (weight * weight - squares) / weight


@step
def _poisson_score(node: Node, weight: int, total: float) -> float:
    labels = total + node.origin * weight
    return labels * math.log(labels / weight) if labels > 0 else -math.inf


@step
def gain_of_sums(data: Data, criterion: int, node: Node, left: int, left_total: float) -> float:
    """The gain when a weight of `left`, whose targets add up to `left_total`, goes left."""
    weight = weight_of(node.tally)
    right, right_total = weight - left, node.total - left_total
    if criterion == ENTROPY:
        after = binary_entropy(data, left, signed(left_total))
        after += binary_entropy(data, right, signed(right_total))
        return max(node.impurity - after, 0.0)
    if criterion == POISSON:
        after = _poisson_score(node, left, left_total) + _poisson_score(node, right, right_total)
        if after == -math.inf:  # a child that predicts 0 has infinite deviance
            return -1.0
        return max(after - _poisson_score(node, weight, node.total), 0.0)
    on_left = float(np.int32(left))  # vectors convert only 32 bits at once
    gap = left_total * weight - float(node.total) * on_left
    return gap * gap * node.gain_scale / (on_left * (weight - on_left))


@step
def gain_of_classes(data: Data, criterion: int, scratch: Scratch, node: Node, tally: int) -> float:
    """The gain when `scratch.class_left`, which adds up to `tally`, goes left."""
    weight, left = weight_of(node.tally), weight_of(tally)
    right, on_left, in_node = weight - left, scratch.class_left, scratch.class_total
    if criterion == ENTROPY:
        after = x_log_x(data, left) + x_log_x(data, right)
        for k in range(node.n_classes):
            after -= x_log_x(data, weight_of(on_left[k]))
            after -= x_log_x(data, weight_of(in_node[k] - on_left[k]))
        return max(node.impurity - after, 0.0)
    left_squares = right_squares = repeated(on_left, 0)
    k = 0
    while k < node.n_classes:
        lefts = weight_of(load(on_left, k))
        rights = weight_of(load(in_node, k) - load(on_left, k))
        left_squares, right_squares = left_squares + lefts * lefts, right_squares + rights * rights
        k = advance(k, INT64S)
    after = float(sum_of(left_squares)) * right + float(sum_of(right_squares)) * left
    return max(after / float(left * right) - node.total / weight, 0.0)
