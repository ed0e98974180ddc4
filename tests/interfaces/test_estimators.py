"""The scikit-learn estimators, and importing scikit-learn's own forests."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from parity import assert_sql_is_the_model, run_compiled
from samples import as_table, mixed, numbers
from scipy.sparse import csr_matrix
from sklearn import ensemble, metrics, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import rf_sql
from rf_sql import RandomForestClassifier, RandomForestRegressor, RfSqlError
from rf_sql.scoring.edge_rows import edge_rows

NAMES = [
    "RandomForestClassifier",
    "RandomForestRegressor",
    "ExtraTreesClassifier",
    "ExtraTreesRegressor",
]


def expected_failures(estimator):
    reason = "a bootstrap of weighted rows is another random draw than one of repeated rows"
    checks = (f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse"))
    return dict.fromkeys(checks if estimator.bootstrap else (), reason)


@parametrize_with_checks(
    [getattr(rf_sql, name)(5) for name in NAMES], expected_failed_checks=expected_failures
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("name", NAMES)
def test_parameters_and_defaults_are_scikit_learns(name):
    ours = getattr(rf_sql, name)().get_params()
    ours.pop("voting", None)
    assert ours == getattr(ensemble, name)().get_params()


@pytest.mark.parametrize("dtype", [int, float, str])
@pytest.mark.parametrize("marked", [[1], [False, True], ["zone"]], ids=str)
def test_categorical_features_makes_categories_of_codes(marked, dtype):
    zone = np.arange(600) % 12
    X = pd.DataFrame({"noise": np.random.default_rng(0).random(600), "zone": zone.astype(dtype)})
    X, y = X if marked == ["zone"] else X.to_numpy(), zone % 2
    stump = RandomForestClassifier(1, max_depth=1, max_features=None, random_state=0)
    assert stump.fit(X, y).score(X, y) < 0.7  # no one cut parts odd numbers from even ones
    assert stump.set_params(categorical_features=marked).fit(X, y).score(X, y) == 1
    assert stump.is_categorical_.tolist() == [False, True]
    names = [own.name for own in stump.model_.inputs]
    table = pa.table({names[0]: [0.5] * 4, names[1]: [3, 4, 99, None]})
    assert stump.model_.predict(table)[:2].tolist() == [1, 0]
    assert_sql_is_the_model(stump.model_, table)
    imported = rf_sql.import_model(stump)
    assert np.array_equal(imported.predict(table), stump.model_.predict(table))
    with pytest.raises(ValueError, match="categorical_features"):
        stump.set_params(categorical_features=[2]).fit(X, y)


def test_categories_work_with_a_warm_start_and_a_sparse_matrix():
    zone = np.arange(3000) % 300
    X, y = csr_matrix(zone[:, None]), zone % 2
    forest = RandomForestClassifier(1, max_depth=1, bootstrap=False, warm_start=True)
    forest.set_params(categorical_features=[0])
    forest.fit(X, y).set_params(n_estimators=3).fit(X[::-1], y[::-1])
    assert all(np.array_equal(own.predict(X), y) for own in forest.estimators_)


def test_they_work_inside_scikit_learns_tools():
    X, y = numbers(400)
    forest = RandomForestClassifier(15, random_state=0)
    search = GridSearchCV(
        make_pipeline(StandardScaler(), forest), {"randomforestclassifier__max_depth": [1, 8]}, cv=2
    ).fit(X, y)
    assert search.best_params_ == {"randomforestclassifier__max_depth": 8}
    assert CalibratedClassifierCV(forest, cv=2).fit(X, y).score(X, y) > 0.8
    assert (
        permutation_importance(forest.fit(X, y), X, y, n_repeats=2).importances_mean.argmax() == 0
    )
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(forest)).predict_proba(X), forest.predict_proba(X)
    )


@pytest.mark.parametrize(
    "convert", [lambda table: table.to_pandas(), pl.from_arrow, lambda table: table]
)
def test_frames_with_text_and_gaps_give_the_forest_that_train_gives(convert):
    table = mixed()
    fitted = RandomForestClassifier(10, random_state=0).fit(
        convert(table.drop(["y"])), table["y"].to_numpy()
    )
    scored = rf_sql.train(table, "y", n_estimators=10, classic=True).score(table).fetchnumpy()
    np.testing.assert_array_equal(
        fitted.predict_proba(convert(table.drop(["y"])))[:, 1], scored["prob_y_yes"]
    )
    assert_sql_is_the_model(fitted.model_, table)


def test_no_column_is_ever_dropped():
    frame = pd.DataFrame(
        {
            "id": range(50),
            "name": [f"n{i}" for i in range(50)],
            "same": 1,
            "none": None,
            "a": pd.Categorical(["x", "y"] * 25),
            "A": 0.5,
        }
    )
    fitted = RandomForestRegressor(3).fit(frame, pd.Series(range(50), name="price"))
    assert (
        list(fitted.feature_names_in_) == [own.name for own in fitted.model_.inputs] == list(frame)
    )
    assert (len(fitted.feature_importances_), fitted.model_.label.name) == (6, "price")
    assert (
        len(RandomForestRegressor(3).fit(frame.to_numpy(), range(50)).predict(frame.to_numpy()))
        == 50
    )


def test_text_is_numbers_only_if_all_of_it_was_in_fit():
    X = np.array([["A1", "1.5"], ["10", "2.5"], ["20", "0.5"]], object)
    fitted = RandomForestClassifier(1, bootstrap=False).fit(X, [0, 1, 0])
    assert [own.kind for own in fitted.model_.inputs] == ["category", "number"]
    assert list(fitted.predict(X[1:2])) == [1]
    assert "predicted_churn" in rf_sql.from_sklearn(
        fitted, label="churn", features=["a", "b"]
    ).to_sql("t")
    with pytest.raises(RfSqlError, match="one name in SQL"):
        rf_sql.from_sklearn(fitted, features=["a", "A"]).to_sql("t")


def test_out_of_bag_attributes_and_trees():
    X, y = numbers(300, 3)
    names = np.array(list("abc"))[y]
    fitted = RandomForestClassifier(40, oob_score=True, random_state=0).fit(X, names)
    predicted = fitted.classes_[fitted.oob_decision_function_.argmax(axis=1)]
    assert fitted.oob_score_ == np.mean(predicted == names) < 0.8
    np.testing.assert_allclose(
        np.mean([one.predict_proba(X) for one in fitted.estimators_], axis=0),
        fitted.predict_proba(X),
    )
    assert fitted.set_params(oob_score=metrics.matthews_corrcoef).fit(
        X, names
    ).oob_score_ == metrics.matthews_corrcoef(names, predicted)
    regressor = RandomForestRegressor(40, oob_score=True, random_state=0).fit(X, y)
    assert regressor.oob_score_ == pytest.approx(metrics.r2_score(y, regressor.oob_prediction_))


@pytest.mark.filterwarnings("error")
def test_a_forest_is_a_sequence_of_trees_that_take_bare_arrays():
    X, y = numbers(100, 0)
    forest = RandomForestRegressor(3, criterion="friedman_mse")
    assert forest
    forest.fit(frame := as_table(X).to_pandas(), y)
    assert len(forest) == 3
    each = [one.predict(X) for one in forest]
    np.testing.assert_array_equal(forest[-1].predict(frame), each[-1])
    np.testing.assert_allclose(np.mean(each, axis=0), forest.predict(frame))


def test_a_search_can_choose_among_forests():
    forests = [RandomForestClassifier(5, max_depth=1), RandomForestClassifier(20, random_state=0)]
    pipeline = make_pipeline(RandomForestClassifier())
    search = GridSearchCV(pipeline, {"randomforestclassifier": forests}).fit(*numbers())
    assert len(search.best_estimator_[0]) == 20


def test_a_warm_start_grows_the_forest_that_one_fit_would():
    X, y = numbers(300, 0)
    warm = RandomForestRegressor(
        4, warm_start=True, oob_score=True, random_state=1, min_samples_leaf=2
    ).fit(X, y)
    cold = RandomForestRegressor(9, oob_score=True, random_state=1, min_samples_leaf=2).fit(X, y)
    np.testing.assert_array_equal(
        warm.set_params(n_estimators=9).fit(X, y).predict(X), cold.predict(X)
    )
    assert warm.oob_score_ == cold.oob_score_
    assert_sql_is_the_model(
        warm.set_params(n_estimators=11).fit(*numbers(100, 0, seed=1)).model_, as_table(X)
    )
    with pytest.raises(ValueError, match="larger or equal"):
        warm.set_params(n_estimators=2).fit(X, y)


@pytest.mark.parametrize(
    ("settings", "outputs", "message"),
    [
        ({}, 2, "multi-output"),
        ({"criterion": "absolute_error"}, 1, "absolute_error"),
    ],
)
def test_what_is_out_of_scope_is_refused_by_name(settings, outputs, message):
    X, y = numbers(20, 0)
    with pytest.raises(ValueError, match=message):
        RandomForestRegressor(**settings).fit(X, np.column_stack([y] * outputs).squeeze())


@pytest.mark.parametrize(
    ("theirs", "labels"),
    [
        (tree.DecisionTreeClassifier(), np.array([True, False])),
        (tree.DecisionTreeRegressor(max_leaf_nodes=30), None),
        (
            ensemble.RandomForestClassifier(5, min_samples_leaf=3, class_weight="balanced"),
            np.array(["it's", "b", "C"]),
        ),
        (ensemble.RandomForestRegressor(4), None),
        (ensemble.ExtraTreesClassifier(5, max_depth=6), np.array([-3, 10, 2], np.int32)),
        (ensemble.ExtraTreesRegressor(3, max_depth=6), None),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_imported_forest_gives_scikit_learns_answers_on_every_edge(theirs, labels, tmp_path):
    X, y = numbers(200, 0 if labels is None else len(labels))
    X[::6, 0], X[y == y[0], 3] = np.nan, np.nan
    theirs.set_params(random_state=0).fit(X, y if labels is None else labels[y])
    rf_sql.from_sklearn(theirs).save(tmp_path / "m")
    model = rf_sql.load(tmp_path / "m")
    rows = np.column_stack(edge_rows(model).columns)
    rows = rows[~(np.abs(rows) > 1e38).any(axis=1)]  # scikit-learn refuses what float32 cannot hold
    for layout in ("case", "table"):
        found = [row[5:] for row in run_compiled(model, as_table(rows), layout=layout)]
        if labels is None:
            np.testing.assert_allclose(np.ravel(found), theirs.predict(rows), atol=1e-12)
            continue
        chances = theirs.predict_proba(rows)
        np.testing.assert_allclose([row[1:] for row in found], chances, rtol=0, atol=1e-9)
        clear = np.diff(np.sort(chances)[:, -2:])[:, 0] > 1e-8
        np.testing.assert_array_equal(
            np.array([row[0] for row in found])[clear], theirs.predict(rows)[clear]
        )


def test_an_imported_cut_rounds_as_float32_does():
    model = rf_sql.from_sklearn(
        tree.DecisionTreeClassifier().fit([[1], [2]], [0, 1]), features=["x0"]
    )
    assert [
        row[1] for row in run_compiled(model, as_table(np.array([[1.5 + 1e-9], [1.5 + 1e-6]])))
    ] == [0, 1]


def test_other_models_are_not_imported():
    X, y = numbers(20)
    for other, message in [
        (ensemble.AdaBoostClassifier().fit(X, y), "AdaBoost"),
        (ensemble.RandomForestClassifier(), "not fitted"),
        (tree.DecisionTreeRegressor().fit(X, X), "multi-output"),
    ]:
        with pytest.raises(RfSqlError, match=message):
            rf_sql.from_sklearn(other)
