"""The `table` layout in DuckDB: nested CASE for the top of each tree, and the rest as data.

A node is one BIGINT of three fields: `child | (all ones - cut's rank) | slot`. A row is a list of
ranks, shifted up to the middle field. Adding the rank in the node's slot carries into `child`
exactly when the row goes right, so one step is `nodes[(node + row[node & mask]) >> shift]`.
A leaf is its own child, its slot holds 0, and its middle field points into its tree's values.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import LEAF, Array, Forest
from rf_sql.record import ModelRecord
from rf_sql.sql.case import emit_trees
from rf_sql.sql.lanes import Lanes
from rf_sql.sql.ranking import plan_ranking
from rf_sql.sql.steps import side_names, used_features

_MOSTLY_WALKING = 0.3  # while more rows than this walk on, stepping all beats picking them out
_FEW_WALKING = 0.05
_MOST_STEPS = 48


class TreeData(NamedTuple):
    """The rows of the table that the walk reads, one for each tree."""

    nodes: list[Array]
    leaf_values: list[Array]
    edges: Array
    digest: str  # of the model, so that a query can tell its own trees from another's

    def to_arrow(self) -> Any:
        import pyarrow as pa

        def lists(parts: list[Array]) -> Any:
            offsets = np.cumsum([0, *map(len, parts)])
            return pa.LargeListArray.from_arrays(offsets, np.concatenate(parts))

        columns = {
            "tree": np.arange(len(self.nodes), dtype=np.int32),
            "digest": [self.digest] * len(self.nodes),
            "nodes": lists(self.nodes),
            "leaf_values": lists(self.leaf_values),
            "edges": lists([self.edges, *[self.edges[:0]] * (len(self.nodes) - 1)]),
        }
        return pa.table(columns)


def plan_table(
    model: ModelRecord, lanes: Lanes, top_splits: int
) -> tuple[dict[str, Any], TreeData]:
    """What the template needs, and the data. About `top_splits` splits in all become CASE."""
    forest, names = model.forest, side_names(model)
    ranking = plan_ranking(forest.cuts, used_features(model))
    n_lanes, most_nodes = lanes.values.shape[1], int(np.diff(forest.roots).max())
    slot_bits = (len(names) + 1).bit_length()
    most_values = min(len(lanes.values), most_nodes) * n_lanes
    cut_bits = max(ranking.highest + 1, most_values).bit_length()
    shift = slot_bits + cut_bits
    if shift + (most_nodes + 1).bit_length() > 63:
        raise RfSqlError("The trees are too large for SQL. Set max_leaf_nodes, or score natively.")

    slots = np.full(2 * forest.n_features + 1, len(names) + 1)  # LEAF indexes the last
    slots[list(names)] = np.arange(1, len(names) + 1)
    cut_fields = np.append(2**cut_bits - 1 - ranking.cut_ranks, 0)
    column_starts = np.append(np.repeat(forest.cuts.starts[:-1], 2), len(ranking.cut_ranks))
    packed, values = [], []
    for tree in range(forest.n_trees):
        nodes = forest.nodes[forest.span(tree)]
        column, child = nodes["column"].astype(np.intp), nodes["child"].astype(np.int64)
        middle = cut_fields.take(column_starts[column] + nodes["cut"], mode="clip")
        leaves = np.flatnonzero(column == LEAF)
        own = child[leaves]
        if len(lanes.values) <= len(leaves):
            values.append(lanes.values.ravel())
        else:
            values.append(lanes.values[own].ravel())
            own = np.arange(len(leaves))
        middle[leaves], child[leaves] = own * n_lanes, leaves
        packed.append((child + 1) << shift | middle << slot_bits | slots[column])

    top, exits, walking = _top(forest, top_splits)
    tree_of = np.searchsorted(forest.roots, exits, side="right") - 1
    starts = {
        node: f"{packed[tree][node - forest.roots[tree]]}::BIGINT"
        for node, tree in zip(exits.tolist(), tree_of.tolist(), strict=True)
    }
    used = top.nodes[top.nodes["column"] != LEAF]
    cuts = (forest.cuts.starts[used["column"] >> 1] + used["cut"]).tolist()
    cut_texts: Any = {cut: str(ranking.cut_ranks[cut] << slot_bits) for cut in cuts}
    missing = (0, ranking.highest + 1 << slot_bits)
    settings = {
        "digest": model.digest,
        "ranking": ranking,
        "sides": {
            name: f"coalesce(r{column >> 1} * {1 << slot_bits}, {missing[column & 1]})"
            for column, name in names.items()
        },
        "top_names": [names[column] for column in top.columns.tolist()],
        "top": _by_tree(emit_trees(top, names, cut_texts, starts), 0),
        "slot_mask": 2**slot_bits - 1,
        "slot_bits": slot_bits,
        "cut_mask": 2**cut_bits - 1,
        "shift": shift,
        "leaf_slot": len(names) + 1,
        "strides": _strides(walking),
    }
    return settings, TreeData(packed, values, ranking.edges, model.digest)


def _top(forest: Forest, n_splits: int) -> tuple[Forest, Array, list[float]]:
    """The heaviest splits as a forest whose leaves hold node indexes; those indexes; and the share
    of rows that is still walking before each further step."""
    is_split, left = forest.nodes["column"] != LEAF, forest.left_children()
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
    nodes["column"][is_exit] = LEAF
    top = replace(
        forest, nodes=nodes, weight=forest.weight[kept], gain=forest.gain[kept], roots=roots
    )

    level, walking = kept[is_exit], []
    while len(level := level[is_split[level]]):
        walking.append(float(forest.weight[level].sum()) / forest.n_trees)
        level = np.concatenate([left[level], left[level] + 1])
    return top, kept[is_exit], walking


def _by_tree(trees: list[str], first: int) -> str:
    """Pick each tree's expression by halving. The tree is constant in a vector, so it is free."""
    if len(trees) == 1:
        return trees[0]
    half = len(trees) // 2
    low, high = _by_tree(trees[:half], first), _by_tree(trees[half:], first + half)
    return f"CASE WHEN tree<{first + half} THEN {low}\n    ELSE {high} END"


def _strides(walking: list[float]) -> list[int]:
    """The steps in each stage: 0 for one by every row, or else so many by rows not at a leaf."""
    strides: list[int] = []
    done = 0
    while done < len(walking):
        if len(strides) >= _MOST_STEPS:
            strides.append(len(walking) - done)
        elif walking[done] > _FEW_WALKING:
            strides.append(int(walking[done] <= _MOSTLY_WALKING))
        else:
            strides.append(min(max(4, 2 * max(strides, default=0)), len(walking) - done))
        done += max(strides[-1], 1)
    return strides
