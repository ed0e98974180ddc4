"""Fits calibration maps, on predictions for rows that the trees did not see."""

from dataclasses import replace

import numpy as np

from rf_sql.decision import ISOTONIC, SIGMOID, Curve, Head, Prediction
from rf_sql.errors import RfSqlError
from rf_sql.forest.arrays import Array

_FOLDS = 5


def check_method(method: str | None, n_classes: int) -> None:
    if method not in (None, ISOTONIC, SIGMOID):
        raise RfSqlError(f"calibration must be {ISOTONIC!r} or {SIGMOID!r}, not {method!r}.")
    if method and n_classes < 2:
        raise RfSqlError("Calibration needs a label with two or more classes.")


def calibrated(head: Head, method: str, shares: Array, y: Array) -> Head:
    classes = [1] if shares.shape[1] == 2 else range(shares.shape[1])
    fit = _isotonic if method == ISOTONIC else _sigmoid
    return replace(head, curves=tuple(fit(shares[:, k], y == k) for k in classes))


def cross_predicted(head: Head, method: str, shares: Array, y: Array) -> Prediction:
    """Each row's prediction under maps fitted on other rows, so that its metrics do not flatter."""
    predicted, probabilities = np.empty(len(y), np.intp), np.empty_like(shares)
    fold = np.random.default_rng(0).permutation(len(y)) % _FOLDS
    for own in (fold == number for number in range(min(_FOLDS, len(y)))):
        others = ~own if len(y) > 1 else own
        fitted = calibrated(head, method, shares[others], y[others])
        predicted[own], probabilities[own] = fitted.predict(shares[own])
    return Prediction(predicted, probabilities)


def _isotonic(shares: Array, hits: Array) -> Curve:
    from sklearn.isotonic import IsotonicRegression

    # A made-up miss at the top and hit at the bottom keep the map from claiming certainty.
    ends = [shares.min(), shares.max()]
    fitted = IsotonicRegression().fit(np.append(shares, ends), np.append(hits, [1.0, 0.0]))
    x, y = fitted.X_thresholds_.tolist(), fitted.y_thresholds_.tolist()
    if x[0] > 0:
        x, y = [0.0, *x], [y[0], *y]
    return Curve(ISOTONIC, tuple(x), tuple(y))


def _sigmoid(shares: Array, hits: Array) -> Curve:
    """Platt's method: logistic regression on targets pulled slightly in from 0 and 1."""
    from sklearn.linear_model import LogisticRegression

    n_hits = np.count_nonzero(hits)
    target = np.where(hits, (n_hits + 1) / (n_hits + 2), 1 / (len(hits) - n_hits + 2))
    fitted = LogisticRegression(C=1e9, tol=1e-8).fit(
        np.tile(shares, 2)[:, None],
        np.repeat([0, 1], len(hits)),
        sample_weight=np.append(target, 1 - target),
    )
    return Curve(SIGMOID, (float(fitted.coef_[0, 0]), float(fitted.intercept_[0])))
