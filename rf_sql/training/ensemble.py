"""Trains a forest: translates the parameters for the kernels and grows the trees in parallel."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rf_sql.forest.arrays import NODE, WHOLE_SHARE, Array, Forest
from rf_sql.forest.build import to_shares, to_votes
from rf_sql.limits import check_memory
from rf_sql.parallel import count_workers, on_backend
from rf_sql.parameters import CLASSIFICATION, REGRESSION, Parameters, as_count
from rf_sql.training import state
from rf_sql.training.assemble import Assembly
from rf_sql.training.bagging import Bagging
from rf_sql.training.candidates import Ranked
from rf_sql.training.grow import grow_trees
from rf_sql.training.histogram import WORD
from rf_sql.training.state import Data, Rules, Scratch, Trees

Progress = Callable[[int, int], None]  # called with the trees done and the trees wanted

_CRITERIA = {
    "gini": state.GINI,
    "entropy": state.ENTROPY,
    "log_loss": state.ENTROPY,
    "squared_error": state.SQUARED_ERROR,
    "poisson": state.POISSON,
}
_EXHAUSTIVE_LANES = 2**17  # the size of the histogram where every cut is tried
_VISITS_PER_PIECE = 1_000_000  # rows x features x trees: some tens of milliseconds
_FEWEST_VISITS = 20_000  # less work than this does not pay for a thread


class Targets(NamedTuple):
    """What to learn: a class code or a number for each row, and how the rows are drawn."""

    y: Array
    n_classes: int  # 0 for regression
    bagging: Bagging


class _Job(NamedTuple):
    data: Data
    rules: Rules
    bagging: Bagging
    hard_votes: bool


def grow_forest(
    ranked: Ranked,
    targets: Targets,
    parameters: Parameters,
    *,
    first_tree: int = 0,
    progress: Progress | None = None,
) -> Forest:
    """Grow the trees from `first_tree` on. Afterwards `ranked.ranks` are ranks for that forest."""
    data = _data(ranked, targets, parameters)
    bagging = targets.bagging
    job = _Job(data, _rules(data, bagging, parameters), bagging, parameters.voting == "hard")
    pure = np.eye(data.n_classes) * WHOLE_SHARE if data.n_classes else data.labels[:, None]
    assembly = Assembly(ranked, pure)
    pieces = _pieces(job, range(first_tree, parameters.n_estimators), parameters.n_jobs)
    for piece, grown in zip(pieces, on_backend(_grow, job, pieces, parameters.n_jobs), strict=True):
        assembly.add(grown)
        if piece is pieces[0]:
            check_memory(assembly.n_bytes * (parameters.n_estimators - first_tree) / len(piece))
        if progress:
            progress(piece.stop, parameters.n_estimators)
    return assembly.finish()


def _grow(job: _Job, piece: range) -> Trees:
    scratch, n_classes = _scratch(job), job.data.n_classes
    room = len(piece) * len(scratch.drafts)  # only the part that gets written takes up memory
    out = Trees(
        np.empty(room, NODE),
        np.empty(room, np.float32),
        np.empty(room, np.float32),
        np.zeros((room // 2 + len(piece), max(n_classes, 1))),
        np.empty(len(piece), np.int64),
    )
    n_nodes, n_mixed = grow_trees(job.data, job.rules, job.bagging, scratch, piece.start, out)
    finish = np.copy if not (n_classes and n_mixed) else to_votes if job.hard_votes else to_shares
    nodes, weight, gain = (array[:n_nodes] for array in out[:3])
    return Trees(nodes, weight, gain, finish(out.mixed[:n_mixed]), out.sizes)


def _pieces(job: _Job, trees: range, n_jobs: int | None) -> list[range]:
    """Runs of trees that get shorter towards the end, so that the threads finish together."""
    visits = job.bagging.n_rows * job.rules.features_per_split
    pieces = []
    while trees:
        even_share = len(trees) // (2 * count_workers(n_jobs))
        size = max(min(even_share, _VISITS_PER_PIECE // visits), _FEWEST_VISITS // visits, 1)
        pieces.append(trees[:size])
        trees = trees[size:]
    return pieces


def _data(ranked: Ranked, targets: Targets, parameters: Parameters) -> Data:
    labels, codes = np.empty(0), targets.y
    if not targets.n_classes:
        labels, codes = np.unique(targets.y, return_inverse=True)
    table = np.zeros(1)
    if parameters.criterion in ("entropy", "log_loss"):
        counts = np.arange(1.0, min(len(codes), 2**20) + 1)
        table = np.append(0, counts * np.log(counts))
    n_ranks = np.array(ranked.candidates.counts, np.int64)
    return Data(ranked.ranks, n_ranks, codes.astype(np.uint32), labels, targets.n_classes, table)


def _rules(data: Data, bagging: Bagging, parameters: Parameters) -> Rules:
    n_features, n_rows = data.ranks.shape
    task = CLASSIFICATION if data.n_classes else REGRESSION
    criterion = _CRITERIA[parameters.criterion or ("gini" if data.n_classes else "squared_error")]
    per_split = parameters.features_per_split(task, n_features)
    # With nothing drawn at random, users expect the one tree that trying every cut gives.
    exhaustive = not (per_split < n_features or bagging.leaves_rows_out or parameters.extra_trees)
    n_bins = _EXHAUSTIVE_LANES // max(data.n_classes, 2) // WORD * WORD if exhaustive else WORD
    span = 1.0 if data.n_classes else float(data.labels[-1] - data.labels[0]) or 1.0

    def scaled(gain: float) -> float:
        return gain / span / (1.0 if criterion == state.POISSON else span)

    balance = parameters.class_weight == "balanced_subsample" and bagging.with_replacement
    weights = bagging.weights
    whole = bagging.with_replacement or bool(
        np.array_equal(weights, np.rint(weights)) and weights.sum() <= state.TOTAL_WEIGHT
    )
    min_leaf_rows = as_count(parameters.min_samples_leaf, n_rows)
    return Rules(
        criterion=criterion,
        features_per_split=per_split,
        n_bins=n_bins,
        random_cuts=parameters.extra_trees,
        max_depth=parameters.max_depth or n_rows,
        max_leaves=parameters.max_leaf_nodes or 0,
        min_split_rows=max(as_count(parameters.min_samples_split, n_rows), 2 * min_leaf_rows),
        min_leaf_rows=min_leaf_rows,
        min_leaf_share=float(parameters.min_weight_fraction_leaf),
        min_gain=scaled(parameters.min_impurity_decrease) * (1 - 1e-8),  # rounding must not refuse
        leaf_price=scaled(parameters.ccp_alpha),
        balance_classes=balance,
        whole_weights=whole and not balance,
    )


def _scratch(job: _Job) -> Scratch:
    n_features, n_rows = job.data.ranks.shape
    n_samples, n_classes = min(job.bagging.n_draws, n_rows), job.data.n_classes
    most_leaves = min(
        math.ceil(n_samples / job.rules.min_leaf_rows), 2 ** min(job.rules.max_depth, 31)
    )
    most_nodes = 2 * min(most_leaves, job.rules.max_leaves or most_leaves) + 1
    return Scratch(
        bag=np.empty(n_rows),
        samples=np.empty((2, n_samples + 1), state.SAMPLE),
        drafts=np.empty(most_nodes, state.DRAFT),
        frontier=np.empty(most_nodes + 2, np.int32),
        histogram=np.zeros(job.rules.n_bins * max(n_classes, 2), np.int64),
        occupied=np.zeros(job.rules.n_bins // WORD, np.int64),
        lane_of=np.empty(n_samples, np.uint32),
        left_tally=np.empty(job.rules.n_bins, np.int64),
        features=np.empty(n_features, np.int32),
        constant_in=np.zeros((n_features, 2), np.int32),
        classes=np.arange(n_classes + 2, dtype=np.uint32),
        class_total=np.empty(n_classes, np.int64),
        class_left=np.empty(n_classes, np.int64),
    )
