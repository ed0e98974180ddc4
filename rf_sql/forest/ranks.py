"""Turns values into ranks among a feature's cuts, the form in which kernels compare them.

Rank 0 is a missing value. Any other value has rank 1 + the number of cuts below it.
"""

import numpy as np

from rf_sql.forest.arrays import EXTREME, Array, Cuts
from rf_sql.jit import kernel, unsigned

_BLOCK = 128


def rank_type(most_cuts: int) -> type:
    return np.uint16 if most_cuts < 2**16 - 1 else np.uint32


def to_ranks(matrix: Array, cuts: Cuts) -> Array:
    """Rank a (n_rows, n_features) matrix. The result is (n_features, n_rows)."""
    most_cuts = len(cuts.values)
    if rank_type(most_cuts) is not np.uint16:
        most_cuts = np.diff(cuts.starts).max()
    ranks: Array = np.empty(matrix.shape[::-1], rank_type(most_cuts))
    for start in range(0, len(matrix), 16 * _BLOCK):
        block = np.array(matrix[start : start + 16 * _BLOCK].T, np.float64, order="C")
        rank_block(block, cuts.values, cuts.starts, ranks, start)
    return ranks


@kernel
def rank_block(columns: Array, cuts: Array, starts: Array, ranks: Array, first_row: int) -> None:
    """Rank (n_features, n_rows) values into `ranks[:, first_row:]`.

    A block of binary searches advances together, so no step waits for the one before it.
    """
    below = np.empty(_BLOCK, np.uint64)
    clamped = np.empty(_BLOCK)
    for feature in range(len(columns)):
        first, last = starts[feature], starts[feature + 1]
        for start in range(0, columns.shape[1], _BLOCK):
            values = columns[feature, start : start + _BLOCK]
            for i in range(len(values)):
                below[i] = first
                clamped[i] = max(min(values[i], EXTREME), -EXTREME)
            remaining = last - first
            while remaining > 0:
                half = unsigned((remaining + 1) // 2)
                for i in range(len(values)):
                    below[i] += half * unsigned(cuts[below[i] + half - unsigned(1)] < clamped[i])
                remaining //= 2
            out = ranks[feature, first_row + start :]
            for i in range(len(values)):
                out[i] = 0 if np.isnan(values[i]) else np.int64(below[i]) - first + 1
