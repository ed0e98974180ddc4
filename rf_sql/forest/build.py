"""Builds forests from parts: leaf values, trees with real thresholds, or other forests."""

from dataclasses import replace

import numpy as np

from rf_sql.forest.arrays import LEAF, NODE, WHOLE_SHARE, Array, Cuts, Forest, feature_of


def to_shares(class_weights: Array) -> Array:
    """Round each row to whole shares that add up to WHOLE_SHARE.

    The units left over go to the largest remainders, and among equals to the first class.
    """
    exact = class_weights / class_weights.sum(axis=1, keepdims=True) * WHOLE_SHARE
    shares = np.rint(exact)
    uneven = np.flatnonzero(shares.sum(axis=1) != WHOLE_SHARE)
    floor = np.floor(exact[uneven])
    place = np.argsort(floor - exact[uneven], axis=1, kind="stable").argsort(axis=1)
    shares[uneven] = floor + (place < WHOLE_SHARE - floor.sum(axis=1, keepdims=True))
    return shares


def to_votes(shares: Array) -> Array:
    """Give each row's whole share to its most likely class."""
    votes = np.zeros_like(shares)
    votes[np.arange(len(shares)), shares.argmax(axis=1)] = WHOLE_SHARE
    return votes


def distinct_rows(values: Array) -> tuple[Array, Array]:
    """The distinct rows of a table of leaf values, and each row's index among them."""
    if values.shape[1] == 1:
        distinct, index = np.unique(values[:, 0], return_inverse=True)
        return distinct[:, None], index
    # Sorting one hash a row is far quicker than sorting rows. A collision is checked for.
    mixers = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64)
    hashes, index = np.unique(values.astype(np.uint64) @ mixers, return_inverse=True)
    distinct = np.empty((len(hashes), values.shape[1]))
    distinct[index] = values
    if np.array_equal(distinct[index], values):
        return distinct, index
    return np.unique(values, axis=0, return_inverse=True)


def from_thresholds(
    n_features: int,
    *,
    side: Array,
    threshold: Array,
    child: Array,
    weight: Array,
    gain: Array,
    roots: Array,
    values: Array,
) -> Forest:
    """Build a forest from per-node arrays that hold each cut's value in place of its index."""
    nodes = np.zeros(len(side), NODE)
    nodes["side"], nodes["child"] = side, child
    by_feature = np.argsort(feature_of(side), kind="stable")
    edges = np.searchsorted(feature_of(side)[by_feature], np.arange(n_features + 1))
    cuts = []
    for splits in np.split(by_feature, edges)[1:-1]:
        distinct, nodes["cut"][splits] = np.unique(threshold[splits], return_inverse=True)
        cuts.append(distinct)
    values, index = distinct_rows(values)
    is_leaf = side == LEAF
    nodes["child"][is_leaf] = index[child[is_leaf]]
    weight, gain = weight.astype(np.float32), gain.astype(np.float32)
    return Forest(Cuts.join(cuts), nodes, weight, gain, roots, values)


def concatenate(first: Forest, second: Forest) -> Forest:
    """One forest with the trees of both, which may have different cuts."""
    nodes = np.concatenate([first.nodes, second.nodes])
    later = nodes[first.n_nodes :]
    later["child"][later["side"] == LEAF] += len(first.values)
    return from_thresholds(
        first.n_features,
        side=nodes["side"],
        threshold=np.concatenate([first.thresholds(), second.thresholds()]),
        child=nodes["child"],
        weight=np.concatenate([first.weight, second.weight]),
        gain=np.concatenate([first.gain, second.gain]),
        roots=np.concatenate([first.roots, second.roots[1:] + first.n_nodes]),
        values=np.concatenate([first.values, second.values]),
    )


def merge_equal_leaves(forest: Forest) -> Forest:
    """Replace every subtree whose leaves all hold one value by a single leaf."""
    nodes, left = forest.nodes.copy(), forest.left_children()
    side, child = nodes["side"], nodes["child"]
    kept = np.ones(forest.n_nodes, bool)
    for level in reversed(forest.levels()):
        splits = level[side[level] != LEAF]
        low, high = left[splits], left[splits] + 1
        same = (side[low] == LEAF) & (side[high] == LEAF) & (child[low] == child[high])
        side[splits[same]], child[splits[same]] = LEAF, child[low[same]]
        kept[low[same]] = kept[high[same]] = False
    if kept.all():
        return forest
    position = np.cumsum(kept) - 1
    is_split = side != LEAF
    root = (left - forest.nodes["child"])[is_split]
    child[is_split] = position[left[is_split]] - position[root]
    return replace(
        forest,
        nodes=nodes[kept],
        weight=forest.weight[kept],
        gain=forest.gain[kept],
        roots=np.append(position[forest.roots[:-1]], kept.sum()),
    )
