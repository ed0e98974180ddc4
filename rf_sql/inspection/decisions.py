"""What acting on a two-class model's highest probabilities would achieve."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array
from rf_sql.inspection.metrics import RocCounts

TOP_SHARES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5)


def lift_table(is_case: Array, chances: Array) -> list[dict[str, float]]:
    """For the rows with the highest chances: the lowest chance among them, and what they hold.

    Where rows tie at the edge, each counts for its share.
    """
    counts, n_cases = RocCounts.of(is_case, chances), int(np.count_nonzero(is_case))
    flagged = counts.true_positives + counts.false_positives
    table = []
    for top in (top for top in TOP_SHARES if n_cases and top * len(chances) >= 1):
        n_top = top * len(chances)
        caught = float(np.interp(n_top, np.append(0, flagged), np.append(0, counts.true_positives)))
        threshold = float(counts.scores[np.searchsorted(flagged, n_top)])
        table.append(
            {"top": top, "threshold": threshold} | _yield(caught, n_top, n_cases, len(chances))
        )
    return table


def _yield(caught: float, n_flagged: float, n_cases: int, n_rows: int) -> dict[str, float]:
    precision = caught / n_flagged if n_flagged else 0.0
    return {
        "precision": precision,
        "recall": caught / n_cases,
        "lift": precision * n_rows / n_cases,
    }


def checked_goal(flag_top: Any, cost: Any) -> dict[str, float] | None:
    """The capacity as {"flag_top": share}, or the costs as {"fn": ..., "fp": ...}."""
    if flag_top is not None:
        if not (isinstance(flag_top, Real) and 0 < float(flag_top) < 1):
            raise RfSqlError(
                f"flag_top must be a share between 0 and 1, such as 0.05, not {flag_top!r}."
            )
        return {"flag_top": float(flag_top)}
    if cost is None:
        return None
    try:
        pairs = (
            cost.items()
            if isinstance(cost, Mapping)
            else [own.split("=") for own in cost.split(",")]
        )
        costs = {name.strip().lower(): float(value) for name, value in pairs}
    except AttributeError, TypeError, ValueError:
        costs = {}
    if set(costs) != {"fn", "fp"} or not all(0 < value < np.inf for value in costs.values()):
        raise RfSqlError(
            "cost must give the price of a missed case and of a false alarm, both above 0, as in "
            f"fn=500,fp=20, not {cost!r}."
        )
    return costs


def operating_point(goal: dict[str, float], is_case: Array, chances: Array) -> dict[str, Any]:
    """The threshold that flags at most the wanted share, or costs least, and what it flags."""
    counts, n_cases = RocCounts.of(is_case, chances), int(np.count_nonzero(is_case))
    if not n_cases:
        raise RfSqlError("No unseen row is of the positive class, so no threshold can be chosen.")
    true, false = np.append(0, counts.true_positives), np.append(0, counts.false_positives)
    if "flag_top" in goal:
        place, costs = (
            int(np.searchsorted(true + false, goal["flag_top"] * len(chances), "right")) - 1,
            {},
        )
    else:
        totals = goal["fn"] * (n_cases - true) + goal["fp"] * false
        place = int(totals.argmin())
        costs = {
            "cost_per_row": totals[place] / len(chances),
            "cost_without_model": min(totals[0], totals[-1]) / len(chances),
        }
    edges = np.concatenate([[1.0], counts.scores, [0.0]])
    n_flagged = int(true[place] + false[place])
    return {
        "goal": goal,
        "threshold": _plainest_between(float(edges[place + 1]), float(edges[place])),
        "flagged": n_flagged / len(chances),
        **_yield(int(true[place]), n_flagged, n_cases, len(chances)),
        **{name: float(value) for name, value in costs.items()},
    }


def _plainest_between(low: float, high: float) -> float:
    middle = (low + high) / 2
    rounded = (round(middle, digits) for digits in range(2, 17))
    return next((own for own in rounded if low < own < high), middle)


def by_class(confusion: list[list[int]], classes: list[Any]) -> list[dict[str, Any]]:
    matrix = np.array(confusion)
    counts = zip(
        classes,
        np.diag(matrix).tolist(),
        matrix.sum(axis=1).tolist(),
        matrix.sum(axis=0).tolist(),
        strict=True,
    )
    return [
        {
            "class": name,
            "rows": actual,
            "precision": hits / predicted if predicted else None,
            "recall": hits / actual if actual else None,
        }
        for name, hits, actual, predicted in counts
    ]
