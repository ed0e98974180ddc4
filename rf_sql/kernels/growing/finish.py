"""Turns a grown tree's drafts into its final arrays: pruned, and with values in the leaves."""

from typing import Any

from rf_sql.forest.arrays import LEAF, Array
from rf_sql.kernels.growing.state import Data, Rules, Scratch, Trees
from rf_sql.kernels.jit import step, unsigned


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
def _mixed_value(data: Data, scratch: Scratch, draft: Any, value: Array) -> None:
    samples = scratch.samples[draft.depth & 1]
    if data.n_classes:
        for k in range(len(value)):
            value[k] = 0
        for i in range(draft.start, draft.end):
            row = samples[i].row
            value[data.codes[row]] += scratch.bag[row]
        return
    base = data.labels[data.codes[samples[draft.start].row]]
    weight = total = 0.0
    for i in range(draft.start, draft.end):
        row = samples[i].row
        weight += scratch.bag[row]
        total += scratch.bag[row] * (data.labels[data.codes[row]] - base)
    value[0] = base + total / weight


@step
def finish_tree(
    data: Data, rules: Rules, scratch: Scratch, n_drafts: int, out: Trees, root: int, n_mixed: int
) -> tuple[int, int]:
    """Write a tree level by level from `out.nodes[root]` on. Returns its size and `n_mixed`."""
    if rules.leaf_price > 0:
        _prune(scratch.drafts[:n_drafts], scratch.samples, rules.leaf_price)
    queue, n_codes = scratch.frontier, max(data.n_classes, len(data.labels))
    queue[0], n_queued, n_written = 0, 1, 0
    while n_written < n_queued:
        draft = scratch.drafts[unsigned(queue[unsigned(n_written)])]
        place = unsigned(root + n_written)
        node, is_split = out.nodes[place], draft.child > 0
        queue[unsigned(n_queued)], queue[unsigned(n_queued + 1)] = draft.child, draft.child + 1
        node.side, node.cut = draft.side if is_split else LEAF, draft.cut * is_split
        node.child = n_queued if is_split else ~draft.child
        out.weight[place], out.gain[place] = draft.weight, draft.gain if is_split else 0.0
        if draft.child == 0:
            _mixed_value(data, scratch, draft, out.mixed[n_mixed])
            node.child, n_mixed = n_codes + n_mixed, n_mixed + 1
        n_queued, n_written = n_queued + 2 * is_split, n_written + 1
    return n_written, n_mixed
