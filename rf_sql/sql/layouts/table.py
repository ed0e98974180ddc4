"""The `table` layout in DuckDB: nested CASE for the top of each tree, and the rest as data.

Every row is joined to one row that lists all the nodes. It keeps a list of its own, `walking`, with
the node that it has reached in each tree, and steps all of them at once.

A node is one BIGINT of three fields: `child | (all ones - cut's rank) | slot`. The slot says where
the row's list `ranks` holds the side that is tested. Ranks are shifted up to the middle field, so
adding one carries into `child` exactly when the row goes right. With 4 bits for the middle field,
a node whose left child is at 40 and whose cut has rank 3 holds 15 - 3 = 12 there:

    rank 3:  12 + 3 = 15 fits, and the next node is nodes[40]
    rank 4:  12 + 4 = 16 carries, and the next node is nodes[41]

The list of nodes starts with one entry for each leaf value, which is its own child and tests a rank
that is always 0. A leaf is a copy of that entry. So leaves are the smallest numbers, further steps
leave them as they are, and their `child` says which value they hold.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rf_sql.dialects.text import Columns
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import LEAF, Array, Forest, feature_of, missing_goes_right, side_of
from rf_sql.sql.layouts.ranking import Ranking, plan_ranking, rank_name
from rf_sql.sql.plan import Plan
from rf_sql.sql.trees import emit_trees, literals

_WORTH_A_SWEEP = 0.7  # leaves are set aside once fewer than this share of the list walk on
_FEW_WALKING = 0.01
_MOST_STEPS = 64  # any further ones are taken in a loop
_MANY_SIDES = 256  # the lists of ranks then outgrow the cache, and half the bytes repay a cast
_MOST_SLICED = 20_000_000  # values; DuckDB copies a whole list for every slice of it
PART_LENGTH = 16_384  # keeps a stored row within the longest line that IMPORT DATABASE reads


class TreeData(NamedTuple):
    """The lists that the walk reads."""

    nodes: Array
    leaf_values: Array  # one lane after another
    edges: Array

    def to_arrow(self, part_length: int | None = None) -> Any:
        """One row, or numbered rows that each hold a part of every list."""
        import pyarrow as pa

        longest = max(map(len, self))
        starts = np.append(np.arange(0, longest, part_length or longest), longest)
        lists = {
            name: pa.LargeListArray.from_arrays(np.minimum(starts, len(values)), values)
            for name, values in self._asdict().items()
        }
        return pa.table({"part": np.arange(len(starts) - 1)} | lists)


class TableTrees(NamedTuple):
    ranking: Ranking
    sides: Columns  # each side's rank, shifted up to the middle field
    tops: list[str]  # for each tree, the CASE that gives the node where the walk starts
    slot_mask: int
    shift: int  # where the field `child` starts
    first_split: int  # nodes below this are leaves
    strides: list[int]  # the steps between one sweep for leaves and the next
    looped_steps: int
    data: TreeData
    slices_lanes: bool  # each lane gets a list of its own, which is quicker to index
    stored_in: str | None = None  # the table with the data. Without one, it is in the statement
    is_in_parts: bool = False
    layout: str = "table"


def as_table(plan: Plan, top_splits: int) -> TableTrees:
    """About `top_splits` splits in all become CASE."""
    forest, sides, n_values = plan.forest, plan.forest.used_sides, len(plan.forest.values)
    ranking = plan_ranking(forest.cuts, forest.used_features, plan.names, plan.dialect)
    slot_bits, cut_bits = (len(sides) + 1).bit_length(), (ranking.highest + 1).bit_length()
    shift = slot_bits + cut_bits
    if shift + (n_values + forest.n_nodes + 1).bit_length() > 63:
        raise RfSqlError("The trees are too large for SQL. Set max_leaf_nodes, or score natively.")

    leaf_slot = len(sides) + 1  # DuckDB counts a list's places from 1
    slots = np.full(side_of(forest.n_features, 1), leaf_slot)  # LEAF indexes the last
    slots[sides] = np.arange(1, leaf_slot)
    middles = np.append(2**cut_bits - 1 - ranking.cut_ranks, 0) << slot_bits
    nodes = np.empty(n_values + forest.n_nodes, np.int64)
    nodes[:n_values] = np.arange(1, n_values + 1) << shift | leaf_slot
    packed = nodes[n_values:]
    for tree in range(forest.n_trees):  # one at a time, which stays in the cache
        own, span = forest.take(tree, tree + 1), forest.span(tree)
        child = own.nodes["child"] + own.is_split * (n_values + span.start) + 1
        packed[span] = child << shift | middles[own.cut_indexes()] | slots[own.nodes["side"]]

    top, exits, walking = _top(forest, top_splits)
    cuts = literals(ranking.cut_ranks << slot_bits, top.cut_indexes()[top.is_split], str)
    missing = (0, ranking.highest + 1 << slot_bits)
    narrowed = "::INTEGER" * (len(sides) > _MANY_SIDES and shift < 31)
    return TableTrees(
        ranking=ranking,
        sides={
            plan.names.side(side): f"coalesce({rank_name(plan.names, feature_of(side))} * "
            f"{1 << slot_bits}, {missing[missing_goes_right(side)]}){narrowed}"
            for side in sides
        },
        tops=emit_trees(top, plan.names, cuts, literals(packed, exits, "{}::BIGINT".format)),
        slot_mask=2**slot_bits - 1,
        shift=shift,
        first_split=n_values + 1 << shift,
        strides=_strides(walking[:_MOST_STEPS]),
        looped_steps=len(walking[_MOST_STEPS:]),
        data=TreeData(nodes, forest.values.T.ravel(), ranking.edges),
        slices_lanes=forest.values.size * forest.values.shape[1] <= _MOST_SLICED,
    )


def _top(forest: Forest, n_splits: int) -> tuple[Forest, Array, list[float]]:
    """The heaviest splits as a forest whose leaves hold node indexes; those indexes; and the share
    of rows that is still walking before each further step."""
    is_split, left = forest.is_split, forest.left_children()
    level, near_roots = forest.roots[:-1], list[Array]()
    while len(level := level[is_split[level]]) and sum(map(len, near_roots)) < 8 * n_splits:
        near_roots.append(level)
        level = np.concatenate([left[level], left[level] + 1])
    candidates = np.concatenate([np.empty(0, np.int64), *near_roots])
    # A parent outweighs its children and comes before them, so the choice is closed upwards.
    chosen = candidates[np.argsort(-forest.weight[candidates], kind="stable")[:n_splits]]
    kept = np.unique(np.concatenate([forest.roots[:-1], left[chosen], left[chosen] + 1]))
    roots = np.searchsorted(kept, forest.roots)
    nodes, is_exit = forest.nodes[kept], ~np.isin(kept, chosen)
    child = np.searchsorted(kept, left[kept]) - np.repeat(roots[:-1], np.diff(roots))
    nodes["child"] = np.where(is_exit, kept, child)
    nodes["side"][is_exit] = LEAF
    top = replace(
        forest, nodes=nodes, weight=forest.weight[kept], gain=forest.gain[kept], roots=roots
    )

    level, walking = kept[is_exit], []
    while len(level := level[is_split[level]]):
        walking.append(float(forest.weight[level].sum()) / forest.n_trees)
        level = np.concatenate([left[level], left[level] + 1])
    return top, kept[is_exit], walking


def _strides(walking: list[float]) -> list[int]:
    strides, listed = [0], 1.0
    for share in walking:
        if strides[-1] and listed > _FEW_WALKING and share < _WORTH_A_SWEEP * listed:
            strides.append(0)
            listed = share
        strides[-1] += 1
    return strides
