"""Prediction intervals cover what they say, where the forest errs and where it does not."""

import pickle

import numpy as np
import pyarrow as pa
import pytest
from samples import mixed, numbers

import rf_sql
from rf_sql import RfSqlError


def skewed(n_rows, seed):
    """The noise has a long upper tail, and grows with `risk`."""
    random = np.random.default_rng(seed)
    x, risk = random.random((2, n_rows))
    return pa.table(
        {"x": x, "risk": risk, "y": 5 * x + (0.1 + 3 * risk) * random.exponential(size=n_rows)}
    )


@pytest.mark.parametrize("settings", [{}, {"classic": True}, {"validation": skewed(2000, 2)}])
@pytest.mark.parametrize("level", [0.5, 0.9, 0.98])
def test_coverage_and_shape(settings, level):
    model, test = rf_sql.train(skewed(4000, 0), "y", **settings), skewed(6000, 1)
    frame = model.score(test, "native", interval=level).df()
    covered, width = frame.y.between(frame.lower_y, frame.upper_y), frame.upper_y - frame.lower_y
    assert covered.mean() == pytest.approx(level, abs=0.03)
    assert width[frame.risk > 0.8].mean() > 3 * width[frame.risk < 0.2].mean()
    if level > 0.5:
        assert (frame.upper_y - frame.predicted_y).mean() > 0.55 * width.mean()
    metrics = model.evaluate(test, interval=level)
    assert metrics["interval_coverage"] == pytest.approx(covered.mean())
    assert metrics["interval_width"] == pytest.approx(width.mean())


def test_validation_rows_serve_where_none_are_out_of_bag():
    model = rf_sql.train(skewed(1000, 0), "y", extra_trees=True, validation=skewed(2000, 2))
    assert model.evaluate(skewed(4000, 1))["interval_coverage"] == pytest.approx(0.9, abs=0.03)


def test_intervals_are_saved(tmp_path):
    model, test = rf_sql.train(skewed(300, 0), "y", n_estimators=10), skewed(20, 1)
    model.save(tmp_path / "m.forest")
    for copy in (rf_sql.load(tmp_path / "m.forest"), pickle.loads(pickle.dumps(model))):
        assert (
            copy.score(test, interval=0.9).fetchall() == model.score(test, interval=0.9).fetchall()
        )


def test_a_level_beyond_the_rows_is_named(notices):
    rf_sql.train(skewed(100, 0), "y").to_sql("t", interval=0.9999)
    assert "too few rows" in notices()


def test_a_model_without_intervals_says_so():
    with pytest.raises(RfSqlError, match="for regression"):
        rf_sql.train(mixed(), "y", n_estimators=2).to_sql("t", interval=0.9)
    with pytest.raises(RfSqlError, match="has no intervals"):
        rf_sql.RandomForestRegressor(2).fit(*numbers(n_classes=0)).model_.to_sql("t", interval=0.9)
