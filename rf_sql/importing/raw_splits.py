"""Rewrites a foreign model's splits as tests on the raw columns, so that its steps need no SQL.

Say `age` is filled with 40 where it is missing, then scaled as (age - 30) / 10, and a tree tests
that against 0.5. The raw test is `age <= 35`, with missing on the right because 40 is. Such a cut
is found by bisection on the steps themselves, so it is exact to the last bit of their rounding.

A category has few values, so every one is put through the steps, and a split becomes the set of
levels that it sends right.
"""

import numpy as np

from rf_sql.features.feature import Blank, Feature, InSet, plain_features
from rf_sql.features.inputs import CATEGORY
from rf_sql.forest.arrays import EXTREME, LEAF, Array, Forest, side_of
from rf_sql.forest.build import from_thresholds
from rf_sql.importing.foreign import Foreign, Joined
from rf_sql.importing.front import Front
from rf_sql.importing.steps import RAW
from rf_sql.parallel import slices

_FAR = 1e290  # the ends of the search, which a scaler does not overflow
_CELLS = 20_000_000  # in one run of the steps


def raw_forest(foreign: Foreign, trees: Joined, front: Front) -> tuple[tuple[Feature, ...], Forest]:
    place_of = {source: place for place, source in enumerate(front.inputs)}
    features = {own: index for index, own in enumerate(plain_features(len(place_of)))}
    side, cut = np.full(len(trees.column), LEAF), np.zeros(len(trees.column))
    order = np.argsort(trees.column, kind="stable")
    edges = np.searchsorted(trees.column[order], np.arange(len(front.columns) + 1))
    splits = {i: nodes for i, nodes in enumerate(np.split(order, edges)[1:-1]) if len(nodes)}

    def assign(nodes: Array, feature: Feature, cuts: Array | float, missing_right: Array) -> None:
        side[nodes] = side_of(features.setdefault(feature, len(features)), missing_right)
        cut[nodes] = cuts

    # Each input takes every place of a level, then the one for an unseen level, and last missing.
    longest = max(len(own.levels) for own in front.inputs.values())
    steps = np.append(np.arange(longest + 1.0), np.nan)
    tried = {source: np.minimum(steps, len(own.levels)) for source, own in front.inputs.items()}
    encoded, is_sparse = _encode(front, tried, np.arange(len(front.columns)))
    blanks = dict(foreign.blanks)
    if is_sparse and foreign.sparse_zero_is_missing:
        blanks = dict.fromkeys(splits, (0.0, 0.0))

    limits = {}  # for each column of numbers: its cuts, its blank range, and what missing becomes
    for column, nodes in splits.items():
        source, (low, high) = front.columns[column].source, blanks.get(column, (np.nan, np.nan))
        own, values = front.inputs[source], encoded[:, column]
        if own.kind != CATEGORY:
            limits[column] = np.append(trees.cut[nodes], [np.nextafter(low, -np.inf), high])
            continue
        values = np.append(values[: len(own.levels) + own.is_verbatim], values[-1])
        values[(low <= values) & (values <= high)] = np.nan
        for alike in _alike(trees, nodes):
            *places, missing_right = _goes_right(trees, alike[0], values).tolist()
            if places == sorted(places):
                assign(alike, Feature(place_of[source]), places.count(False) - 0.5, missing_right)
            else:
                chosen = InSet(tuple(np.flatnonzero(places).tolist()))
                assign(alike, Feature(place_of[source], chosen), 0.5, missing_right)

    for column, raw in _pulled_back(front, limits).items():
        nodes, filled = splits[column], encoded[-1, column]
        feature, (low, high) = (
            Feature(place_of[front.columns[column].source]),
            blanks.get(column, (1, 0)),
        )
        missing_right = ~trees.missing_left[nodes]
        if np.isnan(filled) or low <= filled <= high:
            filled = np.nan
        if column in blanks and raw[-2] < raw[-1]:
            stand_in = None
            if not np.isnan(filled):
                stand_in = float(_pulled_back(front, {column: np.array([filled])})[column][0])
            blank = Blank(float(np.nextafter(raw[-2], np.inf)), float(raw[-1]), stand_in)
            feature = Feature(feature.input, blank)
        elif not np.isnan(filled):
            missing_right = filled > trees.cut[nodes]
        assign(nodes, feature, raw[:-2], missing_right)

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
