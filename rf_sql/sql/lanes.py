"""The numbers that a query adds up over the trees, and how the head's scores come from them.

A lane is one such sum. Regression needs one, and so do two classes. More classes need one each,
unless their shares are so coarse, as when every leaf is pure, that several fit in one lane.
"""

from typing import NamedTuple

import numpy as np

from rf_sql.dialects import Dialect
from rf_sql.dialects.text import chain
from rf_sql.forest.arrays import WHOLE_SHARE, Array
from rf_sql.record import ModelRecord

_EXACT_BITS = 53  # of a double


class Lanes(NamedTuple):
    values: Array  # (n_values, n_lanes): what each leaf value adds to each lane
    are_whole: bool  # whole numbers, whose totals are exact in any order
    scores: list[str]  # the SQL of the head's scores, in terms of `names`

    @property
    def names(self) -> list[str]:
        return _names(self.values.shape[1])


def _names(n_lanes: int) -> list[str]:
    return [f"total{lane}" for lane in range(n_lanes)]


def plan_lanes(model: ModelRecord, dialect: Dialect) -> Lanes:
    values, head = model.forest.values, model.head
    divisor, totals = head.divisor(model.forest.n_trees), _names(values.shape[1])
    if head.sums_shares:
        unit = int(np.gcd.reduce(values.astype(np.int64), axis=None))
        values, divisor = values / unit, model.forest.n_trees * (WHOLE_SHARE // unit)
        if head.n_classes == 2 or (head.n_classes > 2 and dialect.packs_lanes):
            values, totals = _packed(values[:, 1:], divisor.bit_length(), dialect)
            totals.insert(0, f"({divisor} - ({chain(totals)}))")  # shares add up to a whole
    scores = [f"{total} / {dialect.double(divisor)}" for total in totals]
    return Lanes(values, head.sums_shares, scores)


def _packed(values: Array, bits: int, dialect: Dialect) -> tuple[Array, list[str]]:
    """Lanes that hold as many columns as fit, given the bits of a total, and each column's SQL."""
    per_lane = _EXACT_BITS // bits
    if per_lane < 2 or values.shape[1] < 2:
        return values, _names(values.shape[1])
    lanes, places = np.divmod(np.arange(values.shape[1]), per_lane)
    packed = np.add.reduceat(values * 2.0 ** (places * bits), np.flatnonzero(places == 0), axis=1)
    pairs = zip(lanes, places, strict=True)
    return packed, [dialect.bits_of(f"total{lane}", place * bits, bits) for lane, place in pairs]
