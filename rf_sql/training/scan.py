"""Finds the best cut in one feature's histogram."""

import numpy as np

from rf_sql.jit import signed, step, trailing_zeros, unsigned
from rf_sql.training.criteria import gain_of_classes, gain_of_sums
from rf_sql.training.histogram import WORD, count_lanes
from rf_sql.training.state import (
    GINI,
    SQUARED_ERROR,
    WEIGHT_SHIFT,
    Data,
    Node,
    Rules,
    Scratch,
    Split,
    Window,
)

# A candidate is its gain's bits with the lowest ones replaced by its bin, counted down. So the
# largest integer is the best gain, at the first bin if gains tie, and finding it takes no branch.
_BIN_MASK = 2**16 - 1
_TALLY_SIGNS = -(2**63) | 2**31  # set where the weight or the count of a difference is negative


@step
def no_split() -> Split:
    return Split(-1.0, 0, Window(0, 0, 0, False), 0, 0, 0, False)


@step
def _take_sums(data: Data, scratch: Scratch, bin_: int, keep: int) -> tuple[int, int]:
    """A bin's tally and sum of targets. `keep` masks what stays in the bin: all bits, or none."""
    histogram, start = scratch.histogram, bin_ * count_lanes(data)
    one, other = unsigned(start + scratch.classes[0]), unsigned(start + scratch.classes[1])
    first, second = histogram[one], histogram[other]
    histogram[one], histogram[other] = first & keep, second & keep
    is_tally = -signed(data.n_classes > 0)
    return first + (second & is_tally), second >> (WEIGHT_SHIFT & is_tally)


@step
def _take_classes(
    data: Data, scratch: Scratch, node: Node, bin_: int, keep: int
) -> tuple[int, int]:
    """Add a bin to `scratch.class_left`. Returns its tally, and 0 for the sum of targets."""
    histogram, start, tally = scratch.histogram, bin_ * data.n_classes, 0
    for k in range(node.n_present):
        lane = unsigned(start + scratch.classes[k])
        own = histogram[lane]
        histogram[lane] = own & keep
        scratch.class_left[k] += own >> WEIGHT_SHIFT
        tally += own
    return tally, 0


@step
def _take(
    data: Data, scratch: Scratch, node: Node, many: bool, bin_: int, keep: int
) -> tuple[int, int]:
    return (
        _take_classes(data, scratch, node, bin_, keep)
        if many
        else _take_sums(data, scratch, bin_, keep)
    )


@step
def _sweep(
    data: Data,
    scratch: Scratch,
    node: Node,
    criterion: int,
    many: bool,
    n_words: int,
    missing_left: bool,
) -> int:
    """Try a cut after each occupied bin. Returns the best candidate, or -1 if none is valid.

    The sweep that sends missing values right comes last, and clears the bins as it reads them.
    """
    keep, best = -signed(missing_left), -1
    for k in range(node.n_present * many):
        scratch.class_left[k] = 0
    tally, total = _take(data, scratch, node, many, 0, keep) if missing_left else (0, 0)
    for word in range(n_words):
        bins = scratch.occupied[word] & (-1 if word else ~1)
        while bins:
            bin_ = word * WORD + trailing_zeros(bins)
            bins &= bins - 1
            more_tally, more_total = _take(data, scratch, node, many, bin_, keep)
            tally, total = tally + more_tally, total + more_total
            scratch.left_tally[unsigned(bin_)] = tally
            if many:
                gain = gain_of_classes(data, criterion, scratch, node, tally >> WEIGHT_SHIFT)
            else:
                gain = gain_of_sums(data, criterion, node, tally >> WEIGHT_SHIFT, total)
            spare = (tally - node.smallest_leaf) | (node.tally - node.smallest_leaf - tally)
            candidate = (np.float64(gain).view(np.int64) | _BIN_MASK) - bin_
            best = max(best, candidate | -signed(spare & _TALLY_SIGNS != 0))
    return best


@step
def _next_occupied(scratch: Scratch, after: int, n_words: int) -> int:
    for word in range(after // WORD, n_words):
        bins = scratch.occupied[word] & (-2 << (after % WORD) if word == after // WORD else -1)
        if bins:
            return word * WORD + trailing_zeros(bins)
    return 0


@step
def scan(
    data: Data,
    rules: Rules,
    scratch: Scratch,
    node: Node,
    feature: int,
    window: Window,
    beat: float,
) -> Split:
    """The best split between the filled bins, if it gains at least `beat`. It empties the bins."""
    has_missing, many, n_words = scratch.occupied[0] & 1, node.n_present > 2, (window.top >> 6) + 1
    is_quadratic = rules.criterion == GINI or rules.criterion == SQUARED_ERROR
    best, left_tally, missing_left = -1, 0, False
    for side in range(has_missing, -1, -1):
        # The calls differ only in being given constants, for which the compiler makes tight loops.
        if is_quadratic and n_words == 1 and not side and not many:
            found = _sweep(data, scratch, node, GINI, False, 1, False)
        elif is_quadratic and n_words == 1 and not side:
            found = _sweep(data, scratch, node, GINI, True, 1, False)
        else:
            found = _sweep(data, scratch, node, rules.criterion, many, n_words, side == 1)
        if found > best:
            best, missing_left = found, side == 1
            left_tally = scratch.left_tally[unsigned(~found & _BIN_MASK)]
    if has_missing:
        _take(data, scratch, node, many, 0, 0)
    split, gain = no_split(), np.int64(best & ~_BIN_MASK).view(np.float64)
    if best >= 0 and gain >= beat:
        if not has_missing:
            missing_left = left_tally >> WEIGHT_SHIFT > (node.tally - left_tally) >> WEIGHT_SHIFT
        left_bin = ~best & _BIN_MASK
        right_bin = _next_occupied(scratch, left_bin, n_words)
        split = Split(gain, feature, window, left_bin, right_bin, left_tally, missing_left)
    if n_words > 1:
        for word in range(len(scratch.occupied)):
            scratch.occupied[word] = 0
    return split
