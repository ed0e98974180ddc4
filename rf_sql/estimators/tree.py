"""One tree of a fitted estimator."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.sparse import csr_matrix

from rf_sql.estimators.export import sklearn_trees
from rf_sql.forest.arrays import Array, Forest
from rf_sql.inspection.description import impurity_importance
from rf_sql.kernels.predict import find_leaves

_FROM_THE_FOREST = (
    *("criterion", "max_depth", "max_features", "max_leaf_nodes", "ccp_alpha", "monotonic_cst"),
    *("min_samples_split", "min_samples_leaf", "min_weight_fraction_leaf", "min_impurity_decrease"),
    *("categorical_features", "is_categorical_"),
)


@dataclass(frozen=True, repr=False)
class Tree:
    """As in scikit-learn, a classifier's trees predict class indexes."""

    _owner: Any
    _forest: Forest
    _index: int

    def __getattr__(self, name: str) -> Any:
        if name not in _FROM_THE_FOREST:
            raise AttributeError(
                f"A tree has no attribute {name!r}. Those of to_sklearn() may have it."
            )
        return getattr(self._owner, name)

    @property
    def random_state(self) -> int:
        """Stands for the forest's seed and this tree's number, which together fix the tree."""
        seeds = [self._owner.model_.parameters.random_state, self._index]
        return int(np.random.SeedSequence(seeds).generate_state(1)[0])

    @cached_property
    def tree_(self) -> Any:
        return sklearn_trees(self._owner.model_, self._forest)[0]

    def predict(self, X: Any) -> Array:
        predicted: Array = self._owner.model_.head.predict(self.predict_proba(X)).predicted
        return predicted.astype(np.float64)

    def predict_proba(self, X: Any) -> Array:
        with _bare_arrays_allowed():
            scores: Array = self._owner._scores(X, self._forest)
        return scores

    def apply(self, X: Any) -> Array:
        with _bare_arrays_allowed():
            return find_leaves(self._forest, self._owner._matrix(X))[:, 0]

    def decision_path(self, X: Any) -> Any:
        return paths_to(self._forest, self.apply(X)[:, None])

    def get_depth(self) -> int:
        return self._forest.depth

    def get_n_leaves(self) -> int:
        return int(np.count_nonzero(~self._forest.is_split))

    @property
    def feature_importances_(self) -> Array:
        return impurity_importance(replace(self._owner.model_, forest=self._forest))


@contextmanager
def _bare_arrays_allowed() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        yield


def paths_to(forest: Forest, leaves: Array) -> Any:
    """A sparse (n_rows, n_nodes) matrix with a 1 for each node on the way to the rows' leaves."""
    parent, splits = np.full(forest.n_nodes, -1), np.flatnonzero(forest.is_split)
    left = forest.left_children()[splits]
    parent[left] = parent[left + 1] = splits
    nodes = [(leaves + forest.roots[:-1]).ravel()]
    rows = [np.arange(len(leaves)).repeat(forest.n_trees)]
    while len(nodes[-1]):
        above = parent[nodes[-1]]
        nodes.append(above[above >= 0])
        rows.append(rows[-1][above >= 0])
    cells = np.concatenate(rows), np.concatenate(nodes)
    return csr_matrix((np.ones(len(cells[0]), np.intp), cells), (len(leaves), forest.n_nodes))
