"""Bins a node's rows by one feature.

A bin has one lane for each class, holding that class's tally. For regression it has two: the
tally, and the weighted sum of targets.
"""

from rf_sql.forest.arrays import Array
from rf_sql.jit import add_pair, leading_zeros, signed, step, unsigned
from rf_sql.training.state import WEIGHT_SHIFT, Data, Node, Scratch, Window

WORD = 64  # with no more bins than this, the occupied ones are tracked in a register


@step
def count_lanes(data: Data) -> int:
    return max(data.n_classes, 2)


@step
def window_over(low: int, high: int, n_bins: int, has_outliers: bool) -> Window:
    """The finest window that gives the ranks from `low` to `high` bins of their own."""
    span, room = high - low, n_bins - 3
    shift = max(leading_zeros(room) - leading_zeros(span | 1), 0)
    shift += span >> shift >= room
    return Window(low, shift, (span >> shift) + 3, has_outliers)


@step
def first_rank(window: Window, bin_: int) -> int:
    return window.low + ((bin_ - 2) << window.shift) if bin_ > 1 else 1


@step
def last_rank(window: Window, bin_: int, n_ranks: int) -> int:
    return min(first_rank(window, bin_ + 1) - 1, n_ranks) if bin_ < window.top else n_ranks


@step
def rank_range(ranks: Array, samples: Array, node: Node, stride: int) -> tuple[int, int, bool]:
    """Among every `stride`-th row of a node: the lowest and highest rank, and if any is missing."""
    low, high, least = 0xFFFFFFFF, 1, 1
    i = node.start
    while i < node.end:
        rank = signed(ranks[samples[unsigned(i)].row])
        low, high, least = min(low, (rank - 1) & 0xFFFFFFFF), max(high, rank), min(least, rank)
        i += stride
    return min(low + 1, high), high, least == 0


@step
def _find_lanes(
    data: Data,
    scratch: Scratch,
    samples: Array,
    node: Node,
    ranks: Array,
    window: Window,
    plain: bool,
) -> int:
    """Note each row's place in the histogram. Returns the occupied bins, folded into a word."""
    lanes, is_class = count_lanes(data), -signed(data.n_classes > 0)
    base, occupied = window.low - (2 << window.shift), 0
    for i in range(unsigned(node.start), unsigned(node.end)):
        rank = signed(ranks[samples[i].row])
        bin_ = (rank - base) >> window.shift
        if not plain:
            bin_ = max(min(bin_, window.top), 1) if rank else 0
            if window.top >= WORD:
                scratch.occupied[unsigned(bin_ >> 6)] |= 1 << (bin_ & 63)
        occupied |= 1 << (bin_ & 63)
        scratch.lane_of[i - unsigned(node.start)] = bin_ * lanes + (samples[i].target & is_class)
    return occupied


@step
def fill(
    data: Data, scratch: Scratch, samples: Array, node: Node, feature: int, window: Window
) -> bool:
    """Add the node's rows to the histogram. Returns False, and adds none, if they share one bin.

    Finding every lane first lets the processor see early which additions depend on each other.
    """
    ranks = data.ranks[unsigned(feature)]
    scratch.occupied[0] = 0
    # The calls differ only in being given a constant, for which the compiler makes a tight loop.
    if window.has_outliers or window.top >= WORD:
        occupied = _find_lanes(data, scratch, samples, node, ranks, window, False)
    else:
        occupied = _find_lanes(data, scratch, samples, node, ranks, window, True)
    if window.top < WORD:
        if occupied & (occupied - 1) == 0:
            return False
        scratch.occupied[0] = occupied
    for i in range(node.end - node.start):
        sample, lane = samples[unsigned(node.start + i)], scratch.lane_of[i]
        if data.n_classes:
            scratch.histogram[lane] += sample.tally
        else:
            weighted = (sample.tally >> WEIGHT_SHIFT) * signed(sample.target)
            add_pair(scratch.histogram, lane, sample.tally, weighted)
    return True
