"""SQL that replaces each feature by a whole number with the same order among its cuts.

For a value and a cut, `value > cut` exactly when `rank > cut's rank`. Ranks start at 0.
"""

from typing import NamedTuple

import numpy as np

from rf_sql.dialects import DUCKDB
from rf_sql.forest.arrays import BEYOND, EXTREME, Array, Cuts
from rf_sql.sql.steps import Columns

_WIDEST_GRID = 2**16


class Ranking(NamedTuple):
    start: Columns  # `r3` is feature 3's rank, or where its search starts
    searches: list[Columns]  # the steps of the binary searches, which read `x3` and `cuts`
    ranks: dict[int, str]  # each feature's rank after the last step; NULL if it is missing
    cuts: Array  # the list that the searches read
    cut_ranks: Array  # the rank of each of the forest's cuts
    highest: int


def plan_ranking(cuts: Cuts, features: list[int]) -> Ranking:
    start: Columns = {}
    searches: list[Columns] = []
    ranks, searched, offset = {}, [np.empty(0)], 0
    cut_ranks = np.zeros(len(cuts.values), np.int64)
    highest = 0
    for feature in features:
        own, value, rank = cuts.of(feature), f"x{feature}", f"r{feature}"
        present = DUCKDB.is_present.format(x=value)
        where = slice(cuts.starts[feature], cuts.starts[feature + 1])
        if grid := _half_grid(own):
            # Whole numbers and categories are cut at halves, so rounding up twice the value ranks it.
            low, high = grid
            clamped = f"least(greatest({value}, {DUCKDB.double(low)}), {DUCKDB.double(high)})"
            start[rank] = f"CASE WHEN {present} THEN ceil(2 * {clamped})::BIGINT END"
            ranks[feature] = f"({rank} - {int(2 * low)})"
            cut_ranks[where] = 2 * (np.minimum(own, high) - low)
            highest = max(highest, int(2 * (high - low)))
            continue
        n_steps = len(own).bit_length()
        start[value] = f"least({value}, {DUCKDB.double(EXTREME)})"
        start[rank] = f"CASE WHEN {present} THEN {offset}::BIGINT END"
        searches += [{} for _ in range(n_steps - len(searches))]
        for step in range(n_steps):
            half = 1 << (n_steps - 1 - step)
            searches[step][rank] = f"{rank} + {half} * ({value} > cuts[{rank} + {half}])::BIGINT"
        ranks[feature] = f"({rank} - {offset})"
        cut_ranks[where] = np.arange(len(own))
        searched.append(np.pad(own, (0, 2**n_steps - 1 - len(own)), constant_values=BEYOND))
        offset += len(searched[-1])
        highest = max(highest, len(own))
    return Ranking(start, searches, ranks, np.concatenate(searched), cut_ranks, highest)


def _half_grid(cuts: Array) -> tuple[float, float] | None:
    """The range to clamp values to, if the cuts are multiples of a half and lie close together."""
    finite = cuts[cuts < EXTREME]
    if not len(finite):
        return 0.0, 0.0
    if (
        np.abs(finite).max() > 2**40
        or finite[-1] - finite[0] > _WIDEST_GRID
        or (finite % 0.5).any()
    ):
        return None
    return float(finite[0]), float(finite[-1] + 0.5)
