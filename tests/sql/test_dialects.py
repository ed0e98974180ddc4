"""The same parity tests on DuckDB, BigQuery's reference engine, SQLite, PostgreSQL and Spark."""

import unicodedata

import engines
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from parity import assert_matches_kernel, numbered
from samples import AWKWARD, as_table, awkward, mixed, numbers

import rf_sql
from rf_sql import RfSqlError
from rf_sql.dialects import BIGQUERY
from rf_sql.scoring.edge_rows import edge_rows
from rf_sql.sql.layouts.nodes import node_table

ONE_TREE = {"n_estimators": 1, "bootstrap": False}


def check(engine, model, data, **arguments):
    given = numbered(data)
    if engine.name == "bigquery":  # as a load job names them
        given = given.rename_columns(list(map(BIGQUERY.legal_name, given.column_names)))
    rows = engine.run(model.to_sql("given", engine.name, **arguments), given)
    assert_matches_kernel(model, data, rows)
    return rows


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("binary", {"threshold": 0.25}),
        ("binary", {"calibration": "isotonic", "min_samples_leaf": 5}),
        ("binary", {"calibration": "temperature", "threshold": 0.3, "min_samples_leaf": 5}),
        ("multiclass", {}),
        ("multiclass", {"calibration": "sigmoid", "min_samples_leaf": 5}),
        ("regression", {"categorical": "count"}),
    ],
    ids=str,
)
def test_edge_rows_match_the_kernel(engine, kind, settings):
    model = rf_sql.train(mixed(kind, 150), "y", classic=True, n_estimators=4, **settings)
    check(engine, model, edge_rows(model, 1000))


def test_awkward_names_and_strings_stay_text(engine):
    data = awkward(60)
    if engine.name == "spark":  # it would expand this name as a variable, even in backticks
        with pytest.raises(RfSqlError, match="Spark"):
            rf_sql.train(data, data.column_names[-1], features=AWKWARD[5]).to_sql("t", "spark")
        data = data.rename_columns([name.replace("$", "") for name in data.column_names])
    rows = check(engine, rf_sql.train(data, data.column_names[-1], n_estimators=3), data)
    assert [row[1] for row in rows] == data.column(0).to_pylist()


def test_every_cut_is_read_back_as_the_same_double(engine):
    random = np.random.default_rng(0)
    x = random.normal(size=150) * 10.0 ** random.integers(-300, 300, 150)
    model = rf_sql.train(
        pa.table({"x": np.append(x, random.random(150)), "y": random.random(300)}), "y", **ONE_TREE
    )
    check(engine, model, edge_rows(model))


def test_whole_numbers_ties_and_boolean_classes(engine):
    data = pa.table({"x": [1, 1, 2, 2, 2, 3], "y": [True, False, True, True, False, True]})
    rows = check(engine, rf_sql.train(data, "y", **ONE_TREE), data, keep=["place"])
    assert rows[0] == (0, False, 0.5, 0.5)


def test_numbers_and_dates_in_text_are_parsed_and_junk_is_an_error(engine):
    texts = {
        "x": ["1.5", " 2.5 ", "NA", "", "-3e2"],
        "day": ["2024-01-01", "2024-01-02 10:00:00", "", "2024-01-02T10:00:00+02:00", "2024-03-01"],
    }
    data = pa.table(texts | {"y": [1.5, 2.5, 3.5, 4.5, 5.5]})
    for feature in texts:
        check(engine, rf_sql.train(data, "y", features=feature, **ONE_TREE), data)
    model = rf_sql.train(data, "y", features="x", **ONE_TREE)
    with pytest.raises(Exception, match="junk"):
        engine.run(model.to_sql("given", engine.name), pa.table({"x": ["junk"]}))


def test_numbers_are_refused_where_text_was_trained_on(engine):
    model = rf_sql.train(pa.table({"code": ["007", "008"], "y": [0, 1]}), "y", **ONE_TREE)
    with pytest.raises(Exception, match="must hold text"):
        engine.run(model.to_sql("given", engine.name), pa.table({"code": [7]}))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_two_thousand_trees(engine, n_classes):
    X, y = numbers(20, n_classes)
    check(
        engine,
        rf_sql.train(as_table(X, y), "y", classic=True, n_estimators=2000, max_depth=1),
        as_table(X[:3]),
    )


def test_a_very_deep_chain(engine):
    depth = 100 if engine.name == "bigquery" else 1200  # the WebAssembly build has a small stack
    data = pa.table({"x": np.arange(depth + 1.0), "y": np.arange(depth + 1) % 2})
    check(
        engine, rf_sql.train(data, "y", features="x", **ONE_TREE), data.take([0, 1, 50, 51, depth])
    )


def test_two_hundred_classes(engine):
    X, y = numbers(400, 200)
    check(
        engine,
        rf_sql.train(as_table(X, y), "y", task="classification", n_estimators=2),
        as_table(X[:5]),
    )


@pytest.mark.engines
@pytest.mark.parametrize("engine", ["sqlite", "postgres", "spark"], indirect=True)
def test_100_trees_of_depth_8_score_100000_rows(engine):
    model = rf_sql.train(as_table(*numbers(5000)), "y", classic=True, max_depth=8)
    check(engine, model, as_table(numbers(100_000, seed=1)[0]), keep=["place"])


@pytest.mark.xdist_group("zetasql")
@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_nodes_walked_in_bigquery_match_the_kernel(kind):
    model = rf_sql.train(mixed(kind, 60), "y", classic=True, n_estimators=2, max_depth=4)
    rows = pa.concat_tables([edge_rows(model, 100)[::3]] * 2)
    sql = model.to_sql("given", "bigquery", nodes_table="nodes")
    assert_matches_kernel(
        model, rows, engines.run_googlesql(sql, numbered(rows), nodes=node_table(model))
    )
    other = node_table(
        rf_sql.train(mixed(kind, 60), "y", classic=True, n_estimators=2, max_depth=3)
    )
    with pytest.raises(Exception, match="does not hold this model"):
        engines.run_googlesql(sql, numbered(rows), nodes=other)


@pytest.mark.parametrize("dialect", ["bigquery", "postgres", "sqlite", "spark"])
def test_a_text_format_that_a_dialect_cannot_read_is_refused_by_column(dialect):
    model = rf_sql.train(
        pa.table({"day": ["13/01/2024", "14/01/2024"], "y": [0, 1]}), "y", **ONE_TREE
    )
    with pytest.raises(RfSqlError, match=r"Column 'day'.*%d/%m/%Y"):
        model.to_sql("t", dialect)


def test_bigquery_sql_past_a_limit_is_refused_or_pointed_out(notices):
    table = as_table(*numbers(5000, 0))
    with pytest.raises(RfSqlError, match=r"1,048,576.*--max-sql-bytes.*--nodes-table"):
        rf_sql.train(table, "y", classic=True, n_estimators=200, max_depth=10).to_sql(
            "t", "bigquery"
        )
    with pytest.raises(RfSqlError, match=r"is about \d\d,000,000 bytes"):
        rf_sql.train(table, "y", classic=True, n_estimators=200).to_sql("t", "bigquery")
    rf_sql.train(table, "y", classic=True, n_estimators=2).to_sql("t", "bigquery")
    assert "view" in notices()


def test_a_forest_too_large_for_spark_is_refused():
    model = rf_sql.train(mixed("regression", 5000), "y", classic=True)
    with pytest.raises(RfSqlError, match="--max-leaf-nodes 2500"):
        model.to_sql("t", "spark")


@pytest.mark.engines
@pytest.mark.parametrize("engine", ["spark"], indirect=True)
@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_spark_walks_a_larger_forest_as_arrays(engine, kind):
    model = rf_sql.train(mixed(kind), "y", classic=True, n_estimators=60)
    assert "zip_with" in model.to_sql("given", "spark")
    check(engine, model, edge_rows(model, 500))
    stump = rf_sql.train(mixed(kind), "y", n_estimators=2, min_samples_leaf=1000)
    check(engine, stump, mixed(kind, 20), layout="table")


@pytest.mark.parametrize("dialect", ["bigquery", "duckdb", "postgres", "sqlite", "spark"])
def test_a_size_budget_is_met_and_mostly_used(dialect):
    model = rf_sql.train(
        mixed(n_rows=2000),
        "y",
        n_estimators=20,
        max_sql_bytes=40_000,
        dialect=dialect,
        calibration="isotonic",
    )
    assert 30_000 < len(model.to_sql("project.dataset.table", dialect).encode()) <= 40_000
    budget = model.describe()["size_budget"]
    assert budget["restricted"]["accuracy"] > budget["unrestricted"]["accuracy"] - 0.03
    with pytest.raises(RfSqlError, match="No forest fits"):
        rf_sql.train(mixed(), "y", classic=True, n_estimators=2, max_sql_bytes=100, dialect=dialect)


def test_strays_and_accents_are_read_as_in_training(engine):
    words = [unicodedata.normalize(form, "résilié") for form in ("NFC", "NFD")] + ["actif"]
    sizes = [str(size * 7 % 90 * 1.5) for size in range(87)] + ["1_000", "<500", "12 - 14"]
    days = [f"2024-03-{day % 28 + 1:02}" for day in range(89)] + ["soon"]
    labels = [place % 3 // 2 + place * 7 % 90 / 50 + place % 28 / 20 for place in range(90)]
    data = pa.table({"word": words * 30, "size": sizes, "day": days, "y": labels})
    model = rf_sql.train(data, "y", coerce=True, classic=True, n_estimators=3)
    assert [own.kind for own in model.inputs] == ["category", "number", "time"]
    check(engine, model, data)


@pytest.mark.parametrize("kind", ["binary", "multiclass", "regression"])
def test_native_scoring_in_bulk_gives_what_sql_does(kind):
    model, rows = rf_sql.train(mixed(kind), "y", n_estimators=5), mixed(kind, 10_500, seed=1)
    rows = rows.append_column("Predicted_Y", [["stale"] * len(rows)])
    native, in_sql = model.score(rows, "native"), model.score(rows)
    assert (native.columns, native.types) == (in_sql.columns, in_sql.types)
    pd.testing.assert_frame_equal(native.df(), in_sql.df(), rtol=1e-9)


def test_a_wide_forest_in_the_table_layout():
    values = np.random.default_rng(0).integers(0, 9, (300, 400))
    data = pa.table({f"x{i}": own for i, own in enumerate(values.T)} | {"y": values[:, 0] % 2})
    model = rf_sql.train(data, "y", classic=True, n_estimators=20)
    assert "::INTEGER AS x" in model.to_sql("t", layout="table")
    scored = model.score(data, layout="table", keep=[]).df()
    assert np.allclose(scored.iloc[:, 1:], model.predict_proba(data), rtol=0, atol=1e-9)
