"""Searches among settings: for the best forest, or for the best whose SQL fits a size."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from rf_sql.dialects import Dialect
from rf_sql.errors import RfSqlError
from rf_sql.inspection.evaluation import Labelled, predict_scores
from rf_sql.inspection.metrics import check_metric, is_loss, main_metric, measure_one
from rf_sql.parameters import Parameters
from rf_sql.record import ModelRecord
from rf_sql.sql.compiler import case_bytes
from rf_sql.training.fit import Fit, Fitter

LEAF_SIZES = (1, 3, 5, 10, 20)
_BYTES_A_LEAF = 45  # a first guess, which measured sizes then correct
_ROOM_FOR_NAMES = 600  # the table's name is not known yet
_CLOSE_ENOUGH = 0.93


class Judge:
    """Scores fits on the validation rows if there are any, and otherwise out of bag."""

    def __init__(
        self, fitter: Fitter, validation: Labelled | None, metric: str | None = None
    ) -> None:
        n_classes = len(fitter.table.label.classes)
        self.metric = metric or main_metric(n_classes)
        check_metric(self.metric, n_classes)
        self.rows = "validation" if validation else "out of bag"
        self._validation = validation

    def score(self, fit: Fit, metric: str | None = None) -> float:
        if self._validation:
            scores, y = predict_scores(fit.model, self._validation.matrix), self._validation.y
        elif oob := fit.out_of_bag():
            scores, y = oob.scores, fit.y[oob.rows]
        else:
            raise RfSqlError(
                "Comparing forests needs unseen rows. Turn bootstrap on, or give --validation."
            )
        metric = metric or self.metric
        score = measure_one(metric, y, fit.model.head.predict(scores), fit.model.head.positive)
        if score is None:
            raise RfSqlError(
                f"{metric} is undefined on the {self.rows} rows. Choose another metric."
            )
        return score

    def merit(self, score: float) -> float:
        return -score if is_loss(self.metric) else score


def tune(
    fitter: Fitter,
    judge: Judge,
    base: Parameters,
    max_features: Sequence[Any],
    leaf_sizes: Sequence[Any],
) -> tuple[Parameters, list[dict[str, Any]]]:
    """The best of every pair of settings, and the table of their scores."""
    task, n_features = fitter.table.label.task, len(fitter.reader.features)
    counts = {
        replace(base, max_features=rule).features_per_split(task, n_features): None
        for rule in max_features
        or ("log2", "sqrt", "third", 0.6, "all")[: 5 if n_features < 100 else 3]
    }
    table = []
    for count, leaf_size in itertools.product(sorted(counts), leaf_sizes or LEAF_SIZES):
        settings: dict[str, Any] = {"max_features": count, "min_samples_leaf": leaf_size}
        fit = fitter.fit(replace(base, **settings), last=False)
        table.append(settings | {judge.metric: judge.score(fit), "nodes": fit.model.forest.n_nodes})
    best = max(table, key=lambda row: (judge.merit(row[judge.metric]), -row["nodes"]))
    chosen = replace(
        base, max_features=best["max_features"], min_samples_leaf=best["min_samples_leaf"]
    )
    return chosen, [row | {"best": row is best} for row in table]


class Budget(NamedTuple):
    max_bytes: int
    dialect: Dialect
    finish: Callable[[Fit], ModelRecord]  # adds whatever else will be compiled with the trees

    def size(self, fit: Fit) -> int:
        """The bytes of a fit's SQL, or a rough figure if it is plainly too large."""
        if (guess := fit.model.forest.n_nodes * _BYTES_A_LEAF // 2) > 8 * self.max_bytes:
            return guess
        return case_bytes(self.finish(fit), self.dialect) + _ROOM_FOR_NAMES


def fit_to_size(
    fitter: Fitter, judge: Judge, base: Parameters, budget: Budget
) -> tuple[Parameters, dict[str, Any]]:
    """The best settings whose nested CASE fits, and what that costs.

    It tries fewer and fewer trees, each with as many leaves as fit, while that helps. Out-of-bag
    scores rest on a third of the trees, so they lean towards keeping more of them.
    """
    max_bytes = budget.max_bytes
    whole = fitter.fit(base, last=False)
    best, best_score = whole, None
    if budget.size(whole) > max_bytes:
        counts = dict.fromkeys(max(1, base.n_estimators >> halvings) for halvings in range(17))
        for n_trees in counts:
            fit = _largest_that_fits(fitter, replace(base, n_estimators=n_trees), budget)
            if fit is None:
                continue
            score = judge.merit(judge.score(fit))
            if best_score is not None and score <= best_score:
                break
            best, best_score = fit, score
        if best_score is None:
            raise RfSqlError(
                f"No forest fits in {max_bytes:,} bytes of SQL. Allow more, or use fewer features."
            )
    metrics = dict.fromkeys([judge.metric, "accuracy" if whole.model.label.classes else "r2_score"])
    return best.model.parameters, {
        "max_sql_bytes": max_bytes,
        "dialect": budget.dialect.name,
        "sql_bytes": budget.size(best) - _ROOM_FOR_NAMES,
        "rows": judge.rows,
        "unrestricted": {metric: judge.score(whole, metric) for metric in metrics},
        "restricted": {metric: judge.score(best, metric) for metric in metrics},
    }


def _largest_that_fits(fitter: Fitter, base: Parameters, budget: Budget) -> Fit | None:
    max_bytes = budget.max_bytes
    fitting, low, high = None, 1, (base.max_leaf_nodes or len(fitter.table.y)) + 1
    leaves = max_bytes // base.n_estimators // _BYTES_A_LEAF
    while high - low > 1:
        leaves = min(max(leaves, low + 1), high - 1)
        fit = fitter.fit(replace(base, max_leaf_nodes=leaves), last=False)
        size = budget.size(fit)
        if size > max_bytes:
            high = leaves
        else:
            fitting, low = fit, leaves
            fully_grown = fit.model.forest.n_nodes < base.n_estimators * (2 * leaves - 1) * 0.9
            if size > _CLOSE_ENOUGH * max_bytes or fully_grown:
                break
        leaves = int(leaves * 0.98 * max_bytes / size)
    return fitting
