"""Trains a forest: grows runs of trees in parallel, and assembles them in order."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rf_sql.forest.arrays import NODE, WHOLE_SHARE, Array, Forest
from rf_sql.forest.build import to_shares, to_votes
from rf_sql.forest.monotone import make_monotone
from rf_sql.kernels.growing.assemble import Assembly
from rf_sql.kernels.growing.bagging import Bagging
from rf_sql.kernels.growing.candidates import Ranked
from rf_sql.kernels.growing.grow import grow_trees
from rf_sql.kernels.growing.settings import data_of, rules_of, without_scale
from rf_sql.kernels.growing.state import Data, Rules, Trees
from rf_sql.kernels.growing.workspace import Workspace, allocate
from rf_sql.parallel import count_workers, on_backend
from rf_sql.parameters import Parameters

Progress = Callable[[int, int], None]  # called with the trees done and the trees wanted

_VISITS_PER_PIECE = 500_000  # rows x features x trees: about twenty milliseconds
_FEWEST_VISITS = 20_000  # less work than this does not pay for a thread


class Targets(NamedTuple):
    """What to learn: a class code or a number for each row, and how the rows are drawn."""

    y: Array
    n_classes: int  # 0 for regression
    bagging: Bagging
    directions: Array | None = None  # in which the features may move the prediction


@dataclass(eq=False)
class _Job:
    data: Data
    rules: Rules
    bagging: Bagging
    hard_votes: bool
    longest_piece: int
    idle: list[Workspace]  # left by finished pieces, for later ones to take


def grow_forest(
    ranked: Ranked,
    targets: Targets,
    parameters: Parameters,
    *,
    first_tree: int = 0,
    progress: Progress | None = None,
) -> Forest:
    """Grow the trees from `first_tree` on. Afterwards `ranked.ranks` are ranks for that forest."""
    data = data_of(ranked, targets.y, targets.n_classes, targets.directions, parameters)
    bagging = targets.bagging._replace(weights=without_scale(targets.bagging.weights))
    rules, trees = rules_of(data, bagging, parameters), range(first_tree, parameters.n_estimators)
    pieces = _pieces(trees, bagging.n_rows * rules.features_per_split, parameters.n_jobs)
    job = _Job(data, rules, bagging, parameters.voting == "hard", len(pieces[0]), [])
    pure = np.eye(data.n_classes) * WHOLE_SHARE if data.n_classes else data.labels[:, None]
    assembly = Assembly(ranked, pure, len(trees))
    for piece, grown in zip(pieces, on_backend(_grow, job, pieces, parameters.n_jobs), strict=True):
        assembly.add(grown)
        if progress:
            progress(piece.stop, parameters.n_estimators)
    job.idle.clear()
    forest = assembly.finish()
    if targets.directions is None:
        return forest
    return make_monotone(forest, targets.directions, job.hard_votes)


def _grow(job: _Job, piece: range) -> Trees:
    try:
        workspace = job.idle.pop()
    except IndexError:
        workspace = allocate(job.data, job.rules, job.bagging, job.longest_piece)
    scratch, out = workspace.scratch, workspace.out._replace(sizes=np.empty(len(piece), np.int64))
    n_nodes, n_mixed = grow_trees(job.data, job.rules, job.bagging, scratch, piece.start, out)
    has_shares = job.data.n_classes and n_mixed
    finish = np.copy if not has_shares else to_votes if job.hard_votes else to_shares
    nodes = out.nodes[:n_nodes].view(np.uint8).copy().view(NODE)  # far faster than field by field
    weight, gain = out.weight[:n_nodes].copy(), out.gain[:n_nodes].copy()
    grown = Trees(nodes, weight, gain, finish(out.mixed[:n_mixed]), out.sizes)
    job.idle.append(workspace)
    return grown


def _pieces(trees: range, visits: int, n_jobs: int | None) -> list[range]:
    """Runs of trees that get shorter towards the end, so that the threads finish together."""
    pieces = []
    while trees:
        even_share = len(trees) // (2 * count_workers(n_jobs))
        size = max(min(even_share, _VISITS_PER_PIECE // visits), _FEWEST_VISITS // visits, 1)
        pieces.append(trees[:size])
        trees = trees[size:]
    return pieces
