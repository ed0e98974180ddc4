"""Turns values into ranks among a feature's cuts, the form in which kernels compare them.

Rank 0 is a missing value. Any other value has rank 1 + the number of cuts below it.
"""

import numpy as np

from rf_sql.forest.arrays import EXTREME, Array, Cuts
from rf_sql.kernels.jit import kernel, signed, unsigned

_BLOCK = 128


def rank_type(cuts: Cuts) -> type:
    is_narrow = len(cuts.values) < 2**16 - 1 or np.diff(cuts.starts).max() < 2**16 - 1
    return np.uint16 if is_narrow else np.uint32


def to_ranks(matrix: Array, cuts: Cuts) -> Array:
    """Rank a (n_rows, n_features) matrix. The result is (n_features, n_rows)."""
    flags = matrix.flags
    if not (flags.forc and flags.writeable and matrix.dtype == np.float64):
        matrix = matrix.astype(np.float64, order="K")
    ranks: Array = np.empty(matrix.shape[::-1], rank_type(cuts))
    row_step, feature_step = matrix.strides
    _rank(matrix.ravel("K"), row_step // 8, feature_step // 8, cuts.values, cuts.starts, ranks)
    return ranks


@kernel
def _rank(
    flat: Array, row_step: int, feature_step: int, cuts: Array, starts: Array, ranks: Array
) -> None:
    """A block of binary searches advances together, so that no step waits for the one before it.

    Values below the first cut, such as the zeros of sparse data, are not searched for.
    """
    rows, below, values = np.empty(_BLOCK, np.uint64), np.empty(_BLOCK, np.uint64), np.empty(_BLOCK)
    for start in range(0, ranks.shape[1], _BLOCK):
        for feature in range(len(ranks)):
            first, remaining = starts[feature], starts[feature + 1] - starts[feature]
            lowest, n_searched = cuts[first] if remaining else np.inf, unsigned(0)
            for row in range(start, min(start + _BLOCK, ranks.shape[1])):
                value = flat[unsigned(row * row_step + feature * feature_step)]
                ranks[feature, unsigned(row)] = value == value
                rows[n_searched], below[n_searched], values[n_searched] = row, first, value
                n_searched += unsigned(value > lowest)
            while remaining > 0:
                half = unsigned((remaining + 1) // 2)
                for i in range(n_searched):
                    cut = cuts[below[i] + half - unsigned(1)]
                    below[i] += half * unsigned(cut < min(values[i], EXTREME))
                remaining //= 2
            for i in range(n_searched):
                ranks[feature, rows[i]] = signed(below[i]) - first + 1
