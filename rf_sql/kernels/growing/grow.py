"""Grows trees: depth first, or best split first when their leaves are limited."""

import math
from typing import Any

from rf_sql.kernels.growing.bagging import Bagging, draw_bag
from rf_sql.kernels.growing.finish import finish_tree
from rf_sql.kernels.growing.node_rows import gain_unit, load_bag, partition, sum_up
from rf_sql.kernels.growing.randomness import derive, tree_key
from rf_sql.kernels.growing.splitting import find_split
from rf_sql.kernels.growing.state import (
    COUNT_MASK,
    WEIGHT_SHIFT,
    Data,
    Rules,
    Scratch,
    Split,
    Trees,
    weight_of,
)
from rf_sql.kernels.growing.windows import first_rank, last_rank
from rf_sql.kernels.jit import lean_kernel, side_of, signed, spliced, step, unsigned


@step
def _cut_of(data: Data, split: Split) -> int:
    """The cut in the middle of the gap between the two sides."""
    n_ranks = data.n_ranks[unsigned(split.feature)]
    if not split.right_bin:
        return n_ranks - 1  # the last cut lies above every value
    gap_start = last_rank(split.window, split.left_bin, n_ranks)
    return (gap_start + first_rank(split.window, split.right_bin)) // 2 - 1


@spliced
def _plan_split(
    data: Data, rules: Rules, scratch: Scratch, draft: Any, bag_weight: int, key: int
) -> bool:
    """Record a new node's best split in its draft. Returns False if it has to be a leaf."""
    samples = scratch.samples[draft.depth & 1]
    n_rows = draft.end - draft.start
    first = samples[unsigned(draft.start)]
    if n_rows == 1:
        draft.weight = weight_of(first.tally) / bag_weight
        draft.child = ~signed(data.codes[first.row])
        return False
    min_leaf_weight = signed(math.ceil(rules.min_leaf_share * bag_weight))
    smallest_leaf = min_leaf_weight << WEIGHT_SHIFT | rules.min_leaf_rows
    node = sum_up(data, rules, scratch, draft, smallest_leaf, key)
    draft.weight = weight_of(node.tally) / bag_weight
    draft.child = ~signed(data.codes[first.row]) if node.impurity == 0 else 0
    if node.impurity == 0 or n_rows < rules.min_split_rows or draft.depth >= rules.max_depth:
        return False
    split = find_split(data, rules, scratch, samples, node)
    draft.gain = split.gain * gain_unit(data, rules, draft) / bag_weight
    draft.side = side_of(split.feature, not split.missing_left)
    draft.cut = _cut_of(data, split)
    draft.middle = draft.start + (split.left_tally & COUNT_MASK)
    return split.gain >= 0 and draft.gain >= rules.min_gain


@step
def _push(rules: Rules, scratch: Scratch, n_waiting: int, index: int) -> None:
    """Add a node to the frontier: a stack, or a heap by gain when leaves are limited."""
    frontier, drafts, place = scratch.frontier, scratch.drafts, n_waiting
    while (
        rules.max_leaves and place and drafts[frontier[(place - 1) // 2]].gain < drafts[index].gain
    ):
        frontier[place] = frontier[(place - 1) // 2]
        place = (place - 1) // 2
    frontier[place] = index


@step
def _pop(rules: Rules, scratch: Scratch, n_waiting: int) -> int:
    frontier, drafts = scratch.frontier, scratch.drafts
    last = frontier[n_waiting - 1]
    if not rules.max_leaves:
        return last
    best, place, child = frontier[0], 0, 1
    while child < n_waiting - 1:
        child += drafts[frontier[child + 1]].gain > drafts[frontier[child]].gain
        if drafts[frontier[child]].gain <= drafts[last].gain:
            break
        frontier[place] = frontier[child]
        place, child = child, 2 * child + 1
    frontier[place] = last
    return best


@spliced
def _grow_tree(data: Data, rules: Rules, scratch: Scratch, key: int) -> int:
    """Grow one tree in `scratch.drafts` from `scratch.bag`, and return its number of nodes."""
    for feature in range(len(scratch.features)):
        scratch.features[feature] = data.order[feature]
        scratch.constant_in[feature, 1] = 0
    drafts = scratch.drafts
    n_samples, bag_weight = load_bag(data, rules, scratch)
    drafts[0].start, drafts[0].end, drafts[0].depth = 0, n_samples, 0
    drafts[0].n_classes = data.n_classes
    n_nodes, n_planned, n_waiting = 1, 0, 0
    while True:
        for index in range(n_planned, n_nodes):
            draft = drafts[unsigned(index)]
            if _plan_split(data, rules, scratch, draft, bag_weight, derive(key, index)):
                partition(data, scratch, draft)  # now, while its rows are in the cache
                _push(rules, scratch, n_waiting, index)
                n_waiting += 1
        n_planned = n_nodes
        if n_waiting == 0 or n_nodes == 2 * rules.max_leaves - 1:
            return n_nodes
        parent = drafts[unsigned(_pop(rules, scratch, n_waiting))]
        n_waiting -= 1
        left, right = drafts[unsigned(n_nodes)], drafts[unsigned(n_nodes + 1)]
        left.start, left.end = parent.start, parent.middle
        right.start, right.end = parent.middle, parent.end
        left.depth = right.depth = parent.depth + 1
        left.n_classes = right.n_classes = parent.n_classes
        left.origin = right.origin = parent.origin
        left.unit = right.unit = parent.unit
        parent.child = n_nodes
        n_nodes += 2


@lean_kernel
def grow_trees(
    data: Data, rules: Rules, bagging: Bagging, scratch: Scratch, first: int, out: Trees
) -> tuple[int, int]:
    """Grow the trees from `first` on into `out`. Returns the nodes and mixed leaves used."""
    n_nodes = n_mixed = 0
    for tree in range(len(out.sizes)):
        draw_bag(bagging, first + tree, scratch.bag)
        n_drafts = _grow_tree(data, rules, scratch, tree_key(bagging.seed, first + tree))
        out.sizes[tree], n_mixed = finish_tree(
            data, rules, scratch, n_drafts, out, n_nodes, n_mixed
        )
        n_nodes += out.sizes[tree]
    return n_nodes, n_mixed
