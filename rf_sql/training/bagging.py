"""Draws each tree's bag: the weight that every row has in that tree, 0 if it is left out."""

from typing import NamedTuple

import numpy as np

from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.jit import kernel, signed, step, unsigned
from rf_sql.limits import MAX_ROWS, check_limit
from rf_sql.parameters import Parameters
from rf_sql.training.randomness import derive, tree_key, uniform

_NO_WEIGHTS = np.empty(0)
_NO_ALIASES = np.empty(0, np.uint32)


class Bagging(NamedTuple):
    seed: int
    n_rows: int
    n_eligible: int  # rows with a weight above 0
    n_draws: int
    with_replacement: bool
    # With replacement, row i's slot keeps a draw with chance weights[i], or else passes it to
    # aliases[i]. Without, weights[i] is the row's weight. Both are empty if all rows are equal.
    weights: Array
    aliases: Array

    @property
    def leaves_rows_out(self) -> bool:
        return self.with_replacement or self.n_draws < self.n_eligible


def plan_bagging(parameters: Parameters, n_rows: int, weights: Array | None) -> Bagging:
    """As in scikit-learn, a bootstrap draws rows in proportion to their weights."""
    replace, wanted = parameters.with_replacement, parameters.max_samples
    n_eligible = n_rows if weights is None else int(np.count_nonzero(weights))
    available = n_rows if replace else n_eligible
    if isinstance(wanted, float):
        total = weights.sum() if replace and weights is not None else available
        n_draws = max(1, int(wanted * total))
    else:
        n_draws = wanted or available
    check_limit(n_draws, MAX_ROWS, "rows drawn for a tree", "Give max_samples as a smaller count.")
    if not replace and n_draws > available:
        raise RfSqlError(
            f"max_samples asks for {n_draws:,} of {available:,} rows without replacement. "
            "Lower it, or turn bootstrap on."
        )
    tables = (_NO_WEIGHTS if weights is None else weights, _NO_ALIASES)
    if replace and weights is not None:
        tables = _alias_table(weights / weights.mean())
    return Bagging(parameters.random_state, n_rows, n_eligible, n_draws, replace, *tables)


@kernel
def _alias_table(chances: Array) -> tuple[Array, Array]:
    """Walker's table for drawing in constant time from `chances`, whose mean is 1."""
    aliases = np.empty(len(chances), np.uint32)
    short = np.empty(len(chances), np.uint32)
    n_short = 0
    for row in range(len(chances)):
        aliases[row] = short[n_short] = row
        n_short += chances[row] < 1
    for donor in range(len(chances)):
        while n_short and chances[donor] >= 1:
            aliases[short[n_short - 1]] = donor
            chances[donor] -= 1 - chances[short[n_short - 1]]
            if chances[donor] < 1:
                short[n_short - 1] = donor
            else:
                n_short -= 1
    return chances, aliases


@step
def draw_bag(bagging: Bagging, tree: int, bag: Array) -> None:
    key = derive(tree_key(bagging.seed, tree), -1)
    weighted = len(bagging.weights) > 0
    if bagging.with_replacement:
        for row in range(len(bag)):
            bag[row] = 0
        for draw in range(bagging.n_draws):
            spot = uniform(key, draw) * len(bag)
            slot = unsigned(signed(spot))
            if weighted:
                alias = unsigned(bagging.aliases[slot])
                slot = slot if spot - slot < bagging.weights[slot] else alias
            bag[slot] += 1
    else:
        wanted, remaining = bagging.n_draws, bagging.n_eligible
        for row in range(len(bag)):
            weight = bagging.weights[row] if weighted else 1.0
            taken = (weight > 0) & (uniform(key, row) * remaining < wanted)
            bag[row] = weight * taken
            wanted -= taken
            remaining -= weight > 0


@kernel
def rows_left_out(bagging: Bagging, tree: int) -> Array:
    bag = np.empty(bagging.n_rows)
    draw_bag(bagging, tree, bag)
    rows = np.empty(bagging.n_rows, np.uint32)
    found = 0
    for row in range(len(bag)):
        rows[found] = row
        found += bag[row] == 0
    return rows[:found]
