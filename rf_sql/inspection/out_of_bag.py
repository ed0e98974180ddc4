"""Predicts each training row with the trees that did not see it."""

from typing import NamedTuple

import numpy as np

from rf_sql.forest.arrays import Array
from rf_sql.inspection.metrics import squared_errors, trivial_loss
from rf_sql.kernels.growing.bagging import Bagging, rows_left_out
from rf_sql.kernels.predict import tree_leaves
from rf_sql.kernels.walking import Fields, add_leaves, padded
from rf_sql.parallel import on_threads, slices
from rf_sql.record import ModelRecord

_ROWS_PER_PIECE = 100_000  # rows x trees
MOST_SCORES = 5_000_000  # rows x classes
_ROUND_COUNTS = (
    1,
    2,
    3,
    5,
    *(step * 10**power for power in range(5) for step in (10, 15, 25, 30, 50, 75)),
)


class OutOfBag(NamedTuple):
    rows: Array  # the rows that some tree left out
    scores: Array  # (len(rows), n_classes or 1)
    curve: list[list[float]]  # [number of trees, share of the trivial loss that they remove]
    counts: Array  # for each of the rows, the trees that left it out


def predict_out_of_bag(
    model: ModelRecord,
    ranks: Array,
    bagging: Bagging,
    y: Array | None = None,
    every_row: bool = True,
) -> OutOfBag:
    """Walk each tree with the rows outside its bag. Given the labels, also trace the curve.

    Without `every_row`, a sample of the rows will do where their scores would be too many to hold.
    """
    forest, fields = model.forest, Fields.of(model.forest)
    values, width = padded(forest.values), forest.values.shape[1]
    chosen = np.arange(bagging.n_rows)
    if (
        is_sample := not every_row
        and model.head.n_classes > 2
        and len(chosen) * width > MOST_SCORES
    ):
        chosen = np.sort(np.random.default_rng(0).permutation(chosen)[: MOST_SCORES // width])
        places = np.full(bagging.n_rows, -1)
        places[chosen] = np.arange(len(chosen))
        ranks = np.ascontiguousarray(ranks[:, chosen])
    totals, counts = np.zeros((len(chosen), values.shape[1])), np.zeros(len(chosen), np.int32)

    def left_out(tree: int) -> Array:
        rows = rows_left_out(bagging, tree)
        return places[rows[places[rows] >= 0]].astype(rows.dtype) if is_sample else rows

    def walk(trees: slice) -> list[tuple[int, Array, Array]]:
        bags = [(tree, left_out(tree)) for tree in range(trees.start, trees.stop)]
        return [(tree, rows, tree_leaves(forest, fields, tree, ranks, rows)) for tree, rows in bags]

    def so_far() -> tuple[Array | slice, Array]:
        rows = slice(None) if counts.all() else np.flatnonzero(counts)
        return rows, totals[rows, :width] / model.head.divisor(counts[rows][:, None])

    def score(labels: Array) -> float:
        rows, scores = so_far()
        trivial = trivial_loss(labels, model.head.n_classes)
        return (
            float(1 - squared_errors(labels[chosen[rows]], scores).mean() / trivial)
            if trivial
            else 0.0
        )

    curve = []
    pieces = slices(forest.n_trees, max(1, _ROWS_PER_PIECE // bagging.n_rows))
    for walked in on_threads(walk, pieces, model.parameters.n_jobs):
        for tree, rows, leaves in walked:
            add_leaves(fields, values, rows, leaves, totals, counts)
            if y is not None and tree + 1 in (*_ROUND_COUNTS, forest.n_trees) and counts.any():
                curve.append([tree + 1, score(y)])
    return OutOfBag(chosen[counts > 0], so_far()[1], curve, counts[counts > 0])
