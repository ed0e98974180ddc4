"""Runs a compiled statement on each real engine. Every runner takes SQL over a table `given`,
and that table's rows, and returns result tuples in the order of its first column."""

import glob
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from rf_sql.dialects import POSTGRES, SQLITE


class Engine(NamedTuple):
    name: str  # of its dialect
    run: Callable
    session: Any = None


def run_duckdb(sql, table):
    with duckdb.connect() as con:
        con.from_arrow(table).create("given")
        return con.execute(sql).fetchall()


def tuples(table):
    return list(zip(*table.to_pydict().values(), strict=True))


def type_name(arrow_type, names):
    """`names` are the engine's integer, double, text, boolean and timestamp types."""
    tests = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_string,
        pa.types.is_boolean,
        pa.types.is_timestamp,
    )
    return next(name for test, name in zip(tests, names, strict=True) if test(arrow_type))


def run_sqlite(sql, table, encoding="UTF-8"):
    def stored(value):
        return value.isoformat(" ") if hasattr(value, "isoformat") else value

    with closing(sqlite3.connect(":memory:")) as con:
        con.execute(f"PRAGMA encoding = '{encoding}'")
        con.execute(f"CREATE TABLE given ({', '.join(map(SQLITE.identifier, table.column_names))})")
        marks = ", ".join("?" * table.num_columns)
        con.executemany(
            f"INSERT INTO given VALUES ({marks})", [list(map(stored, row)) for row in tuples(table)]
        )
        return con.execute(sql).fetchall()


@cache
def zetasql_language():
    import wasmtime
    from zetasql.core import wasm_client
    from zetasql.types import LanguageOptions, ProductMode

    def cached_config():  # compiling the module takes half a minute, so wasmtime keeps it on disk
        config = wasmtime.Config()
        config.cache = True
        return config

    wasm_client.Config = cached_config
    language = LanguageOptions.maximum_features()
    language.product_mode = ProductMode.PRODUCT_EXTERNAL
    language.supported_statement_kinds = []
    return language


def parse_googlesql(sql):
    language = zetasql_language()
    from zetasql.api import Parser

    return Parser(language).parse_statement(sql)


def run_googlesql(sql, table, **others):
    """Google's reference engine, which BigQuery's SQL is defined by."""
    language = zetasql_language()
    from zetasql import api, types

    kinds = [
        getattr(types.TypeKind, f"TYPE_{name}")
        for name in ("INT64", "DOUBLE", "STRING", "BOOL", "STRING")
    ]
    catalog, contents = api.CatalogBuilder("c"), {}
    for name, own in {"given": table, **others}.items():
        builder = api.TableBuilder(name)
        for field in own.schema:
            builder.add_column(field.name, type_name(field.type, kinds))
        catalog.add_table(builder.build())
        rows = [
            [str(value) if hasattr(value, "isoformat") else value for value in row]
            for row in tuples(own)
        ]
        contents[name] = api.create_table_content(rows)
    catalog.with_builtin_functions(types.ZetaSQLBuiltinFunctionOptions(language_options=language))
    query = api.PreparedQuery.builder().set_sql(sql).set_catalog(catalog.build())
    query.set_analyzer_options(types.AnalyzerOptions(language_options=language))
    with query.set_table_content(contents).prepare() as prepared:
        rows = prepared.execute().content.table_data.row

    def value(cell):
        found = (cell.double_value, cell.int64_value, cell.string_value, cell.bool_value)
        return next((one for one in found if one is not None), None)

    return sorted((tuple(map(value, row.cell)) for row in rows), key=lambda row: row[0])


@contextmanager
def postgres_server():
    """A connection to a new server on loopback, which is removed afterwards."""
    import psycopg

    programs = os.path.dirname(
        shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"))
    )
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)

        def call(program, *arguments):
            command = [f"{programs}/{program}", "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        rules = Path(folder, "data", "pg_hba.conf")
        rules.write_text("host all guest 127.0.0.1/32 scram-sha-256\n" + rules.read_text())
        call(
            "pg_ctl", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "start"
        )
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="tester", dbname="postgres", autocommit=True
            ) as con:
                con.execute("SET TimeZone = 'Asia/Tokyo'")
                yield con
        finally:
            call("pg_ctl", "-m", "immediate", "stop")


def load_postgres(con, table):
    names = ("int8", "float8", "text", "boolean", "timestamp")
    columns = (
        f"{POSTGRES.identifier(field.name)} {type_name(field.type, names)}"
        for field in table.schema
    )
    con.execute(f"DROP TABLE IF EXISTS given; CREATE TABLE given ({', '.join(columns)})")
    with con.cursor().copy("COPY given FROM STDIN") as copy:
        for row in tuples(table):
            copy.write_row(row)
    con.execute("ANALYZE given")


def run_postgres(con, sql, table):
    load_postgres(con, table)
    return sorted(con.execute(sql).fetchall(), key=lambda row: row[0])


@contextmanager
def spark_session():
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as folder:
        settings = {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": "3g",  # one session keeps the plans of every test
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.sql.session.timeZone": "Asia/Tokyo",
            "spark.sql.warehouse.dir": folder,
        }
        with SparkSession.builder.master("local[2]").config(map=settings).getOrCreate() as spark:
            spark.sparkContext.setLogLevel("OFF")
            yield spark


def run_spark(spark, sql, table):
    import pyarrow.parquet as pq

    with tempfile.TemporaryDirectory() as folder:
        pq.write_table(table, f"{folder}/given.parquet")
        spark.read.parquet(f"{folder}/given.parquet").createOrReplaceTempView("given")
        return sorted(map(tuple, spark.sql(sql).collect()), key=lambda row: row[0])
