"""The head of a model: from the totals of the trees' leaves to a prediction.

Each stage has a NumPy form and an SQL form. They do the same arithmetic step for step, so that ties
fall alike.
"""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rf_sql.dialects import Dialect
from rf_sql.dialects.text import Columns, call, case_of, chain
from rf_sql.errors import RfSqlError, listed
from rf_sql.features.label import Label
from rf_sql.forest.arrays import WHOLE_SHARE, Array

ISOTONIC, SIGMOID, TEMPERATURE = METHODS = ("isotonic", "sigmoid", "temperature")
IDENTITY, LOGISTIC, SOFTMAX, LOG = LINKS = ("identity", "logistic", "softmax", "log")
PREDICTED = "predicted"  # in the head's last step of SQL: the value, or the index of the class
_STEEPEST = 700.0  # exp() overflows soon after


class Prediction(NamedTuple):
    predicted: Array  # (n_rows,): the class index, or the value
    probabilities: Array | None  # (n_rows, n_classes)

    def of_rows(self, rows: Array) -> Prediction:
        chances = self.probabilities
        return Prediction(self.predicted[rows], None if chances is None else chances[rows])


class Step(NamedTuple):
    """A SELECT over the step before it."""

    name: str
    columns: Columns


def _exp(power: Array) -> Array:
    return np.exp(np.clip(power, -_STEEPEST, _STEEPEST))


def exp_sql(power: str, dialect: Dialect) -> str:
    capped = f"{dialect.least}({power}, {dialect.double(_STEEPEST)})"
    return f"EXP({dialect.greatest}({capped}, {dialect.double(-_STEEPEST)}))"


@dataclass(frozen=True)
class Curve:
    """A calibration map. Isotonic: straight lines through the points (x, y). Sigmoid: x holds the
    slope and the intercept. Temperature: x holds the power to which every class's share is raised.
    """

    method: str
    x: tuple[float, ...]
    y: tuple[float, ...] = ()

    def _segments(self) -> tuple[Array, Array, Array]:
        """The start, height and slope of each line. The last is flat and runs on for ever."""
        x, y = np.array(self.x), np.array(self.y)
        return x, y, np.append(np.diff(y) / np.diff(x), 0.0)

    def apply(self, shares: Array) -> Array:
        if self.method == TEMPERATURE:
            return shares ** self.x[0]
        if self.method == SIGMOID:
            return 1 / (1 + _exp(self.x[0] * shares + self.x[1]))
        x, y, slope = self._segments()
        line = np.searchsorted(x, shares, side="right") - 1
        return y[line] + (shares - x[line]) * slope[line]

    def sql(self, share: str, dialect: Dialect) -> str:
        double = dialect.double
        if self.method == TEMPERATURE:
            return f"POWER({share}, {double(self.x[0])})"
        if self.method == SIGMOID:
            line = f"{double(self.x[0])} * {share} + {double(self.x[1])}"
            return f"1 / (1 + {exp_sql(line, dialect)})"
        x, y, slope = self._segments()
        lines = [
            double(height) + f" + ({share} - {double(start)}) * {double(rise)}" * bool(rise)
            for start, height, rise in zip(x, y, slope, strict=True)
        ]
        tests = [f"{share} < {double(end)}" for end in x[1:]]
        return case_of("", zip(tests, lines, strict=False), lines[-1])


@dataclass(frozen=True)
class Head:
    """Totals are divided into scores. A base, a link, calibration and a threshold then follow.

    With the identity link, a classifier's leaves hold whole shares of WHOLE_SHARE for each class.
    Otherwise leaves hold floats: one for each class under softmax, and else just one.
    """

    n_classes: int  # 0 for regression
    averaged: bool = True  # the totals are divided by the number of trees
    base: tuple[float, ...] = ()  # added to the scores
    link: str = IDENTITY
    curves: tuple[Curve, ...] = ()  # one for each class, or only one for the second of two
    positive: int = 1
    threshold: float | None = None

    @property
    def sums_shares(self) -> bool:
        return self.n_classes > 0 and self.link == IDENTITY

    @property
    def n_scores(self) -> int:
        return 1 if self.link == LOGISTIC else max(self.n_classes, 1)

    @property
    def probability_aliases(self) -> list[str]:
        """What the last step of SQL calls the probabilities."""
        return [f"p{k}" for k in range(self.n_classes)]

    def with_threshold(self, label: Label, threshold: float | None, positive: Any) -> Head:
        """This head with another threshold or positive class, where one is given."""
        if threshold is None and positive is None:
            return self
        if self.n_classes != 2:
            raise needs_two_classes(label, "A threshold or a positive class")
        index = self.positive if positive is None else label.find_class(positive)
        if index is None:
            raise RfSqlError(f"The positive class {positive!r} is none of {listed(label.classes)}.")
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise RfSqlError(f"threshold must be a number from 0 to 1, not {threshold!r}.")
        kept = self.threshold if threshold is None else float(threshold)
        return replace(self, positive=index, threshold=kept)

    def divisor(self, n_trees: Any) -> Any:
        """What totals over this many trees are divided by, to give scores."""
        return (n_trees if self.averaged else 1) * (float(WHOLE_SHARE) if self.sums_shares else 1.0)

    def predict(self, scores: Array) -> Prediction:
        """The prediction for each row of (n_rows, n_scores) scores."""
        values = self._linked(scores + self.base if self.base else scores)
        if not self.n_classes:
            return Prediction(values[:, 0], None)
        probabilities = values
        if len(self.curves) == 1:
            second = self.curves[0].apply(values[:, 1])
            values = probabilities = np.stack([1 - second, second], axis=1)
        elif self.curves:
            columns = zip(self.curves, values.T, strict=True)
            values = np.stack([curve.apply(column) for curve, column in columns], axis=1)
            total = values.sum(axis=1, keepdims=True)
            even = np.full_like(values, 1 / self.n_classes)
            probabilities = np.divide(values, total, out=even, where=total > 0)
        if self.n_classes != 2:
            return Prediction(values.argmax(axis=1), probabilities)
        larger, smaller = self._second_wins_if(probabilities.T, self.threshold)
        return Prediction((larger > smaller).astype(np.intp), probabilities)

    def _second_wins_if(self, probabilities: Any, threshold: Any) -> tuple[Any, Any]:
        """The second of two classes wins if the first of these is the larger.

        So a tie goes to the first class, and so does a probability that equals the threshold.
        """
        first, second = probabilities
        if self.threshold is None:
            return second, first
        return (second, threshold) if self.positive else (threshold, first)

    def second_wins_sql(self, probabilities: list[str], dialect: Dialect) -> str:
        return " > ".join(self._second_wins_if(probabilities, dialect.double(self.threshold or 0)))

    def _linked(self, scores: Array) -> Array:
        if self.link == LOGISTIC:
            second = 1 / (1 + _exp(-scores[:, 0]))
            return np.stack([1 - second, second], axis=1)
        if self.link == SOFTMAX:
            powers = _exp(scores - scores.max(axis=1, keepdims=True))
            return powers / powers.sum(axis=1, keepdims=True)
        return _exp(scores) if self.link == LOG else scores

    def steps(self, scores: list[str], dialect: Dialect) -> list[Step]:
        """`predict` in SQL. The last step holds PREDICTED and the probabilities."""
        names = self.probability_aliases or [PREDICTED]
        same = dict(zip(names, names, strict=True))
        steps = self._link_steps(names, scores, dialect)
        if len(self.curves) == 1:
            steps += _paired("calibrated", self.curves[0].sql("p1", dialect))
        elif self.curves:
            curves = zip(names, self.curves, strict=True)
            steps.append(Step("calibrated", {p: curve.sql(p, dialect) for p, curve in curves}))
        if not self.n_classes:
            return steps
        measures = {"mass": chain(names)} if len(self.curves) > 1 else {}
        if self.n_classes > 2:
            measures["best"] = call(dialect.greatest, names)
        if measures:
            steps.append(Step("compared", same | measures))
        if "mass" in measures:
            even = dialect.double(1 / self.n_classes)
            same = {p: case_of("", [("mass > 0", f"{p} / mass")], even) for p in names}
        choice = "0"
        if self.n_classes == 2:
            choice = case_of("", [(self.second_wins_sql(list(same.values()), dialect), 1)], "0")
        elif self.n_classes > 2:
            choice = case_of("", [(f"{name} = best", k) for k, name in enumerate(names)])
        return [*steps, Step("decided", {PREDICTED: choice} | same)]

    def _link_steps(self, names: list[str], scores: list[str], dialect: Dialect) -> list[Step]:
        if self.base:
            pairs = zip(scores, self.base, strict=True)
            scores = [f"{score} + {dialect.double(base)}" for score, base in pairs]
        if self.link == LOGISTIC:
            return _paired("linked", f"1 / (1 + {exp_sql(f'-({scores[0]})', dialect)})")
        if self.link == LOG:
            scores = [exp_sql(scores[0], dialect)]
        steps, same = [Step("scores", dict(zip(names, scores, strict=True)))], {p: p for p in names}
        if self.link == SOFTMAX:
            steps += [
                Step("highest", same | {"best": call(dialect.greatest, names)}),
                Step("powers", {p: exp_sql(f"{p} - best", dialect) for p in names}),
                Step("summed", same | {"mass": chain(names)}),
                Step("linked", {p: f"{p} / mass" for p in names}),
            ]
        return steps


def needs_two_classes(label: Label, what: str) -> RfSqlError:
    has = f"has {listed(label.classes)}" if label.classes else "is a quantity"
    return RfSqlError(f"{what} needs a label with two classes, and {label.name!r} {has}.")


def _paired(name: str, second: str) -> list[Step]:
    return [Step(name, {"p1": second}), Step(f"{name}_pair", {"p0": "1 - p1", "p1": "p1"})]


class Decision:
    """What pickles from 0.2.0 hold in place of a Head. `storage.migration` reads its attributes."""
