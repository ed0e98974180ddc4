"""Bins a node's rows by one feature.

A bin has one slot for each class in the node, holding that class's tally. For regression it has
two: the tally, and the weighted sum of targets.
"""

from rf_sql.forest.arrays import Array
from rf_sql.kernels.growing.state import Data, Node, Scratch, Window
from rf_sql.kernels.growing.windows import bins_of
from rf_sql.kernels.jit import signed, step, unsigned
from rf_sql.kernels.vectors import (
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


def most_slots(data: Data) -> int:
    """The slots of a bin at the root. Their number is always a power of two."""
    return 1 << max(data.n_classes - 1, 1).bit_length()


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
        bins = bins_of(window, load(cells, i))
        store(cells, i, bins << node.slot_bits)
        occupied, i = occupied | 1 << widened(bins & WORD - 1), advance(i, INT32S)
    scratch.occupied[0] = union_of(occupied)
    if window.top >= WORD:
        for word in range(window.top // WORD + 1):
            scratch.occupied[word] = 0
        for i in range(node.n_rows):
            bin_ = signed(cells[i]) >> node.slot_bits
            scratch.occupied[unsigned(bin_ >> 6)] |= 1 << (bin_ & WORD - 1)


@step
def _fill_two_bins(data: Data, scratch: Scratch, samples: Array, node: Node) -> None:
    """Where only bins 1 and 2 are in use, each row would wait in memory for the one before it."""
    histogram, cells, tally, second, seconds = scratch.histogram, scratch.cells, 0, 0, 0
    if data.n_classes:
        for i in range(unsigned(node.n_rows)):
            sample, is_right = samples[unsigned(node.start) + i], -(signed(cells[i]) >> 2)
            own = sample.tally & -signed(sample.target)
            tally, second, seconds = (
                tally + (sample.tally & is_right),
                second + (own & is_right),
                seconds + own,
            )
        histogram[2], histogram[3] = node.tally - seconds - tally + second, seconds - second
        histogram[4], histogram[5] = tally - second, second
    else:
        for i in range(unsigned(node.n_rows)):
            sums, is_right = scratch.sums[i], -(signed(cells[i]) >> 2)
            tally, second = tally + (sums.tally & is_right), second + (sums.total & is_right)
        histogram[2], histogram[3] = node.tally - tally, node.total - second
        histogram[4], histogram[5] = tally, second


@step
def fill(data: Data, scratch: Scratch, samples: Array, node: Node, window: Window) -> None:
    """Add the node's rows to the histogram, by the ranks that were fetched last."""
    _find_bins(scratch, node, window)
    if window.top == 2 and node.slot_bits == 1 and scratch.occupied[0] == 0b110:
        _fill_two_bins(data, scratch, samples, node)
    elif data.n_classes:
        for i in range(unsigned(node.n_rows)):
            sample = samples[unsigned(node.start) + i]
            scratch.histogram[scratch.cells[i] + sample.target] += sample.tally
    else:
        for i in range(unsigned(node.n_rows)):
            add_to(scratch.histogram, unsigned(scratch.cells[i]), load(scratch.sums, i))
