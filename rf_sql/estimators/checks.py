"""Checks an estimator's arguments as scikit-learn does, with its messages.

Arrays that are already in order skip its checks, which take as long as fitting a small forest.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from rf_sql.errors import RfSqlError
from rf_sql.features.label_inference import check_magnitude
from rf_sql.forest.arrays import Array
from rf_sql.parameters import Parameters
from rf_sql.training.constraints import check_constraints
from rf_sql.training.table import TrainingTable
from rf_sql.training.weights import checked_weights


def is_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind == "f"


def checked_rows(estimator: Any, X: Any, y: Any = "no_validation", *, reset: bool) -> Any:
    """X as a matrix of floats if it holds only numbers, or else as it came.

    With `reset`, the estimator notes the number and the names of the columns.
    """
    is_plain = is_matrix(X) and X.size and not hasattr(estimator, "feature_names_in_")
    if is_plain and y is not None and (reset or X.shape[1] == estimator.n_features_in_):
        estimator.n_features_in_ = X.shape[1]
        return X
    checked = _converted(estimator, X, reset)
    named = X if hasattr(X, "columns") else checked
    validate_data(estimator, named, y, reset=reset, skip_check_array=True)
    return checked.toarray() if hasattr(checked, "toarray") else checked


def _converted(estimator: Any, X: Any, reset: bool) -> Any:
    is_array = not hasattr(X, "columns") and not hasattr(X, "toarray")
    if is_array and not reset and not estimator.model_.reads_only_numbers:
        return np.asarray(X, object)  # "10" has to stay text, whatever is beside it
    if hasattr(X, "columns") and not _holds_only_numbers(X):
        return X
    floats = [np.float64, np.float32]
    try:
        return check_array(
            X, accept_sparse=True, dtype=floats, ensure_all_finite=False, estimator=estimator
        )
    except ValueError as error:
        if "could not convert string" not in str(error):
            raise
        return np.asarray(X, object)


def _holds_only_numbers(frame: Any) -> bool:
    types = frame.schema.types if hasattr(frame, "column_names") else set(frame.dtypes)
    return all(
        str(own).lower().startswith(("int", "uint", "float", "double"))
        and not any(word in str(own) for word in ("interval", "128"))
        for own in types
    )


def checked_labels(y: Any, n_rows: int) -> Array:
    y = np.asarray(y)
    if y.ndim == 2 and y.shape[1] > 1:
        raise RfSqlError("rf_sql does not support multi-output labels. Fit one forest for each.")
    if not (y.ndim == 1 and y.dtype.kind in "biuf" and np.isfinite(y).all()):
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    if not n_rows:
        raise RfSqlError("There are no rows to fit.")
    if len(y) != n_rows:
        raise RfSqlError(
            f"Found input variables with inconsistent numbers of samples: {[n_rows, len(y)]}"
        )
    return y


def as_values(y: Array) -> Array:
    if y.dtype != np.float64:
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
    check_magnitude("y", y)
    return y


def as_classes(y: Array) -> tuple[Array, Array]:
    """The classes, and each row's index among them."""
    if not (is_whole := y.dtype.kind in "biu"):
        check_classification_targets(y)
    classes, codes = np.unique(y, return_inverse=True)
    if is_whole and 2 * len(classes) > len(y):
        check_classification_targets(y)  # it warns that this looks like regression
    return classes, codes


def checked_sample_weight(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    weights = checked_weights(sample_weight, "sample_weight")
    if weights.shape not in ((), (n_rows,)):
        raise RfSqlError(f"sample_weight has shape {weights.shape}, not {(n_rows,)}.")
    return weights * np.ones(n_rows)


def with_constraints(
    parameters: Parameters, monotonic_cst: Any, table: TrainingTable
) -> Parameters:
    """`monotonic_cst` holds 1, 0 or -1 for each column, or for some columns by name."""
    if monotonic_cst is None:
        return parameters
    if not isinstance(monotonic_cst, Mapping):
        if np.shape(monotonic_cst) != (len(table.inputs),):
            raise RfSqlError(
                f"monotonic_cst has shape {np.size(monotonic_cst)} but the input data X has "
                f"{len(table.inputs)} features."
            )
        monotonic_cst = dict(zip((own.name for own in table.inputs), monotonic_cst, strict=True))
    if not all(sign in (-1, 0, 1) for sign in monotonic_cst.values()):
        raise RfSqlError("monotonic_cst must be None or an array-like of -1, 0 or 1.")
    parameters = replace(
        parameters,
        increasing=tuple(name for name, sign in monotonic_cst.items() if sign > 0),
        decreasing=tuple(name for name, sign in monotonic_cst.items() if sign < 0),
    )
    check_constraints(parameters, table.inputs, table.label)
    return parameters
