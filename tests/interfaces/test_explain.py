"""Exact SHAP values, and the trees as scikit-learn's tools see them."""

import itertools
import math

import numpy as np
import pytest
from samples import as_table, mixed, numbers
from sklearn import ensemble
from sklearn.tree import export_text

import rf_sql
from rf_sql import RfSqlError

KINDS = [("RandomForestRegressor", 0), ("RandomForestClassifier", 2), ("ExtraTreesClassifier", 4)]


def fit(kind, n_classes, **settings):
    X, y = numbers(200, n_classes)
    X[::9, 0] = np.nan
    return getattr(rf_sql, kind)(3, random_state=0, **settings).fit(X, y), X, y


def expected_value(tree, row, known, node=0):
    left, right, feature = tree.children_left[node], tree.children_right[node], tree.feature[node]
    if left < 0:
        return tree.value[node, 0]
    if feature in known:
        value = row[feature]
        is_left = (
            tree.missing_go_to_left[node] if np.isnan(value) else value <= tree.threshold[node]
        )
        return expected_value(tree, row, known, left if is_left else right)
    weight = tree.weighted_n_node_samples
    return (
        sum(weight[own] * expected_value(tree, row, known, own) for own in (left, right))
        / weight[node]
    )


def shapley_by_definition(fitted, row):
    n, found = len(row), 0
    for size in range(n + 1):
        for known in itertools.combinations(range(n), size):
            value = np.mean([expected_value(own.tree_, row, known) for own in fitted], axis=0)
            shares = [
                1 / (n * math.comb(n - 1, size - 1))
                if i in known
                else -1 / (n * math.comb(n - 1, size))
                for i in range(n)
            ]
            found = found + np.outer(shares, value)
    return found


@pytest.mark.parametrize(("kind", "n_classes"), KINDS)
def test_shap_values_are_shapleys(kind, n_classes):
    fitted, X, _ = fit(kind, n_classes)
    frame = fitted.model_.explain(as_table(X)).df()
    for index in (0, 1, 130, 199):
        column = fitted.predict(X[[index]])[0] if n_classes > 2 else -1
        expected = shapley_by_definition(fitted, X[index])[:, column]
        assert np.allclose(frame.filter(like="shap_").iloc[index], expected, 0, 1e-6)


@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_shap_values_add_up_to_a_calibrated_probability(kind):
    model, data = rf_sql.train(mixed(kind), "y", calibration="sigmoid"), mixed(kind, 3000, 1)
    seen = []
    frame = model.explain(data, progress=lambda *counts: seen.append(counts)).df()
    chances = model.predict_proba(data)
    total = frame.baseline + frame.filter(like="shap_").sum(axis=1)
    assert np.allclose(total, chances[:, 1] if kind == "binary" else chances.max(axis=1), 0, 1e-9)
    assert list(frame)[: data.num_columns] == data.column_names
    assert seen[-1] == (3000, 3000) != seen[0]


@pytest.mark.parametrize(("kind", "n_classes"), KINDS)
def test_to_sklearn_gives_the_same_trees(kind, n_classes):
    fitted, X, _ = fit(kind, n_classes)
    real, method = fitted.to_sklearn(), "predict_proba" if n_classes else "predict"
    assert type(real) is getattr(ensemble, kind)
    assert np.allclose(getattr(real, method)(X), getattr(fitted, method)(X))
    assert np.array_equal(real.apply(X), fitted.apply(X))
    assert np.allclose(real.feature_importances_, fitted.feature_importances_, atol=1e-5)
    (paths, starts), (real_paths, real_starts) = fitted.decision_path(X), real.decision_path(X)
    assert (paths != real_paths).nnz == 0
    assert np.array_equal(starts, real_starts)
    assert "feature_0" in export_text(real[0])
    for tree, rows in zip(fitted, fitted.estimators_samples_, strict=True):
        counts = np.asarray(tree.decision_path(X[rows]).sum(axis=0))[0]
        assert np.array_equal(counts, tree.tree_.n_node_samples)


def test_decimals_on_a_cut_keep_their_side_in_float32():
    tenths = np.arange(400)[:, None] / 10
    fitted = rf_sql.RandomForestRegressor(5, random_state=0).fit(tenths[::2], np.arange(200.0))
    assert np.array_equal(fitted.to_sklearn().apply(tenths), fitted.apply(tenths))


def test_to_sklearn_refuses_categories():
    frame = mixed().to_pandas()
    with pytest.raises(RfSqlError, match="only numbers"):
        rf_sql.RandomForestClassifier(2).fit(frame.drop(columns="y"), frame.y).to_sklearn()


def test_a_model_predicts_from_an_array(binary):
    fitted, X, _ = fit("RandomForestRegressor", 0)
    assert np.array_equal(fitted.model_.predict(X), fitted.predict(X))
    frame = mixed().to_pandas().drop(columns="y")
    assert np.array_equal(binary.predict(frame.to_numpy()), binary.predict(frame))
    with pytest.raises(RfSqlError, match="5 columns"):
        fitted.model_.predict(X[:, :2])


def test_a_model_predicts_as_it_scores(binary):
    frame = binary.score(mixed(seed=1)).df()
    assert binary.predict(mixed(seed=1)).tolist() == frame.predicted_y.tolist()
    assert np.allclose(binary.predict_proba(mixed(seed=1)), frame.iloc[:, -2:])
