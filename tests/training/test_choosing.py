"""`train` with no flags chooses the forest, the parts of dates, and whether to calibrate."""

import datetime

import numpy as np
import pyarrow as pa
import pytest
from parity import assert_sql_is_the_model
from samples import as_table, daily, numbers, rare

import rf_sql
from rf_sql.scoring.edge_rows import edge_rows


def clean(n_rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(n_rows, 9))
    return as_table(X, X[:, :5].argmax(axis=1))


def test_noisy_data_gets_a_smaller_and_better_forest():
    chosen, classic = (rf_sql.train(rare(6000), "y", classic=own) for own in (False, True))
    ours, theirs = (own.evaluate(rare(30_000, seed=1)) for own in (chosen, classic))
    assert ours["brier_score"] < 0.98 * theirs["brier_score"]
    assert ours["roc_auc"] > theirs["roc_auc"] + 0.02
    assert chosen.forest.n_nodes < classic.forest.n_nodes / 3
    assert (classic.describe()["chosen"], classic.parameters.changed()) == ({}, {})
    leaf = chosen.describe()["chosen"]["min_samples_leaf"]
    assert f"MIN_TREE_CHILD_WEIGHT = {leaf // 2}," in chosen.to_bigquery_ml("d.m", "d.t")


def test_clean_data_gets_surer_probabilities_of_the_same_classes():
    chosen = rf_sql.train(clean(3000), "y")
    plain = rf_sql.train(clean(3000), "y", calibration="none", **chosen.describe()["chosen"])
    ours, theirs = (own.evaluate(clean(3000, seed=1)) for own in (chosen, plain))
    assert [own.describe()["calibration"] for own in (chosen, plain)] == ["temperature", None]
    assert ours["brier_score"] < 0.92 * theirs["brier_score"]
    assert ours["accuracy"] == theirs["accuracy"]


@pytest.mark.parametrize(
    "given", [{"min_samples_leaf": 1}, {"max_features": "sqrt"}, {"max_features": None}], ids=str
)
def test_a_given_setting_stands_and_the_choice_is_repeatable(given):
    first, second = (rf_sql.train(rare(3000), "y", n_jobs=own, **given) for own in (1, 2))
    assert first.digest == second.digest
    assert given.items() <= first.describe()["parameters"].items()
    assert len(first.describe()["chosen"]) == 1


def test_a_few_trees_forecast_the_loss_of_many():
    from rf_sql.data.opening import open_source
    from rf_sql.data.options import ReadOptions
    from rf_sql.parameters import Parameters
    from rf_sql.training import fit, judge, table

    source = open_source(as_table(*numbers(20_000, 0)), None, ReadOptions())
    fitter = fit.Fitter(table.read_table(source, table.Request("y")), None)
    forecast = judge.forecast(fitter.fit(Parameters(8), last=False), 100).losses.mean()
    actual = rf_sql.Model.of(fitter.fit(Parameters()).model).evaluate(
        as_table(*numbers(20_000, 0, 1))
    )
    assert forecast == pytest.approx(actual["mean_squared_error"], rel=0.05)


def test_a_date_gives_the_parts_that_help(con):
    model = rf_sql.train(daily(), "y", holdout_where="day >= '2023-01-01'")
    facts = model.describe()
    assert facts["calendar"] == {"day": ["weekday", "month", "day_of_year"]}
    assert facts["validation"]["r2_score"] > 0.85
    assert [own["name"] for own in facts["importance"]["features"]] == ["day", "x"]
    assert [own["name"] for own in model.permutation_importance(daily(seed=1))["features"]] == [
        "day",
        "x",
    ]
    assert_sql_is_the_model(model, edge_rows(model, 2000))
    assert rf_sql.train(daily().set_column(2, "y", daily()["x"]), "y").describe()["calendar"] == {}


def test_a_part_hidden_behind_a_stronger_column_is_found():
    hours, x = np.arange(24 * 9), np.tile(np.random.default_rng(0).integers(0, 4, 24 * 9), 1)
    times = pa.array(np.datetime64("2024-03-04", "s") + hours * 3600)
    table = pa.table({"at": times, "x": x, "y": 1000.0 * x + (hours % 24 > 11) + 0.5})
    assert rf_sql.train(table, "y").describe()["calendar"] == {"at": ["hour"]}


def test_bigquery_trains_on_the_same_parts_in_any_time_zone(con):
    model = rf_sql.train(daily(), "y", n_estimators=20)
    con.execute("CREATE SCHEMA d; SET TimeZone = 'America/Los_Angeles'")
    con.from_arrow(daily()).create("d.t")
    ddl = model.to_bigquery_ml("d.m", "d.t")
    query = ddl[ddl.index("\nSELECT") :]
    first = rf_sql.bigquery.run(
        f"SELECT day_weekday, day_month FROM ({query}) ORDER BY day", con=con
    )
    assert first.fetchall()[0] == (datetime.date(2020, 1, 1).weekday(), 1)
    evaluate = rf_sql.bigquery.statement("evaluate", "d.m", "d.t", model=model)
    assert rf_sql.bigquery.run(f"{ddl};{evaluate}", con=con).fetchnumpy()["r2_score"] > 0.9
