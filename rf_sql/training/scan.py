"""Finds the best cut in one feature's histogram."""

from rf_sql.jit import step, trailing_zeros, unsigned
from rf_sql.training.criteria import gain_of_classes, gain_of_sums
from rf_sql.training.histogram import count_lanes
from rf_sql.training.state import (
    COUNT_MASK,
    WEIGHT_SHIFT,
    Data,
    Node,
    Rules,
    Scratch,
    Split,
    Window,
)


@step
def no_split() -> Split:
    return Split(-1.0, 0, Window(0, 0, 0), 0, 0, 0, False)


@step
def _take_bin(data: Data, scratch: Scratch, node: Node, bin_: int, keep: int) -> tuple[int, int]:
    """Move a bin to the left of the cut, and return its tally and its sum of targets.

    `keep` is a mask for what stays in the histogram: all bits, or none.
    """
    histogram, start = scratch.histogram, bin_ * count_lanes(data)
    if data.n_classes > 2:
        tally = 0
        for k in range(node.n_present):
            lane = unsigned(start + scratch.classes[k])
            tally += histogram[lane]
            scratch.class_left[k] += histogram[lane] >> WEIGHT_SHIFT
            histogram[lane] &= keep
        return tally, 0
    first, second = histogram[unsigned(start)], histogram[unsigned(start + 1)]
    histogram[unsigned(start)], histogram[unsigned(start + 1)] = first & keep, second & keep
    return (first + second, second >> WEIGHT_SHIFT) if data.n_classes else (first, second)


@step
def _fits(rules: Rules, node: Node, tally: int) -> bool:
    enough_rows = tally & COUNT_MASK >= rules.min_leaf_rows
    return enough_rows & (tally >> WEIGHT_SHIFT >= node.min_leaf_weight)


@step
def _sweep(
    data: Data, rules: Rules, scratch: Scratch, node: Node, top: int, missing_left: bool
) -> tuple[float, int, int]:
    """Try a cut after each occupied bin. Returns the best gain, its bin and its left tally.

    The sweep that sends missing values right comes last, and clears the bins as it reads them.
    """
    keep = -1 if missing_left else 0
    for k in range(node.n_present):
        scratch.class_left[k] = 0
    tally, total = _take_bin(data, scratch, node, 0, keep) if missing_left else (0, 0)
    best_gain, best_bin, best_tally = -1.0, 0, 0
    for word in range((top >> 6) + 1):
        bins = scratch.occupied[word] & (-1 if word else ~1)
        while bins:
            bin_ = (word << 6) + trailing_zeros(bins)
            bins &= bins - 1
            more_tally, more_total = _take_bin(data, scratch, node, bin_, keep)
            tally, total = tally + more_tally, total + more_total
            if data.n_classes > 2:
                gain = gain_of_classes(data, rules.criterion, scratch, node, tally >> WEIGHT_SHIFT)
            else:
                gain = gain_of_sums(data, rules.criterion, node, tally >> WEIGHT_SHIFT, total)
            valid = _fits(rules, node, tally) & _fits(rules, node, node.tally - tally)
            if valid & (gain > best_gain):
                best_gain, best_bin, best_tally = gain, bin_, tally
    return best_gain, best_bin, best_tally


@step
def _next_occupied(scratch: Scratch, after: int, top: int) -> int:
    for word in range(after >> 6, (top >> 6) + 1):
        bins = scratch.occupied[word] & (-2 << (after & 63) if word == after >> 6 else -1)
        if bins:
            return (word << 6) + trailing_zeros(bins)
    return 0


@step
def scan(
    data: Data, rules: Rules, scratch: Scratch, node: Node, feature: int, window: Window
) -> Split:
    """The best split between the filled bins, which are left empty."""
    has_missing = scratch.occupied[0] & 1
    best_gain, left_bin, left_tally, missing_left = -1.0, 0, 0, False
    for side in range(has_missing, -1, -1):
        gain, bin_, tally = _sweep(data, rules, scratch, node, window.top, side == 1)
        if gain > best_gain:
            best_gain, left_bin, left_tally, missing_left = gain, bin_, tally, side == 1
    if has_missing:
        _take_bin(data, scratch, node, 0, 0)
    else:
        missing_left = left_tally >> WEIGHT_SHIFT > (node.tally - left_tally) >> WEIGHT_SHIFT
    right_bin = _next_occupied(scratch, left_bin, window.top)
    scratch.occupied[0] = 0
    for word in range(window.top >> 6):
        scratch.occupied[word + 1] = 0
    return Split(best_gain, feature, window, left_bin, right_bin, left_tally, missing_left)
