"""Finds every cut that training may choose, and ranks the training rows among them."""

import tempfile
from typing import NamedTuple

import numpy as np

from rf_sql.forest.arrays import EXTREME, Array, Cuts
from rf_sql.kernels.jit import kernel, step
from rf_sql.kernels.ranks import to_ranks
from rf_sql.parallel import on_threads, slices

_MOST_BINS = 30
_VALUES_PER_PIECE = 100_000
_CUT_BYTES_IN_MEMORY = 8 * 2**20


class Candidates:
    """Each feature's candidate cuts. They can be as large as the data, so they may wait on disk."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_CUT_BYTES_IN_MEMORY)  # noqa: SIM115
        self.counts: list[int] = []

    def extend(self, cuts: Cuts) -> None:
        self._file.write(cuts.values.data)
        self.counts += np.diff(cuts.starts).tolist()

    def select(self, wanted: Array) -> Array:
        """The cuts, end to end, for which `wanted` is true."""
        self._file.seek(0)
        chosen = [
            np.frombuffer(self._file.read(8 * (part.stop - part.start)))[wanted[part]]
            for part in slices(len(wanted), 2**20)
        ]
        return np.concatenate(chosen)

    def __del__(self) -> None:
        self._file.close()


class Ranked(NamedTuple):
    ranks: Array  # (n_features, n_rows)
    candidates: Candidates
    extents: Array  # (n_features, 3): the lowest value, the highest, and the share that is missing
    bins: list[tuple[Array, Array]]  # for each feature, coarse edges and the shares between them
    order: Array | None = None  # in which to number the features for drawing, if not by place


def rank_columns(columns: Array | list[Array], weights: Array | None, n_jobs: int | None) -> Ranked:
    """Rank a (n_features, n_rows) matrix, or a list of columns, which is emptied as it is read.

    Rows of zero weight are ranked too, but have no say in where the cuts lie.
    """
    counted = slice(None) if weights is None or weights.all() else weights > 0
    n_features, n_rows = len(columns), len(columns[0])

    def rank(piece: slice) -> tuple[Cuts, Array, Array, list[tuple[Array, Array]]]:
        block = np.array(columns[piece], np.float64, order="C")
        if isinstance(columns, list):
            columns[piece] = [np.empty(0)] * len(block)
        ordered = np.sort(np.ascontiguousarray(block[:, counted]), axis=1)
        cuts = Cuts(*_cuts_between(ordered))
        bins = [_coarse_bins(own, cuts.of(feature)) for feature, own in enumerate(ordered)]
        return cuts, to_ranks(block.T, cuts), _extents(ordered), bins

    pieces = slices(n_features, max(1, _VALUES_PER_PIECE // n_rows))
    results = on_threads(rank, pieces, n_jobs)
    ranks, candidates = np.empty((n_features, n_rows), np.uint16), Candidates()
    extents, bins = np.empty((n_features, 3)), []
    for piece, (cuts, part, extents[piece], own_bins) in zip(pieces, results, strict=True):
        if part.itemsize > ranks.itemsize:
            narrow, ranks = ranks, np.empty(ranks.shape, part.dtype)
            ranks[: piece.start] = narrow[: piece.start]
        ranks[piece] = part
        candidates.extend(cuts)
        bins += own_bins
    return Ranked(ranks, candidates, extents, bins)


@kernel
def _coarse_bins(ordered: Array, cuts: Array) -> tuple[Array, Array]:
    """A bin for each value if there are few, and else one for each tenth of the rows."""
    n_present, is_fine = _count_up_to(ordered, np.inf), len(cuts) <= _MOST_BINS
    edges, shares, n_edges, below = np.empty(_MOST_BINS), np.empty(_MOST_BINS + 1), 0, 0
    for turn in range(len(cuts) - 1 if is_fine else 9):
        place = turn if is_fine else _count_up_to(cuts, ordered[(turn + 1) * n_present // 10])
        count = _count_up_to(ordered, cuts[place]) if place < len(cuts) - 1 else 0
        if count > below:
            edges[n_edges], shares[n_edges] = cuts[place], (count - below) / len(ordered)
            n_edges, below = n_edges + 1, count
    shares[n_edges] = (n_present - below) / len(ordered)
    return edges[:n_edges], shares[: n_edges + 1]


@step
def _count_up_to(ordered: Array, value: float) -> int:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] <= value else (low, middle)
    return low


@kernel
def _extents(ordered: Array) -> Array:
    found, n_rows = np.empty((len(ordered), 3)), ordered.shape[1]
    for feature in range(len(ordered)):
        n_present = n_rows
        while n_present and np.isnan(ordered[feature, n_present - 1]):
            n_present -= 1
        found[feature, 0], found[feature, 1] = ordered[feature, 0], ordered[feature, n_present - 1]
        found[feature, 2] = 1 - n_present / n_rows
    return found


@kernel
def _cuts_between(ordered: Array) -> tuple[Array, Array]:
    """For each sorted row: a cut midway between neighbouring values, then one at EXTREME."""
    cuts, starts = np.empty(ordered.size), np.zeros(len(ordered) + 1, np.int64)
    found = 0
    for feature in range(len(ordered)):
        for i in range(1, ordered.shape[1]):
            low, high = max(ordered[feature, i - 1], -EXTREME), min(ordered[feature, i], EXTREME)
            if low < high and not np.isnan(ordered[feature, i]):
                middle = low / 2 + high / 2
                cuts[found] = middle if low <= middle < high else low
                found += 1
        cuts[found] = EXTREME
        found += 1
        starts[feature + 1] = found
    return cuts[:found], starts
