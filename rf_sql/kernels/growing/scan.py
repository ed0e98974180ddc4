"""Lists the cuts between a histogram's bins, and picks the best of a list.

The list can hold the cuts of several features, so that one long loop scores them all.
"""

import numpy as np

from rf_sql.kernels.growing.criteria import gain_of_classes, gain_of_sums
from rf_sql.kernels.growing.histogram import WORD
from rf_sql.kernels.growing.state import (
    GINI,
    SQUARED_ERROR,
    WEIGHT_SHIFT,
    Data,
    Node,
    Rules,
    Scratch,
    Split,
    Window,
    weight_of,
)
from rf_sql.kernels.growing.windows import no_window
from rf_sql.kernels.jit import signed, step, trailing_zeros, unsigned
from rf_sql.kernels.vectors import INT64S, add_to, advance, load, repeated, store, sum_of

# A cut's merit is its gain's bits with the lowest ones replaced by its place in the list, counted
# down. So the largest integer is the first of the best cuts, and finding it takes no branch.
_PLACE_MASK = 2**18 - 1
_TALLY_SIGNS = -(2**63) | 2**31  # set where the weight or the count of a difference is negative


@step
def no_split() -> Split:
    return Split(-1.0, 0, no_window(), 0, 0, 0, False)


@step
def _take(
    data: Data, scratch: Scratch, node: Node, many: bool, bin_: int, keep: int
) -> tuple[int, int]:
    """A bin's tally and sum of targets. With many classes it is added to `scratch.class_left`.

    `keep` masks what stays in the bin: all bits, or none.
    """
    histogram = scratch.histogram
    if many:
        tallies, start, k = repeated(histogram, 0), bin_ << node.slot_bits, 0
        while k < node.n_classes:
            own = load(histogram, start + k)
            store(histogram, start + k, own & keep)
            add_to(scratch.class_left, k, own)
            tallies, k = tallies + own, advance(k, INT64S)
        return sum_of(tallies), 0
    one, other = unsigned(2 * bin_), unsigned(2 * bin_ + 1)
    first, second = histogram[one], histogram[other]
    histogram[one], histogram[other] = first & keep, second & keep
    is_tally = -signed(data.n_classes > 0)
    return first + (second & is_tally), second >> (WEIGHT_SHIFT & is_tally)


@step
def _sweep(
    data: Data,
    rules: Rules,
    scratch: Scratch,
    node: Node,
    first: int,
    n_words: int,
    many: bool,
    missing_left: bool,
) -> int:
    """List a cut after each occupied bin, from the place `first` on. Returns the next place.

    The sweep that sends missing values right comes last, and clears the bins as it reads them.
    """
    cuts, keep, place, k = scratch.cuts, -signed(missing_left), unsigned(first), 0
    while k < node.n_classes * many:
        store(scratch.class_left, k, repeated(scratch.class_left, 0))
        k = advance(k, INT64S)
    tally, total = _take(data, scratch, node, many, 0, keep) if missing_left else (0, 0)
    for word in range(n_words):
        bins = scratch.occupied[word] & (-1 if word else ~1)
        while bins:
            bin_ = word * WORD + trailing_zeros(bins)
            bins &= bins - 1
            more_tally, more_total = _take(data, scratch, node, many, bin_, keep)
            tally, total = tally + more_tally, total + more_total
            cuts.tally[place], cuts.bin[place], cuts.sweep[place] = tally, bin_, first
            if many:
                cuts.score[place] = gain_of_classes(data, rules.criterion, scratch, node, tally)
            else:
                cuts.score[place] = total
            place += unsigned(1)
    return signed(place)


@step
def _strike_out(scratch: Scratch, node: Node, direction: int, first: int, last: int) -> None:
    """Empty the listed cuts whose children's means go against a feature's direction."""
    cuts, weight = scratch.cuts, weight_of(node.tally)
    for place in range(first, last):
        left_excess = cuts.score[place] * weight - float(node.total) * weight_of(cuts.tally[place])
        if left_excess * direction > 0:
            cuts.tally[place], cuts.score[place] = 0, 0.0


@step
def list_cuts(
    data: Data,
    rules: Rules,
    scratch: Scratch,
    node: Node,
    feature: int,
    window: Window,
    n_cuts: int,
) -> int:
    """Add the cuts between the filled bins to the list, and empty the bins. Returns its length."""
    has_missing, n_words = scratch.occupied[0] & 1, (window.top >> 6) + 1
    many, first = node.n_classes > 2, n_cuts
    for side in range(has_missing, -1, -1):
        sweep = scratch.sweeps[unsigned(n_cuts)]
        sweep.feature, sweep.missing = feature, side if has_missing else -1
        sweep.low, sweep.shift, sweep.top, sweep.merged, sweep.skipped = window
        # The calls differ only in being given constants, for which the compiler makes a tight loop.
        if n_words == 1 and not side and not many:
            n_cuts = _sweep(data, rules, scratch, node, n_cuts, 1, False, False)
        else:
            n_cuts = _sweep(data, rules, scratch, node, n_cuts, n_words, many, side == 1)
    if has_missing:
        _take(data, scratch, node, many, 0, 0)
    if len(data.directions):
        _strike_out(scratch, node, data.directions[feature], first, n_cuts)
    return n_cuts


@step
def _best_merit(
    data: Data, criterion: int, scratch: Scratch, node: Node, n_cuts: int, many: bool
) -> int:
    """The largest merit in the list, which is negative if no cut leaves two valid children."""
    best = -1
    for place in range(unsigned(n_cuts)):
        tally, score = scratch.cuts.tally[place], scratch.cuts.score[place]
        gain = score if many else gain_of_sums(data, criterion, node, weight_of(tally), score)
        spare = (tally - node.smallest_leaf) | (node.tally - node.smallest_leaf - tally)
        merit = (np.float64(gain).view(np.int64) | _PLACE_MASK) - signed(place)
        best = max(best, merit | -signed(spare & _TALLY_SIGNS != 0))
    return best


@step
def best_listed(data: Data, rules: Rules, scratch: Scratch, node: Node, n_cuts: int) -> Split:
    many, cuts = node.n_classes > 2, scratch.cuts
    # As above, constants give the usual case a loop of its own, which is vectorized.
    if not many and (rules.criterion == GINI or rules.criterion == SQUARED_ERROR):
        merit = _best_merit(data, GINI, scratch, node, n_cuts, False)
    else:
        merit = _best_merit(data, rules.criterion, scratch, node, n_cuts, many)
    if merit < 0:
        return no_split()
    place = ~merit & _PLACE_MASK
    sweep, left = scratch.sweeps[cuts.sweep[place]], cuts.tally[place]
    is_last = (place + 1 == n_cuts) | (cuts.sweep[place + 1] != cuts.sweep[place])
    left_is_heavier = weight_of(left) > weight_of(node.tally - left)
    low, shift, top = signed(sweep.low), signed(sweep.shift), signed(sweep.top)
    return Split(
        np.int64(merit & ~_PLACE_MASK).view(np.float64),
        signed(sweep.feature),
        Window(low, shift, top, signed(sweep.merged), signed(sweep.skipped)),
        signed(cuts.bin[place]),
        0 if is_last else signed(cuts.bin[place + 1]),
        left,
        left_is_heavier if sweep.missing < 0 else sweep.missing == 1,
    )
