"""The fitted forest: flat arrays from which every other form is derived."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# A split sends a row to `child` if its value is at most the cut, and to `child + 1` otherwise.
#   side   the feature that is tested and where its missing values go (`side_of`); LEAF in a leaf
#   cut    index into the feature's cuts
#   child  the left child, counted from the tree's root; in a leaf, an index into the values
NODE = np.dtype([("side", np.int32), ("cut", np.uint32), ("child", np.uint32)], align=True)
LEAF = -1

# Class shares are whole numbers out of this, so their sums are exact in any order.
WHOLE_SHARE = 10**9

# Values are clamped to +-EXTREME, which leaves room to stand missing values beyond both ends.
# A split that only asks whether a value is missing has its cut at EXTREME.
EXTREME = 1e308
BEYOND = 1.5e308


def side_of(feature: Any, missing_right: Any) -> Any:
    """Each feature has two sides: one with missing as its lowest value, one as its highest."""
    return 2 * feature + missing_right


def feature_of(side: Any) -> Any:
    """LEAF stays LEAF."""
    return side >> 1


def missing_goes_right(side: Any) -> Any:
    return side & 1


class Cuts(NamedTuple):
    """Each feature's sorted cuts, end to end."""

    values: Array  # (n_cuts,) float64
    starts: Array  # (n_features + 1,) int64

    @classmethod
    def join(cls, per_feature: list[Array]) -> Cuts:
        return cls(np.concatenate(per_feature), starts_of(per_feature))

    def of(self, feature: int) -> Array:
        return self.values[self.starts[feature] : self.starts[feature + 1]]


@dataclass(frozen=True, eq=False, repr=False)
class Forest:
    """Trees stored end to end. Siblings are adjacent, and children come after their parent."""

    cuts: Cuts
    nodes: Array  # (n_nodes,) NODE
    weight: Array  # (n_nodes,) float32: the share of its tree's training weight in each node
    gain: Array  # (n_nodes,) float32: each split's fall in impurity, times its weight
    roots: Array  # (n_trees + 1,) int64: where each tree starts, then n_nodes
    values: Array  # (n_values, n_classes or 1) float64: class shares, or the predicted value

    @property
    def n_features(self) -> int:
        return len(self.cuts.starts) - 1

    @property
    def n_trees(self) -> int:
        return len(self.roots) - 1

    @property
    def n_nodes(self) -> int:
        return len(self.nodes)

    def span(self, tree: int) -> slice:
        return slice(int(self.roots[tree]), int(self.roots[tree + 1]))

    def take(self, first: int, last: int) -> Forest:
        """The trees from `first` up to `last`, as a view."""
        span = slice(self.roots[first], self.roots[last])
        return replace(
            self,
            nodes=self.nodes[span],
            weight=self.weight[span],
            gain=self.gain[span],
            roots=self.roots[first : last + 1] - span.start,
        )

    def first_trees(self, n_nodes: int) -> Forest:
        """As many trees as have about this many nodes, and at least one."""
        return self.take(0, max(1, int(self.roots.searchsorted(n_nodes, "right")) - 1))

    @property
    def is_split(self) -> Array:
        return self.nodes["side"] != LEAF

    def features(self) -> Array:
        """The feature that each node tests; LEAF in a leaf."""
        return feature_of(self.nodes["side"])

    def cut_indexes(self) -> Array:
        """Each split's cut as an index into `cuts.values`; in a leaf, one past the last."""
        return self.cuts.starts[self.features()] + self.nodes["cut"]

    def thresholds(self) -> Array:
        """The value of each node's cut; 0 in a leaf."""
        is_split, found = self.is_split, np.zeros(self.n_nodes)
        found[is_split] = self.cuts.values[self.cut_indexes()[is_split]]
        return found

    def left_children(self) -> Array:
        """Each split's left child as an index into the whole forest; meaningless in a leaf."""
        return np.repeat(self.roots[:-1], np.diff(self.roots)) + self.nodes["child"]

    def levels(self) -> list[Array]:
        """The indexes of the nodes at each depth, from the roots down."""
        is_split, left = self.is_split, self.left_children()
        found = [self.roots[:-1]]
        while len(lefts := left[found[-1][is_split[found[-1]]]]):
            found.append(np.stack([lefts, lefts + 1], axis=1).ravel())
        return found

    @cached_property
    def depth(self) -> int:
        return len(self.levels()) - 1

    @cached_property
    def used_sides(self) -> list[int]:
        """The distinct sides that splits test, in order."""
        used = np.zeros(side_of(self.n_features, 1), bool)
        used[self.nodes["side"]] = True  # LEAF marks the last place
        return np.flatnonzero(used[:-1]).tolist()

    @cached_property
    def used_features(self) -> list[int]:
        return sorted(set(map(feature_of, self.used_sides)))


def starts_of(parts: list[Array]) -> Array:
    """Where each part starts once they are joined, then the total length."""
    return np.cumsum([0, *map(len, parts)], dtype=np.int64)
