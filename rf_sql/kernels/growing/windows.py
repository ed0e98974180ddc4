"""Lays bins over a range of ranks, and converts between the two.

Take a node of 500 rows whose ranks run from 101 to 1,100, and 64 bins. `window_over` needs steps of
32 ranks to fit: bin 2 holds the ranks 101-132, bin 3 holds 133-164, and so on up to bin 33. If the
best cut falls between bins 3 and 4, a second window over just 133-196 has steps of 2 ranks.

`window_with_fine_ends` gives the same node steps of 4 ranks, which is about two rows. The first 14
steps have a bin each (101-104, 105-108, ... 153-156) and so do the last 14. Between them 8 steps
share a bin (157-188, 189-220, ...), which keeps the total under 64.
"""

from typing import Any

from rf_sql.kernels.growing.state import Window
from rf_sql.kernels.jit import leading_zeros, step

_END_BINS = 14  # at each end of a window
_MIDDLE = 2 + _END_BINS  # the first bin that steps may share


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
def bins_of(window: Window, ranks: Any) -> Any:
    """The bin of each in a vector of ranks. `first_rank` is its inverse."""
    bins = ((ranks - window.low) >> window.shift) + 2
    if window.merged:
        shared = ((bins - _MIDDLE) >> window.merged) + _MIDDLE
        bins = max(min(bins, shared), bins - window.skipped)
    is_present = (0 - ranks) >> 31
    return max(min(bins, window.top), 1) & is_present


@step
def first_rank(window: Window, bin_: int) -> int:
    steps = min(max(bin_, ((bin_ - _MIDDLE) << window.merged) + _MIDDLE), bin_ + window.skipped)
    return window.low + ((steps - 2) << window.shift) if bin_ > 1 else 1


@step
def last_rank(window: Window, bin_: int, n_ranks: int) -> int:
    return min(first_rank(window, bin_ + 1) - 1, n_ranks) if bin_ < window.top else n_ranks
