"""Joins grown trees into a Forest that holds only the cuts and leaf values they use."""

import numpy as np

from rf_sql.forest.arrays import LEAF, NODE, Array, Cuts, Forest, starts_of
from rf_sql.forest.build import distinct_rows
from rf_sql.jit import kernel, unsigned
from rf_sql.limits import MAX_NODES, check_limit
from rf_sql.training.candidates import Ranked
from rf_sql.training.state import Trees


class Assembly:
    """Takes trees a few at a time, so that the forest is never held twice."""

    def __init__(self, ranked: Ranked, pure_values: Array) -> None:
        self._ranked = ranked
        self._cut_starts = np.cumsum([0, *ranked.candidates.counts])
        self._cut_used = np.zeros(self._cut_starts[-1], bool)
        self._n_pure = self._n_values = len(pure_values)
        self._values = [pure_values]
        self._buffers = (bytearray(), bytearray(), bytearray())
        self._sizes = [0]

    def add(self, trees: Trees) -> None:
        """Add trees whose mixed leaves already have their final values."""
        offset = self._n_values - self._n_pure
        _register(trees.nodes, self._cut_starts, self._cut_used, self._n_pure, offset)
        self._n_values += len(trees.mixed)
        self._sizes += trees.sizes.tolist()
        for buffer, array in zip(self._buffers, trees[:3], strict=True):
            buffer += array.view(np.uint8).data
        if len(trees.mixed):
            self._values.append(trees.mixed)
        n_nodes = len(self._buffers[0]) // NODE.itemsize
        check_limit(n_nodes, MAX_NODES, "nodes", "Raise min_samples_leaf or grow fewer trees.")

    @property
    def n_bytes(self) -> int:
        """The memory that the trees added so far will take while the forest is put together."""
        return sum(map(len, self._buffers)) + 3 * sum(part.nbytes for part in self._values[1:])

    def finish(self) -> Forest:
        """The forest. The training ranks are rewritten in place to count its cuts alone."""
        nodes = np.frombuffer(self._buffers[0], NODE)
        weight, gain = (np.frombuffer(buffer, np.float32) for buffer in self._buffers[1:])
        values, value_index = self._value_table(nodes)
        cut_values = self._ranked.candidates.select(self._cut_used)
        starts = _renumber(nodes, self._ranked.ranks, self._cut_starts, self._cut_used, value_index)
        return Forest(Cuts(cut_values, starts), nodes, weight, gain, np.cumsum(self._sizes), values)

    def _value_table(self, nodes: Array) -> tuple[Array, Array]:
        if self._values[0].shape[1] > 1 and len(self._values) > 1:
            parts = [distinct_rows(part) for part in self._values]
            values, index = distinct_rows(np.concatenate([distinct for distinct, _ in parts]))
            starts = starts_of([distinct for distinct, _ in parts])
            inner = [start + within for start, (_, within) in zip(starts, parts, strict=False)]
            return values, index[np.concatenate(inner)].astype(np.uint32)
        # Means seldom repeat, and pure values never, so this only drops the labels that no leaf holds.
        values = np.concatenate(self._values)
        used = _values_used(nodes, len(values))
        return values[used], np.cumsum(used, dtype=np.uint32) - np.uint32(1)


@kernel
def _register(nodes: Array, cut_starts: Array, cut_used: Array, n_pure: int, offset: int) -> None:
    """Mark the cuts that a tree uses, and number its mixed leaves on from earlier trees'."""
    for node in nodes:
        is_split = node.column != LEAF
        cut_used[unsigned(cut_starts[max(node.column, 0) >> 1] + node.cut)] |= is_split
        node.child += offset * ((not is_split) & (node.child >= n_pure))


@kernel
def _values_used(nodes: Array, n_values: int) -> Array:
    used = np.zeros(n_values + 1, np.bool_)
    for node in nodes:
        used[node.child if node.column == LEAF else n_values] = True
    return used[:-1]


@kernel
def _renumber(
    nodes: Array, ranks: Array, cut_starts: Array, cut_used: Array, value_index: Array
) -> Array:
    """Index cuts, ranks and values among those in use. Returns where each feature's cuts start."""
    starts = np.zeros(len(cut_starts), np.int64)
    used_before = np.empty(len(cut_used), ranks.dtype)
    for feature in range(len(ranks)):
        first, count = cut_starts[feature], 0
        for cut in range(first, cut_starts[feature + 1]):
            used_before[cut] = count
            count += cut_used[cut]
        starts[feature + 1] = starts[feature] + count
        for row in range(ranks.shape[1]):
            rank = np.int64(ranks[feature, row])
            ranks[feature, row] = (used_before[unsigned(first + max(rank, 1) - 1)] + 1) * (rank > 0)
    for node in nodes:
        is_leaf = node.column == LEAF
        cut = used_before[unsigned(cut_starts[max(node.column, 0) >> 1] + node.cut)]
        value = value_index[node.child * is_leaf]
        node.cut, node.child = cut, value if is_leaf else node.child
    return starts
