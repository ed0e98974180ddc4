"""Chooses the leaf size and the features per split: by small pilot forests, or over a grid."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rf_sql.forest.arrays import Array
from rf_sql.inspection.metrics import squared_errors
from rf_sql.parameters import CHOSEN, Parameters
from rf_sql.training.fit import Fit, Fitter
from rf_sql.training.judge import Forecast, Judge, forecast
from rf_sql.training.table import TrainingTable
from rf_sql.training.weights import row_weights

LEAF_SIZES = (1, 3, 5, 10, 20)  # what `tune` tries

_FEWEST_ROWS = 100  # with fewer, the differences between settings are noise
_FIRST_LEAF = 4
_FEWEST_LEAVES = 12
_FEW_CLASSES, _MOST_LEAF_CELLS = 32, 20_000_000
# More features make the trees more alike and so surer, which calibration does for nothing. Each
# doubling must therefore lower the loss by this share.
_PRICE_OF_FEATURES = 0.025
# Forests count as equal within this share of the best loss, or of what the best has gained.
_OF_THE_LOSS, _OF_THE_GAIN = 0.01, 0.05


class Trial(NamedTuple):
    max_features: Any
    min_samples_leaf: Any
    loss: float
    nodes: int

    @property
    def settings(self) -> dict[str, Any]:
        return dict(zip(CHOSEN, self, strict=False))


class Trials:
    """Grows and judges the forest for each pair of settings, once."""

    def __init__(self, fitter: Fitter, base: Parameters, loss: Callable[[Fit], float]) -> None:
        self._fitter, self._base, self._loss = fitter, base, loss
        self.done: dict[tuple[Any, Any], Trial] = {}

    def __call__(self, *pair: Any) -> Trial:
        if pair not in self.done:
            settings = replace(self._base, **dict(zip(CHOSEN, pair, strict=True)))
            fit = self._fitter.fit(settings, last=False)
            self.done[pair] = Trial(pair[0], pair[1], self._loss(fit), fit.model.forest.n_nodes)
        return self.done[pair]

    def smallest(self, tolerance: float) -> Trial:
        """The smallest forest among those that are as good as the best."""
        bound = min(own.loss for own in self.done.values()) + tolerance
        return min(
            (own for own in self.done.values() if own.loss <= bound), key=lambda own: own.nodes
        )


def tune(
    fitter: Fitter, judge: Judge, base: Parameters, rules: Sequence[Any], leaf_sizes: Sequence[Any]
) -> tuple[Parameters, list[dict[str, Any]]]:
    """The best of every pair of settings, and the table of their scores."""
    task, n_features = fitter.table.label.task, len(fitter.reader.features)
    rules = rules or ("log2", "sqrt", "third", 0.6, "all")[: 5 if n_features < 100 else 3]
    counts = {replace(base, max_features=own).features_per_split(task, n_features) for own in rules}
    trials = Trials(fitter, base, lambda fit: -judge.merit(judge.score(fit)))
    tried = list(
        itertools.starmap(trials, itertools.product(sorted(counts), leaf_sizes or LEAF_SIZES))
    )
    best = trials.smallest(0)
    table = [
        own.settings
        | {judge.metric: judge.merit(-own.loss), "nodes": own.nodes, "best": own is best}
        for own in tried
    ]
    return replace(base, **best.settings), table


def pilot(parameters: Parameters, table: TrainingTable) -> Parameters:
    """The same forest with just enough trees to forecast its loss. Squared errors are noisier."""
    visits, fewest = (120_000, 6) if table.label.classes else (300_000, 8)
    return replace(parameters, n_estimators=min(max(visits // len(table.y), fewest), 50))


def able_judge(fitter: Fitter, parameters: Parameters, judge: Judge) -> Judge | None:
    """The judge of the validation rows if they are enough, else one of the rows out of bag."""
    if judge.validation and len(judge.validation.y) >= _FEWEST_ROWS:
        return judge
    if fitter.bagging(parameters).leaves_rows_out and len(fitter.table.y) >= _FEWEST_ROWS:
        return (
            Judge(len(fitter.table.label.classes), None, judge.metric)
            if judge.validation
            else judge
        )
    return None


def choose(
    fitter: Fitter, judge: Judge, base: Parameters, free: Sequence[str], sharpens: bool
) -> Parameters:
    """Climb from a middling forest, doubling or halving each setting in `free` while that pays.

    `sharpens` says that too unsure probabilities will be calibrated, and so are no fault.
    """
    table, n_features = fitter.table, len(fitter.reader.features)
    weights = _weights(fitter, base, judge)
    trivial = []

    def loss(fit: Fit) -> float:
        found = forecast(fit, base.n_estimators, judge.validation)
        if not len(found.rows):
            trivial.append(0.0)
            return 0.0
        own = None if weights is None or not weights[found.rows].any() else weights[found.rows]
        value, of_the_mean = _loss(found, own, sharpens)
        trivial.append(of_the_mean)
        if sharpens and "max_features" in free:
            count = fit.model.parameters.features_per_split(table.label.task, n_features)
            value *= 1 + _PRICE_OF_FEATURES * max(np.log2(count / first_count), 0)
        return value

    def tolerance() -> float:
        best = min(own.loss for own in trials.done.values())
        return max(min(_OF_THE_LOSS * best, _OF_THE_GAIN * (trivial[0] - best)), 0.001 * abs(best))

    trials = Trials(fitter, pilot(base, table), loss)
    first_count: Any = base.max_features
    counts = [first_count]
    if "max_features" in free:
        counts, first_count = _counts(n_features, table.label.is_classification)
    leaves, first_leaf = [base.min_samples_leaf], base.min_samples_leaf
    if "min_samples_leaf" in free:
        first_leaf = _FIRST_LEAF
        leaves = [
            2**k for k in range(20) if 2**k <= max(len(table.y) // _FEWEST_LEAVES, first_leaf)
        ]
        # A leaf with rows of several classes holds a number for every class, and a pure leaf none.
        cells = len(table.y) * base.n_estimators * (n_classes := len(table.label.classes))
        if n_classes > _FEW_CLASSES and cells > _MOST_LEAF_CELLS * _FIRST_LEAF:
            first_leaf, leaves = 1, [1, *(own for own in leaves if cells <= _MOST_LEAF_CELLS * own)]

    ladders: dict[str, list[Any]] = {"max_features": counts, "min_samples_leaf": leaves}
    best = trials(first_count, first_leaf)
    for name in ("min_samples_leaf", "max_features", "min_samples_leaf"):
        start, ladder = best, ladders[name]
        for direction in (1, -1):
            for value in ladder[ladder.index(start.settings[name]) :: direction][1:]:
                trial = trials(*(start.settings | {name: value}).values())
                if (best := trials.smallest(tolerance())) is not trial:
                    break
            if best is not start:
                break
    return replace(base, **best.settings)


def _counts(n_features: int, has_classes: bool) -> tuple[list[Any], int]:
    """The numbers of features per split to climb among, and the one to start from."""
    if has_classes:
        first = int(n_features**0.5)
        counts = [first // 2, first, 2 * first, 4 * first]
    else:
        first = max(round(n_features * 2 / 3), 1)
        counts = [n_features // 6, n_features // 3, first, n_features]
    return sorted({min(max(count, 1), n_features) for count in counts}), first


def _weights(fitter: Fitter, parameters: Parameters, judge: Judge) -> Array | None:
    """A forest is judged by the loss that its weights ask it to lower."""
    table = fitter.table
    if parameters.class_weight == "balanced_subsample":
        parameters = replace(parameters, class_weight="balanced")
    if judge.validation:
        y = np.maximum(judge.validation.y, 0).astype(np.intp)
        return row_weights(parameters, table.label, y, None)
    return row_weights(parameters, table.label, table.y, table.weights)


def _loss(found: Forecast, weights: Array | None, sharpens: bool) -> tuple[float, float]:
    """The forest's mean squared error or Brier score, and that of always giving its mean score."""

    def mean(values: Array) -> Any:
        return np.average(values, axis=0, weights=weights)

    centre = mean(found.scores)
    loss = mean(found.losses)
    trivial = mean(squared_errors(found.y, np.broadcast_to(centre, found.scores.shape)))
    if sharpens:
        # Stretching the scores about their mean stands in for calibration, and has a closed form.
        spread = mean(((found.scores - centre) ** 2).sum(axis=1) - found.excess)
        covariance = (trivial + spread - loss) / 2
        if covariance > spread > 0:
            loss = max(trivial - covariance**2 / spread, loss / 2)
    return float(loss), float(trivial)
