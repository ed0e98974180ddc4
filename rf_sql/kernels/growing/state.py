"""The records that the growing kernels pass to one another.

Every sum in the search for a split is a whole number. That makes it exact, so ties break alike
on every machine, in any row order, and at any scale of the label.
"""

from typing import NamedTuple

import numpy as np

from rf_sql.forest.arrays import Array
from rf_sql.kernels.jit import step

GINI, ENTROPY, SQUARED_ERROR, POISSON = range(4)

# A tally is `weight << 32 | number of rows`, so one addition counts both.
WEIGHT_SHIFT = 32
COUNT_MASK = 2**32 - 1
TOTAL_WEIGHT = 2**30  # fractional weights are scaled to about this sum, then rounded
TARGET_STEPS = 2**30  # a regression label is rounded to this many steps across a node's range

# One row of a bag. `target` is its regression label in steps, or its class among its node's.
SAMPLE = np.dtype([("row", np.uint32), ("target", np.uint32), ("tally", np.int64)], align=True)

# What a row adds to its bin in regression: its tally, and its target times its weight.
SUMS = np.dtype([("tally", np.int64), ("total", np.int64)], align=True)

# One pass over a feature's bins. `missing` is 1 if such values go left, 0 if right, or -1 if none.
_SWEEP_FIELDS = ("feature", "missing", "low", "shift", "top", "merged", "skipped")
SWEEP = np.dtype([(name, np.int32) for name in _SWEEP_FIELDS], align=True)

# A node while its tree grows. Its rows are `samples[start:end]` in the buffer `depth % 2`.
DRAFT = np.dtype(
    [
        ("start", np.int32),
        ("middle", np.int32),  # where the right child's rows start
        ("end", np.int32),
        ("depth", np.int32),
        ("side", np.int32),
        ("cut", np.int32),
        ("child", np.int32),  # in a leaf: 0, or if it has one label, the complement of its code
        ("n_classes", np.int32),  # the targets are below this
        ("weight", np.float32),
        ("gain", np.float64),
        ("origin", np.float64),  # a regression label is about origin + target * unit
        ("unit", np.float64),
    ],
    align=True,
)


@step
def weight_of(tally: int) -> int:
    return (tally >> WEIGHT_SHIFT) & COUNT_MASK  # the mask lets vectors multiply it as 32 bits


class Data(NamedTuple):
    ranks: Array  # (n_features, n_rows) uint16 or uint32
    n_ranks: Array  # (n_features,) int64: the highest rank of each feature
    codes: Array  # (n_rows,) uint32: each row's class, or its index into `labels`
    labels: Array  # float64: the distinct regression labels in order; empty for classes
    n_classes: int  # 0 for regression
    x_log_x: Array  # float64: x ln x for small whole x, where the criterion is entropy
    directions: Array  # int8: 1 or -1 for each feature that must be monotonic; empty if none must
    order: Array  # (n_features,) int32: how the features lie before a tree first draws among them


class Rules(NamedTuple):
    criterion: int
    features_per_split: int
    n_bins: int
    random_cuts: bool
    max_depth: int
    max_leaves: int  # 0 for no limit
    min_split_rows: int
    min_leaf_rows: int
    min_leaf_share: float
    min_gain: float
    leaf_price: float
    balance_classes: bool  # within each bag
    whole_weights: bool


class CutList(NamedTuple):
    """Cuts that wait to be scored."""

    tally: Array  # int64: of the rows on the left
    score: Array  # float64: their sum of targets or, with over two classes, the gain
    bin: Array  # uint32: the last bin on the left
    sweep: Array  # uint32: where the same sweep's first cut is, and its entry in `Scratch.sweeps`


class Scratch(NamedTuple):
    """Memory that one thread reuses from node to node and from tree to tree."""

    bag: Array  # (n_rows,) float64
    samples: Array  # (2, rows in a bag + 1) SAMPLE: a split moves rows to the other buffer
    drafts: Array  # (most nodes,) DRAFT
    frontier: Array  # (most nodes,) int32: nodes that have a split but no children yet
    rows: Array  # uint32: the rows of the node at hand, with one repeated to fill the last vector
    sums: Array  # SUMS: for each of them
    cells: Array  # uint32: their ranks in one feature, and then their places in the histogram
    histogram: Array  # (n_bins * slots,) int64, all zero between uses
    occupied: Array  # (n_bins / 64,) int64: a bit for each bin in use
    cuts: CutList
    sweeps: Array  # SWEEP
    features: Array  # (n_features,) int32, shuffled as they are drawn
    constant_in: Array  # (n_features, 2) int32: samples in which each is known to be constant
    class_total: Array  # (slots,) int64: the tally of each class in the node
    class_left: Array  # (slots,) int64: the part of each that lies left of the cut


class Trees(NamedTuple):
    """Finished trees, end to end. A leaf with one label holds that label's code, and leaves with
    mixed labels are numbered on from the last code."""

    nodes: Array  # NODE
    weight: Array  # float32
    gain: Array  # float32
    mixed: Array  # (n, n_classes or 1) float64: each mixed leaf's class weights or mean label
    sizes: Array  # (n_trees,) int64


class Node(NamedTuple):
    """What the search for a split needs to know about a node's rows."""

    start: int
    n_rows: int
    tally: int
    total: int  # the weighted sum of targets; with over two classes, of squared class weights
    n_classes: int  # among its rows
    slot_bits: int  # each bin has 2**slot_bits slots
    impurity: float  # times the weight, and so the most that a split can gain
    origin: float  # in steps: what to add to a target to get the label itself
    gain_scale: float  # the constant factor in gini's gain or that of squared error
    smallest_leaf: int  # the least tally that a child may have
    key: int


class Window(NamedTuple):
    """How ranks map to bins, by way of steps that are 2**shift ranks wide and start at rank `low`.

    Bin 0 holds missing values, bin 1 all ranks below `low`, and bin `top` all that lie beyond.
    A step near either end has a bin to itself. Between the ends, 2**merged steps share one.
    """

    low: int
    shift: int
    top: int
    merged: int
    skipped: int  # how many fewer bins there are than steps


class Split(NamedTuple):
    gain: float  # negative if there is no valid split
    feature: int
    window: Window
    left_bin: int  # the last occupied bin on the left
    right_bin: int  # the first on the right, or 0 if only missing values are there
    left_tally: int
    missing_left: bool
