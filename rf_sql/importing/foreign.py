"""Another library's model in one plain form, which every importer produces."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from rf_sql.decision import Head
from rf_sql.features.inputs import InputColumn
from rf_sql.forest.arrays import EXTREME, LEAF, Array, starts_of
from rf_sql.parameters import Parameters


class Listed(NamedTuple):
    """A split that sends the listed category codes one way, and every other code the other."""

    codes: Array
    go_right: bool


class Tree(NamedTuple):
    """One tree, with its nodes in any order but the root first."""

    left: Array  # negative in a leaf
    right: Array
    column: Array
    cut: Array  # the largest double that goes left
    missing_left: Array
    weight: Array
    gain: Array
    values: Array  # (n_nodes, n_scores), which matter only in leaves
    listed: Mapping[int, Listed] = {}


@dataclass(frozen=True)
class Foreign:
    """Trees over the columns that the library's model receives, and what follows their sum."""

    trees: Sequence[Tree]
    head: Head
    classes: Array | None
    names: Sequence[str] | None  # of its columns, if they have any
    n_columns: int
    # The library's own probabilities or values for those columns, or None if it cannot run.
    predict: Callable[[Any], Array] | None
    tolerance: float = 2e-9
    parameters: Parameters | None = None
    rows: int = 0  # that it was trained on; 0 if that is not known
    label: str = "label"
    encoder: Any = None  # a scikit-learn transformer that the model applies first
    # Columns that the model turns into codes: each value's code is its place in the list.
    categories: Mapping[int, Sequence[Any]] = field(default_factory=dict)
    texts: Mapping[int, InputColumn] = field(default_factory=dict)  # read by our own estimator
    fills: Mapping[int, Any] = field(default_factory=dict)  # what stands for a missing value
    blanks: Mapping[int, tuple[float, float]] = field(default_factory=dict)  # count as missing
    sparse_zero_is_missing: bool = False


class Joined(NamedTuple):
    """All the trees end to end, in the order and with the meaning of a Forest's nodes."""

    column: Array
    cut: Array
    missing_left: Array
    child: Array
    weight: Array
    gain: Array
    values: Array  # a row for each leaf
    roots: Array
    listed: dict[int, Listed]


def join(trees: Sequence[Tree]) -> Joined:
    listed: dict[int, Listed] = {}
    parts, start = [], 0
    for tree in trees:
        levels = [np.zeros(1, np.intp)]
        while len(splits := levels[-1][tree.left[levels[-1]] >= 0]):
            levels.append(np.stack([tree.left[splits], tree.right[splits]], axis=1).ravel())
        order = np.concatenate(levels)
        is_split = tree.left[order] >= 0
        if tree.listed:
            places = enumerate(order.tolist(), start)
            listed |= {place: tree.listed[node] for place, node in places if node in tree.listed}
        parts.append(
            (
                np.where(is_split, tree.column[order], LEAF),
                tree.cut[order],
                tree.missing_left[order] != 0,
                2 * np.cumsum(is_split) - 1,
                np.clip(tree.weight[order] / (tree.weight[0] or 1), 0, 1),
                np.where(is_split, tree.gain[order], 0),
                tree.values[order[~is_split]],
            )
        )
        start += len(order)
    column, cut, missing_left, child, weight, gain, values = map(
        np.concatenate, zip(*parts, strict=True)
    )
    child[column == LEAF] = np.arange(len(values))
    roots = starts_of([part[0] for part in parts])
    return Joined(column, cut, missing_left, child, weight, gain, values, roots, listed)


def float32_cuts(thresholds: Array, *, strict: bool = False) -> Array:
    """The largest doubles that, once rounded to float32, are at most the thresholds or, with
    `strict`, below them."""
    with np.errstate(over="ignore", invalid="ignore"):
        low = thresholds.astype(np.float32)
        is_over = low >= thresholds if strict else low > thresholds
        low = np.where(is_over, np.nextafter(low, np.float32(-np.inf)), low)
        middle = (low.astype(np.float64) + np.nextafter(low, np.float32(np.inf))) / 2
        cuts = np.where(middle.astype(np.float32) == low, middle, np.nextafter(middle, -np.inf))
    return np.clip(cuts, -EXTREME, EXTREME)


def in_lane(values: Array, lane: int, n_lanes: int) -> Array:
    """The values of a tree that adds to only one class's score."""
    found = np.zeros((len(values), n_lanes))
    found[:, lane] = values
    return found
