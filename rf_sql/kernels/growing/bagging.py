"""Draws each tree's bag: the weight that every row has in that tree, 0 if it is left out."""

from typing import NamedTuple

import numpy as np

from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.kernels.growing.randomness import derive, tree_key, uniform
from rf_sql.kernels.jit import kernel, signed, step, unsigned
from rf_sql.limits import MAX_ROWS, check_limit
from rf_sql.parameters import Parameters

_NO_WEIGHTS = np.empty(0)
_NO_ALIASES = np.empty(0, np.uint32)


class Bagging(NamedTuple):
    seed: int
    n_rows: int
    n_eligible: int  # rows with a weight above 0
    n_draws: int
    with_replacement: bool
    # Row i's slot keeps a draw with the chance chances[i], or else passes it to aliases[i].
    # Both are empty if all rows are equally likely.
    chances: Array
    aliases: Array
    weights: Array  # what a row counts for each time that it is drawn; empty if all are equal

    @property
    def leaves_rows_out(self) -> bool:
        return self.with_replacement or self.n_draws < self.n_eligible


def plan_bagging(
    parameters: Parameters, n_rows: int, weights: Array | None, drawn_by_weight: bool
) -> Bagging:
    """Weights count in every sum, so each row is left out of as many trees as any other.

    With `drawn_by_weight`, a bootstrap instead draws rows in proportion to them, as scikit-learn's
    does. A heavy row may then be in every tree.
    """
    replace, wanted = parameters.with_replacement, parameters.max_samples
    n_eligible = n_rows if weights is None else int(np.count_nonzero(weights))
    likelihoods, available, total = None, n_eligible, float(n_eligible)
    if replace and weights is not None and drawn_by_weight:
        likelihoods, available, total, weights = weights, n_rows, weights.sum(), None
    elif replace and weights is not None and n_eligible < n_rows:
        likelihoods = np.sign(weights)
    n_draws = max(1, int(wanted * total)) if isinstance(wanted, float) else wanted or available
    check_limit(n_draws, MAX_ROWS, "rows drawn for a tree", "Give max_samples as a smaller count.")
    if not replace and n_draws > available:
        raise RfSqlError(
            f"max_samples asks for {n_draws:,} of {available:,} rows without replacement. "
            "Lower it, or turn bootstrap on."
        )
    tables = _NO_WEIGHTS, _NO_ALIASES
    if likelihoods is not None:
        tables = _alias_table(likelihoods / likelihoods.mean())
    in_sums = _NO_WEIGHTS if weights is None else weights
    return Bagging(parameters.random_state, n_rows, n_eligible, n_draws, replace, *tables, in_sums)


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
            if len(bagging.chances):
                alias = unsigned(bagging.aliases[slot])
                slot = slot if spot - slot < bagging.chances[slot] else alias
            bag[slot] += 1
        for row in range(len(bagging.weights)):
            bag[row] *= bagging.weights[row]
    else:
        wanted, remaining = bagging.n_draws, bagging.n_eligible
        for row in range(len(bag)):
            weight = bagging.weights[row] if weighted else 1.0
            taken = (weight > 0) & (uniform(key, row) * remaining < wanted)
            bag[row] = weight * taken
            wanted -= taken
            remaining -= weight > 0


def rows_drawn(bagging: Bagging, tree: int) -> Array:
    """Each row of a tree's bag, as often as it was drawn."""
    counts = _bag(bagging._replace(weights=np.sign(bagging.weights)), tree).astype(np.intp)
    return np.arange(bagging.n_rows, dtype=np.int32).repeat(counts)


@kernel
def _bag(bagging: Bagging, tree: int) -> Array:
    bag = np.empty(bagging.n_rows)
    draw_bag(bagging, tree, bag)
    return bag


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
