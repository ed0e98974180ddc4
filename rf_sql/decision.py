"""From the forest's mean class shares to probabilities and a class: calibration and threshold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rf_sql.errors import RfSqlError, listed
from rf_sql.features.feature import Label
from rf_sql.forest.arrays import Array

ISOTONIC, SIGMOID = "isotonic", "sigmoid"
STEEPEST = 700.0  # exp() overflows soon after


@dataclass(frozen=True)
class Curve:
    """A calibration map. Isotonic: straight lines through points. Sigmoid: slope and intercept."""

    method: str
    x: tuple[float, ...]
    y: tuple[float, ...] = ()

    def segments(self) -> tuple[Array, Array, Array]:
        """The start, height and slope of each line. The last is flat and runs on for ever."""
        x, y = np.array(self.x), np.array(self.y)
        return x, y, np.append(np.diff(y) / np.diff(x), 0.0)

    def apply(self, shares: Array) -> Array:
        """The same arithmetic as the SQL, step for step, so that ties fall alike."""
        if self.method == SIGMOID:
            return 1 / (1 + np.exp(np.clip(self.x[0] * shares + self.x[1], -STEEPEST, STEEPEST)))
        x, y, slope = self.segments()
        line = np.searchsorted(x, shares, side="right") - 1
        return y[line] + (shares - x[line]) * slope[line]


@dataclass(frozen=True)
class Decision:
    """`curves` has one entry for each class or, with two classes, one for the second."""

    positive: int = 1
    threshold: float | None = None
    curves: tuple[Curve, ...] = ()

    def changed(self, label: Label, threshold: float | None, positive: Any) -> "Decision":
        """This decision with another threshold or positive class, where one is given."""
        if threshold is None and positive is None:
            return self
        if len(label.classes) != 2:
            raise RfSqlError("A threshold and a positive class need a label with two classes.")
        index = self.positive if positive is None else label.find_class(positive)
        if index is None:
            raise RfSqlError(f"The positive class {positive!r} is none of {listed(label.classes)}.")
        if threshold is not None and not 0 <= threshold <= 1:
            raise RfSqlError(f"threshold must be from 0 to 1, not {threshold}.")
        kept = self.threshold if threshold is None else float(threshold)
        return replace(self, positive=index, threshold=kept)

    def decide(self, shares: Array) -> tuple[Array, Array]:
        """The class and the probabilities of each row of (n_rows, n_classes) mean shares.

        A tie goes to the first class, and so does a probability that equals the threshold.
        """
        scores = probabilities = shares
        if len(self.curves) == 1:
            second = self.curves[0].apply(shares[:, 1])
            scores = probabilities = np.stack([1 - second, second], axis=1)
        elif self.curves:
            columns = zip(self.curves, shares.T, strict=True)
            scores = np.stack([curve.apply(column) for curve, column in columns], axis=1)
            total = scores.sum(axis=1, keepdims=True)
            even = np.full_like(scores, 1 / len(self.curves))
            probabilities = np.divide(scores, total, out=even, where=total > 0)
        if self.threshold is None:
            return scores.argmax(axis=1), probabilities
        chance = probabilities[:, self.positive]
        is_second = chance > self.threshold if self.positive else chance < self.threshold
        return is_second.astype(np.intp), probabilities
