"""The numbers that a query adds up over the trees, and how the head's scores come from them.

A lane is one such sum. Regression needs one, and so do two classes. More classes need one each,
unless their shares are so coarse, as when every leaf is pure, that several fit in one lane.
"""

from typing import NamedTuple

import numpy as np

from rf_sql.dialects import Dialect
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
        per_lane = _EXACT_BITS // (bits := divisor.bit_length())
        if head.n_classes == 2:
            values, totals = values[:, 1:], [f"({divisor} - total0)", "total0"]
        elif head.n_classes > 2 and per_lane > 1 and dialect.packs_lanes:
            lanes, places = np.divmod(np.arange(head.n_classes), per_lane)
            shifted = values * 2.0 ** (places * bits)
            values = np.add.reduceat(shifted, np.flatnonzero(places == 0), axis=1)
            totals = [
                dialect.bits_of(f"total{lane}", place * bits, bits)
                for lane, place in zip(lanes, places, strict=True)
            ]
    scores = [f"{total} / {dialect.double(divisor)}" for total in totals]
    return Lanes(values, head.sums_shares, scores)
