"""Bins a node's rows by one feature.

A bin has one lane for each class, holding that class's tally. For regression it has two: the
tally, and the weighted sum of targets.
"""

import numpy as np

from rf_sql.forest.arrays import Array
from rf_sql.jit import leading_zeros, step, unsigned
from rf_sql.training.state import WEIGHT_SHIFT, Data, Node, Scratch, Window

WORD = 64  # with no more bins than this, the occupied ones are tracked in a register


@step
def count_lanes(data: Data) -> int:
    return max(data.n_classes, 2)


@step
def window_over(low: int, high: int, n_bins: int) -> Window:
    """The finest window that gives the ranks from `low` to `high` bins of their own."""
    span, room = high - low, n_bins - 3
    shift = max(leading_zeros(room) - leading_zeros(span | 1), 0)
    shift += span >> shift >= room
    return Window(low, shift, (span >> shift) + 3)


@step
def first_rank(window: Window, bin_: int) -> int:
    return window.low + ((bin_ - 2) << window.shift) if bin_ > 1 else 1


@step
def last_rank(window: Window, bin_: int, n_ranks: int) -> int:
    return min(first_rank(window, bin_ + 1) - 1, n_ranks) if bin_ < window.top else n_ranks


@step
def rank_range(ranks: Array, samples: Array, node: Node, stride: int) -> tuple[int, int]:
    """The lowest and highest rank, missing aside, among every `stride`-th row of a node."""
    low, high = 0xFFFFFFFF, 0
    i = node.start
    while i < node.end:
        rank = np.int64(ranks[samples[unsigned(i)].row])
        low, high = min(low, (rank - 1) & 0xFFFFFFFF), max(high, rank)
        i += stride
    return min(low + 1, max(high, 1)), max(high, 1)


@step
def fill(
    data: Data, scratch: Scratch, samples: Array, node: Node, feature: int, window: Window
) -> None:
    """Add the node's rows to the histogram, and mark the bins that they occupy."""
    ranks, histogram, lanes = data.ranks[unsigned(feature)], scratch.histogram, count_lanes(data)
    ranks_are_bins = window.low == 2 and window.shift == 0 and window.top >= data.n_ranks[feature]
    occupied = 0
    for i in range(unsigned(node.start), unsigned(node.end)):
        sample = samples[i]
        tally, target = sample.tally, np.int64(sample.target)
        bin_ = np.int64(ranks[sample.row])
        if not ranks_are_bins:
            lowest = min(bin_, 1)
            bin_ = max(min(((bin_ - window.low) >> window.shift) + 2, window.top), 1) * lowest
        occupied |= 1 << (bin_ & 63)
        if window.top >= WORD:
            scratch.occupied[unsigned(bin_ >> 6)] |= 1 << (bin_ & 63)
        if data.n_classes:
            histogram[unsigned(bin_ * lanes + target)] += tally
        else:
            histogram[unsigned(2 * bin_)] += tally
            histogram[unsigned(2 * bin_ + 1)] += (tally >> WEIGHT_SHIFT) * target
    if window.top < WORD:
        scratch.occupied[0] = occupied
