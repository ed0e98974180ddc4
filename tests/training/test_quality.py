"""Out-of-bag scores, validation, calibration, tuning, importance and the published findings."""

import alerts
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import reproduce
from parity import assert_matches_kernel, assert_sql_is_the_model, native, run_compiled
from samples import as_table, mixed, numbers
from sklearn import metrics

import rf_sql
from rf_sql import RfSqlError
from rf_sql.scoring.edge_rows import edge_rows

TRAIN, TEST = alerts.split()


@pytest.fixture(scope="module")
def forest():
    return rf_sql.train(TRAIN, "incident", n_estimators=300, classic=True)


def test_the_published_quality_is_reached_by_nested_case(forest):
    scored = forest.score(TEST, layout="case").fetchnumpy()
    assert np.mean(scored["incident"] == scored["predicted_incident"]) >= 0.845
    assert metrics.roc_auc_score(scored["incident"], scored["prob_incident_1"]) >= 0.897


def test_the_forest_beats_the_pruned_tree_which_beats_the_unpruned_one():
    unpruned, pruned, forest = reproduce.models()
    for metric in ("accuracy", "roc_auc"):
        assert unpruned[metric] < pruned[metric] < forest[metric]


def test_out_of_bag_tracks_the_test_score_from_100_trees():
    for row in reproduce.number_of_trees((100, 300)):
        assert row["out of bag"] == pytest.approx(row["test"], abs=0.02)


def test_fewer_features_give_weaker_but_less_correlated_trees():
    rows = reproduce.features_per_split(n_estimators=50)
    assert np.all(np.diff([row["correlation"] for row in rows]) > 0)
    assert rows[0]["tree AUC"] < rows[-1]["tree AUC"]
    np.testing.assert_allclose(
        [row["correlation"] for row in rows], [0.31, 0.43, 0.5, 0.52], atol=0.03
    )


def test_impurity_flatters_the_useless_feature_and_permutation_does_not():
    rows = {row["feature"]: row for row in reproduce.importances()}
    assert rows["hour"]["impurity"] > rows["queue_depth"]["impurity"] * 0.95 > 0.04
    assert abs(rows["hour"]["permutation"]) < 0.003 < rows["retries"]["permutation"]


def test_identifiers_and_noise_categories_neither_hurt_nor_flatter(forest):
    def noisy(table, seed):
        random, n = np.random.default_rng(seed), len(table)
        table = table.append_column("ticket", pa.array([f"T{seed}-{i}" for i in range(n)]))
        for levels in (200, 1000):
            table = table.append_column(
                f"noise{levels}", pa.array([f"n{k}" for k in random.integers(0, levels, n)])
            )
        return table

    model = rf_sql.train(noisy(TRAIN, 1), "incident", n_estimators=300, classic=True)
    accuracy = model.evaluate(noisy(TEST, 2))["accuracy"]
    assert accuracy > forest.evaluate(TEST)["accuracy"] - 0.01
    assert model.summary.oob["accuracy"] == pytest.approx(accuracy, abs=0.02)
    assert model.summary.left_out == {"ticket": "identifier"}


def test_many_levels_with_a_weak_effect_do_not_flatter_out_of_bag():
    random = np.random.default_rng(0)
    level, x = random.integers(0, 1000, 12_000), random.normal(size=12_000)
    y = x + random.normal(0, 0.5, 1000)[level] + random.normal(size=12_000)
    table = pa.table({"shop": [f"s{k}" for k in level], "x": x, "y": y})
    model = rf_sql.train(table[:5000], "y", min_samples_leaf=5)
    assert model.summary.oob["r2_score"] == pytest.approx(
        model.evaluate(table[5000:])["r2_score"], abs=0.04
    )


def test_levels_with_a_real_effect_are_parted_by_one_split():
    level = np.random.default_rng(0).integers(0, 60, 3000)
    table = pa.table({"shop": [f"s{k}" for k in level], "y": level % 2})
    assert rf_sql.train(table, "y", max_depth=1, n_estimators=5).evaluate(table)["accuracy"] == 1


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_metrics_are_scikit_learns(kind):
    model, new = (
        rf_sql.train(mixed(kind), "y", n_estimators=20, min_samples_leaf=3),
        mixed(kind, seed=1),
    )
    found, (predicted, chances), y = model.evaluate(new), native(model, new), new["y"].to_numpy()
    if kind == "regression":
        names = ["mean_absolute_error", "mean_squared_error", "median_absolute_error", "r2_score"]
        expected = {name: getattr(metrics, name)(y, predicted) for name in names}
        expected["explained_variance"] = metrics.explained_variance_score(y, predicted)
    else:
        y, average = np.unique(y, return_inverse=True)[1], "binary" if kind == "binary" else "macro"
        scores = chances[:, 1] if kind == "binary" else chances
        expected = {
            "accuracy": metrics.accuracy_score(y, predicted),
            "precision": metrics.precision_score(y, predicted, average=average),
            "recall": metrics.recall_score(y, predicted, average=average),
            "f1_score": metrics.f1_score(y, predicted, average=average),
            "log_loss": metrics.log_loss(y, chances),
            "roc_auc": metrics.roc_auc_score(y, scores, multi_class="ovr"),
            "brier_score": metrics.brier_score_loss(y, scores),
            "average_precision": metrics.average_precision_score(y, scores),
        }
        assert found["confusion_matrix"] == metrics.confusion_matrix(y, predicted).tolist()
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_out_of_bag_rows_are_written_and_can_be_had_again(tmp_path):
    table = mixed().set_column(5, "y", pa.array([None, *mixed()["y"].to_pylist()[1:]]))
    model = rf_sql.train(table, "y", n_estimators=40, oob_output=tmp_path / "oob.parquet")
    written = pq.read_table(tmp_path / "oob.parquet")
    assert written["size"].equals(table["size"][1:])
    assert (
        np.mean(written["y"].to_numpy() == written["predicted_y"].to_numpy())
        == model.summary.oob["accuracy"]
        < 0.95
    )
    assert model.oob_predictions(table).to_arrow_table()["prob_y_yes"].equals(written["prob_y_yes"])
    assert model.describe()["rows_without_label"] == 1
    with pytest.raises(RfSqlError, match="same order"):
        model.oob_predictions(table.sort_by("count"))


def test_each_point_of_the_curve_is_the_score_of_that_many_trees():
    curve = {
        point["trees"]: point["score"]
        for point in rf_sql.train(mixed(), "y", classic=True).describe()["oob_curve"]
    }
    fewer = rf_sql.train(mixed(), "y", n_estimators=25, classic=True).summary
    skill = 1 - fewer.oob["brier_score"] / fewer.baseline["brier_score"]
    assert curve[25] == pytest.approx(skill)


def test_a_hold_out_is_not_trained_on_and_equals_validation_data(con):
    table = mixed(n_rows=600)
    held = rf_sql.train(table, "y", holdout_where="count >= 20", n_estimators=10)
    kept, rest = (
        con.from_arrow(table).filter(f"(count >= 20) IS {word}").to_arrow_table()
        for word in ("NOT TRUE", "TRUE")
    )
    apart = rf_sql.train(kept, "y", validation=rest, n_estimators=10)
    assert held.digest == apart.digest
    assert held.summary.validation == apart.summary.validation == apart.evaluate(rest)


@pytest.mark.parametrize("method", ["isotonic", "sigmoid"])
def test_calibration_mends_probabilities_that_class_weights_skewed(method):
    settings = {"class_weight": {1: 10}, "min_samples_leaf": 20, "n_estimators": 50}
    plain, mended = (
        rf_sql.train(TRAIN, "incident", calibration=own, **settings) for own in (None, method)
    )
    assert mended.evaluate(TEST)["brier_score"] < plain.evaluate(TEST)["brier_score"] - 0.03


@pytest.mark.parametrize("method", ["isotonic", "sigmoid", "temperature"])
@pytest.mark.parametrize("kind", ["binary", "multiclass"])
def test_calibration_is_compiled(kind, method):
    model = rf_sql.train(mixed(kind), "y", n_estimators=8, max_depth=5, calibration=method)
    assert_sql_is_the_model(model, edge_rows(model))


@pytest.mark.parametrize("positive", ["yes", "no"])
def test_the_threshold_is_stored_compiled_and_can_be_overridden(positive, tmp_path):
    settings = {"n_estimators": 10, "classic": True, "threshold": 0.3, "positive": positive}
    rf_sql.train(mixed(), "y", **settings).save(tmp_path / "m")
    model, new = rf_sql.load(tmp_path / "m"), mixed(seed=1)
    for threshold, rows in [
        (0.3, run_compiled(model, new)),
        (0.8, model.score(new, threshold=0.8).fetchall()),
        (0.6, model.score(new, "native", threshold=0.6).fetchall()),
    ]:
        chance = -1 if positive == "yes" else -2
        by_side = {(np.sign(row[chance] - threshold), row[-3]) for row in rows}
        assert by_side == {(1, positive), (0, "no"), (-1, "no" if positive == "yes" else "yes")}
        assert_matches_kernel(model.with_threshold(threshold), new, rows)


def test_tuning_keeps_the_best_of_its_table():
    model = rf_sql.tune(mixed("regression"), "y", n_estimators=20, min_samples_leaf=[1, 5, 100])
    table = model.describe()["tuning"]
    best = max(table, key=lambda row: row["r2_score"])
    assert len({(row["max_features"], row["min_samples_leaf"]) for row in table}) == len(table) > 3
    assert (model.parameters.max_features, model.summary.oob["r2_score"]) == (
        best["max_features"],
        best["r2_score"],
    )


def test_twin_features_hide_each_other_unless_they_are_shuffled_together():
    X, y = numbers(1200, 0)
    X[:, 4] = X[:, 0]
    model = rf_sql.train(as_table(X, y), "y", n_estimators=40, importance=True)
    alone = {row["name"]: row for row in model.describe()["importance"]["features"]}
    together = model.permutation_importance(
        as_table(X, y), oob=True, groups={"twins": ["x0", "x4"]}
    )["features"][0]
    assert together["name"] == "twins"
    assert together["importance"] > alone["x0"]["importance"] + alone["x4"]["importance"]
    assert abs(alone["x3"]["importance"]) < 0.02 < alone["x0"]["importance"]
    assert alone["x0"]["std"] > 0


def test_votes_add_up_to_the_probability_and_correlation_is_pairwise(forest):
    votes = forest.votes(TEST)
    np.testing.assert_allclose(votes.mean(axis=1), native(forest, TEST).probabilities[:, 1])
    pairs = np.corrcoef(votes.T)[np.triu_indices(300, 1)]
    assert forest.diversity(TEST)["correlation"] == pytest.approx(pairs.mean())


def test_a_sample_is_repeatable_and_spread_over_the_table():
    table = pa.table({"x": np.arange(50_000) / 7, "y": np.arange(50_000) / 3})
    first, again, other = (
        rf_sql.train(table, "y", sample=500, n_estimators=2, random_state=seed)
        for seed in (0, 0, 1)
    )
    assert first.summary.rows == 500
    assert first.digest == again.digest != other.digest
    assert first.inputs[0].bounds[1] > 7000
