"""What a regression needs for prediction intervals.

A row's spread is the mean over the trees of the typical error in the leaf that it reaches. A bound
is the prediction plus a multiple of that. If 5% of unseen rows fell more than 1.8 spreads below
their prediction and 5% more than 2.6 above it, a row predicted at 100 with a spread of 10 gets the
90% interval from 82 to 126.
"""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from rf_sql.errors import RfSqlError, log
from rf_sql.forest.arrays import Array

USUAL_LEVEL = 0.9
_MOST_QUANTILES = 301


@dataclass(frozen=True)
class Multiples:
    """Quantiles of the unseen rows' errors, each divided by its row's spread."""

    shares: tuple[float, ...]
    values: tuple[float, ...]
    never_negative: bool  # no label was, so no bound is

    @classmethod
    def of(cls, ratios: Array, never_negative: bool) -> Self:
        """A new row falls below the kth of n values with the chance k / (n + 1)."""
        dense_at_ends = (1 - np.cos(np.linspace(0, np.pi, _MOST_QUANTILES))) / 2
        places = np.unique(np.rint(dense_at_ends * (len(ratios) - 1)).astype(np.intp))
        shares, values = (places + 1) / (len(ratios) + 1), np.sort(ratios)[places]
        return cls(tuple(shares.tolist()), tuple(values.tolist()), never_negative)

    @property
    def reach(self) -> float:
        """The highest level that this many rows can show."""
        return 1 - 2 * self.shares[0]

    def at(self, level: float) -> tuple[float, float]:
        """The multiples for the lower and the upper bound. The prediction lies between them."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise RfSqlError(f"interval must lie between 0 and 1, such as 0.9, not {level!r}.")
        tail = (1 - level) / 2
        if level > self.reach:
            log.warning(
                f"The model was calibrated on too few rows for a level of {level}. "
                f"Its widest interval covers about {self.reach:.2%}."
            )
        low, high = np.interp([tail, 1 - tail], self.shares, self.values).tolist()
        return min(low, 0.0), max(high, 0.0)


@dataclass(frozen=True, eq=False)
class Intervals:
    errors: Array  # float32: the typical error in each leaf, in the order of the nodes
    multiples: Multiples

    def bounds(self, predicted: Array, spread: Array, level: float) -> tuple[Array, Array]:
        low, high = self.multiples.at(level)
        floor = 0 if self.multiples.never_negative else -np.inf
        return np.maximum(predicted + low * spread, floor), predicted + high * spread
