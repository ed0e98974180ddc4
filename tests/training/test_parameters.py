"""Each parameter has its effect, scikit-learn's where that is deterministic, and exact SQL."""

import numpy as np
import pytest
from parity import assert_sql_is_the_model
from samples import as_table, mixed, numbers
from sklearn import ensemble

import rf_sql
from rf_sql import RfSqlError
from rf_sql.forest.arrays import LEAF
from rf_sql.parameters import NAMES, Parameters
from rf_sql.scoring.edge_rows import edge_rows

ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None, "random_state": 0}
DETERMINISTIC = [
    {"max_depth": 3},
    {"min_samples_split": 60},
    {"min_samples_split": 0.2},
    {"min_samples_leaf": 25},
    {"min_samples_leaf": 0.07},
    {"min_weight_fraction_leaf": 0.08},
    {"max_leaf_nodes": 9},
    {"min_impurity_decrease": 0.012},
    {"ccp_alpha": 0.015, "min_samples_leaf": 10},
]


def assert_same_as_sklearn(name, X, y, weights, **settings):
    ours, theirs = (
        getattr(module, name)(**ONE_TREE, **settings).fit(X, y, weights)
        for module in (rf_sql, ensemble)
    )
    method = "predict_proba" if "Classifier" in name else "predict"
    assert ours.estimators_[0].get_n_leaves() == theirs.estimators_[0].get_n_leaves() > 1
    np.testing.assert_allclose(getattr(ours, method)(X), getattr(theirs, method)(X), atol=1e-8)
    np.testing.assert_allclose(ours.feature_importances_, theirs.feature_importances_, atol=1e-4)


@pytest.mark.parametrize("settings", DETERMINISTIC, ids=str)
@pytest.mark.parametrize(
    ("criterion", "n_classes"),
    [
        ("gini", 2),
        ("gini", 4),
        ("entropy", 2),
        ("log_loss", 4),
        ("squared_error", 0),
        ("poisson", 0),
    ],
)
def test_one_tree_is_scikit_learns(criterion, n_classes, settings):
    X, y = numbers(400, n_classes)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    name = "RandomForestClassifier" if n_classes else "RandomForestRegressor"
    y = np.exp(y / 2) if criterion == "poisson" else y
    assert_same_as_sklearn(
        name, X, y, weights, criterion=criterion, **{"min_samples_leaf": 8} | settings
    )


@pytest.mark.parametrize(
    "class_weight", ["balanced", "balanced_subsample", {0: 0.3, 1: 4.1}], ids=str
)
def test_class_weights_are_scikit_learns(class_weight):
    X, y = numbers(400, 5)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(y))
    assert_same_as_sklearn(
        "RandomForestClassifier", X, y // 4, weights, max_depth=3, class_weight=class_weight
    )


@pytest.mark.parametrize("class_weight", ["balanced", "balanced_subsample", {1: 4}], ids=str)
def test_class_weights_even_out_a_bootstrap(class_weight):
    y = np.arange(2000) % 5 == 0
    fitted = rf_sql.RandomForestClassifier(30, class_weight=class_weight, random_state=0)
    assert fitted.fit(np.zeros((2000, 1)), y.astype(int)).predict_proba([[0]])[
        0, 1
    ] == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    ("rule", "count"),
    [
        ("sqrt", 7),
        ("log2", 5),
        ("third", 20),
        ("all", 60),
        (None, 60),
        (4, 4),
        (0.25, 15),
        (1.0, 60),
        (1, 1),
    ],
)
def test_max_features_sets_how_often_the_best_feature_is_drawn(rule, count):
    X, _ = numbers(60, n_features=60)
    fitted = rf_sql.RandomForestClassifier(1500, max_features=rule, max_depth=1, random_state=0)
    forest = fitted.fit(X, X[:, 0] > 0).model_.forest
    assert np.mean(forest.nodes["side"][forest.roots[:-1]] < 2) == pytest.approx(
        count / 60, abs=0.03
    )


@pytest.mark.parametrize(
    ("bootstrap", "max_samples", "distinct"),
    [(False, 0.3, 300), (False, 40, 40), (True, 0.5, 393), (True, None, 632)],
)
def test_max_samples_sets_the_rows_in_a_tree(bootstrap, max_samples, distinct):
    X, y = numbers(1000, 0)
    fitted = rf_sql.RandomForestRegressor(
        20, bootstrap=bootstrap, max_samples=max_samples, random_state=0
    )
    leaves = [tree.get_n_leaves() for tree in fitted.fit(X, y).estimators_]
    assert np.mean(leaves) == pytest.approx(distinct, abs=8 if bootstrap else 0)


def test_extra_trees_cut_at_random_and_see_every_row():
    x = np.arange(1000.0)[:, None]
    fitted = rf_sql.ExtraTreesRegressor(200, max_depth=1, random_state=0).fit(x, x[:, 0])
    forest = fitted.model_.forest
    assert np.std(forest.thresholds()[forest.nodes["side"] != LEAF]) == pytest.approx(289, abs=35)
    X, y = numbers(300, 3)
    assert rf_sql.ExtraTreesClassifier(1).fit(X, y).score(X, y) == 1
    assert (
        rf_sql.train(as_table(X, y), "y", extra_trees=True, n_estimators=2).describe()["oob"]
        is None
    )


def test_hard_voting_counts_trees():
    X, y = numbers(300, 3)
    soft, hard = (
        rf_sql.RandomForestClassifier(7, max_depth=3, random_state=0, voting=v).fit(X, y)
        for v in ("soft", "hard")
    )
    votes = np.array([tree.predict(X) for tree in soft.estimators_])
    np.testing.assert_allclose(
        hard.predict_proba(X), np.stack([(votes == k).mean(0) for k in range(3)], 1)
    )


SETTINGS = [
    *DETERMINISTIC,
    {"criterion": "entropy"},
    {"max_features": "third"},
    {"bootstrap": False, "max_samples": 0.6},
    {"class_weight": "balanced_subsample"},
    {"extra_trees": True},
    {"increasing": "size", "decreasing": "count"},
    {"voting": "hard", "max_depth": 3},
    {"n_estimators": 2, "random_state": 3, "n_jobs": 1},
]


def test_every_parameter_is_among_those_checked_in_sql():
    assert {name for settings in SETTINGS for name in settings} == set(NAMES)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_sql_is_the_model_with_each_parameter(settings):
    data = mixed("binary" if "increasing" in settings else "multiclass", 150)
    model = rf_sql.train(data, "y", classic=True, **{"n_estimators": 3} | settings)
    assert_sql_is_the_model(model, edge_rows(model, 300))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"n_estimators": 0}, "n_estimators must be"),
        ({"n_estimators": 10**9}, "100,000"),
        ({"max_features": 1.5}, "max_features must be"),
        ({"max_depth": True}, "max_depth must be"),
        ({"ccp_alpha": float("nan")}, "ccp_alpha must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"max_dept": 3}, "Did you mean 'max_depth'"),
        ({"criterion": "absolute_error"}, "absolute_error"),
        ({"monotonic_cst": [1]}, "monotonic_cst"),
        ({"criterion": "poisson"}, "not for classification"),
        ({"class_weight": {"maybe": 2}}, "'maybe'"),
        ({"bootstrap": False, "max_samples": 10**6}, "without replacement"),
    ],
    ids=str,
)
def test_a_bad_parameter_is_refused_by_name(settings, message):
    with pytest.raises(RfSqlError, match=message):
        rf_sql.train(mixed(), "y", **settings)


def test_numpy_scalars_are_accepted():
    assert Parameters(max_depth=np.int64(3), max_features=np.float32(0.5)).changed() == {
        "max_depth": 3,
        "max_features": 0.5,
    }
