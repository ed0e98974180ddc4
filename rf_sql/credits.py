"""What an explanation shares out among a model's inputs.

On the way down a tree, each split moves the mean of the node that the row is in. The move is
credited to the input that the split tests. If the root's mean is 0.2, `age` takes the row to 0.5
and `income` then to 0.4, the baseline is 0.2, `age` has +0.3 and `income` has -0.1.

The means are whole numbers of a small unit. So totals are exact in any order, and every engine
ranks a row's reasons alike.
"""

import math
from typing import NamedTuple

import numpy as np

from rf_sql.forest.arrays import Array, Forest
from rf_sql.forest.means import node_means, splits_by_level
from rf_sql.record import ModelRecord

_EXACT_BITS = 52
_FINEST_BITS = 36  # across the range of the leaves


class Credits(NamedTuple):
    """With over two classes there is a column for each. Otherwise there is one."""

    inputs: list[int]  # the places of the inputs that are credited
    slot_of_feature: Array  # where each feature's input is among them
    means: Array  # (n_nodes, n_columns)
    unit: float  # what a total of 1 adds to a score
    scores: Array  # the head's scores at the roots

    @classmethod
    def of(cls, model: ModelRecord, fewest_inputs: int = 1) -> Credits:
        """Inputs that no tree tests are left out, unless they are needed to make up the number."""
        forest, head = model.forest, model.head
        used = set(model.input_of_feature[forest.used_features].tolist())
        ordered = sorted(range(len(model.inputs)), key=lambda place: place not in used)
        inputs = sorted(ordered[: max(len(used), fewest_inputs)])

        column = min(head.positive, head.n_scores - 1)
        values = forest.values if head.n_classes > 2 else forest.values[:, [column]]
        # Reasons are ranked by a total times the number of inputs, which must be exact too.
        room = _EXACT_BITS - (forest.n_trees * max(forest.depth, 1) * len(inputs)).bit_length()
        unit = math.ldexp(1, math.frexp(np.ptp(values))[1] - min(room, _FINEST_BITS))
        unit = max(unit, 1.0 if head.sums_shares else 1e-300)
        means = np.rint(node_means(forest, (values - values.min()) / unit))

        divisor = head.divisor(forest.n_trees)
        totals = means[forest.roots[:-1]].sum(axis=0) * unit + values.min() * forest.n_trees
        scores = totals / divisor
        if head.n_classes == head.n_scores == 2:
            scores = np.insert(scores, 1 - column, 1 - scores[0])
        slots = np.searchsorted(inputs, model.input_of_feature)
        return cls(inputs, slots, means, unit / divisor, scores)

    def of_leaves(self, forest: Forest, out: Array) -> None:
        """Fill a row of `out` for each leaf with its credits: every input's, for each column."""
        n_columns, n_inputs = self.means.shape[1], len(self.inputs)
        is_split, features = forest.is_split, forest.features()
        leaf_number = np.cumsum(~is_split) - 1
        roots = forest.roots[:-1]
        out[leaf_number[roots[~is_split[roots]]]] = 0
        above = np.zeros((np.count_nonzero(is_split[roots]), n_columns, n_inputs))
        for splits, left in splits_by_level(forest):
            children, parents = np.stack([left, left + 1], axis=1).ravel(), splits.repeat(2)
            own, slots = above.repeat(2, axis=0), self.slot_of_feature[features[parents]]
            own[np.arange(len(own)), :, slots] += self.means[children] - self.means[parents]
            ends = ~is_split[children]
            out[leaf_number[children[ends]]] = own[ends].reshape(-1, n_columns * n_inputs)
            above = own[~ends]
