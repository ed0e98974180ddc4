"""The numbers that a query adds up over the trees, and how the head's scores come from them.

A lane is one such sum. Regression needs one, and so do two classes. More classes need one each,
unless their shares are so coarse, as when every leaf is pure, that several fit in one lane.
An interval adds a lane, and reasons add one for each input.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rf_sql.credits import Credits
from rf_sql.dialects import Dialect
from rf_sql.dialects.text import chain
from rf_sql.forest.arrays import WHOLE_SHARE, Array, Forest
from rf_sql.forest.means import leaf_values, with_leaf_values
from rf_sql.record import ModelRecord
from rf_sql.sql.wanted import Wanted

_EXACT_BITS = 53  # of a double


class Lanes(NamedTuple):
    """The lanes of the scores come first, then an interval's spread, and then the credits."""

    forest: Forest  # its leaves hold the values of the lanes before the credits
    are_whole: bool  # whole numbers, whose totals are exact in any order
    scores: list[str]  # the SQL of the head's scores, in terms of `names`
    has_spread: bool = False
    credits: Credits | None = None
    n_credits: int = 0

    @property
    def names(self) -> list[str]:
        return _names(self.forest.values.shape[1] + self.n_credits)

    @property
    def extra_names(self) -> list[str]:
        return self.names[len(self.names) - self.n_credits - self.has_spread :]

    @property
    def n_credit_values(self) -> int:
        """How many numbers a query must hold for the credits."""
        return self.n_credits * (self.forest.n_nodes + self.forest.n_trees) // 2

    def with_credits(self) -> Forest:
        """The forest whose leaves hold every lane."""
        if self.credits is None:
            return self.forest
        first = leaf_values(self.forest)
        values = np.empty((len(first), len(self.names)))
        values[:, : first.shape[1]] = first
        self.credits.of_leaves(self.forest, values[:, first.shape[1] :])
        return with_leaf_values(self.forest, values)


def _names(n_lanes: int) -> list[str]:
    return [f"total{lane}" for lane in range(n_lanes)]


def plan_lanes(
    model: ModelRecord, dialect: Dialect, wanted: Wanted = Wanted(), native: bool = False
) -> Lanes:
    """SQL sums the credits of every class. The kernel sums only those of the predicted one."""
    values, head = model.forest.values, model.head
    divisor, totals = head.divisor(model.forest.n_trees), _names(values.shape[1])
    if head.sums_shares:
        unit = int(np.gcd.reduce(values.astype(np.int64), axis=None))
        values, divisor = values / unit, model.forest.n_trees * (WHOLE_SHARE // unit)
        if head.n_classes == 2 or (head.n_classes > 2 and dialect.packs_lanes):
            values, totals = _packed(values[:, 1:], divisor.bit_length(), dialect)
            totals.insert(0, f"({divisor} - ({chain(totals)}))")  # shares add up to a whole
    scores = [f"{total} / {dialect.double(divisor)}" for total in totals]
    forest = replace(model.forest, values=values)
    if has_spread := wanted.interval is not None:
        errors = model.require_intervals().errors
        forest = with_leaf_values(forest, np.column_stack([leaf_values(forest), errors]))
    if not wanted.explains:
        return Lanes(forest, head.sums_shares, scores, has_spread)
    credits = Credits.of(model, wanted.reasons or 1)
    n_credits = len(credits.inputs) * (1 if native else credits.means.shape[1])
    return Lanes(forest, False, scores, has_spread, credits, n_credits)


def _packed(values: Array, bits: int, dialect: Dialect) -> tuple[Array, list[str]]:
    """Lanes that hold as many columns as fit, given the bits of a total, and each column's SQL."""
    per_lane = _EXACT_BITS // bits
    if per_lane < 2 or values.shape[1] < 2:
        return values, _names(values.shape[1])
    lanes, places = np.divmod(np.arange(values.shape[1]), per_lane)
    packed = np.add.reduceat(values * 2.0 ** (places * bits), np.flatnonzero(places == 0), axis=1)
    pairs = zip(lanes, places, strict=True)
    return packed, [dialect.bits_of(f"total{lane}", place * bits, bits) for lane, place in pairs]
