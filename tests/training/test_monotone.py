"""Monotonic constraints hold for every row."""

import numpy as np
import pytest
from samples import as_table, daily, mixed, numbers
from sklearn.ensemble import RandomForestRegressor

import rf_sql
from rf_sql import RfSqlError

GRID = np.linspace(-3, 3, 40)


def along(predict, X, column):
    """Each row's steps in the prediction as one column rises."""
    moved = np.repeat(X, len(GRID), axis=0)
    moved[:, column] = np.tile(GRID, len(X))
    return np.diff(predict(moved).reshape(len(X), -1), axis=1)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("RandomForestRegressor", {}),
        ("ExtraTreesRegressor", {"max_leaf_nodes": 30}),
        ("RandomForestRegressor", {"criterion": "poisson", "ccp_alpha": 1e-4}),
        ("RandomForestClassifier", {"criterion": "entropy", "class_weight": "balanced"}),
        ("ExtraTreesClassifier", {"voting": "hard"}),
    ],
    ids=str,
)
def test_estimators_keep_the_order_exactly(kind, settings):
    X, y = numbers(600, n_classes=2 * kind.endswith("Classifier"))
    X[::7, :2], y = np.nan, y - y.min()
    for signs in ([1, -1, 0, 0, 0], None):
        fitted = getattr(rf_sql, kind)(10, monotonic_cst=signs, random_state=0, **settings).fit(
            X, y
        )

        def predict(rows, fitted=fitted):
            return (
                fitted.model_.head.predict(fitted._scores(rows)).predicted
                if kind.endswith("Regressor")
                else fitted.predict_proba(rows)[:, 1]
            )

        rises, falls = along(predict, X[:80], 0), along(predict, X[:80], 1)
        assert (rises.min() >= 0 and falls.max() <= 0) == bool(signs)
        assert rises.max() > 0


def test_the_direction_is_that_of_the_positive_class():
    X, y = numbers(600)
    model = rf_sql.train(as_table(X, y), "y", decreasing="X0", positive=0, calibration="isotonic")
    steps = along(lambda rows: model.predict_proba(as_table(rows))[:, 0], X[:50], 0)
    assert steps.max() <= 0 < -steps.min()


def test_a_constraint_costs_no_more_accuracy_than_in_scikit_learn():
    ours, theirs = (
        kind(30, monotonic_cst=[1, 0, 0, 0, 0], random_state=0)
        .fit(*numbers(1500, 0))
        .score(*numbers(3000, 0, seed=1))
        for kind in (rf_sql.RandomForestRegressor, RandomForestRegressor)
    )
    assert ours > theirs - 0.02


def test_a_constrained_date_gives_no_calendar_features():
    days = daily(trend=0.01)
    model = rf_sql.train(days, "y", increasing="day", exclude="x", n_estimators=10)
    assert np.diff(model.predict(days)).min() >= 0


@pytest.mark.parametrize(
    ("kind", "settings", "message"),
    [
        ("binary", {"increasing": "colour"}, "no order"),
        ("binary", {"increasing": "size", "decreasing": "size"}, "both"),
        ("binary", {"increasing": "size", "exclude": "size"}, "not a feature"),
        ("binary", {"increasing": "sizes"}, "no column"),
        ("multiclass", {"increasing": "size"}, "multiclass"),
    ],
)
def test_impossible_constraints_are_refused(kind, settings, message):
    with pytest.raises(RfSqlError, match=message):
        rf_sql.train(mixed(kind), "y", **settings)
