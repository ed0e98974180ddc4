"""Reasons, contributions and intervals: the same on every engine, layout and route."""

import numpy as np
import pyarrow as pa
import pytest
from parity import numbered
from samples import as_table, awkward, daily, mixed, numbers

import rf_sql
from rf_sql import RfSqlError

CASES = [
    ("binary", {}),
    ("binary", {"calibration": "isotonic", "positive": "no"}),
    ("multiclass", {}),
    ("multiclass", {"calibration": "temperature"}),
    ("regression", {}),
]


def trained(kind, **settings):
    settings = {"classic": True, "n_estimators": 5, "min_samples_leaf": 5} | settings
    return rf_sql.train(mixed(kind), "y", **settings)


def wanted_of(model):
    return {"reasons": 3, "contributions": True, "interval": None if model.label.classes else 0.8}


def assert_same(found, expected):
    assert len(found) == len(expected)
    for own, other in zip(zip(*found, strict=True), zip(*expected, strict=True), strict=True):
        assert own == (
            pytest.approx(other, 1e-9, 1e-9) if set(map(type, other)) == {float} else other
        )


def explained_value(model, data):
    if not model.label.classes:
        return model.predict(data)
    chances = model.predict_proba(data)
    return chances[:, model.head.positive] if chances.shape[1] == 2 else chances.max(axis=1)


@pytest.mark.parametrize(("kind", "settings"), CASES, ids=str)
def test_every_engine_gives_the_kernels_reasons(engine, kind, settings):
    model, data = trained(kind, exclude=["seen", "size", "flag"], **settings), mixed(kind, 40, 1)
    wanted = wanted_of(model) | {"keep": numbered(data).column_names[0]}
    rows = engine.run(model.to_sql("given", engine.name, **wanted), numbered(data))
    assert_same(rows, model.score(numbered(data), "native", **wanted).fetchall())


@pytest.mark.parametrize(("kind", "settings"), CASES, ids=str)
def test_every_route_agrees_and_adds_up(con, kind, settings):
    model, data = trained(kind, **settings), mixed(kind, 300, 1)
    wanted = wanted_of(model)
    con.execute("CREATE TABLE given AS FROM data")
    native = model.score("given", "native", con=con, **wanted)
    expected, frame = native.fetchall(), native.df()
    for layout in ("case", "table"):
        assert_same(model.score("given", "sql", layout, con=con, **wanted).fetchall(), expected)
        assert_same(con.sql(model.to_sql("given", layout=layout, **wanted)).fetchall(), expected)
        model.install(con, layout + "_model", layout=layout, **wanted)
        assert_same(con.sql(f"FROM {layout}_model('given')").fetchall(), expected)
    model.register(con, "registered", **wanted)
    assert_same(con.sql("FROM registered('given')").fetchall(), expected)

    parts = frame.filter(like="contribution_")
    assert np.allclose(frame.baseline + parts.sum(axis=1), explained_value(model, data), 1e-9, 1e-9)
    strongest = -np.sort(-parts.abs().to_numpy(), axis=1)[:, :3]
    assert np.allclose(frame.filter(regex="_effect$").abs(), strongest)
    assert all(
        row.reason_2_effect == row[f"contribution_{row.reason_2}"] for _, row in frame.iterrows()
    )


def test_a_forest_scored_in_stages_keeps_its_reasons(monkeypatch):
    monkeypatch.setattr("rf_sql.sql.layouts.choice.BATCH_NODES", 100)
    model, data = trained("regression"), mixed("regression", 50, 1)
    staged = model.score(data, layout="case", **wanted_of(model)).fetchall()
    assert_same(staged, model.score(data, "native", **wanted_of(model)).fetchall())


def test_many_lanes_take_little_memory(con):
    data = as_table(*numbers(3000, n_classes=20, n_features=12))
    model = rf_sql.train(data, "y", classic=True, n_estimators=10)
    con.execute("SET memory_limit = '1GB'")
    found = model.score(data[:100], layout="table", con=con, reasons=2).fetchall()
    assert_same(found, model.score(data[:100], "native", reasons=2).fetchall())


def test_a_worked_example():
    data = pa.table({"a": [0, 0, 1, 1] * 5, "b": [0, 1, 0, 1] * 5, "y": [0.0, 2, 10, 20] * 5})
    model = rf_sql.train(
        data, "y", task="regression", classic=True, n_estimators=1, bootstrap=False
    )
    row = model.score(data.slice(3, 1), keep=[], reasons=2, contributions=True).fetchall()
    assert row == [(20.0, "a", "1", 7.0, "b", "1", 5.0, 8.0, 7.0, 5.0)]


def test_parts_of_a_date_are_credited_to_it():
    model = rf_sql.train(daily(), "y", n_estimators=10)
    frame = model.score(daily(), reasons=5, contributions=True).df()
    assert len(model.features) > 2
    assert list(frame.filter(like="contribution_")) == ["contribution_day", "contribution_x"]
    assert (frame.reason_1 == "day").mean() > 0.7
    assert frame.reason_1_value[frame.reason_1 == "day"].str.startswith("202").all()


def test_names_and_values_stay_text():
    data = awkward()
    frame = rf_sql.train(data, data.column_names[-1], n_estimators=3).score(data, reasons=1).df()
    assert all(row.reason_1_value == str(row[row.reason_1]) for _, row in frame.iterrows())


def test_an_input_called_baseline_survives():
    X, y = numbers()
    data = pa.table({"baseline": X[:, 0], "y": y})
    frame = rf_sql.train(data, "y", n_estimators=3).score(data, contributions=True).df()
    assert np.array_equal(frame.baseline, X[:, 0])
    assert np.allclose(frame.baseline_2 + frame.contribution_baseline, frame.iloc[:, 4])


def test_a_forest_without_a_split_has_reasons_of_no_effect():
    data = mixed("regression", 30)
    model = rf_sql.train(data, "y", n_estimators=2, min_samples_leaf=30)
    for engine in ("sql", "native"):
        assert set(model.score(data, engine, reasons=2).df().reason_2_effect) == {0}


def test_sizes_past_a_limit_are_named(monkeypatch, notices):
    model = rf_sql.train(mixed("multiclass", 3000), "y", classic=True, n_estimators=40)
    with pytest.raises(RfSqlError, match=r"reasons.* is over [\d,]+ bytes"):
        model.to_sql("t", "bigquery", reasons=1)
    for module in ("sql.plan", "scoring.score"):
        monkeypatch.setattr(f"rf_sql.{module}.MAX_CREDITS", 1000)
    with pytest.raises(RfSqlError, match="past the limit of 1,000"):
        model.to_sql("t", reasons=1)
    assert len(model.score(mixed("multiclass", 10), reasons=1).fetchall()) == 10
    assert "native engine" in notices()


@pytest.mark.parametrize("wrong", [{"reasons": 0}, {"reasons": 1.5}, {"interval": 90}])
def test_bad_options_are_refused(wrong):
    with pytest.raises(RfSqlError, match=next(iter(wrong))):
        trained("regression").to_sql("t", **wrong)
