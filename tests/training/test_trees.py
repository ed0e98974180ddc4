"""The fast kernels against a naive twin, and the properties that a forest must have."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from samples import as_table, numbers

import rf_sql
from rf_sql import RandomForestClassifier, RandomForestRegressor
from rf_sql.forest.arrays import LEAF

ONE_TREE = {"n_estimators": 1, "bootstrap": False, "max_features": None, "random_state": 0}


def impurity(y, weights, criterion):
    if criterion == "squared_error":
        return weights @ (y - np.average(y, weights=weights)) ** 2
    shares = np.bincount(y, weights) / weights.sum()
    shares = shares[shares > 0]
    return weights.sum() * (
        1 - shares @ shares if criterion == "gini" else -shares @ np.log2(shares)
    )


def naive_best_gain(X, y, weights, criterion):
    gains = [0.0]
    for column in X.T:
        for cut in np.unique(column[~np.isnan(column)]):
            for left in (column <= cut, ~(column > cut)):
                if 0 < left.sum() < len(y):
                    after = sum(impurity(y[s], weights[s], criterion) for s in (left, ~left))
                    gains.append(impurity(y, weights, criterion) - after)
    return max(gains)


def naive_leaf(forest, row):
    node, cuts = 0, forest.thresholds()
    while (column := forest.nodes[node]["side"]) != LEAF:
        value = row[column >> 1]
        node = forest.nodes[node]["child"] + (column & 1 if np.isnan(value) else value > cuts[node])
    return node


@settings(max_examples=40)
@given(
    st.integers(0, 10**6), st.sampled_from(["gini", "entropy", "squared_error"]), st.integers(2, 5)
)
def test_the_root_split_is_the_best_of_all(seed, criterion, n_classes):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.integers(0, 6, 90), random.normal(size=90)])
    X[random.random(X.shape) < 0.15] = np.nan
    weights = random.integers(1, 4, 90).astype(float)
    is_regression = criterion == "squared_error"
    y = random.normal(size=90) if is_regression else random.integers(0, n_classes, 90)
    kind = RandomForestRegressor if is_regression else RandomForestClassifier
    stump = kind(**ONE_TREE, criterion=criterion, max_depth=1).fit(X, y, weights)
    leaves = stump.apply(X)[:, 0]
    after = sum(impurity(y[leaves == k], weights[leaves == k], criterion) for k in (1, 2))
    gain = impurity(y, weights, criterion) - after
    assert gain == pytest.approx(naive_best_gain(X, y, weights, criterion), rel=1e-6)
    assert list(leaves) == [naive_leaf(stump.model_.forest, row) for row in X]


def test_the_kernel_reaches_the_leaves_of_a_naive_walk():
    X, y = numbers(500, 3)
    X[::7, 0] = np.nan
    fitted = RandomForestClassifier(1, random_state=0).fit(X, y)
    new = numbers(200, seed=1)[0]
    new[::5, :2] = np.nan
    assert list(fitted.apply(new)[:, 0]) == [naive_leaf(fitted.model_.forest, row) for row in new]


@pytest.mark.parametrize("cut", [0.7316, 0.999])
@pytest.mark.parametrize("max_depth", [1, None])
def test_a_sharp_cut_is_learnt_between_neighbouring_values(cut, max_depth):
    x = np.random.default_rng(0).random(100_000)
    fitted = RandomForestClassifier(9, max_depth=max_depth, random_state=0).fit(x[:, None], x > cut)
    grid = cut + np.linspace(-1e-3, 1e-3, 2001)
    wrong = grid[fitted.predict(grid[:, None]) != (grid > cut)]
    assert np.abs(wrong - cut).max(initial=0) < 5e-5


@pytest.mark.parametrize("end", [slice(None, 10), slice(-10, None)])
def test_a_weak_cut_near_either_end_is_found(end):
    x, y = np.arange(3999.0), np.arange(3999) % 2
    y[end] = 1
    stump = RandomForestClassifier(**ONE_TREE | {"max_features": 1, "max_depth": 1})
    leaves = stump.fit(np.column_stack([x, x]), y).apply(np.column_stack([x, x]))[:, 0]
    assert 9 <= np.sum(leaves == leaves[end][5]) <= 11


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(61, 3000), st.integers(2, 4))
def test_a_cut_parts_the_rows_as_its_bins_did(seed, n_rows, n_classes):
    random = np.random.default_rng(seed)
    X = np.column_stack([random.integers(0, n_values, n_rows) for n_values in (70, 300, 10**6)])
    X, y = np.where(random.random(X.shape) < 0.1, np.nan, X), random.integers(0, n_classes, n_rows)
    tree = RandomForestClassifier(**ONE_TREE | {"max_features": 1, "min_samples_leaf": 3}).fit(X, y)
    leaves, counts = np.unique(tree.apply(X), return_counts=True)
    np.testing.assert_allclose(tree.model_.forest.weight[leaves] * n_rows, counts, rtol=1e-5)
    assert counts.min() >= 3


@pytest.mark.parametrize(("scale", "offset"), [(1e-8, 0), (1e12, 0), (1, 1e6), (1e-300, 0)])
def test_scale_and_offset_change_nothing(scale, offset):
    X, y = numbers(400, 0)
    plain = RandomForestRegressor(5, random_state=0).fit(X, y).predict(X)
    label_scale = max(scale, 1e-100)
    moved = RandomForestRegressor(5, random_state=0).fit(
        X * scale + offset, y * label_scale + offset
    )
    np.testing.assert_allclose(
        (moved.predict(X * scale + offset) - offset) / label_scale, plain, atol=1e-8
    )


def test_a_huge_label_does_not_blur_the_small_ones():
    X, y = numbers(300, 0)
    y[0] = 1e15
    np.testing.assert_array_equal(RandomForestRegressor(**ONE_TREE).fit(X, y).predict(X), y)


def test_a_seed_fixes_each_tree_whatever_the_threads_or_the_count():
    X, y = numbers(3000, 3)
    forests = [
        RandomForestClassifier(n, random_state=5, n_jobs=jobs).fit(X, y)
        for n, jobs in [(20, 1), (20, 2), (7, 2)]
    ]
    assert forests[0].model_.digest == forests[1].model_.digest
    np.testing.assert_array_equal(forests[0].predict_proba(X), forests[1].predict_proba(X))
    np.testing.assert_array_equal(forests[0].apply(X)[:, :7], forests[2].apply(X))
    assert (
        RandomForestClassifier(20, random_state=6).fit(X, y).model_.digest
        != forests[0].model_.digest
    )


def test_weights_equal_repeated_rows_without_bootstrap():
    X, y = numbers(150, 3)
    weights = np.random.default_rng(0).integers(1, 4, len(y))
    settings = {"n_estimators": 4, "bootstrap": False, "random_state": 0, "max_features": None}
    weighted = RandomForestClassifier(**settings).fit(X, y, weights)
    repeated = RandomForestClassifier(**settings).fit(X.repeat(weights, axis=0), y.repeat(weights))
    assert weighted.model_.digest == repeated.model_.digest


def test_infinity_is_the_largest_value():
    X = np.array([[-np.inf], [1], [2], [10], [np.inf]])
    fitted = RandomForestClassifier(**ONE_TREE).fit(X, [2, 0, 0, 0, 1])
    assert list(fitted.predict([[np.inf], [1e9], [-np.inf], [np.nan]])) == [1, 0, 2, 0]


def test_missing_follows_the_heavier_child_where_training_had_none():
    for y in ([0, 0, 0, 1], [0, 1, 1, 1]):
        fitted = RandomForestClassifier(**ONE_TREE).fit([[1], [2], [3], [4]], y)
        assert fitted.predict([[np.nan]])[0] == np.median(y)


@pytest.mark.parametrize("seed", range(4))
def test_a_missing_value_does_not_change_the_gain(seed):
    X, y = np.array([[np.nan], *np.arange(1.0, 8)[:, None]]), [0] * 4 + [1] * 4
    settings = ONE_TREE | {"random_state": seed}
    assert RandomForestClassifier(**settings, min_impurity_decrease=0.5).fit(X, y).score(X, y) == 1
    assert (
        RandomForestClassifier(**settings, min_impurity_decrease=0.501).fit(X, y).score(X, y) == 0.5
    )


def test_a_bootstrap_holds_63_percent_of_the_rows_and_follows_weights():
    from rf_sql.kernels.growing.bagging import plan_bagging, rows_left_out
    from rf_sql.parameters import Parameters

    assert len(
        rows_left_out(plan_bagging(Parameters(), 50_000, None, False), 0)
    ) / 50_000 == pytest.approx(0.368, abs=0.006)
    weights = np.tile([0.0, 1.0, 2.0], 20_000)
    out = rows_left_out(plan_bagging(Parameters(), len(weights), weights, True), 0)
    np.testing.assert_allclose(np.bincount(out % 3) / 20_000, np.exp([0, -1, -2]), atol=0.01)


def test_more_than_65536_distinct_values_stay_distinct():
    x = np.random.default_rng(0).permutation(70_000).astype(float)
    fitted = RandomForestRegressor(**ONE_TREE | {"max_features": 1}).fit(np.column_stack([x, x]), x)
    np.testing.assert_array_equal(fitted.predict(np.column_stack([x, x])), x)


def test_a_rare_class_keeps_its_column():
    X, y = numbers(60)
    y[0] = 2
    model = rf_sql.train(as_table(X, y), "y", n_estimators=30)
    scored = model.score(as_table(X)).fetchnumpy()
    assert scored["predicted_y"][0] == 2
    np.testing.assert_allclose(sum(scored[f"prob_y_{k}"] for k in range(3)), 1, atol=1e-12)
