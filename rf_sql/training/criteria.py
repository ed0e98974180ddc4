"""How much a split lowers impurity. Every gain is multiplied by the node's weight.

A node with two classes is scored like a regression on 0 and 1, which needs no loop over classes.
"""

import math

from rf_sql.jit import step, unsigned
from rf_sql.training.state import ENTROPY, POISSON, WEIGHT_SHIFT, Data, Node, Scratch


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
    data: Data, criterion: int, scratch: Scratch, n_present: int, weight: int
) -> tuple[int, float]:
    """The sum of the squares of `scratch.class_total`, and its impurity."""
    squares, logs = 0, 0.0
    for k in range(n_present):
        squares += scratch.class_total[k] * scratch.class_total[k]
        logs += x_log_x(data, scratch.class_total[k]) if criterion == ENTROPY else 0.0
    if criterion == ENTROPY:
        return squares, x_log_x(data, weight) - logs
    return squares, (weight * weight - squares) / weight


@step
def _poisson_score(node: Node, weight: int, total: int) -> float:
    labels = total + node.origin * weight
    return labels * math.log(labels / weight) if labels > 0 else -math.inf


@step
def gain_of_sums(data: Data, criterion: int, node: Node, left: int, left_total: int) -> float:
    """The gain when a weight of `left`, whose targets add up to `left_total`, goes left."""
    weight = node.tally >> WEIGHT_SHIFT
    right, right_total = weight - left, node.total - left_total
    if criterion == ENTROPY:
        after = binary_entropy(data, left, left_total) + binary_entropy(data, right, right_total)
        return max(node.impurity - after, 0.0)
    if criterion == POISSON:
        after = _poisson_score(node, left, left_total) + _poisson_score(node, right, right_total)
        if after == -math.inf:  # a child that predicts 0 has infinite deviance
            return -1.0
        return max(after - _poisson_score(node, weight, node.total), 0.0)
    gap = float(left_total) * weight - float(node.total) * left
    return gap * gap * node.gain_scale / (float(left) * (float(weight) - float(left)))


@step
def gain_of_classes(data: Data, criterion: int, scratch: Scratch, node: Node, left: int) -> float:
    """The gain when `scratch.class_left`, which weighs `left` in all, goes left."""
    weight = node.tally >> WEIGHT_SHIFT
    right = weight - left
    if criterion == ENTROPY:
        after = x_log_x(data, left) + x_log_x(data, right)
        for k in range(node.n_present):
            on_left = scratch.class_left[k]
            after -= x_log_x(data, on_left) + x_log_x(data, scratch.class_total[k] - on_left)
        return max(node.impurity - after, 0.0)
    left_squares = right_squares = 0
    for k in range(node.n_present):
        on_left = scratch.class_left[k]
        on_right = scratch.class_total[k] - on_left
        left_squares += on_left * on_left
        right_squares += on_right * on_right
    after = (float(left_squares) * right + float(right_squares) * left) / float(left * right)
    return max(after - node.total / weight, 0.0)
