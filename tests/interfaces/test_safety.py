"""Nothing is lost, left behind or silently changed, and a mistake gets our own error."""

import datetime
import decimal
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from samples import mixed, numbers
from sklearn import ensemble, pipeline, preprocessing

import rf_sql
from rf_sql import RfSqlError
from rf_sql.cli import cli

ONE_TREE = {"n_estimators": 1, "bootstrap": False}


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    ended = subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, check=False
    )
    assert ended.returncode == 0, ended.stderr
    return ended


@pytest.fixture
def shop(run, binary):
    binary.save("m")
    pq.write_table(mixed(seed=1), "raw.parquet")
    for name in ("a.csv", "b.csv"):
        pyarrow.csv.write_csv(mixed(seed=1), name)
    with duckdb.connect("shop.duckdb") as con:
        con.execute(
            "CREATE TABLE t AS FROM 'raw.parquet'; CREATE TABLE nothing AS FROM t LIMIT 0;"
            "CREATE MACRO recent() AS TABLE FROM read_parquet('r' || 'aw.parquet');"
            "CREATE MACRO rows_of(name) AS TABLE FROM query_table(name);"
            "CREATE VIEW texts AS FROM read_csv('*.csv')"
        )
    return run


@pytest.mark.parametrize(
    ("data", "output"),
    [
        ("t", "--into shop.t --replace --keep count"),
        ("shop.main.t", "--into T --replace"),
        ("FROM rows_of('t')", "--into t --replace"),
        ("nothing", "--into shop.nothing --replace"),
        ("FROM recent()", "-o raw.parquet"),
        ("texts", "-o b.csv"),
    ],
)
def test_an_output_never_replaces_what_duckdb_reads(shop, data, output):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    shop("score", "m", data, "--db", "shop.duckdb", *output.split(), fails="is also")
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_mere_mention_is_no_reading(shop):
    data = "SELECT *, 'raw.parquet' AS origin, 1 AS nothing FROM t"
    shop("score", "m", data, "--db", "shop.duckdb", "-o", "raw.parquet")
    shop("score", "m", data, "--db", "shop.duckdb", "--into", "nothing", "--replace")


def test_the_library_guards_its_output_too_and_leaves_the_settings_alone(shop):
    with duckdb.connect("shop.duckdb") as con:
        before = con.sql("SELECT name, value FROM duckdb_settings()").fetchall()
        for data, own in [("FROM recent()", con), (con.sql("FROM recent()"), None)]:
            with pytest.raises(RfSqlError, match="also an input"):
                rf_sql.train(data, "y", con=own, oob_output="raw.parquet")
        assert con.sql("SELECT name, value FROM duckdb_settings()").fetchall() == before


def test_the_native_engine_outlives_a_cursor_and_a_connection(shop):
    run_python("""
import gc, duckdb, rf_sql
con = duckdb.connect("shop.duckdb")
for _ in range(3):
    with con.cursor() as own:
        assert len(rf_sql.load("m").score("t", "native", con=own).fetchall()) == 400
    del own; gc.collect()
    with duckdb.connect("shop.duckdb") as own:
        rf_sql.load("m").register(own, "fast")
        assert len(own.sql("FROM fast('t')").fetchall()) == 400
""")


@pytest.mark.parametrize(
    "last", [4.49, decimal.Decimal("4.49"), 2**70, "4.49"], ids=lambda value: type(value).__name__
)
def test_a_late_value_in_a_column_of_objects_is_not_rounded(last):
    model = rf_sql.train(pa.table({"x": [4.0, 4.49], "y": [0, 1]}), "y", **ONE_TREE)
    frame = pd.DataFrame({"x": pd.Series([4] * 4998 + [last, 4], dtype=object)})
    row = model.score(frame).fetchall()[-2]
    assert (float(row[0]), row[1]) == (float(last), 1)
    fitted = rf_sql.RandomForestClassifier(**ONE_TREE).fit(frame, frame.index == 4998)
    assert fitted.predict(frame).sum() == 1


def test_a_time_among_dates_and_a_whole_number_among_floats_keep_their_precision(tmp_path):
    day, noon = datetime.date(2024, 1, 1), datetime.datetime(2024, 1, 1, 12)
    model = rf_sql.train(
        pa.table({"x": [noon.replace(hour=0), noon], "y": [0, 1]}), "y", **ONE_TREE
    )
    scored = model.score(pd.DataFrame({"x": [day] * 3000 + [noon, day]})).fetchall()
    assert [row[1] for row in scored[-2:]] == [1, 0]
    pq.write_table(pa.table({"x": pa.array([0.5], pa.float32()), "y": [0]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"x": [2**24 + 1], "y": [1]}), tmp_path / "2.parquet")
    assert rf_sql.train(f"{tmp_path}/*.parquet", "y").inputs[0].bounds == (0.5, 2**24 + 1)


def test_no_message_suggests_taking_a_forest_out_of_its_pipeline():
    (X, y), forest = numbers(50), ensemble.RandomForestClassifier(2)
    with pytest.raises(RfSqlError, match=r"taken out of a Pipeline.*wrong SQL"):
        rf_sql.from_sklearn(
            pipeline.make_pipeline(preprocessing.PowerTransformer(), forest).fit(X, y)
        )
    forest.fit(pd.DataFrame(X[:, :2], columns=["a", "b"]), y)
    with pytest.raises(RfSqlError, match="order of fit"):
        rf_sql.from_sklearn(forest, features=["b", "a"])


@pytest.mark.parametrize("n_rows", [3, 400])
def test_columns_that_have_gone_missing_are_pointed_out(binary, notices, n_rows):
    table = mixed(n_rows=n_rows, seed=1)
    for name in ("size", "colour", "seen"):
        table = table.drop([name]).append_column(name, pa.nulls(n_rows))
    for measure in (binary.score, binary.evaluate):
        measure(table)
        assert notices().count("100% of the values are missing, against") == 3


def test_a_read_only_home_and_install_still_train(tmp_path):
    """A file in the way stops even root from making a folder."""
    package = Path(rf_sql.__file__).parent
    shutil.copytree(package, tmp_path / "rf_sql", ignore=shutil.ignore_patterns("__pycache__"))
    for folder in [own.parent for own in tmp_path.rglob("__init__.py")]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    ended = run_python(
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import pyarrow as pa, rf_sql;"
        "print(rf_sql.__file__, rf_sql.train(pa.table({'x': [1, 2], 'y': [0, 1]}), 'y'))",
        HOME=str(home),
        XDG_CACHE_HOME=str(home),
        NUMBA_CACHE_DIR="",
    )
    assert str(tmp_path) in ended.stdout
    assert "NUMBA_CACHE_DIR" in ended.stderr


def test_no_machine_code_is_kept_inside_the_package(binary):
    """There it would outlive an uninstall, and hide the next install."""
    from rf_sql.kernels.walking import pack

    assert not Path(pack.stats.cache_path).is_relative_to(Path(rf_sql.__file__).parent)


def test_no_temporary_file_outlives_its_result(shop):
    Path("scratch").mkdir()
    run_python(
        """
import gc, multiprocessing, os, rf_sql
def score(_):
    return len(rf_sql.load("m").score("*.csv").fetchall())
with multiprocessing.get_context("fork").Pool(2) as pool:
    assert pool.map(score, range(4)) == [800] * 4
assert list(map(score, range(3))) == [800] * 3
gc.collect()
assert os.listdir("scratch") == [], os.listdir("scratch")
""",
        TMPDIR=str(Path("scratch").absolute()),
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quantiles": [0.5]}, "no argument or reading option 'quantiles'"),
        ({"encodng": "latin-1"}, "Did you mean 'encoding'"),
        ({"threshold": "high"}, "threshold must be"),
        ({"limit": -1}, "limit must be"),
        ({"skip": "2"}, "skip must be"),
        ({"con": "shop.duckdb"}, "DuckDB connection"),
    ],
    ids=str,
)
def test_a_wrong_argument_is_named(binary, arguments, message):
    with pytest.raises(RfSqlError, match=message):
        binary.score(mixed(), **arguments)


def test_another_librarys_connection_and_a_closed_one_are_refused(binary):
    (closed := duckdb.connect()).close()
    calls = [
        lambda con: binary.evaluate("t", con=con),
        lambda con: binary.install(con, "m"),
        lambda con: binary.register(con, "m"),
        lambda con: rf_sql.uninstall(con, "m"),
        lambda con: rf_sql.load_installed(con, "m"),
        lambda con: rf_sql.bigquery.run("SELECT 1", con=con),
        rf_sql.list_installed,
    ]
    with closing(sqlite3.connect(":memory:")) as other:
        for call in calls:
            with pytest.raises(RfSqlError, match="closed"):
                call(closed)
        for call in calls[1:]:
            with pytest.raises(RfSqlError, match=r"not a sqlite3\.Connection"):
                call(other)


def test_bigquery_scripts_parse_where_sqlglot_is_compiled():
    """Its compiled classes refuse a subclass, as these are made to."""
    run_python("""
import duckdb, sqlglot.parsers.bigquery as parsers
def refuse(cls):
    if cls.__module__.startswith("rf_sql"):
        raise TypeError("interpreted classes cannot inherit from compiled")
parsers.BigQueryParser.__init_subclass__ = classmethod(refuse)
import rf_sql
assert rf_sql.bigquery.run("SELECT 1 AS `a.b`", con=duckdb.connect()).columns == ["a.b"]
""")


def test_an_error_names_arguments_in_python_and_only_flags_on_the_command_line(tmp_path):
    (path := tmp_path / "t.csv").write_text("9,2\n3,7\n5,6\n")
    with pytest.raises(
        RfSqlError, match=r"--no-header.* In Python, that is header=False, skip=\.$"
    ):
        rf_sql.train(path, "y")
    said = CliRunner().invoke(cli, ["train", str(path), "--label", "y", "-o", "m"]).stderr
    assert ("--no-header" in said, "Python" in said) == (True, False)
