"""Checks row and class weights, and combines them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from rf_sql.errors import RfSqlError, listed
from rf_sql.features.label import Label
from rf_sql.forest.arrays import Array
from rf_sql.parameters import Parameters

_ORDINARY = (1e-100, 1e100)  # weights of this size can be multiplied and summed


def checked_weights(weights: Any, title: str) -> Array:
    weights = np.array(weights, np.float64)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise RfSqlError(
            f"{title} has negative, infinite or missing values. Give each row a weight."
        )
    if not weights.any():
        raise RfSqlError(
            f"{title} must contain at least one non-zero number: all weights are zero."
        )
    return _of_ordinary_size(weights)


def _of_ordinary_size(weights: Array) -> Array:
    heaviest = weights.max()
    return weights if not heaviest or _ORDINARY[0] < heaviest < _ORDINARY[1] else weights / heaviest


def by_class_name(class_weight: Any, label: Label) -> Any:
    if not isinstance(class_weight, Mapping):
        return class_weight
    found = {label.find_class(given): float(weight) for given, weight in class_weight.items()}
    if None in found and len(found) <= len(label.classes):
        unknown = [given for given in class_weight if label.find_class(given) is None]
        raise RfSqlError(
            f"class_weight names {listed(unknown)}, but the classes are {listed(label.classes)}."
        )
    return {name: found.get(index, 1.0) for index, name in enumerate(label.classes)}


def row_weights(
    parameters: Parameters, label: Label, y: Array, weights: Array | None
) -> Array | None:
    """The rows' own weights times those of their classes."""
    class_weight = by_class_name(parameters.class_weight, label)
    if class_weight is None or (
        class_weight == "balanced_subsample" and parameters.with_replacement
    ):
        return weights
    if isinstance(class_weight, Mapping):
        of_class = _of_ordinary_size(np.array(list(class_weight.values())))
    else:
        totals = np.bincount(y, weights, len(label.classes))
        totals = np.where(totals > 0, np.maximum(totals, totals.sum() * _ORDINARY[0]), 0)
        of_class = totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    combined: Array = of_class[y] * (1.0 if weights is None else weights)
    if not combined.any():
        raise RfSqlError("class_weight leaves every row with a weight of zero.")
    return combined
