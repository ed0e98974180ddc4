"""The numbers that a query adds up over the trees, and how the mean class shares come from them.

A lane is one such sum. Regression needs one, and so do two classes. More classes need one each,
unless their shares are so coarse, as when every leaf is pure, that several fit in one lane.
"""

from dataclasses import dataclass

import numpy as np

from rf_sql.dialects import DUCKDB, Dialect
from rf_sql.forest.arrays import WHOLE_SHARE, Array
from rf_sql.record import ModelRecord

_EXACT_BITS = 53  # of a double


@dataclass(frozen=True)
class Lanes:
    values: Array  # (n_values, n_lanes): what each leaf value adds to each lane
    means: list[str]  # for each class, or for the one value: its mean, from the lanes' totals

    @property
    def names(self) -> list[str]:
        return lane_names(self.values.shape[1])


def lane_names(n_lanes: int) -> list[str]:
    return [f"total{lane}" for lane in range(n_lanes)]


def plan_lanes(model: ModelRecord, dialect: Dialect) -> Lanes:
    values, n_trees = model.forest.values, model.forest.n_trees
    n_classes = len(model.label.classes)
    unit = 1
    if n_classes:
        unit = int(np.gcd.reduce(values.astype(np.int64), axis=None))
        values = values / unit
    whole = n_trees * (WHOLE_SHARE // unit if n_classes else 1)
    totals = lane_names(values.shape[1])
    per_lane = _EXACT_BITS // (bits := whole.bit_length())
    if n_classes == 2:
        values, totals = values[:, 1:], [f"({whole} - total0)", "total0"]
    elif n_classes > 2 and per_lane > 1 and dialect is DUCKDB:
        lane, place = np.divmod(np.arange(n_classes), per_lane)
        values = np.add.reduceat(values * 2.0 ** (place * bits), np.flatnonzero(place == 0), axis=1)
        totals = [
            f"((total{i}::BIGINT >> {j * bits}) & {2**bits - 1})"
            for i, j in zip(lane, place, strict=True)
        ]
    return Lanes(values, [f"{total} / {dialect.double(whole)}" for total in totals])
