"""Joins grown trees into a Forest that holds only the cuts and leaf values they use."""

import numpy as np

from rf_sql.forest.arrays import LEAF, NODE, Array, Cuts, Forest
from rf_sql.forest.build import distinct_rows
from rf_sql.kernels.growing.candidates import Ranked
from rf_sql.kernels.growing.state import Trees
from rf_sql.kernels.jit import feature_of, kernel, signed, step, unsigned
from rf_sql.limits import MAX_NODES, check_limit, check_memory

_GROUP = 256  # cuts are counted in groups, so that a byte for each is enough


class Assembly:
    """Takes trees a few at a time, so that the forest is never held twice."""

    def __init__(self, ranked: Ranked, pure_values: Array, n_trees: int) -> None:
        self._ranked, self._n_trees = ranked, n_trees
        self._cut_starts = np.cumsum([0, *ranked.candidates.counts])
        self._cut_used = np.zeros(self._cut_starts[-1] + 1, np.uint8)
        self._n_pure = self._n_values = len(pure_values)
        self._values = [pure_values]
        self._columns = [np.empty(0, kind) for kind in (NODE, np.float32, np.float32)]
        self._roots = [0]
        # Class shares repeat a great deal. Means seldom do, so they are not worth sorting.
        self._deduplicate = pure_values.shape[1] > 1

    def add(self, trees: Trees) -> None:
        """Add trees whose mixed leaves already have their final values."""
        values, index = trees.mixed, np.arange(len(trees.mixed))
        if len(values):
            values, index = distinct_rows(values) if self._deduplicate else (values, index)
            self._values.append(values)
        _register(
            trees.nodes, self._cut_starts, self._cut_used, self._n_pure, index + self._n_values
        )
        self._n_values += len(values)
        start = self._roots[-1]
        self._roots += (start + np.cumsum(trees.sizes)).tolist()
        if self._roots[-1] > len(self._columns[0]):
            self._make_room(start)
        for column, own in zip(self._columns, trees[:3], strict=True):
            column[start : self._roots[-1]].view(np.uint8)[:] = own.view(np.uint8)

    def _make_room(self, n_kept: int) -> None:
        """Reserve more than the forest is likely to need. What is not written costs nothing."""
        n_nodes, scale = self._roots[-1], self._n_trees / (len(self._roots) - 1)
        node_bytes = n_nodes * sum(column.itemsize for column in self._columns)
        check_memory((node_bytes + 3 * sum(part.nbytes for part in self._values[1:])) * scale)
        remedy = "Raise min_samples_leaf or grow fewer trees."
        check_limit(n_nodes * scale, MAX_NODES, "nodes", remedy)
        room = min(int(n_nodes * scale * 1.25), MAX_NODES)
        for place, column in enumerate(self._columns):
            self._columns[place] = np.empty(room, column.dtype)
            self._columns[place][:n_kept] = column[:n_kept]

    def finish(self) -> Forest:
        """The forest. The training ranks are rewritten in place to count its cuts alone."""
        nodes, weight, gain = (column[: self._roots[-1]] for column in self._columns)
        values = np.concatenate(self._values)
        if self._deduplicate and len(self._values) > 1:
            values, value_index = distinct_rows(values)
        else:
            used = _values_used(nodes, len(values))
            values, value_index = values[used], np.cumsum(used) - 1
        cut_values = self._ranked.candidates.select(self._cut_used[:-1].view(bool))
        starts = _renumber(nodes, self._ranked.ranks, self._cut_starts, self._cut_used, value_index)
        return Forest(Cuts(cut_values, starts), nodes, weight, gain, np.array(self._roots), values)


@kernel
def _register(nodes: Array, cut_starts: Array, cut_used: Array, n_pure: int, mixed: Array) -> None:
    """Mark the cuts that the trees use, and point their mixed leaves at their values."""
    for node in nodes:
        is_split = node.side != LEAF
        cut_used[unsigned(cut_starts[feature_of(max(node.side, 0))] + node.cut)] |= is_split
        if (not is_split) & (node.child >= n_pure):
            node.child = mixed[node.child - n_pure]


@kernel
def _values_used(nodes: Array, n_values: int) -> Array:
    used = np.zeros(n_values + 1, np.bool_)
    for node in nodes:
        used[node.child if node.side == LEAF else n_values] = True
    return used[:-1]


@step
def _used_before(cut: int, before_group: Array, within_group: Array) -> int:
    return before_group[unsigned(cut) // unsigned(_GROUP)] + within_group[unsigned(cut)]


@kernel
def _renumber(
    nodes: Array, ranks: Array, cut_starts: Array, marks: Array, value_index: Array
) -> Array:
    """Index cuts, ranks and values among those in use. Returns where each feature's cuts start.

    `marks` comes as 1 for each cut in use, and is overwritten with running counts.
    """
    groups, count = np.empty(len(marks) // _GROUP + 1, np.int64), 0
    for cut in range(len(marks)):
        if cut % _GROUP == 0:
            groups[cut // _GROUP] = count
        marks[cut], count = count - groups[cut // _GROUP], count + marks[cut]
    starts = np.empty(len(cut_starts), np.int64)
    for feature in range(len(starts)):
        starts[feature] = _used_before(cut_starts[feature], groups, marks)
    for feature in range(len(ranks)):
        for row in range(ranks.shape[1]):
            rank = signed(ranks[feature, row])
            below = _used_before(cut_starts[feature] + max(rank, 1) - 1, groups, marks)
            ranks[feature, row] = (below - starts[feature] + 1) * (rank > 0)
    for node in nodes:
        is_leaf, feature = node.side == LEAF, feature_of(max(node.side, 0))
        node.cut = _used_before(cut_starts[feature] + node.cut, groups, marks) - starts[feature]
        value = value_index[node.child * is_leaf]
        node.child = value if is_leaf else node.child
    return starts
