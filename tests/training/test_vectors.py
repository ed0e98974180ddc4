"""Each vector primitive does what NumPy does."""

import numba
import numpy as np
import pytest

from rf_sql.kernels import vectors
from rf_sql.kernels.vectors import INT32S, INT64S, add_to, gather, load, repeated, store, widened

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(("kind", "count"), [(np.int32, INT32S), (np.int64, INT64S)])
def test_operators_and_reductions(kind, count):
    @numba.njit
    def run(a, b, out):
        x, y = load(a, 1), load(b, 1)
        store(out, 0, min(x, y) - max(x, 7) * y)
        add_to(out, 0, ((x << 3) | y >> 1) & repeated(out, -2))
        return (
            vectors.sum_of(x + y),
            vectors.least_of(x),
            vectors.greatest_of(x),
            vectors.union_of(x),
        )

    a, b = RANDOM.integers(-999, 999, (2, count + 2), kind)
    x, y, out = a[1:-1], b[1:-1], np.zeros(count + 1, kind)
    assert run(a, b, out) == ((x + y).sum(), x.min(), x.max(), np.bitwise_or.reduce(x))
    expected = np.minimum(x, y) - np.maximum(x, 7) * y + (((x << 3) | y >> 1) & -2)
    assert out.tolist() == [*expected, 0]


@pytest.mark.parametrize("kind", [np.uint8, np.uint16, np.uint32])
def test_gathering_keeps_the_top_bit_as_a_digit(kind):
    @numba.njit
    def run(items, indexes, out):
        store(out, 0, widened(gather(items, indexes, 2)))

    items = np.iinfo(kind).max - np.arange(20, dtype=kind)
    indexes, out = RANDOM.permutation(20).astype(np.uint32), np.zeros(INT32S, np.int64)
    run(items, indexes, out)
    assert out.tolist() == items[indexes[2 : 2 + INT32S]].tolist()
