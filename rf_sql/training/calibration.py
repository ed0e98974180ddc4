"""Fits calibration maps, on predictions for rows that the trees did not see."""

from dataclasses import replace

import numpy as np

from rf_sql.decision import ISOTONIC, METHODS, SIGMOID, TEMPERATURE, Curve, Head, Prediction
from rf_sql.errors import RfSqlError, listed
from rf_sql.forest.arrays import Array

_FOLDS = 5
NONE = "none"
_POWERS = (0.5, 0.7, 0.85, 1.0, 1.2, 1.4, 1.7, 2.0, 2.4, 2.8, 3.3, 4.0)
_MOST_CELLS = 200_000  # one number is fitted, and so many probabilities fix it well
_WORTHWHILE = 0.02  # of the Brier score


def check_method(method: str | None, n_classes: int) -> None:
    if method not in (None, NONE, *METHODS):
        raise RfSqlError(f"calibration must be one of {listed([*METHODS, NONE])}, not {method!r}.")
    if method in METHODS and n_classes < 2:
        raise RfSqlError("Calibration needs a label with two or more classes.")


def calibrated(head: Head, method: str, shares: Array, y: Array) -> Head:
    if method == TEMPERATURE:
        power = _POWERS[int(_losses_by_power(shares, y).sum(axis=1).argmin())]
        return replace(head, curves=(Curve(TEMPERATURE, (power,)),) * head.n_classes)
    classes = [1] if shares.shape[1] == 2 else range(shares.shape[1])
    fit = _isotonic if method == ISOTONIC else _sigmoid
    return replace(head, curves=tuple(fit(shares[:, k], y == k) for k in classes))


def is_too_unsure(shares: Array, y: Array) -> bool:
    """Whether sharper probabilities are clearly better. On clean data, a forest's usually are."""
    losses = _losses_by_power(shares, y)
    best, plain = int(losses.sum(axis=1).argmin()), losses[_POWERS.index(1)]
    gains = plain - losses[best]
    noise = 2 * gains.std() / np.sqrt(len(gains))
    return _POWERS[best] > 1 and gains.mean() > max(_WORTHWHILE * plain.mean(), noise)


def _losses_by_power(shares: Array, y: Array) -> Array:
    """The Brier score of some of the rows, under each of _POWERS."""
    stride = shares.size // _MOST_CELLS + 1
    shares, y = shares[::stride], y[::stride].astype(np.intp)
    rows, classes = np.nonzero(shares)
    logs, is_own, losses = np.log(shares[rows, classes]), classes == y[rows], []
    for power in _POWERS:
        raised = np.exp(power * logs)
        mass, squares, own = (
            np.bincount(rows, part) for part in (raised, raised**2, raised * is_own)
        )
        losses.append(squares / mass**2 - 2 * own / mass + 1)
    return np.array(losses)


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
    fitted = LogisticRegression(alpha=1e-9, tol=1e-8).fit(
        np.tile(shares, 2)[:, None],
        np.repeat([0, 1], len(hits)),
        sample_weight=np.append(target, 1 - target),
    )
    return Curve(SIGMOID, (float(fitted.coef_[0, 0]), float(fitted.intercept_[0])))
