"""Installed models survive DuckDB's own tools, and stay manageable."""

import os
import subprocess
import sys

import duckdb
import pyarrow.parquet as pq
import pytest
from parity import assert_matches_kernel
from samples import as_table, awkward, mixed, numbers

import rf_sql
from rf_sql.scoring.edge_rows import edge_rows

WAYS = {
    "csv": "EXPORT DATABASE '{0}/backup'",
    "parquet": "EXPORT DATABASE '{0}/backup' (FORMAT parquet)",
    "copy": "ATTACH '{0}/copy.duckdb' AS new; COPY FROM DATABASE shop TO new; DETACH new",
}


@pytest.fixture(scope="module")
def models():
    data = awkward()
    return {
        "large": (
            rf_sql.train(as_table(*numbers(6000, 0)), "y", min_samples_leaf=1, n_estimators=60),
            "table",
        ),
        "ops.calibrated": (
            rf_sql.train(mixed(), "y", n_estimators=9, calibration="isotonic"),
            "case",
        ),
        "exact": (
            rf_sql.train(as_table(*numbers(900, 0)), "y", n_estimators=2, min_samples_leaf=1),
            "case",
        ),
        '"it\'s ""odd"""': (rf_sql.train(data, data.column_names[-1], n_estimators=3), "table"),
    }


@pytest.mark.parametrize("way", WAYS)
def test_models_come_back_from_a_backup(models, way, tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as con:
        con.execute("CREATE TABLE precious AS SELECT 42")
        for name, (model, layout) in models.items():
            model.install(con, name, layout=layout)
        before = rf_sql.list_installed(con)
        con.execute(WAYS[way].format(tmp_path))
    with duckdb.connect(tmp_path / "copy.duckdb") as con:
        if way != "copy":
            con.execute(f"IMPORT DATABASE '{tmp_path}/backup'")
        assert con.table("precious").fetchall() == [(42,)]
        assert rf_sql.list_installed(con) == before
        for name, (model, _) in models.items():
            con.register("edges", rows := edge_rows(model, 6000))
            assert_matches_kernel(model, rows, con.execute(f"FROM {name}('edges')").fetchall())
            assert rf_sql.load_installed(con, name).digest == model.digest
            models["exact"][0].install(con, name, replace=True)
            rf_sql.uninstall(con, name)
        assert con.sql("SELECT table_name FROM duckdb_tables()").fetchall() == [("precious",)]


def test_a_macro_dropped_by_hand_can_be_installed_again(binary, con):
    binary.install(con, "m", layout="table")
    con.execute("DROP MACRO TABLE m")
    binary.install(con, "m")
    assert len(rf_sql.list_installed(con)) == 1


@pytest.mark.engines
@pytest.mark.parametrize("version", ["1.3.2", "1.4.1", "1.4.2"])
def test_an_older_client_runs_installed_models_or_says_why_not(version, run):
    # The two oldest have no builds for Python 3.14, so the client runs on the system's Python.
    python = os.environ.get("RF_SQL_OLDER_PYTHON", "/usr/bin/python3")
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--target", "client"]
    subprocess.run([*pip, "--only-binary", ":all:", f"duckdb=={version}"], check=True)
    pq.write_table(mixed(seed=1), "people.parquet")
    script = (
        "import duckdb; con = duckdb.connect('shop.duckdb');"
        "con.sql(\"FROM m('people.parquet')\").write_parquet('scored.parquet')"
    )
    for kind, layout in [("binary", "case"), ("multiclass", "case"), ("multiclass", "table")]:
        (model := rf_sql.train(mixed(kind), "y", n_estimators=5)).save("m")
        run(
            "install",
            "m",
            "--db",
            "shop.duckdb",
            "--name",
            "m",
            "--layout",
            layout,
            "--create",
            "--replace",
        )
        ended = subprocess.run(
            [python, "-c", script],
            env=os.environ | {"PYTHONPATH": "client"},
            capture_output=True,
            text=True,
            check=False,
        )
        if version == "1.4.1":
            assert "upgrade to 1.4.2" in ended.stderr
        else:
            assert (ended.returncode, ended.stderr) == (0, "")
            assert_matches_kernel(
                model, mixed(seed=1), duckdb.sql("FROM 'scored.parquet'").fetchall()
            )
