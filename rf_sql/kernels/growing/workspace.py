"""Allocates the memory in which one thread grows trees.

It is sized for the largest trees possible. Only the part that gets written takes up memory.
"""

import math
from typing import NamedTuple

import numpy as np

from rf_sql.forest.arrays import NODE
from rf_sql.kernels.growing import state
from rf_sql.kernels.growing.bagging import Bagging
from rf_sql.kernels.growing.histogram import WORD, most_slots
from rf_sql.kernels.growing.splitting import CUTS_SCORED_TOGETHER
from rf_sql.kernels.growing.state import CutList, Data, Rules, Scratch, Trees
from rf_sql.kernels.vectors import INT32S, INT64S


class Workspace(NamedTuple):
    scratch: Scratch
    out: Trees


def allocate(data: Data, rules: Rules, bagging: Bagging, n_trees: int) -> Workspace:
    n_features, n_rows = data.ranks.shape
    n_samples, slots = min(bagging.n_draws, n_rows), most_slots(data)
    most_leaves = min(math.ceil(n_samples / rules.min_leaf_rows), 2 ** min(rules.max_depth, 31))
    most_leaves = min(most_leaves, rules.max_leaves or most_leaves)
    most_nodes, most_cuts = 2 * most_leaves + 1, CUTS_SCORED_TOGETHER + 2 * rules.n_bins
    scratch = Scratch(
        bag=np.empty(n_rows),
        samples=np.empty((2, n_samples + 1), state.SAMPLE),
        drafts=np.empty(most_nodes, state.DRAFT),
        frontier=np.empty(most_nodes + 2, np.int32),
        rows=np.empty(n_samples + INT32S, np.uint32),
        sums=np.empty(0 if data.n_classes else n_samples, state.SUMS),
        cells=np.empty(n_samples + INT32S, np.uint32),
        histogram=np.zeros(rules.n_bins * slots, np.int64),
        occupied=np.empty(rules.n_bins // WORD, np.int64),
        cuts=CutList(
            tally=np.empty(most_cuts, np.int64),
            score=np.empty(most_cuts),
            bin=np.empty(most_cuts, np.uint32),
            sweep=np.empty(most_cuts + 1, np.uint32),
        ),
        sweeps=np.empty(most_cuts, state.SWEEP),
        features=np.empty(n_features, np.int32),
        constant_in=np.zeros((n_features, 2), np.int32),
        class_total=np.empty(slots + INT64S, np.int64),
        class_left=np.empty(slots, np.int64),
    )
    out = Trees(
        nodes=np.empty(n_trees * most_nodes, NODE),
        weight=np.empty(n_trees * most_nodes, np.float32),
        gain=np.empty(n_trees * most_nodes, np.float32),
        mixed=np.empty((n_trees * most_leaves, max(data.n_classes, 1))),
        sizes=np.empty(n_trees, np.int64),
    )
    return Workspace(scratch, out)
