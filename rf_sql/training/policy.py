"""Fits a model's head on unseen rows: first its calibration, and then its threshold."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from rf_sql.decision import METHODS, TEMPERATURE, Head, Prediction, needs_two_classes
from rf_sql.errors import RfSqlError
from rf_sql.features.label import Label
from rf_sql.forest.arrays import Array
from rf_sql.inspection.decisions import operating_point
from rf_sql.training.calibration import calibrated, cross_predicted, is_too_unsure


class Policy(NamedTuple):
    calibration: str | None = None
    sharpens: bool = False  # calibrate by temperature, if that is clearly better
    goal: dict[str, float] | None = None  # a capacity or costs, which choose the threshold


def check_goal(label: Label, y: Array, positive: Any) -> None:
    if len(label.classes) != 2:
        raise needs_two_classes(label, "Choosing whom to flag")
    if positive is None and (share := float(y.mean())) > 0.5:
        first, second = label.classes
        raise RfSqlError(
            f"Say which class to flag. By default it is {second!r}, but that is {share:.0%} of the "
            f"rows. Pass --positive {first!r}, or --positive {second!r} if it is meant."
        )


def fit_head(
    head: Head, policy: Policy, unseen: tuple[Array, Array] | None
) -> tuple[Head, Prediction | None, dict[str, Any] | None]:
    """The head, its honest prediction of the unseen rows, and how its threshold was chosen."""
    method = policy.calibration if policy.calibration in METHODS else None
    if unseen is None:
        if method or policy.goal:
            what = "Calibration" if method else "Choosing a threshold"
            raise RfSqlError(f"{what} needs unseen rows. Turn bootstrap on, or give --validation.")
        return head, None, None
    scores, y = unseen
    if policy.sharpens and is_too_unsure(scores, y):
        method = TEMPERATURE
    fitted, point = calibrated(head, method, scores, y) if method else head, None
    if policy.goal and (chances := fitted.predict(scores).probabilities) is not None:
        own = np.ascontiguousarray(chances[:, head.positive])
        point = operating_point(policy.goal, y == head.positive, own)
        fitted = replace(fitted, threshold=point["threshold"])
    prediction = fitted.predict(scores)
    if method and method != TEMPERATURE:  # its one number cannot flatter
        honest = cross_predicted(fitted, method, scores, y)
        prediction = honest._replace(predicted=prediction.predicted) if point else honest
    return fitted, prediction, point
