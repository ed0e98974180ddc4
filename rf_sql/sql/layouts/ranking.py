"""SQL that replaces each feature by a whole number with the same order among its cuts.

For a value and a cut, `value > cut` exactly when `rank > cut's rank`. Ranks start at 0.
Each is found by binary search in a list of edges. Where an even grid gives every cut a cell of its
own, as it does for whole numbers and categories, arithmetic finds the cell and one step remains.
"""

from typing import NamedTuple

import numpy as np

from rf_sql.dialects import Dialect
from rf_sql.dialects.text import Columns
from rf_sql.forest.arrays import BEYOND, EXTREME, Array, Cuts
from rf_sql.sql.names import Names

_MOST_CELLS = 4096


class Ranking(NamedTuple):
    start: Columns  # each feature's value, and the place in the list where its search starts
    searches: list[Columns]  # every step but the last
    ends: Columns  # each feature's rank, by the last step; NULL if it is missing
    edges: Array  # the list that the searches read
    cut_ranks: Array  # the rank of each of the forest's cuts
    highest: int


def rank_name(names: Names, feature: int) -> str:
    return f"{names.stems[feature]}_rank"


def plan_ranking(cuts: Cuts, features: list[int], names: Names, dialect: Dialect) -> Ranking:
    start: Columns = {}
    ends: Columns = {}
    searches: list[Columns] = []
    edges, offset = [np.empty(0)], 0
    cut_ranks = np.zeros(len(cuts.values), np.int64)
    for feature in features:
        own, value, place = cuts.of(feature), names.value(feature), rank_name(names, feature)
        if grid := _grid(own):
            low, high, scale = grid
            ranks = np.floor((np.minimum(own, high) - low) * scale).astype(np.int64)
            clamped = f"least(greatest({value}, {dialect.double(low)}), {dialect.double(high)})"
            cell = f"floor(({clamped} - {dialect.double(low)}) * {dialect.double(scale)})::BIGINT"
            first, n_edges, n_steps = f"{cell} + {offset + 1}", int((high - low) * scale) + 1, 1
        else:
            ranks, n_steps = np.arange(len(own)), len(own).bit_length()
            first, n_edges = f"{offset + 1}::BIGINT", 2**n_steps - 1
        start[value] = value if own[-1] < EXTREME else f"least({value}, {dialect.double(EXTREME)})"
        start[place] = f"CASE WHEN {dialect.is_present(value)} THEN {first} END"
        searches += [{} for _ in range(n_steps - 1 - len(searches))]
        for step in range(n_steps - 1):
            half = 1 << (n_steps - 1 - step)
            beyond = f"({value} > edges[{place} + {half - 1}])::BIGINT"
            searches[step][place] = f"{place} + {half} * {beyond}"
        ends[place] = f"{place} - {offset + 1} + ({value} > edges[{place}])::BIGINT"
        cut_ranks[cuts.starts[feature] : cuts.starts[feature + 1]] = ranks
        edges.append(np.full(n_edges, BEYOND))
        edges[-1][ranks] = own
        offset += n_edges
    highest = max(map(len, edges))
    return Ranking(start, searches, ends, np.concatenate(edges), cut_ranks, highest)


def _grid(cuts: Array) -> tuple[float, float, float] | None:
    """The ends of a small grid that parts all the cuts, and its cells to the unit."""
    finite = cuts[cuts < EXTREME]
    if len(finite) < 2 or not 1e-100 < np.diff(finite).min() <= np.abs(finite).max() * 2 < 1e100:
        return None
    scale = float(2.0 ** np.ceil(-np.log2(np.diff(finite).min() * 0.99)))
    low, high = float(finite[0]), float(finite[-1] + 2 / scale)
    cells = np.floor((np.minimum(cuts, high) - low) * scale)
    return (low, high, scale) if cells[-1] < _MOST_CELLS and np.diff(cells).all() else None
