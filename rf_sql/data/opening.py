"""Opens DATA, whatever it is."""

import os
from dataclasses import replace
from typing import Any

import duckdb

from rf_sql.data.connections import Connection, Relation, connect, explained
from rf_sql.data.formats import find_files, open_files
from rf_sql.data.options import ReadOptions
from rf_sql.data.source import Source, check_names
from rf_sql.dialects import DUCKDB
from rf_sql.errors import RfSqlError, suggestion

_KEEPS_ORDER = "SELECT current_setting('preserve_insertion_order')"


def open_source(data: Any, con: Connection | None, options: ReadOptions) -> Source:
    """Open a path, glob, table, view, SELECT, relation or data frame."""
    if isinstance(data, Source):
        return data
    if isinstance(data, Relation):
        source = Source(data, con, options)
    elif not isinstance(data, str | os.PathLike):
        con = con or connect()
        source = Source(_frame(data, con), con, options, stable=True)
    elif con and isinstance(data, str) and (relation := _table_or_query(data, con)) is not None:
        source = Source(relation, con, options, repr(data if len(data) < 60 else data[:57] + "..."))
        sql = "SELECT count(*) FROM duckdb_views() WHERE lower(view_name) = lower(?)"
        is_table = data.isidentifier() and not con.execute(sql, [data]).fetchall()[0][0]
        source = replace(source, stable=is_table)
    else:
        source = open_files(os.fspath(data), con, options)
    check_names(source.relation.columns, source.title)
    if con and con.execute(_KEEPS_ORDER).fetchall() == [(False,)]:
        return replace(source, stable=False)
    return source


def _frame(_rf_sql_frame: Any, con: Connection) -> Relation:
    kind = type(_rf_sql_frame)
    if kind.__name__ == "LazyFrame":
        _rf_sql_frame = _rf_sql_frame.collect()
    if not hasattr(_rf_sql_frame, "__arrow_c_stream__"):
        raise RfSqlError(
            f"Cannot read a {kind.__name__}. Give a path, a DuckDB relation, or a pandas, Polars "
            "or Arrow table. Arrays go to the estimators, such as rf_sql.RandomForestClassifier."
        )
    if not kind.__module__.startswith("pandas"):
        import pyarrow as pa

        _rf_sql_frame = pa.table(_rf_sql_frame)  # a stream could be read only once
    names = getattr(_rf_sql_frame, "column_names", None) or _rf_sql_frame.columns
    check_names(map(str, names), "the data")
    with explained("Cannot read the data: "):
        return con.sql("FROM _rf_sql_frame")


def _table_or_query(text: str, con: Connection) -> Relation | None:
    try:
        statements = con.extract_statements(text)
    except duckdb.ParserException as error:
        if text.lstrip("( \n").lower().startswith(("select ", "select\n", "with ", "from ")):
            raise RfSqlError(f"The query cannot be parsed. {error}") from error
        statements = []
    if statements and len(text.split()) > 1:
        if len(statements) > 1 or statements[0].type != duckdb.StatementType.SELECT:
            raise RfSqlError("A query given as data must be one SELECT.")
        with explained("The query failed. "):
            return con.sql(text)
    tables = [name for (name,) in con.sql("SELECT name FROM (SHOW ALL TABLES)").fetchall()]
    if text in tables:
        with explained(f"Cannot read {text!r}: "):
            return con.sql(f"FROM {DUCKDB.identifier(text)}")
    if find_files(text):
        return None
    try:
        return con.sql(f"FROM {DUCKDB.table(text)}")
    except (duckdb.CatalogException, duckdb.IOException, duckdb.BinderException) as error:
        hint = suggestion(text, tables)
        raise RfSqlError(f"There is no table, view or file {text!r}. {hint}") from error
