"""A sort key that brings together rows which take the same paths.

DuckDB runs CASE on 2,048 rows at a time and pays for every node that any of them visits, so a
sorted table is scored two to four times faster.
"""

import heapq

import numpy as np

from rf_sql.dialects import DUCKDB
from rf_sql.dialects.text import chain
from rf_sql.forest.arrays import Array, Forest
from rf_sql.sql.names import Names

_KEY_BITS = 15
_MOST_NODES = 200_000  # a sample of this many shows where the cuts lie


def sort_key(forest: Forest, names: Names) -> str | None:
    """Interleave the bits of each busy feature's place among the forest's most used cuts.

    The next bit always goes to the feature with the most traffic through its cuts, for each part
    that it has been divided into so far.
    """
    first = forest.first_trees(_MOST_NODES)
    cuts, weights = first.cut_indexes()[first.is_split], first.weight[first.is_split]
    traffic = np.bincount(cuts, weights, len(forest.cuts.values))
    by_feature = np.split(traffic, forest.cuts.starts[1:-1])
    queue = [(-own.sum(), feature) for feature, own in enumerate(by_feature) if own.any()]
    heapq.heapify(queue)
    bits: dict[int, list[int]] = {}
    for bit in reversed(range(_KEY_BITS)):
        if not queue:
            break
        load, feature = heapq.heappop(queue)
        bits.setdefault(feature, []).append(1 << bit)
        if 2 ** len(bits[feature]) <= np.count_nonzero(by_feature[feature]):
            heapq.heappush(queue, (load / 2, feature))
    places = []
    for feature, own in bits.items():
        value = names.value(names.tested_feature(feature))
        if feature in names.sets:
            places.append(
                f"CASE WHEN {names.sets[feature][1].test(value)} THEN {own[0]} ELSE 0 END"
            )
        else:
            places.append(_place(value, forest.cuts.of(feature), by_feature[feature], own, 0))
    return chain(places) if places else None


def _place(value: str, cuts: Array, traffic: Array, bits: list[int], known: int) -> str:
    """Halve the traffic at one cut for each bit."""
    if not bits or not traffic.any():
        return str(known)
    middle = int(np.searchsorted(np.cumsum(traffic), traffic.sum() / 2))
    low = _place(value, cuts[:middle], traffic[:middle], bits[1:], known)
    high = _place(value, cuts[middle + 1 :], traffic[middle + 1 :], bits[1:], known + bits[0])
    return f"CASE WHEN {value} <= {DUCKDB.double(cuts[middle])} THEN {low} ELSE {high} END"
