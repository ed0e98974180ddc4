"""Weights change the forest, but never which rows its quality is measured on."""

import numpy as np
import pyarrow as pa
import pytest
from samples import as_table, numbers, rare

import rf_sql

WEIGHTED = [{"class_weight": "balanced"}, {"class_weight": {"yes": 100}}, {"weight": "w"}]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("calibration", ["sigmoid", "isotonic"])
@pytest.mark.parametrize("settings", WEIGHTED, ids=str)
def test_a_rare_class_is_measured_and_calibrated_on_every_row(settings, calibration):
    table, new = rare(8000), rare(30_000, seed=1)
    if "weight" in settings:
        table = table.append_column("w", [np.where(table["y"].to_numpy() == "yes", 30.0, 1.0)])
    model = rf_sql.train(table, "y", calibration=calibration, **settings)
    oob = model.describe()["oob"]
    assert oob["rows"] == 8000
    assert oob["roc_auc"] == pytest.approx(model.evaluate(new)["roc_auc"], abs=0.02)
    chances = model.score(new, "native").fetchnumpy()["prob_y_yes"]
    assert chances.mean() == pytest.approx(np.mean(new["y"].to_numpy() == "yes"), rel=0.2)
    assert model.oob_predictions(table).filter("predicted_y IS NULL").fetchall() == []


def test_weights_in_train_still_move_the_prediction():
    table = pa.table(
        {"x": np.zeros(3000), "y": np.arange(3000) % 3, "w": np.arange(3000) % 3 * 2.5}
    )
    scored = rf_sql.train(table, "y", weight="w").score(table[:1]).fetchall()
    assert scored[0][-3:] == pytest.approx([0, 1 / 3, 2 / 3], abs=0.01)


def test_an_estimator_says_when_its_out_of_bag_score_is_biased():
    table = rare(4000)
    forest = rf_sql.RandomForestClassifier(class_weight="balanced", oob_score=True, random_state=0)
    with pytest.warns(UserWarning, match="do not have OOB scores.*biased"):
        forest.fit(table.drop(["y"]), table["y"].to_numpy())
    assert forest.model_.describe()["oob"] is None


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1.7e307, 1e-320])
@pytest.mark.parametrize(
    "settings", [{}, {"extra_trees": True}, {"class_weight": "balanced"}], ids=str
)
def test_only_the_ratios_of_weights_count(scale, settings):
    (X, y), weights = numbers(200), np.arange(200) % 10 + 1.0
    usual, scaled = (
        rf_sql.train(
            as_table(X, y).append_column("w", [own]), "y", weight="w", n_estimators=5, **settings
        )
        for own in (weights, weights * scale)
    )
    assert scaled.digest == usual.digest
    kind = rf_sql.ExtraTreesRegressor if "extra_trees" in settings else rf_sql.RandomForestRegressor
    usual, scaled = (
        kind(5, random_state=0).fit(X, y, own).predict(X) for own in (weights, weights * scale)
    )
    np.testing.assert_allclose(scaled, usual)


def test_huge_class_weights_give_a_model_that_loads(tmp_path):
    table = as_table(*numbers(200))
    rf_sql.train(table, "y", class_weight={0: 1e308, 1: 2.5e307}, n_estimators=5).save(
        tmp_path / "m"
    )
    usual = rf_sql.train(table, "y", class_weight={0: 4, 1: 1}, n_estimators=5)
    assert rf_sql.load(tmp_path / "m").digest == usual.digest
