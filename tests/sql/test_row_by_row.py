"""A prediction never leaves its row, and the row-wise form lets filters reach the table."""

import os
import re
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from parity import assert_matches_kernel
from samples import as_table, mixed, numbers

import rf_sql
from rf_sql.dialects import DIALECTS
from rf_sql.scoring import verify

LAYOUTS = ["case", "table"]
SETTINGS = [
    "default_order = 'DESC'",
    "default_null_order = 'NULLS FIRST'",
    "preserve_insertion_order = false",
    "integer_division = true",
    "default_collation = 'nocase.noaccent'",
]


@pytest.fixture(scope="module")
def sign():
    """A model whose right answer can be read off the row."""
    table = pa.table({"x": np.linspace(-1, 1, 40), "y": np.arange(40) >= 20})
    return rf_sql.train(table, "y", n_estimators=3, bootstrap=False)


def scored(model, route, layout, con, table):
    if route == "score":
        return model.score(table, layout=layout, con=con)
    if route == "installed":
        model.install(con, "forest", layout=layout, replace=True)
    elif route == "registered":
        model.register(con, "forest")
    else:
        return con.sql(model.to_sql(table, layout=layout, view=route == "view"))
    return con.sql(f"FROM forest('{table}')")


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_setting_moves_a_prediction(sign, setting, layout, con):
    con.execute("CREATE TABLE t AS SELECT range AS id, sin(range + 1) AS x FROM range(260000)")
    con.execute(f"SET {setting}")
    for route in ("score", "compile", "view", "installed"):
        found = scored(sign, route, layout, con, "t").to_arrow_table()
        assert found["predicted_y"].to_pylist() == (found["x"].to_numpy() > 0).tolist()
        if route in ("score", "compile") or "insertion" not in setting:
            np.testing.assert_array_equal(found["id"], np.arange(260_000))


def test_votes_and_out_of_bag_rows_stay_in_step_without_insertion_order(sign, con, tmp_path):
    con.execute("CREATE TABLE t AS SELECT sin(range + 1) AS x, x > 0 AS y FROM range(400000)")
    x = con.table("t").fetchnumpy()["x"]
    settings = {"n_estimators": 20, "max_depth": 1, "con": con}
    ordered = rf_sql.train("t", "y", **settings)
    con.execute("SET preserve_insertion_order = false")
    np.testing.assert_array_equal(sign.votes("t", con=con)[:, 0], x > 0)
    model = rf_sql.train("t", "y", oob_output=tmp_path / "oob.parquet", **settings)
    assert model.digest == ordered.digest
    for rows in (con.sql(f"FROM '{tmp_path}/oob.parquet'"), model.oob_predictions("t", con=con)):
        assert rows.aggregate("count(*), count_if(predicted_y <> y) < 20").fetchall() == [
            (400_000, True)
        ]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_file_replaced_while_it_is_scored_keeps_rows_with_their_predictions(
    sign, layout, tmp_path
):
    x, done = np.random.default_rng(0).normal(size=50_000), threading.Event()

    def write(name, values):
        pq.write_table(pa.table({"x": values}), tmp_path / "draft")
        os.replace(tmp_path / "draft", tmp_path / f"{name}.parquet")

    def keep_replacing():
        while not done.is_set():
            write(3, x * np.random.default_rng().choice([-1, 1]))

    for name in range(6):
        write(name, x)
    writer = threading.Thread(target=keep_replacing)
    writer.start()
    try:
        for _ in range(4):
            rows = sign.score(f"{tmp_path}/*.parquet", layout=layout).fetchnumpy()
            np.testing.assert_array_equal(rows["predicted_y"], rows["x"] > 0)
    finally:
        done.set()
        writer.join()


def test_verify_runs_the_route_of_score_on_the_users_connection(binary, con, monkeypatch):
    con.from_arrow(mixed(seed=1)).create("people")
    assert binary.verify("people", con=con)
    in_sql = verify.in_sql

    def with_shifted_predictions(*arguments):
        return in_sql(*arguments).project("* REPLACE (lag(prob_y_yes) OVER () AS prob_y_yes)")

    monkeypatch.setattr(verify, "in_sql", with_shifted_predictions)
    assert binary.verify("people", con=con).differences > 400


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("route", ["view", "installed", "registered"])
def test_a_filter_and_a_limit_reach_the_table(binary, route, layout, con):
    """Scoring any row but the few that are asked for would stop at the junk in its size."""
    con.from_arrow(mixed(n_rows=500)).create("few")
    con.execute(
        "CREATE TABLE t AS SELECT row_number() OVER () AS id, * REPLACE (size::VARCHAR AS size) "
        "FROM few, range(2000)"
    )
    con.execute("UPDATE t SET size = 'junk' WHERE id > 100000 AND id <> 777777")
    con.execute("SET threads = 1")  # another would start on the next row group
    rows = scored(binary, route, layout, con, "t")
    for clause in ("WHERE id = 777777", "LIMIT 7"):
        given = con.sql(f"FROM t {clause}").to_arrow_table()
        assert_matches_kernel(binary, given, rows.query("r", f"FROM r {clause}").fetchall())
    with pytest.raises(Exception, match="junk"):
        rows.fetchall()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_input_is_read_once_and_never_joined_by_position(binary, layout):
    for view in (False, True):
        sql = binary.to_sql("people", layout=layout, view=view)
        assert (sql.count('"people"'), "POSITIONAL" in sql, "row_number" in sql) == (
            1,
            False,
            not view,
        )


@pytest.mark.parametrize("dialect", sorted(set(DIALECTS) - {"bigquery"}))
def test_a_reviewer_can_read_the_sql(dialect):
    settings = {"threshold": 0.3, "calibration": "isotonic", "n_estimators": 10}
    table = mixed().rename_columns({"size": "Floor size (m²)"})
    model = rf_sql.train(table, "y", **settings)
    sql = model.to_sql("t", dialect)
    header = "\n".join(line for line in sql.splitlines() if line.startswith("--"))
    parts = [model.digest, rf_sql.__version__, "0.3 on the probability of 'yes'", "isotonic"]
    assert all(part in header for part in [*parts, "floor_size_m2: 'Floor size (m²)'", "='teal'"])
    assert re.search(r"WHEN floor_size_m2_(lo|hi) (<=|>) ", sql)
    many = rf_sql.train(as_table(*numbers(2000, 9)), "y", n_estimators=5, min_samples_leaf=4)
    layout = "table" if dialect == "duckdb" else "case"
    for text in (sql, many.to_sql("t", dialect), many.to_sql("t", dialect, layout)):
        assert max(map(len, text.splitlines())) < 300
