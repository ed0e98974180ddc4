"""Bins a node's rows by one feature.

A bin has one lane for each class in the node, holding that class's tally. For regression it has
two: the tally, and the weighted sum of targets.
"""

from rf_sql.forest.arrays import Array
from rf_sql.jit import leading_zeros, signed, step, unsigned
from rf_sql.training.state import Data, Node, Scratch, Window
from rf_sql.vectors import (
    INT32S,
    add_to,
    advance,
    gather,
    greatest_of,
    least_of,
    load,
    repeated,
    store,
    union_of,
    widened,
)

WORD = 64  # with no more bins than this, the occupied ones are tracked in a register
_LARGEST = 2**31 - 1
_END_BINS = 14  # at each end of a window
_MIDDLE = 2 + _END_BINS  # the first bin that steps may share


def most_lanes(data: Data) -> int:
    """The lanes of a bin at the root. Their number is always a power of two."""
    return 1 << max(data.n_classes - 1, 1).bit_length()


@step
def no_window() -> Window:
    return Window(0, 0, 0, 0, 0)


@step
def _shift_to_fit(span: int, room: int) -> int:
    """The least shift that brings `span` below `room`."""
    shift = max(leading_zeros(room) - leading_zeros(span | 1), 0)
    return shift + (span >> shift >= room)


@step
def window_over(low: int, high: int, n_bins: int) -> Window:
    """The finest window that gives the ranks from `low` to `high` bins of one width."""
    shift = _shift_to_fit(high - low, n_bins - 3)
    return Window(low, shift, ((high - low) >> shift) + 3, 0, 0)


@step
def window_with_fine_ends(low: int, high: int, n_bins: int, n_rows: int) -> Window:
    """A window whose outer bins hold about two rows each.

    Where every drawn feature is noise, the best cut parts a few rows from one end and leaves the
    rest together for a later draw. Bins of one width miss it, at a cost of up to 0.02 in accuracy.
    """
    span = high - low
    if min(span, n_rows) < n_bins - 3:
        return window_over(low, high, n_bins)
    middle_shift = _shift_to_fit(span, n_bins - 3 - 2 * _END_BINS)
    shift = min(max(leading_zeros(n_rows) - leading_zeros(span) + 1, 0), middle_shift)
    merged, middle_steps = middle_shift - shift, max((span >> shift) - 2 * _END_BINS, 0)
    skipped = middle_steps - (middle_steps >> merged)
    return Window(low, shift, (span >> shift) - skipped + 3, merged, skipped)


@step
def first_rank(window: Window, bin_: int) -> int:
    steps = min(max(bin_, ((bin_ - _MIDDLE) << window.merged) + _MIDDLE), bin_ + window.skipped)
    return window.low + ((steps - 2) << window.shift) if bin_ > 1 else 1


@step
def last_rank(window: Window, bin_: int, n_ranks: int) -> int:
    return min(first_rank(window, bin_ + 1) - 1, n_ranks) if bin_ < window.top else n_ranks


@step
def fetch_ranks(data: Data, scratch: Scratch, node: Node, feature: int) -> tuple[int, int, bool]:
    """Put a node's ranks in `scratch.cells`.

    Returns the lowest that is not missing, the highest, and whether the rows differ at all.
    """
    ranks, cells = data.ranks[unsigned(feature)], scratch.cells
    lowest, highest, i = repeated(cells, _LARGEST), repeated(cells, 0), 0
    while i < node.n_rows:
        found = gather(ranks, scratch.rows, i)
        store(cells, i, found)
        lowest, highest, i = min(lowest, found), max(highest, found), advance(i, INT32S)
    low, high = least_of(lowest), greatest_of(highest)
    varies = low < high
    if low == 0:
        lowest, i = repeated(cells, _LARGEST), 0
        while i < node.n_rows:
            lowest, i = min(lowest, (load(cells, i) - 1) & _LARGEST), advance(i, INT32S)
        low = least_of(lowest) + 1
    return low, high, varies


@step
def _find_bins(scratch: Scratch, node: Node, window: Window) -> None:
    """Replace each rank in `scratch.cells` by where its bin starts, and mark the bins in use."""
    cells, i = scratch.cells, 0
    occupied = widened(repeated(cells, 0))
    while i < node.n_rows:
        ranks = load(cells, i)
        is_present = (0 - ranks) >> 31
        bins = ((ranks - window.low) >> window.shift) + 2
        if window.merged:
            shared = ((bins - _MIDDLE) >> window.merged) + _MIDDLE
            bins = max(min(bins, shared), bins - window.skipped)
        bins = max(min(bins, window.top), 1) & is_present
        store(cells, i, bins << node.lane_bits)
        occupied, i = occupied | 1 << widened(bins & WORD - 1), advance(i, INT32S)
    scratch.occupied[0] = union_of(occupied)
    if window.top >= WORD:
        for word in range(window.top // WORD + 1):
            scratch.occupied[word] = 0
        for i in range(node.n_rows):
            bin_ = signed(cells[i]) >> node.lane_bits
            scratch.occupied[unsigned(bin_ >> 6)] |= 1 << (bin_ & WORD - 1)


@step
def fill(data: Data, scratch: Scratch, samples: Array, node: Node, window: Window) -> None:
    """Add the node's rows to the histogram, by the ranks that were fetched last."""
    _find_bins(scratch, node, window)
    if data.n_classes:
        for i in range(unsigned(node.n_rows)):
            sample = samples[unsigned(node.start) + i]
            scratch.histogram[scratch.cells[i] + sample.target] += sample.tally
    else:
        for i in range(unsigned(node.n_rows)):
            add_to(scratch.histogram, unsigned(scratch.cells[i]), load(scratch.sums, i))
