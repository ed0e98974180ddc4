"""Rewrites a foreign model's splits as tests on the raw columns, so that its steps need no SQL.

Say `age` is filled with 40 where it is missing, then scaled as (age - 30) / 10, and a tree tests
that against 0.5. The raw test is `age <= 35`, with missing on the right because 40 is. Such a cut
is found by bisection on the steps themselves, so it is exact to the last bit of their rounding.

A category has few values, so every one is put through the steps, and a split becomes the set of
levels that it sends right.
"""

import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from rf_sql.features.feature import IDENTITY, Blank, Feature, InSet, Transform, plain_features
from rf_sql.features.inputs import CATEGORY
from rf_sql.forest.arrays import EXTREME, LEAF, Array, Forest, side_of
from rf_sql.forest.build import from_thresholds
from rf_sql.importing.foreign import Foreign, Joined
from rf_sql.importing.front import Front
from rf_sql.importing.steps import RAW
from rf_sql.parallel import slices

_FAR = 1e290  # the ends of the search, which a scaler does not overflow
_CELLS = 20_000_000  # in one run of the steps


class _Test(NamedTuple):
    """What some splits become."""

    nodes: Array
    source: int  # the place of the raw column
    transform: Transform
    cuts: Array | float
    missing_right: Array | bool


def raw_forest(foreign: Foreign, trees: Joined, front: Front) -> tuple[tuple[Feature, ...], Forest]:
    place_of = {source: place for place, source in enumerate(front.inputs)}
    features = {own: index for index, own in enumerate(plain_features(len(place_of)))}
    side, cut = np.full(len(trees.column), LEAF), np.zeros(len(trees.column))
    for test in _tests(foreign, trees, front):
        index = features.setdefault(Feature(place_of[test.source], test.transform), len(features))
        side[test.nodes], cut[test.nodes] = side_of(index, test.missing_right), test.cuts
    forest = from_thresholds(
        len(features),
        side=side,
        threshold=cut,
        child=trees.child,
        weight=trees.weight,
        gain=np.clip(trees.gain, 0, np.finfo(np.float32).max),
        roots=trees.roots,
        values=trees.values,
    )
    return tuple(features), forest


def _tests(foreign: Foreign, trees: Joined, front: Front) -> Iterator[_Test]:
    order = np.argsort(trees.column, kind="stable")
    edges = np.searchsorted(trees.column[order], np.arange(len(front.columns) + 1))
    splits = {i: nodes for i, nodes in enumerate(np.split(order, edges)[1:-1]) if len(nodes)}

    # Each input takes the place of every level, then that of an unseen one, and last is missing.
    longest = max(len(own.levels) for own in front.inputs.values())
    places = np.append(np.arange(longest + 1.0), np.nan)
    tried = {source: np.minimum(places, len(own.levels)) for source, own in front.inputs.items()}
    encoded, is_sparse = _encode(front, tried, np.arange(len(front.columns)))
    blanks = foreign.blanks
    if is_sparse and foreign.sparse_zero_is_missing:
        blanks = dict.fromkeys(splits, (0.0, 0.0))
    for column, (low, high) in blanks.items():
        encoded[(low <= encoded[:, column]) & (encoded[:, column] <= high), column] = np.nan

    numbers = {}
    for column, nodes in splits.items():
        own = front.inputs[source := front.columns[column].source]
        if own.kind == CATEGORY:
            rows = [*range(len(own.levels) + own.is_verbatim), -1]
            yield from _level_tests(trees, nodes, source, encoded[rows, column])
        else:
            numbers[column] = nodes
    yield from _number_tests(trees, front, numbers, encoded[-1], blanks)


def _level_tests(trees: Joined, nodes: Array, source: int, values: Array) -> Iterator[_Test]:
    """`values` are what the trees receive for each level, and last for a missing one."""
    for alike in _alike(trees, nodes):
        *go_right, missing_right = _goes_right(trees, alike[0], values).tolist()
        if go_right == sorted(go_right):
            yield _Test(alike, source, IDENTITY, go_right.count(False) - 0.5, missing_right)
        else:
            chosen = InSet(tuple(np.flatnonzero(go_right).tolist()))
            yield _Test(alike, source, chosen, 0.5, missing_right)


def _number_tests(
    trees: Joined,
    front: Front,
    splits: dict[int, Array],
    fills: Array,
    blanks: Mapping[int, tuple[float, float]],
) -> Iterator[_Test]:
    """`fills` are what the trees receive in each column for a missing value."""
    limits = {}
    for column, nodes in splits.items():
        low, high = blanks.get(column, (np.nan, np.nan))
        limits[column] = np.append(
            trees.cut[nodes], [np.nextafter(low, -np.inf), high, fills[column]]
        )
    for column, raw in _pulled_back(front, limits).items():
        nodes, is_filled = splits[column], not np.isnan(fills[column])
        below_blank, last_blank, fill = raw[-3:].tolist()
        transform, missing_right = IDENTITY, ~trees.missing_left[nodes]
        if column in blanks and below_blank < last_blank:
            first_blank = math.nextafter(below_blank, math.inf)
            transform = Blank(first_blank, last_blank, fill if is_filled else None)
        elif is_filled:
            missing_right = fills[column] > trees.cut[nodes]
        yield _Test(nodes, front.columns[column].source, transform, raw[:-3], missing_right)


def _encode(front: Front, values: dict[int, Array], columns: Array) -> tuple[Array, bool]:
    """Some columns of `front.encode`, a few rows at a time, for a one-hot matrix can be wide."""
    n_rows, parts, is_sparse = len(next(iter(values.values()))), [], False
    for rows in slices(n_rows, max(_CELLS // len(front.columns), 1)):
        matrix, is_sparse = front.encode({source: own[rows] for source, own in values.items()})
        parts.append(matrix[:, columns])
    return np.concatenate(parts), is_sparse


def _alike(trees: Joined, nodes: Array) -> list[Array]:
    """Groups of one column's splits that make the same test."""
    if int(nodes[0]) in trees.listed or len(nodes) == 1:
        return list(nodes[:, None])
    nodes = nodes[np.lexsort([trees.cut[nodes], trees.missing_left[nodes]])]
    differs = np.diff(trees.missing_left[nodes]) | (trees.cut[nodes[1:]] != trees.cut[nodes[:-1]])
    return np.split(nodes, np.flatnonzero(differs) + 1)


def _goes_right(trees: Joined, node: int, values: Array) -> Array:
    listed = trees.listed.get(int(node))
    right = np.isin(values, listed.codes) == listed.go_right if listed else values > trees.cut[node]
    return np.where(np.isnan(values), not trees.missing_left[node], right)


def _pulled_back(front: Front, limits: dict[int, Array]) -> dict[int, Array]:
    """For each limit of each column, the largest raw value that the steps leave at or below it."""
    found = {column: np.clip(own, -EXTREME, EXTREME) for column, own in limits.items()}
    pending = [column for column in limits if front.columns[column].state != RAW]
    while pending:  # columns with different sources are searched for in the same rows
        batch = {front.columns[column].source: column for column in pending}
        pending = [column for column in pending if column not in batch.values()]
        distinct = [np.unique(limits[column], return_inverse=True) for column in batch.values()]
        wanted = np.stack(
            [np.resize(own, max(len(own) for own, _ in distinct)) for own, _ in distinct]
        )
        # Doubles are in the order of their bits, once those of a negative one count downwards.
        high = np.full(wanted.shape, np.float64(_FAR).view(np.int64))
        low, end = -high, high[0, 0] - 1
        for _ in range(64):
            middle = (low >> 1) + (high >> 1) + (low & high & 1)
            values = dict(zip(batch, _doubles(middle), strict=True))
            is_left = wanted >= _encode(front, values, np.array(list(batch.values())))[0].T
            low, high = np.where(is_left, middle, low), np.where(is_left, high, middle)
        cuts = np.where(low >= end, EXTREME, _doubles(low))
        for column, own, (_, index) in zip(batch.values(), cuts, distinct, strict=True):
            found[column] = own[index]
    return found


def _doubles(places: Array) -> Array:
    return np.copysign(np.abs(places).view(np.float64), places)
