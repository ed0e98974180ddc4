"""Whatever a column's type and the connection's settings, each engine gives the native answer or
an error that names the column. One table of cases runs on all of them."""

import sqlite3
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import duckdb
import engines
import pyarrow as pa
import pytest
from parity import assert_matches_kernel, numbered
from samples import mixed

import rf_sql

MISSING, ERROR = None, "an error"
NOON = datetime(2024, 1, 2, 12)
HOURS = [NOON + timedelta(minutes=30 * step) for step in range(-60, 60)]
# What each model is trained on. It predicts a value's place in this list.
TRAINED = {
    "number": [0.0, 0.1, 0.10000000149011612, 1.0, 1.5, 5.0, 15.0],
    "colour": ["red", "Red", "réd", "green", "voilà", "a\\b'c"],
    "answer": ["Yes", "No", "Maybe"],
    "flag": [False, True],
    "time": HOURS,
    "zoned": [hour.replace(tzinfo=UTC) for hour in HOURS],
}
MIDNIGHT, NBSP = datetime(2024, 1, 2), "\u00a0"
FLOAT = {"duckdb": "FLOAT", "postgres": "float4", "spark": "FLOAT"}
PLAIN = {
    "duckdb": "TIMESTAMP",
    "postgres": "timestamp",
    "spark": "TIMESTAMP_NTZ",
    "bigquery": "DATETIME",
}
ZONED = {
    "duckdb": "TIMESTAMPTZ",
    "postgres": "timestamptz",
    "spark": "TIMESTAMP_LTZ",
    "bigquery": "TIMESTAMP",
}
DATE = dict.fromkeys(PLAIN, "DATE")
BOOLEAN = {"duckdb": "BOOLEAN", "postgres": "boolean", "spark": "BOOLEAN"}
DECIMAL = {
    "duckdb": "DECIMAL(9, 2)",
    "postgres": "numeric",
    "spark": "DECIMAL(9, 2)",
    "bigquery": "NUMERIC",
}
COLLATED = {
    "duckdb": "VARCHAR) COLLATE NOCASE.NOACCENT",
    "sqlite": "TEXT) COLLATE NOCASE",
    "postgres": "text) COLLATE loose",
    "spark": "STRING) COLLATE UNICODE_CI_AI",
}

# The model; a text; the type that each engine casts it to, if any; the value that it stands for.
CASES = [
    ("number", " 1.5\t", None, 1.5),
    ("number", "NA", None, MISSING),
    ("number", "NaN", None, MISSING),
    ("number", "1,5", None, ERROR),
    ("number", "5d", None, ERROR),
    ("number", "0.1", FLOAT, 0.10000000149011612),
    ("number", "0.10", DECIMAL, 0.1),
    ("number", "true", BOOLEAN, 1.0),
    ("number", "1.50", {"postgres": "money"}, 1.5),
    ("number", "5", {"postgres": "amount"}, 5.0),
    ("number", "2024-01-02", {"duckdb": "DATE", "postgres": "date", "spark": "DATE"}, ERROR),
    *(("colour", level, None, level) for level in TRAINED["colour"]),
    ("colour", f"{NBSP}green\t", None, "green"),
    ("colour", "RED", None, MISSING),
    *(("colour", level, COLLATED, level) for level in ("red", "Red", "réd")),
    ("colour", "RED", COLLATED, MISSING),
    ("colour", "green", {"duckdb": "ENUM('green')", "postgres": "hue"}, "green"),
    ("colour", "2024-01-02", DATE, ERROR),
    ("colour", "true", BOOLEAN, ERROR),
    ("answer", "true", BOOLEAN | {"bigquery": "BOOL"}, "Yes"),
    ("answer", "false", BOOLEAN | {"bigquery": "BOOL"}, "No"),
    ("flag", " YES", None, True),
    ("flag", "perhaps", None, MISSING),
    ("flag", "1.00", DECIMAL, True),
    ("time", "2024-01-02", None, MIDNIGHT),
    ("time", "2024-01-02 12:00", None, NOON),
    ("time", "2024-01-02T00:00Z", None, MIDNIGHT),
    ("time", "2024-01-02 05:30:00+05:30\r", None, MIDNIGHT),
    ("time", "n/a", None, MISSING),
    *(("time", text, None, ERROR) for text in ("02/01/2024", "today", "2024-13-02", "45000")),
    ("time", "2024-01-02", DATE, MIDNIGHT),
    ("time", "2024-01-02 12:00:00", PLAIN, NOON),
    ("zoned", "2024-01-02 13:00:00+01:00", ZONED, NOON.replace(tzinfo=UTC)),
    ("time", "2024-01-02 12:00:00", {"spark": "TIMESTAMP_LTZ"}, ERROR),
]
SETTINGS = {
    "duckdb": ["TimeZone = 'Asia/Tokyo'", "default_collation = 'nocase'"],
    "postgres": [
        "DateStyle = 'SQL, DMY'",
        "TimeZone = 'Asia/Shanghai'",
        "standard_conforming_strings = off",
    ],
    "spark": [
        "spark.sql.ansi.enabled = false",
        "spark.sql.timestampType = TIMESTAMP_NTZ",
        "spark.sql.parser.escapedStringLiterals = true",
    ],
}
POSTGRES_TYPES = """
    CREATE COLLATION loose (provider = icu, locale = 'und-u-ks-level1', deterministic = false);
    CREATE DOMAIN amount AS integer; CREATE TYPE hue AS ENUM ('green')
"""


@pytest.fixture(scope="module")
def models():
    def trained(values):
        table = pa.table(
            {"given_value": [*values, None], "y": [k + 0.5 for k in range(len(values) + 1)]}
        )
        return rf_sql.train(table, "y", features="given_value", n_estimators=1, bootstrap=False)

    return {name: trained(values) for name, values in TRAINED.items()}


@contextmanager
def runner(engine, settings):
    """A function from SQL over a view `given`, and that view's SELECT, to the result's rows."""
    session = engine.session
    if engine.name == "bigquery":
        yield lambda sql, view: engine.run(
            sql.replace("`given`", f"({view})"), pa.table({"a": [1]})
        )
        return
    if engine.name == "spark":
        execute, undo = (
            lambda sql: session.sql(sql).collect(),
            [f"RESET {own.split()[0]}" for own in settings],
        )
    else:
        session = session or {"duckdb": duckdb, "sqlite": sqlite3}[engine.name].connect(":memory:")
        execute, undo = session.execute, []
    if engine.name == "postgres":
        execute(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; {POSTGRES_TYPES}")
        undo = ["RESET DateStyle; RESET standard_conforming_strings; SET TimeZone = 'Asia/Tokyo'"]

    def run(sql, view):
        execute(f"CREATE TEMP VIEW shown AS {view}")
        try:
            rows = execute(sql.replace(engine_dialect.table("given"), "shown"))
            return rows if isinstance(rows, list) else rows.fetchall()
        finally:
            execute("DROP VIEW shown")

    engine_dialect = rf_sql.dialects.DIALECTS[engine.name]
    for setting in settings:
        execute(f"SET {setting}")
    try:
        yield run
    finally:
        for statement in undo:
            execute(statement)


@pytest.mark.parametrize("odd_settings", [False, True])
def test_every_type_and_setting_gives_the_native_answer_or_names_the_column(
    engine, models, odd_settings
):
    dialect, wrong = rf_sql.dialects.DIALECTS[engine.name], []
    with runner(engine, SETTINGS.get(engine.name, []) * odd_settings) as run:
        for name, text, types, meant in CASES:
            if types and engine.name not in types:
                continue
            value = dialect.string(text)
            if types:
                value = f"CAST({value} AS {types[engine.name]}{')' * (types is not COLLATED)}"
            try:
                found = run(
                    models[name].to_sql("given", engine.name, keep=[]),
                    f"SELECT {value} AS given_value",
                )[0][0]
            except Exception as error:
                found = ERROR if "given_value" in str(error).split("\n")[0] else str(error)[:200]
            places = [*TRAINED[name], MISSING]
            if found != (ERROR if meant is ERROR else places.index(meant) + 0.5):
                wrong.append((name, text, types and types[engine.name], found))
    assert wrong == []


def test_the_cases_in_text_are_what_the_native_engine_says(models):
    for name, text, _, meant in (case for case in CASES if case[2] is None):
        table = pa.table({"given_value": [text]})
        if meant is ERROR:
            with pytest.raises(rf_sql.RfSqlError, match="given_value"):
                models[name].votes(table)
        else:
            assert models[name].votes(table) == [*TRAINED[name], MISSING].index(meant) + 0.5


@pytest.mark.parametrize("route", [{"layout": "case"}, {"layout": "table"}, {"engine": "native"}])
@pytest.mark.parametrize("levels", [["a", "A"], ["a", "A", "á", "b", "B", "c\td", "C\td"]])
def test_a_collation_merges_no_levels(route, levels, con):
    con.execute("CREATE TABLE t (level VARCHAR COLLATE NOCASE.NOACCENT, y DOUBLE)")
    con.executemany("INSERT INTO t VALUES (?, ?)", [(own, k + 0.5) for k, own in enumerate(levels)])
    model = rf_sql.train("t", "y", con=con, n_estimators=1, bootstrap=False)
    assert all(row[1] == row[2] for row in model.score("t", con=con, **route).fetchall())


@pytest.mark.parametrize("encoding", ["UTF-16le", "UTF-16be"])
def test_sqlite_in_utf_16(encoding):
    model, rows = (
        rf_sql.train(mixed("multiclass"), "y", n_estimators=5, min_samples_leaf=5),
        mixed(seed=1),
    )
    sql = model.to_sql("given", "sqlite")
    for text in (sql, sql.replace("\n", "\r\n")):
        assert_matches_kernel(model, rows, engines.run_sqlite(text, numbered(rows), encoding))


@pytest.mark.engines
@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_postgres_in_sql_ascii_and_with_rounded_floats(engine, models):
    import psycopg

    engine.session.execute("CREATE DATABASE plain ENCODING 'SQL_ASCII' TEMPLATE template0")
    with psycopg.connect(engine.session.info.dsn, dbname="plain", client_encoding="UTF8") as con:
        rows = pa.table({"given_value": [f"{NBSP}voilà{NBSP}", "réd", "a\\b'c"]})
        sql = models["colour"].to_sql("given", "postgres")
        assert_matches_kernel(
            models["colour"], rows, engines.run_postgres(con, sql, numbered(rows))
        )
        con.execute("SET extra_float_digits = 0")
        with pytest.raises(psycopg.Error, match="extra_float_digits"):
            con.execute(sql)


@pytest.mark.engines
@pytest.mark.parametrize("engine", ["spark"], indirect=True)
def test_a_spark_view_with_a_default_collation(engine, models):
    sql = (
        models["colour"]
        .to_sql("given", "spark")
        .replace("`given`", "(VALUES ('red'), ('Red'), ('RED') AS t(given_value))")
    )
    engine.session.sql(f"CREATE OR REPLACE VIEW collated DEFAULT COLLATION UTF8_LCASE AS {sql}")
    assert [row[1] for row in engine.session.table("collated").collect()] == [0.5, 1.5, 6.5]
