"""Runs the kernels that explain rows: path contributions, and exact SHAP values."""

from functools import cached_property

import numpy as np

from rf_sql.credits import Credits
from rf_sql.forest.arrays import Array
from rf_sql.forest.means import splits_by_level
from rf_sql.inspection.evaluation import predict
from rf_sql.kernels.paths import path_credits
from rf_sql.kernels.ranks import to_ranks
from rf_sql.kernels.shap import BLOCK, shap_block
from rf_sql.parallel import count_workers, on_threads, slices
from rf_sql.record import ModelRecord

_TREE_GROUPS = 8  # always the same, so that rounding does not depend on the threads


class Explainer:
    """Gives (n_rows, n_credited_inputs) totals in the credits' unit, for the predicted class where
    there are more than two."""

    def __init__(self, model: ModelRecord, credits: Credits) -> None:
        self._model, self._credits, self._forest = model, credits, model.forest

    def contributions(self, matrix: Array) -> Array:
        forest, credits, (ranks, columns) = self._forest, self._credits, self._ranked(matrix)

        def walk(roots: Array) -> Array:
            out = np.zeros((len(matrix), len(credits.inputs)))
            path_credits(
                forest.nodes, roots, credits.means, credits.slot_of_feature, ranks, columns, out
            )
            return out

        n_jobs = self._model.parameters.n_jobs
        return np.sum(list(on_threads(walk, self._groups(count_workers(n_jobs)), n_jobs)), axis=0)

    def shap_values(self, matrix: Array) -> Array:
        forest, credits, n_rows = self._forest, self._credits, len(matrix)
        ranks, columns = self._ranked(np.pad(matrix, [(0, -n_rows % BLOCK), (0, 0)]))
        trees = forest.weight, credits.means, credits.slot_of_feature, forest.depth

        def explain(piece: tuple[slice, Array, tuple[Array, Array]]) -> Array:
            (rows, roots, rule), out = piece, np.zeros((len(credits.inputs), BLOCK))
            own = np.ascontiguousarray(ranks[:, rows])
            shap_block(forest.nodes, roots, *trees, *rule, own, columns[rows], out)
            return out

        pieces = [
            (rows, roots, self._quadrature)
            for rows in slices(len(columns), BLOCK)
            for roots in self._groups(_TREE_GROUPS)
        ]
        totals = np.zeros((len(columns), len(credits.inputs)))
        results = on_threads(explain, pieces, self._model.parameters.n_jobs)
        for (rows, *_), own in zip(pieces, results, strict=True):
            totals[rows] += own.T
        return totals[:n_rows]

    def _ranked(self, matrix: Array) -> tuple[Array, Array]:
        """The rows' ranks, and the column of the means that each is explained by."""
        columns = np.zeros(len(matrix), np.uint32)
        if self._credits.means.shape[1] > 1:
            columns[:] = predict(self._model, matrix).predicted
        return to_ranks(matrix, self._forest.cuts), columns

    def _groups(self, count: int) -> list[Array]:
        """The roots of about equal runs of trees."""
        forest = self._forest
        runs = slices(forest.n_trees, -(-forest.n_trees // count))
        return [forest.roots[own.start : own.stop + 1] for own in runs]

    @cached_property
    def _quadrature(self) -> tuple[Array, Array]:
        """Points and weights on [0, 1]: half as many as the most inputs on any path."""
        forest, credits, most = self._forest, self._credits, 1
        features, is_split = forest.features(), forest.is_split
        n_words = -(-len(credits.inputs) // 64)
        seen = np.zeros((np.count_nonzero(is_split[forest.roots[:-1]]), n_words), np.uint64)
        counts = np.zeros(len(seen), np.int64)
        for splits, left in splits_by_level(forest):
            word, bit = np.divmod(credits.slot_of_feature[features[splits]], 64)
            cell, bit = (np.arange(len(seen)), word), np.uint64(1) << bit.astype(np.uint64)
            counts += seen[cell] & bit == 0
            seen[cell] |= bit
            most = max(most, int(counts.max()))
            parents = np.flatnonzero(is_split[np.stack([left, left + 1], axis=1)]) // 2
            seen, counts = seen[parents], counts[parents]
        points, weights = np.polynomial.legendre.leggauss((most + 1) // 2)
        return (points + 1) / 2, weights / 2
