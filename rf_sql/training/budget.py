"""Finds the best forest whose SQL fits a size."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from rf_sql.dialects import Dialect
from rf_sql.errors import RfSqlError
from rf_sql.parameters import Parameters
from rf_sql.record import ModelRecord
from rf_sql.sql.compiler import case_bytes
from rf_sql.training.fit import Fit, Fitter
from rf_sql.training.judge import Judge

_BYTES_A_LEAF = 45  # a first guess, which measured sizes then correct
_ROOM_FOR_NAMES = 600  # the table's name is not known yet
_CLOSE_ENOUGH = 0.93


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
            raise _none_fits(budget)
    metrics = dict.fromkeys([judge.metric, "accuracy" if whole.model.label.classes else "r2_score"])
    return best.model.parameters, {
        "max_sql_bytes": max_bytes,
        "dialect": budget.dialect.name,
        "sql_bytes": budget.size(best) - _ROOM_FOR_NAMES,
        "rows": judge.rows,
        "unrestricted": {metric: judge.score(whole, metric) for metric in metrics},
        "restricted": {metric: judge.score(best, metric) for metric in metrics},
    }


def shrink_to_size(fitter: Fitter, base: Parameters, budget: Budget) -> tuple[Parameters, int]:
    """The same number of trees, with fewer leaves if they must, and the bytes of their SQL."""
    fit: Fit | None = fitter.fit(base, last=False)
    if fit and budget.size(fit) > budget.max_bytes:
        fit = _largest_that_fits(fitter, base, budget)
    if fit is None:
        raise _none_fits(budget)
    return fit.model.parameters, budget.size(fit) - _ROOM_FOR_NAMES


def _none_fits(budget: Budget) -> RfSqlError:
    return RfSqlError(
        f"No forest fits in {budget.max_bytes:,} bytes of SQL. Allow more, or use fewer features."
    )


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
