"""Turns a grown tree's drafts into its final arrays: pruned, and with values in the leaves."""

from typing import Any

import numpy as np

from rf_sql.forest.arrays import LEAF, NODE, Array
from rf_sql.jit import kernel, step, unsigned
from rf_sql.training.state import Data, Rules, Scratch

# Nodes, weights, gains, and the class weights or mean label of each leaf with mixed labels.
# A leaf with one label holds that label's code. Mixed leaves are numbered on from the last code.
Tree = tuple[Array, Array, Array, Array]


@step
def _prune(drafts: Array, samples: Array, leaf_price: float) -> None:
    """Cost-complexity pruning: cut every subtree whose gains do not pay for its extra leaves."""
    for index in range(len(drafts) - 1, -1, -1):
        draft = drafts[index]
        draft.origin = 0.0  # free by now, so it holds the subtree's profit
        if draft.child > 0:
            for i in range(draft.start, draft.end):  # take back the rows, in case it becomes a leaf
                samples[draft.depth & 1, i] = samples[~draft.depth & 1, i]
            profit = drafts[draft.child].origin + drafts[draft.child + 1].origin
            profit += draft.gain - leaf_price
            if profit > 0:
                draft.origin = profit
            else:
                draft.child = 0


@step
def _list_kept(drafts: Array, kept: Array) -> tuple[int, int]:
    """List the nodes still in the tree, level by level. Returns how many, and how many mixed."""
    kept[0] = 0
    n_kept, n_mixed, position = 1, 0, 0
    while position < n_kept:
        child = drafts[unsigned(kept[position])].child
        kept[n_kept], kept[n_kept + 1] = child, child + 1
        n_kept, n_mixed, position = n_kept + 2 * (child > 0), n_mixed + (child == 0), position + 1
    return n_kept, n_mixed


@step
def _mixed_value(data: Data, scratch: Scratch, draft: Any, value: Array) -> None:
    samples = scratch.samples[draft.depth & 1]
    if data.n_classes:
        for i in range(draft.start, draft.end):
            value[samples[i].target] += scratch.bag[samples[i].row]
        return
    base = data.labels[data.codes[samples[draft.start].row]]
    weight = total = 0.0
    for i in range(draft.start, draft.end):
        row = samples[i].row
        weight += scratch.bag[row]
        total += scratch.bag[row] * (data.labels[data.codes[row]] - base)
    value[0] = base + total / weight


@step
def _write(data: Data, scratch: Scratch, tree: Tree) -> None:
    nodes, weights, gains, mixed = tree
    n_codes, next_child, n_mixed = max(data.n_classes, len(data.labels)), 1, 0
    for index in range(len(nodes)):
        draft, node = scratch.drafts[unsigned(scratch.frontier[index])], nodes[index]
        weights[index] = draft.weight
        if draft.child > 0:
            node.column, node.cut, node.child = draft.column, draft.cut, next_child
            gains[index] = draft.gain
            next_child += 2
            continue
        node.column, node.cut, gains[index] = LEAF, 0, 0
        if draft.child < 0:
            node.child = data.codes[scratch.samples[draft.depth & 1, draft.start].row]
        else:
            _mixed_value(data, scratch, draft, mixed[n_mixed])
            node.child = n_codes + n_mixed
            n_mixed += 1


@kernel
def finish_tree(data: Data, rules: Rules, scratch: Scratch, n_drafts: int) -> Tree:
    if rules.leaf_price > 0:
        _prune(scratch.drafts[:n_drafts], scratch.samples, rules.leaf_price)
    n_nodes, n_mixed = _list_kept(scratch.drafts, scratch.frontier)
    tree = (
        np.empty(n_nodes, NODE),
        np.empty(n_nodes, np.float32),
        np.empty(n_nodes, np.float32),
        np.zeros((n_mixed, max(data.n_classes, 1))),
    )
    _write(data, scratch, tree)
    return tree
